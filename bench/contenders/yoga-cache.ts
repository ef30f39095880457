import { hash } from 'node:crypto';
import { useGraphQlJit } from '@envelop/graphql-jit';
import { createRedisCache } from '@envelop/response-cache-redis';
import { createInMemoryCache, useResponseCache } from '@graphql-yoga/plugin-response-cache';
import type { Plugin } from 'graphql-yoga';
import { requireMember } from '../apps/membership.ts';
import type { App } from '../apps/types.ts';
import { parseViewer, USER_HEADER } from '../apps/viewer.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { createPeerContextFactory } from './shared/context.ts';
import { connectPeer } from './shared/redis.ts';
import { createPeerSchema } from './shared/schema.ts';
import { serveYoga } from './shared/yoga.ts';

/** Ten times the default, and more responses than a run stores. */
const MAX_RESPONSES = 10_000;

/** The plugin invalidates the entities that a mutation returns, with no further configuration. */
export function startServer(app: App, config: ContenderConfig, { jit }: { jit: boolean }): Promise<number> {
  const { redis, guarded } = config;
  const responseCache = useResponseCache({
    cache: redis
      ? createRedisCache({ redis: connectPeer(redis) })
      : createInMemoryCache({ max: MAX_RESPONSES }),
    // Behind the guard's hook, all members share one response.
    session: (request) => (guarded ? null : request.headers.get(USER_HEADER)),
    // The default key is hashed through Web Crypto, which costs every hit a task on the thread pool.
    buildResponseCacheKey: async ({ documentString, operationName, variableValues, sessionId }) =>
      hash('sha256', `${documentString}|${operationName}|${JSON.stringify(variableValues)}|${sessionId}`),
  });
  return serveYoga(config, {
    schema: createPeerSchema(app),
    context: createPeerContextFactory(app),
    plugins: [...(guarded ? [useGuard(app)] : []), ...(jit ? [useGraphQlJit()] : []), responseCache],
  });
}

/** The cache answers before the context factory runs, so the guard needs an earlier hook. */
function useGuard({ db }: App): Plugin {
  return {
    onParams: ({ request }) => requireMember({ db, viewer: parseViewer(request.headers.get(USER_HEADER)) }),
  };
}
