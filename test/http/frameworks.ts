import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import cors from 'cors';
import express from 'express';
import type { RequestHandler } from 'express';
import Fastify from 'fastify';
import { larderTypeDefs, one, useLarder } from 'graphql-larder';
import type { PluginOptions } from 'graphql-larder';
import { front } from 'graphql-larder/node';
import { createSchema, createYoga } from 'graphql-yoga';
import { onTestFinished } from 'vitest';
import { createTestLarder } from '../support/harness.ts';

export interface SiteOptions {
  http?: PluginOptions<object>['http'];
  /** What middleware sets before the GraphQL server runs. */
  headers?: Record<string, string>;
  /** What it sets as the response leaves, as session middleware does. */
  lateHeaders?: Record<string, string>;
  cors?: boolean;
  /** Leaves Node's response out of Apollo's context. */
  hidesResponse?: boolean;
}

export const ORIGIN = 'https://shop.example';

export function createSchemaAndLarder() {
  const item = one({
    type: 'Item',
    ttl: 600,
    load: async (ids: readonly string[]) => ids.map((id) => ({ id })),
  });
  const schema = createSchema<any>({
    typeDefs: [
      larderTypeDefs,
      `type Item @cacheControl(ttl: 600) { id: ID! }
       type Query { item(id: ID!): Item, items(ids: [ID!]!): [Item], visits: Int }
       type Mutation { ping: Int @invalidates(tags: []) }`,
    ],
    resolvers: {
      Query: {
        item: (_, { id }, c) => c.loaders.item.load(id),
        items: (_, { ids }, c) => c.loaders.item.loadMany(ids),
      },
    },
  });
  return { schema, larder: createTestLarder({ loaders: { item } }) };
}

function createYogaServer({ http }: SiteOptions) {
  const { schema, larder } = createSchemaAndLarder();
  const yoga = createYoga<any>({
    schema,
    plugins: [useLarder(larder, { http })],
    cors: false,
    logging: false,
  });
  return { yoga, larder };
}

export async function listenWithExpress(site: SiteOptions, graphql: RequestHandler[]) {
  const app = express();
  if (site.cors) app.use(cors({ origin: [ORIGIN] }));
  app.use((_, res, next) => {
    res.set(site.headers ?? {});
    const writeHead = res.writeHead.bind(res) as (...args: unknown[]) => ServerResponse;
    res.writeHead = ((...args: unknown[]) => (res.set(site.lateHeaders ?? {}), writeHead(...args))) as never;
    next();
  });
  const server = app.use('/graphql', ...graphql).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return (server.address() as AddressInfo).port;
}

/** Each serves the same app on loopback until the test ends, wired as its own documentation shows. */
export const FRAMEWORKS = {
  async 'Yoga in Express'(site: SiteOptions) {
    const { yoga, larder } = createYogaServer(site);
    return { larder, port: await listenWithExpress(site, [yoga]) };
  },

  async 'the front in Express'(site: SiteOptions) {
    const { yoga, larder } = createYogaServer(site);
    return { larder, port: await listenWithExpress(site, [front(larder, yoga, { allow: () => true })]) };
  },

  async 'Yoga in Fastify'(site: SiteOptions) {
    const { yoga, larder } = createYogaServer(site);
    const app = Fastify({ forceCloseConnections: true });
    app.addHook(
      'onRequest',
      async (_, reply) => void reply.headers({ ...site.headers, ...(site.cors && { vary: 'Origin' }) }),
    );
    app.addHook('onSend', async (_, reply) => void reply.headers(site.lateHeaders ?? {}));
    app.all('/graphql', async (req, reply) => {
      const response = await yoga.handleNodeRequestAndResponse(req, reply, { req, reply });
      response.headers.forEach((value, name) => void reply.header(name, value));
      return reply.status(response.status).send(response.body);
    });
    await app.listen({ host: '127.0.0.1', port: 0 });
    onTestFinished(() => app.close());
    return { larder, port: (app.server.address() as AddressInfo).port };
  },
};
