const CACHES = ['yoga-cache', 'yoga-jit', 'apollo', 'mercurius'].flatMap((name) => [
  `${name}-memory`,
  `${name}-redis`,
]);

export const SERVERS = ['larder', 'plain', ...CACHES];

/** JIT changes only what a miss costs, so where misses are common the same cache without it adds only time. */
export const SERVERS_FOR_MISSES = SERVERS.filter((name) => !name.startsWith('yoga-cache'));

export const FLOORS = ['floor-yoga', 'floor-http'];

export const LOADERS = ['larder', 'mget', 'bento-tiered', 'bento-redis'];
