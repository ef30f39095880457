// One contender, in a process of its own: `server.ts CONTENDER DATABASE_URL REDIS_URL`. It sends its parent its port.
import { hash, randomUUID } from 'node:crypto';
import { createInMemoryCache, useResponseCache } from '@graphql-yoga/plugin-response-cache';
import fastify from 'fastify';
import type { GraphQLSchema } from 'graphql';
import { createLarder, useLarder } from 'graphql-larder';
import type { Plugin } from 'graphql-yoga';
import mercurius from 'mercurius';
import cacheModule from 'mercurius-cache';
import { parseViewer } from '../../test/postgres/apps/app.ts';
import type { OrmApp } from '../../test/postgres/apps/app.ts';
import { createApp } from '../../test/postgres/apps/drizzle.ts';
import { addCache } from '../../test/postgres/apps/serve.ts';
import { createCountingPool } from '../../test/postgres/counting-pool.ts';
import { USER_HEADER } from '../apps/viewer.ts';
import { serveYoga } from '../contenders/shared/yoga.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { MemoryCache, createSelectSchema } from './drizzle-cache.ts';

const TTL = 300;

const [name, url, redis] = process.argv.slice(2) as [Contender, string, string];
const { pool, statements, logReads } = createCountingPool({ connectionString: url });
const larderOptions = {
  redis,
  namespace: randomUUID(),
  version: 'bench',
  deadline: 2000,
  logger: { warn() {} },
};

function startYoga({ schema, db }: Pick<OrmApp, 'schema' | 'db'>, plugins: unknown[] = []): Promise<number> {
  const context = (user: string | null | undefined): object => ({ db, viewer: parseViewer(user ?? null) });
  return serveYoga({} as ContenderConfig, {
    schema,
    context: context as never,
    plugins: plugins as Plugin[],
  });
}

async function startWatchingLarder(lag: number): Promise<number> {
  const app = createApp(pool);
  return startYoga(app, [(await addCache(pool, app, larderOptions, lag)).plugin]);
}

/** As installed, it invalidates only the entities that a mutation returns. That misses triggers, cascades and new rows. */
function startResponseCache(clearsOnWrite: boolean): Promise<number> {
  const createCache = (): ReturnType<typeof createInMemoryCache> => createInMemoryCache({ max: 10_000 });
  let cache = createCache();
  const clearOnMutation: Plugin = {
    onExecute: ({ args }) =>
      args.document.definitions.some((each: object) => 'operation' in each && each.operation === 'mutation')
        ? { onExecuteDone: () => void (cache = createCache()) }
        : undefined,
  };
  const plugin = useResponseCache({
    cache: {
      get: (...args) => cache.get(...args),
      set: (...args) => cache.set(...args),
      invalidate: (...args) => cache.invalidate(...args),
    },
    ttl: TTL * 1000,
    session: (request) => request.headers.get(USER_HEADER),
    buildResponseCacheKey: async ({ documentString, variableValues, sessionId }) =>
      hash('sha256', `${documentString}|${JSON.stringify(variableValues)}|${sessionId}`),
  });
  return startYoga(createApp(pool), clearsOnWrite ? [plugin, clearOnMutation] : [plugin]);
}

async function startMercuriusCache(): Promise<number> {
  const { schema, db } = createApp(pool) as { schema: GraphQLSchema; db: object };
  const publicFields = Object.keys(schema.getQueryType()!.getFields()).filter(
    (field) => field !== 'me' && field !== 'revenue',
  );
  const server = fastify();
  await server.register(mercurius, {
    schema,
    jit: 1,
    context: ({ headers }) => ({
      db,
      viewer: parseViewer((headers[USER_HEADER] as string | undefined) ?? null),
    }),
  });
  // Its types declare a default export, but the module is the plugin itself.
  await server.register(cacheModule as unknown as typeof cacheModule.default, {
    ttl: TTL,
    storage: { type: 'memory', options: { size: 10_000 } },
    policy: { Query: Object.fromEntries(publicFields.map((field) => [field, true])) },
  });
  server.addHook('onSend', async ({ body }) => {
    if ((body as { query: string }).query.startsWith('mutation')) server.graphql.cache!.clear();
  });
  return Number(new URL(await server.listen({ host: '127.0.0.1', port: 0 })).port);
}

const CONTENDERS = {
  uncached: () => startYoga(createApp(pool)),
  larder: () => startWatchingLarder(0),
  'larder-lag': () => startWatchingLarder(100),
  'larder-unwatched': () => {
    const app = createApp(pool);
    return startYoga(app, [useLarder(createLarder(larderOptions), { services: [app.db], defaultTtl: TTL })]);
  },
  'drizzle-cache': () =>
    startYoga({ db: createApp(pool, new MemoryCache()).db, schema: createSelectSchema() }),
  'yoga-emptied': () => startResponseCache(true),
  'yoga-installed': () => startResponseCache(false),
  'mercurius-emptied': startMercuriusCache,
};

export type Contender = keyof typeof CONTENDERS;

process.on('disconnect', () => process.exit());
process.on('message', () =>
  process.send!({ statements: statements.splice(0).length, logReads: logReads.splice(0).length }),
);
process.send!(await CONTENDERS[name]());
