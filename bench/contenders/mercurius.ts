import fastify, { type FastifyInstance } from 'fastify';
import mercurius from 'mercurius';
import cacheModule, { type MercuriusCacheOptions } from 'mercurius-cache';
import type { App } from '../apps/types.ts';
import { USER_HEADER } from '../apps/viewer.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { policies } from './mercurius-policies.ts';
import { addGuard, createPeerContextFactory } from './shared/context.ts';
import { connectPeer } from './shared/redis.ts';
import { createPeerSchema, TTL } from './shared/schema.ts';

// Its types declare a default export, but the module is the plugin itself.
const mercuriusCache = cacheModule as unknown as typeof cacheModule.default;

/** The default, 1,024, would hold only a few pages' fields. */
const MAX_ENTRIES = 200_000;

export function startUncachedServer(app: App): Promise<number> {
  return listenOnFreePort(buildServer(app));
}

export function startCachedServer(app: App, { redis, guarded }: ContenderConfig): Promise<number> {
  const storage = redis
    ? { type: 'redis', options: { client: connectPeer(redis), invalidation: { referencesTTL: TTL } } }
    : { type: 'memory', options: { size: MAX_ENTRIES, invalidation: true } };
  const options = { ttl: TTL, storage, policy: policies[app.name] } as MercuriusCacheOptions;
  return listenOnFreePort(buildServer(app, guarded).register(mercuriusCache, options));
}

function buildServer(app: App, hasGuardHook = false): FastifyInstance {
  const createContext = createPeerContextFactory(app);
  const context = hasGuardHook ? addGuard(createContext) : createContext;
  return fastify().register(mercurius, {
    schema: createPeerSchema(app),
    jit: 1,
    context: ({ headers }) => context(headers[USER_HEADER] as string | undefined),
  });
}

async function listenOnFreePort(server: FastifyInstance): Promise<number> {
  return Number(new URL(await server.listen({ host: '127.0.0.1', port: 0 })).port);
}
