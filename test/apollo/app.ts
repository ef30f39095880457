import { ApolloServer } from '@apollo/server';
import { ApolloServerPluginCacheControl } from '@apollo/server/plugin/cacheControl';
import { startStandaloneServer } from '@apollo/server/standalone';
import { larderTypeDefs } from 'graphql-larder';
import { withLarder } from 'graphql-larder/apollo';
import type { ApolloOptions } from 'graphql-larder/apollo';
import { onTestFinished } from 'vitest';
import { createBlog, mapValues, createUncachedLoader } from '../graphql/deployment.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';
import { trackHits } from '../yoga/fixture.ts';

const TYPE_DEFS = /* GraphQL */ `
  type User @cacheControl(ttl: 60) {
    id: ID!
    name: String
    role: String
    secret: String
  }
  type Query {
    user(id: ID!): User
    motto: String
  }
  type Mutation {
    rename(id: ID!, name: String!): User @invalidates(tags: [])
  }
`;

export const USER = '{ user(id: 1) { name role } }';
export const RENAME = 'mutation { rename(id: 1, name: "Eve") { id } }';

/** Starts a Redis for the file. Returns a function that creates an app, to serve with the cache or without it. */
export function setUpApps() {
  const redis = setUpRedis();

  return function createApp(contextKey = 'loaders') {
    const { users, loaders: blogLoaders } = createBlog();
    const loaders = { user: blogLoaders.user };
    const larderOptions = redis.createOptions();
    const calls: string[] = [];
    const schemaConfig = {
      typeDefs: [larderTypeDefs, TYPE_DEFS],
      resolvers: {
        Query: {
          user: (_: unknown, { id }: any, context: any) => (
            calls.push('user'),
            context[contextKey].user.load(id)
          ),
        },
        User: {
          secret: (_: unknown, __: unknown, context: any) =>
            Promise.reject(new Error(`Not for ${context.viewer}.`)),
        },
        Mutation: { rename: (_: unknown, row: any, context: any) => (context.write ?? users.put)(row) },
      },
    };

    function createCachedServer(config: object = {}, options: ApolloOptions<any> = {}) {
      const larder = createTestLarder({ ...larderOptions, loaders });
      const server = new (withLarder(ApolloServer, larder, options))<any>({ ...schemaConfig, ...config });
      return { server, larder, ...trackHits(larder) };
    }

    async function startCachedServer(
      config?: object,
      options?: ApolloOptions<any>,
      context?: () => Promise<object>,
    ) {
      const created = createCachedServer(config, options);
      return { ...created, ...(await startHttpServer(created.server, context)) };
    }

    function startUncachedServer(config: { plugins?: any[] } = {}) {
      const context = async () => ({ loaders: mapValues<any, unknown>(loaders, createUncachedLoader) });
      return startHttpServer(
        new ApolloServer<any>({
          ...schemaConfig,
          ...config,
          // Without a hook in every request, Apollo Server 5 drops `fieldResolver` after the first request with one.
          plugins: [
            ApolloServerPluginCacheControl({ validateDirectiveDefinition: false }),
            ...(config.plugins ?? []),
          ],
        }),
        context,
      );
    }

    return {
      users,
      calls,
      parts: schemaConfig,
      create: createCachedServer,
      cached: startCachedServer,
      plain: startUncachedServer,
    };
  };
}

async function startHttpServer(server: ApolloServer<any>, createExtraContext?: () => Promise<object>) {
  const { url } = await startStandaloneServer(server, {
    listen: { host: '127.0.0.1', port: 0 },
    context: async ({ req }) => ({ viewer: req.headers.user, ...(await createExtraContext?.()) }),
  });
  onTestFinished(() => server.stop());

  /** Sends a query, or a whole body. */
  async function sendQuery(query: string | object, headers: object = {}) {
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify(typeof query === 'string' ? { query } : query),
    });
    const text = await response.text();
    return { status: response.status, text, body: JSON.parse(text) };
  }
  return { sendQuery };
}
