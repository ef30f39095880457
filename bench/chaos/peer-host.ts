import { createRedisCache } from '@envelop/response-cache-redis';
import { useResponseCache } from '@graphql-yoga/plugin-response-cache';
import fastify from 'fastify';
import { createSchema, createYoga } from 'graphql-yoga';
import type { Redis } from 'ioredis';
import mercurius from 'mercurius';
import cacheModule, { type MercuriusCacheOptions } from 'mercurius-cache';
import { connectRedis, serveInstances } from '../../test/faults/harness/host.ts';
import { createQuerySender, type Instance } from '../../test/freshness/harness/instance.ts';
import type { Database, Item } from '../../test/freshness/harness/origin.ts';

// Its types declare a default export, but the module is the plugin itself.
const mercuriusCache = cacheModule as unknown as typeof cacheModule.default;

const TTL = 600;

/** Only the easiest case, which both peers document: one entity by id, and a mutation that returns it. */
const typeDefs = /* GraphQL */ `
  type Item {
    id: ID!
    shelf: Int!
    version: Int!
  }
  type Query {
    rendered(key: Int!): Item!
  }
  type Mutation {
    move(id: Int!, shelf: Int!): Item!
  }
`;

function createItemSchema(db: Database): ReturnType<typeof createSchema> {
  return createSchema({
    typeDefs,
    resolvers: {
      Query: { rendered: async (_, { key }: { key: number }) => (await db.items([key]))[0] },
      Mutation: { move: (_, { id, shelf }: Item) => db.move(id, shelf) },
    },
  });
}

function createYogaPeer(db: Database, redis: Redis): Instance['sendQuery'] {
  const cache = useResponseCache({
    cache: createRedisCache({ redis }),
    session: () => null,
    ttl: TTL * 1000,
  });
  return createQuerySender(createYoga({ schema: createItemSchema(db), plugins: [cache], logging: false }));
}

async function createMercuriusPeer(db: Database, client: Redis): Promise<Instance['sendQuery']> {
  const app = fastify();
  await app.register(mercurius, { schema: createItemSchema(db) });
  await app.register(mercuriusCache, {
    ttl: TTL,
    storage: { type: 'redis', options: { client, invalidation: { invalidate: true, referencesTTL: TTL } } },
    policy: {
      Query: { rendered: { references: (_call: unknown, _key: string, { id }: Item) => [`Item:${id}`] } },
      Mutation: { move: { invalidate: (_parent: unknown, { id }: Item) => [`Item:${id}`] } },
    },
  } as MercuriusCacheOptions);
  return async (query, variables) =>
    (await app.inject({ method: 'POST', url: '/graphql', payload: { query, variables } })).json();
}

/** The id is sent as a string because Yoga's cache treats the number 0 as a missing id, and would never invalidate it. */
function withNumericIds(sendQuery: Instance['sendQuery']): Instance['sendQuery'] {
  return async (...request) => {
    const response = await sendQuery(...request);
    const item = response.data?.result;
    return item ? { ...response, data: { result: { ...item, id: Number(item.id) } } } : response;
  };
}

const rejectUnsupported = (): Promise<never> =>
  Promise.reject(new Error('The peers write only by mutation.'));

serveInstances(async (db, options, contender) => {
  // The peers' types name only Redis, but the commands they send are the same on a Cluster.
  const redis = connectRedis(options.redis) as Redis;
  const sendQuery =
    contender === 'mercurius-cache' ? await createMercuriusPeer(db, redis) : createYogaPeer(db, redis);
  return {
    sendQuery: withNumericIds(sendQuery),
    save: rejectUnsupported,
    invalidate: rejectUnsupported,
    close: async () => redis.disconnect(),
  };
});
