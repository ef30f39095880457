// Conditions that the main workloads omit, against the peers that are strongest in each.

import { encodeRequest } from '../load/request.ts';
import { PAGE_COUNT, createIdRange, USER_COUNT } from './dataset.ts';
import { MANY_PAGES, PAGE, createProductQuery, SET_PRICE, WISHLIST } from './operations.ts';
import { createUniformSampler } from './random.ts';
import { createZipfTraffic, createRepeatedTraffic } from './reads.ts';
import type { Traffic, Workload } from './types.ts';
import { createMixedWorkload } from './writes.ts';

const PAGE_BYTES = 23_000;
const REDIS_CONTENDERS = ['larder', 'yoga-cache-redis', 'apollo-redis'];
const FASTEST_CONTENDERS = ['larder', 'plain', 'yoga-jit-memory', 'yoga-jit-redis', 'mercurius-memory'];

export const wideWorkloads: Workload[] = [
  {
    kind: 'server',
    name: 'redis-hits',
    description: 'the page from Redis, with a memory tier too small to keep it',
    contenders: REDIS_CONTENDERS,
    createTraffic: () => createZipfTraffic(PAGE),
    config: { memory: 1024 },
  },
  {
    kind: 'server',
    name: 'small-memory',
    description: 'the page, with a working set 10 times the memory tier',
    contenders: REDIS_CONTENDERS,
    createTraffic: () => createZipfTraffic(PAGE),
    config: { memory: (PAGE_COUNT * PAGE_BYTES) / 10 },
  },
  {
    kind: 'server',
    name: 'cluster',
    description: 'the page on a Redis Cluster',
    // Yoga's Redis cache pipelines keys of different slots, which a Cluster rejects.
    contenders: ['larder', 'apollo-redis'],
    createTraffic: () => createZipfTraffic(PAGE),
    redis: 'cluster',
  },
  {
    kind: 'server',
    name: 'delay',
    description: 'the page, with 1 ms of delay each way to Redis',
    contenders: [...REDIS_CONTENDERS, 'larder-lenient', 'yoga-cache-memory'],
    createTraffic: () => createZipfTraffic(PAGE),
    redis: 'delayed',
  },
  {
    kind: 'server',
    name: 'one-client',
    description: 'the page, one request at a time',
    contenders: [...REDIS_CONTENDERS, 'larder-lenient', 'yoga-cache-memory', 'floor-yoga'],
    createTraffic: () => createZipfTraffic(PAGE),
    concurrency: 1,
  },
  {
    kind: 'server',
    name: 'write-heavy',
    description: 'the page, with 30% price changes',
    contenders: FASTEST_CONTENDERS,
    closestPeers: ['mercurius-memory'],
    ...createMixedWorkload(PAGE, SET_PRICE, 0.3),
  },
  {
    kind: 'server',
    name: 'mutations',
    description: 'nothing but price changes',
    contenders: FASTEST_CONTENDERS,
    closestPeers: ['mercurius-memory'],
    ...createMixedWorkload(PAGE, SET_PRICE, 1),
  },
  {
    kind: 'server',
    name: 'undeclared',
    description: 'the page, with 5% price changes by a mutation that declares nothing',
    contenders: ['larder', 'plain'],
    ...createMixedWorkload(PAGE, SET_PRICE, 0.05),
    config: { undeclared: true },
  },
  {
    kind: 'server',
    name: 'large',
    description: 'one warm 1 MB response',
    contenders: [...FASTEST_CONTENDERS, 'floor-yoga'],
    createTraffic: () =>
      createRepeatedTraffic([encodeRequest(MANY_PAGES, { first: 45 })], createUniformSampler),
    concurrency: 4,
  },
  {
    kind: 'server',
    name: 'operations',
    description: '3,000 distinct operations, more than a parser cache holds',
    contenders: ['larder', 'plain', 'yoga-cache-memory', 'yoga-cache-redis', 'mercurius-memory'],
    createTraffic: createManyOperationsTraffic,
  },
  {
    kind: 'server',
    name: 'operations-held',
    description: 'the same operations, with a parser cache that holds them',
    contenders: ['larder', 'plain', 'yoga-cache-memory', 'yoga-cache-redis'],
    createTraffic: createManyOperationsTraffic,
    config: { yoga: 'large-parser-cache' },
  },
  {
    kind: 'server',
    name: 'yoga-defaults',
    description: "the page, with Yoga's default settings",
    contenders: ['larder', 'yoga-jit-memory', 'yoga-jit-redis', 'floor-yoga'],
    createTraffic: () => createZipfTraffic(PAGE),
    config: { yoga: 'defaults' },
  },
  {
    kind: 'server',
    name: 'private',
    description: 'a warm private wishlist for each of 1,000 users',
    contenders: FASTEST_CONTENDERS,
    createTraffic: () =>
      createRepeatedTraffic(
        createIdRange(USER_COUNT).map((user) => encodeRequest(WISHLIST, {}, user)),
        createUniformSampler,
      ),
  },
];

function createManyOperationsTraffic(): Traffic {
  return createRepeatedTraffic(
    createIdRange(3000).map((id) => encodeRequest(createProductQuery(`product${id}`), { id })),
    createUniformSampler,
  );
}
