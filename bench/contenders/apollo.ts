import responseCachePlugin from '@apollo/server-plugin-response-cache';
import { ApolloServerPluginCacheControl } from '@apollo/server/plugin/cacheControl';
import { InMemoryLRUCache, type KeyValueCache } from '@apollo/utils.keyvaluecache';
import type { Redis } from 'ioredis';
import type { App } from '../apps/types.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { serveApollo } from './shared/apollo.ts';
import { addGuard, createPeerContextFactory } from './shared/context.ts';
import { connectPeer } from './shared/redis.ts';
import { createPeerSchema, TTL } from './shared/schema.ts';

/** More than a run stores. */
const MAX_BYTES = 512 * 2 ** 20;

export function startServer(app: App, { redis, guarded }: ContenderConfig): Promise<number> {
  const context = createPeerContextFactory(app);
  return serveApollo({
    schema: createPeerSchema(app),
    context: guarded ? addGuard(context) : context,
    cache: redis ? createRedisCache(connectPeer(redis)) : new InMemoryLRUCache({ maxSize: MAX_BYTES }),
    plugins: [
      ApolloServerPluginCacheControl({ defaultMaxAge: TTL, calculateHttpHeaders: false }),
      responseCachePlugin({
        sessionId: async ({ contextValue }) => contextValue.viewer?.id.toString() ?? null,
      }),
    ],
  });
}

/** Uses ioredis directly: the usual Keyv adapter would wrap each response in a second layer of JSON. */
function createRedisCache(redis: Redis): KeyValueCache {
  return {
    get: async (key) => (await redis.get(key)) ?? undefined,
    async set(key, value, options) {
      await redis.set(key, value, 'EX', options?.ttl ?? TTL);
    },
    delete: async (key) => (await redis.del(key)) > 0,
  };
}
