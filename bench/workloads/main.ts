import { FLOORS, LOADERS, SERVERS, SERVERS_FOR_MISSES } from './contender-groups.ts';
import {
  GUARDED_LIST,
  GUARDED_PAGE,
  PAGE,
  PRICE_LIST,
  createPersonalPage,
  createProductQuery,
  SET_PRICE,
  STOCK,
} from './operations.ts';
import { createColdTraffic, createPersonalTraffic, createZipfTraffic } from './reads.ts';
import type { Workload } from './types.ts';
import { createMixedWorkload } from './writes.ts';

export const mainWorkloads: Workload[] = [
  {
    kind: 'server',
    name: 'page',
    description: 'a warm 23 KB category page, Zipf over 200',
    contenders: [...SERVERS, ...FLOORS],
    closestPeers: ['yoga-cache-memory', 'yoga-jit-memory'],
    createTraffic: () => createZipfTraffic(PAGE),
  },
  {
    kind: 'server',
    name: 'personal',
    description: 'the page with viewer and inWishlist, 1,000 users',
    contenders: SERVERS_FOR_MISSES,
    closestPeers: ['mercurius-memory'],
    createTraffic: () => createPersonalTraffic(createPersonalPage('inWishlist')),
  },
  {
    kind: 'server',
    name: 'personal-group',
    description: "the page, where each product's placeholder reads a 20-row group of the viewer's",
    contenders: [...SERVERS_FOR_MISSES, 'mercurius-plain'],
    closestPeers: ['mercurius-memory'],
    createTraffic: () => createPersonalTraffic(createPersonalPage('purchased')),
  },
  {
    kind: 'server',
    name: 'personal-objects',
    description: "the page, where each product's placeholder is an object made from that group",
    contenders: [...SERVERS_FOR_MISSES, 'mercurius-plain'],
    closestPeers: ['mercurius-memory'],
    createTraffic: () =>
      createPersonalTraffic(createPersonalPage('history { orders units latest { id units paid status } }')),
  },
  {
    kind: 'server',
    name: 'guarded',
    description: 'the page behind a membership check, 1,000 users',
    contenders: SERVERS,
    closestPeers: ['yoga-cache-memory', 'mercurius-memory'],
    createTraffic: () => createPersonalTraffic({ query: GUARDED_PAGE }),
    config: { guarded: true },
  },
  {
    kind: 'server',
    name: 'guarded-list',
    description: 'a list of 50 products behind that check, each with two hinted fields',
    contenders: SERVERS,
    closestPeers: ['yoga-cache-memory', 'mercurius-memory'],
    createTraffic: () => createPersonalTraffic({ query: GUARDED_LIST }),
    config: { guarded: true },
  },
  {
    kind: 'server',
    name: 'mixed',
    description: 'the page, with 5% price changes on the hot pages',
    contenders: SERVERS_FOR_MISSES,
    closestPeers: ['yoga-jit-memory', 'mercurius-memory'],
    ...createMixedWorkload(PAGE, SET_PRICE, 0.05),
  },
  {
    kind: 'server',
    name: 'small',
    description: 'one warm product, Zipf over 200',
    contenders: [...SERVERS, ...FLOORS],
    closestPeers: ['mercurius-memory', 'mercurius-redis'],
    createTraffic: () => createZipfTraffic(createProductQuery()),
  },
  {
    kind: 'server',
    name: 'cold',
    description: 'the page, where every request misses everything',
    contenders: SERVERS_FOR_MISSES,
    closestPeers: ['plain', 'mercurius-plain'],
    createTraffic: () => createColdTraffic(PAGE),
    config: { copies: true },
  },
  {
    kind: 'server',
    name: 'unhinted',
    description: 'a query with no hints: 50 stock levels',
    contenders: ['larder', 'plain'],
    createTraffic: () => createZipfTraffic(STOCK),
  },
  {
    kind: 'server',
    name: 'live-list',
    description: 'a live list of 100 rows with trivial resolvers, under defaultTtl',
    contenders: ['larder', 'plain'],
    createTraffic: () => createZipfTraffic(PRICE_LIST, 1),
    config: { defaultTtl: 300 },
  },
  createLoaderWorkload(1, 32),
  createLoaderWorkload(100, 32),
  createLoaderWorkload(10_000, 2),
];

function createLoaderWorkload(batchSize: number, concurrency: number): Workload {
  return {
    kind: 'loaders',
    name: `loaders-${batchSize}`,
    description: `loaders alone, warm, in batches of ${batchSize.toLocaleString('en')}`,
    contenders: LOADERS,
    closestPeers: batchSize === 1 ? ['bento-tiered'] : ['mget'],
    batchSize,
    concurrency,
  };
}
