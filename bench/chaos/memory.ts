import { createSchema, createYoga } from 'graphql-yoga';
import { createLarder, larderTypeDefs, one, useLarder } from '../../src/index.ts';
import { measureNodeBytes, runSoakTest, HEAP_TOLERANCE_BYTES } from '../../test/faults/harness/soak.ts';
import { createQuerySender } from '../../test/freshness/harness/instance.ts';
import { startRedis } from '../../test/support/servers/index.ts';
import { formatInteger, formatTable } from './table.ts';

const OPERATION_COUNT = 1_000_000;
const SAMPLE_COUNT = 10;
/** Between the half-way mark and the end. The number of unexpired entries in Redis varies with the request rate. */
const ALLOWED_REDIS_GROWTH_BYTES = 5_000_000;

const ROW_COUNTS = [100, 1000, 10_000];
const ROUNDS = 7;

const formatMegabytes = (bytes: number): string => (bytes / 1e6).toFixed(1);

/** Prints the memory in use over a million operations, and returns whether its growth was within the tolerance. */
export async function measureMemory(): Promise<boolean> {
  const redis = await startRedis();
  const samples = await runSoakTest(redis, OPERATION_COUNT, SAMPLE_COUNT).finally(() => redis.stop());
  const rows = samples.map((each) => [
    formatInteger(each.operations),
    formatMegabytes(each.nodeBytes),
    formatMegabytes(each.redisBytes),
  ]);
  console.log(formatTable([['Operations', 'Node, MB', 'Redis, MB'], ...rows]));
  const [half, end] = [samples[SAMPLE_COUNT / 2 - 1]!, samples.at(-1)!];
  return (
    end.nodeBytes - half.nodeBytes < HEAP_TOLERANCE_BYTES &&
    end.redisBytes - half.redisBytes < ALLOWED_REDIS_GROWTH_BYTES
  );
}

/** Prints the cost of a response by its row count. Its rows are loaded in one batch. */
export async function measureGrowth(): Promise<void> {
  const redis = await startRedis();
  const load = (ids: readonly number[]): object[] => ids.map((id) => ({ id, name: `Item number ${id}` }));
  const loaders = { item: one({ type: 'Item', ttl: 600, load }) };
  const larder = createLarder({ redis: redis.url, deadline: 10_000, memory: 1e9, loaders });
  const typeDefs = `type Item { id: Int! name: String! }
    type Query { items(from: Int!, count: Int!): [Item] @cacheControl(ttl: 600) }`;
  const items = (_: unknown, args: { from: number; count: number }, context: object): unknown =>
    (context as { loaders: ReturnType<typeof larder.loaders> }).loaders.item.loadMany(
      Array.from({ length: args.count }, (_, i) => args.from + i),
    );
  const schema = createSchema({ typeDefs: [larderTypeDefs, typeDefs], resolvers: { Query: { items } } });
  const sendQuery = createQuerySender(createYoga({ schema, plugins: [useLarder(larder)], logging: 'error' }));

  let from = 0;
  async function timeQuery(size: number): Promise<number> {
    const startTime = performance.now();
    await sendQuery(`{ items(from: ${from}, count: ${size}) { id name } }`, {}, '');
    return performance.now() - startTime;
  }
  async function measureSize(size: number): Promise<string[]> {
    const before = measureNodeBytes();
    const [misses, hits]: [number[], number[]] = [[], []];
    for (let round = 0; round < ROUNDS; round++, from += size) {
      misses.push(await timeQuery(size));
      hits.push(await timeQuery(size));
    }
    const formatMedian = (times: number[]): string => times.sort((a, b) => a - b)[ROUNDS >> 1]!.toFixed(1);
    return [
      formatInteger(size),
      formatMedian(misses),
      formatMedian(hits),
      formatInteger((measureNodeBytes() - before) / ROUNDS / 1000),
    ];
  }

  await measureSize(ROW_COUNTS[1]!);
  const rows = [['Rows', 'Miss, ms', 'Hit, ms', 'Kept in Node, kB']];
  for (const size of ROW_COUNTS) rows.push(await measureSize(size));
  console.log(formatTable(rows));
  await larder.close();
  await redis.stop();
}
