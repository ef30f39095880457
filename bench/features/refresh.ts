import { setTimeout as sleep } from 'node:timers/promises';
import { createLarder, larderTypeDefs, useLarder } from 'graphql-larder';
import { createSchema, createYoga } from 'graphql-yoga';
import { formatTable } from '../report/table.ts';
import { sendQuery } from './send-query.ts';

const ORIGIN_MS = 200;
const RUN_MS = 20_000;
const PAUSE_MS = 20;

/** Two instances, each of which gets about 50 requests a second for a field with a slow origin and a ttl of 2 s. */
export async function timeRefresh(redis: string): Promise<string> {
  let originReads = 0;
  const larders = [0, 1].map(() => createLarder({ redis, version: 'bench', namespace: 'refresh' }));
  const servers = larders.map((larder) =>
    createYoga({
      schema: createSchema({
        typeDefs: [larderTypeDefs, 'type Query { slow: Int @cacheControl(ttl: 2) }'],
        resolvers: { Query: { slow: () => sleep(ORIGIN_MS, ++originReads) } },
      }),
      plugins: [useLarder(larder)],
      logging: 'error',
    }),
  );
  await sendQuery(servers[0]!, '{ slow }');

  const latencies: number[] = [];
  const endTime = performance.now() + RUN_MS;
  await Promise.all(
    servers.map(async (server) => {
      while (performance.now() < endTime) {
        const sentAt = performance.now();
        await sendQuery(server, '{ slow }');
        latencies.push(performance.now() - sentAt);
        await sleep(PAUSE_MS);
      }
    }),
  );
  await Promise.all(larders.map((larder) => larder.close()));
  const slowRequestCount = latencies.filter((ms) => ms > ORIGIN_MS / 2).length;
  return formatTable(
    ['requests after the first', 'that took over 100 ms', 'slowest, ms', 'origin reads'],
    [[latencies.length, slowRequestCount, Math.round(Math.max(...latencies)), originReads].map(String)],
  );
}
