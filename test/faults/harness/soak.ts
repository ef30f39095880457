import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createSchema, createYoga } from 'graphql-yoga';
import type { Redis } from 'ioredis';
import { createLarder, larderTypeDefs, one, useLarder } from '../../../src/index.ts';
import { createQuerySender } from '../../freshness/harness/instance.ts';
import type { RedisServer } from '../../support/servers/index.ts';

export interface Sample {
  readonly operations: number;
  readonly nodeBytes: number;
  readonly redisBytes: number;
}

/** With every cache full, samples still differ by up to 7 MB. Keeping each query or each id adds 16 MB to a short run. */
export const HEAP_TOLERANCE_BYTES = 10_000_000;

const CONCURRENCY = 50;

/** However short the run, it changes enough ids to fill the index of changes before it is half over. */
const CHANGED_ID_COUNT = 300_000;

setFlagsFromString('--expose-gc');
const collectGarbage: () => void = runInNewContext('gc');

export function measureNodeBytes(): number {
  collectGarbage();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

export async function measureRedisBytes(admin: Redis): Promise<number> {
  return Number(/used_memory:(\d+)/.exec(await admin.info('memory'))![1]);
}

/** Runs unique operations: in turn a new query, new variables and a new invalidation. Measures after each part. */
export async function runSoakTest(redis: RedisServer, operations: number, parts: number): Promise<Sample[]> {
  const larder = createLarder({
    redis: redis.url,
    version: 'soak',
    deadline: 10_000,
    memory: 500_000,
    loaders: {
      item: one({ type: 'Item', ttl: 1, load: (ids: readonly number[]) => ids.map((id) => ({ id })) }),
    },
  });
  const schema = createSchema<any>({
    typeDefs: [
      larderTypeDefs,
      'type Item { id: Int! } type Query { item(id: Int!): Item @cacheControl(ttl: 1) }',
    ],
    resolvers: { Query: { item: (_, { id }, { loaders }) => loaders.item.load(id) } },
  });
  const sendQuery = createQuerySender(createYoga({ schema, plugins: [useLarder(larder)] }));
  const idsPerInvalidation = Math.ceil(CHANGED_ID_COUNT / (operations / 3));

  async function runOperation(n: number): Promise<void> {
    if (n % 3 === 0)
      return larder.invalidate(...Array.from({ length: idsPerInvalidation }, (_, i) => `Item:${n}x${i}`));
    const { data } = await (n % 3 === 1
      ? sendQuery(`{ item(id: ${n}) { id a${n}: id } }`, {}, '')
      : sendQuery('query ($n: Int!) { item(id: $n) { id } }', { n }, ''));
    if (data?.item.id !== n) throw new Error(`Operation ${n} got the wrong answer.`);
  }

  const admin = redis.createClient();
  const samples: Sample[] = [];
  let operationCount = 0;
  try {
    for (let part = 1; part <= parts; part++) {
      const runWorker = async () => {
        while (operationCount < (operations * part) / parts) await runOperation(operationCount++);
      };
      await Promise.all(Array.from({ length: CONCURRENCY }, runWorker));
      samples.push({
        operations: operationCount,
        nodeBytes: measureNodeBytes(),
        redisBytes: await measureRedisBytes(admin),
      });
    }
  } finally {
    await larder.close();
  }
  return samples;
}
