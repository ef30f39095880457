// Each contender's code is imported only in its own process.

import type { Contender, LoaderContender, ServerContender } from './types.ts';

/** The server whose responses all the others must match. */
export const ORACLE = 'plain';

export const serverContenders = addBaselines<ServerContender>({
  larder: {
    label: 'graphql-larder, Redis',
    role: 'larder',
    usesRedis: true,
    startServer: async (app, config) => (await import('./larder.ts')).startServer(app, config),
  },
  'larder-front': {
    label: 'graphql-larder behind its front, Redis',
    role: 'larder',
    extraWorkloads: ['page', 'small'],
    usesRedis: true,
    startServer: async (app, config) => (await import('./larder-front.ts')).startServer(app, config),
  },
  'larder-apollo': {
    label: 'graphql-larder on Apollo Server, Redis',
    role: 'larder',
    extraWorkloads: [],
    usesRedis: true,
    startServer: async (app, config) => (await import('./larder-apollo.ts')).startServer(app, config),
  },
  'larder-memory': {
    label: 'graphql-larder, memory',
    role: 'larder',
    extraWorkloads: [],
    startServer: async (app, config) => (await import('./larder.ts')).startServer(app, config),
  },
  'larder-lenient': {
    label: 'graphql-larder, Redis, maxStaleness 100 ms',
    role: 'larder',
    extraWorkloads: [],
    usesRedis: true,
    startServer: async (app, config) =>
      (await import('./larder.ts')).startServer(app, config, { maxStaleness: 100 }),
  },
  [ORACLE]: {
    label: 'Yoga and DataLoader, no cache',
    role: 'peer',
    usesYoga: true,
    startServer: async (app, config) => (await import('./plain.ts')).startServer(app, config),
  },
  ...createStoreVariants('yoga-cache', {
    label: 'Yoga response cache',
    usesYoga: true,
    startServer: async (app, config) =>
      (await import('./yoga-cache.ts')).startServer(app, config, { jit: false }),
  }),
  ...createStoreVariants('yoga-jit', {
    label: 'Yoga response cache with JIT',
    usesYoga: true,
    startServer: async (app, config) =>
      (await import('./yoga-cache.ts')).startServer(app, config, { jit: true }),
  }),
  ...createStoreVariants('apollo', {
    label: 'Apollo response cache',
    ignoresWrites: true,
    startServer: async (app, config) => (await import('./apollo.ts')).startServer(app, config),
  }),
  ...createStoreVariants('mercurius', {
    label: 'mercurius-cache with JIT',
    startServer: async (app, config) => (await import('./mercurius.ts')).startCachedServer(app, config),
  }),
  'mercurius-plain': {
    label: 'Mercurius with JIT, no cache',
    role: 'peer',
    extraWorkloads: ['cold'],
    startServer: async (app) => (await import('./mercurius.ts')).startUncachedServer(app),
  },
  'floor-yoga': {
    label: 'Yoga sending constant bytes',
    role: 'floor',
    startServer: async (app, config) => (await import('./floors.ts')).startYogaFloor(app, config),
  },
  'floor-http': {
    label: 'node:http sending constant bytes',
    role: 'floor',
    startServer: async (_, config) => (await import('./floors.ts')).startHttpFloor(config),
  },
});

export const loaderContenders = addBaselines<LoaderContender>({
  larder: {
    label: 'graphql-larder, Redis',
    role: 'larder',
    usesRedis: true,
    openLoaders: async (shop, config) => (await import('./larder.ts')).openLoaders(shop, config),
  },
  mget: {
    label: 'DataLoader over MGET and JSON',
    role: 'peer',
    usesRedis: true,
    openLoaders: async (shop, config) => (await import('./mget.ts')).openLoaders(shop, config),
  },
  'bento-tiered': {
    label: 'BentoCache, memory over Redis',
    role: 'peer',
    usesRedis: true,
    openLoaders: async (shop, config) =>
      (await import('./bento.ts')).openLoaders(shop, config, { memory: true }),
  },
  'bento-redis': {
    label: 'BentoCache, Redis',
    role: 'peer',
    usesRedis: true,
    openLoaders: async (shop, config) =>
      (await import('./bento.ts')).openLoaders(shop, config, { memory: false }),
  },
});

export function isLarder(name: string): boolean {
  return (serverContenders[name] ?? loaderContenders[name])?.role === 'larder';
}

export function getBaselineName(name: string): string {
  return `${name}-baseline`;
}

/** A baseline has no `extraWorkloads`: it runs wherever its original does. */
function addBaselines<Entry extends Contender>(contenders: Record<string, Entry>): Record<string, Entry> {
  const baselines = Object.entries(contenders)
    .filter(([, { role }]) => role === 'larder')
    .map(([name, original]) => [
      getBaselineName(name),
      { ...original, role: 'baseline', label: `${original.label} (baseline)`, extraWorkloads: undefined },
    ]);
  return { ...contenders, ...Object.fromEntries(baselines) };
}

function createStoreVariants(
  name: string,
  peer: Omit<ServerContender, 'role'>,
): Record<string, ServerContender> {
  return {
    [`${name}-memory`]: { ...peer, role: 'peer', label: `${peer.label}, memory` },
    [`${name}-redis`]: { ...peer, role: 'peer', label: `${peer.label}, Redis`, usesRedis: true },
  };
}
