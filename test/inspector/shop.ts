import { many, one } from 'graphql-larder';
import type { LarderOptions, PluginOptions } from 'graphql-larder';
import { useInspector } from 'graphql-larder/inspector';
import type { InspectorOptions } from 'graphql-larder/inspector';
import { ACTION_HEADER } from '../../src/inspector/protocol.ts';
import type { InspectorAction, InspectorState } from '../../src/inspector/protocol.ts';
import { createCachedServer, simulateIo, createTestLarder } from '../support/harness.ts';
import type { App } from '../support/harness.ts';

export const PRODUCT = '{ product(id: 1) { name } }';

const typeDefs = /* GraphQL */ `
  type Query {
    product(id: ID!): Product @cacheControl(ttl: 300)
    shelf(id: ID! = 1): [Product!]! @cacheControl(ttl: 300)
    count: Int! @cacheControl(ttl: 300)
    echo(text: String!): String! @cacheControl(ttl: 300) @cacheTag(tags: ["{args.text}"])
    me: String @cacheControl(ttl: 60, scope: PRIVATE)
    viewerId: String @cacheControl(ttl: 60)
    broken: String
  }
  type Mutation @invalidates {
    rename(id: ID!, name: String!): Product
  }
  type Product {
    id: ID!
    name: String!
    liked: Boolean!
  }
`;

/** A small server with the inspector, and with `explain` off. Shelf 1 has 3 products, and shelf 2 has 250. */
export function createInspectedShop(
  options: Omit<LarderOptions<any>, 'loaders'>,
  inspector: Partial<InspectorOptions> = {},
  app: App = {},
  plugin: PluginOptions<any> = {},
) {
  const products = Array.from({ length: 253 }, (_, i) => ({
    id: i + 1,
    name: `Jar ${i + 1}`,
    shelfId: i < 3 ? 1 : 2,
  }));
  const loads: unknown[] = [];
  const createLoad = (column: 'id' | 'shelfId') => (keys: readonly number[]) => {
    loads.push(keys);
    return simulateIo(products.filter((row) => keys.includes(row[column])).map((row) => ({ ...row })));
  };
  const larder = createTestLarder({
    ...options,
    loaders: {
      product: one({ type: 'Product', ttl: 300, load: createLoad('id') }),
      shelf: many({ type: 'Product', by: 'shelfId', ttl: 300, load: createLoad('shelfId') }),
    },
  });
  const resolvers = {
    Query: {
      product: (_: unknown, { id }: any, { loaders }: any) => loaders.product.load(Number(id)),
      shelf: (_: unknown, { id }: any, { loaders }: any) => loaders.shelf.load(Number(id)),
      count: () => simulateIo(products.length),
      echo: (_: unknown, { text }: any) => simulateIo(text),
      me: (_: unknown, _args: unknown, { viewer }: any) => viewer?.id,
      viewerId: (_: unknown, _args: unknown, { viewer }: any) => viewer?.id,
      broken: () => Promise.reject(new Error('The jar is <b>cracked</b>.')),
    },
    Mutation: { rename: (_: unknown, { id, name }: any) => Object.assign(products[id - 1]!, { name }) },
    Product: { liked: ({ id }: any, _: unknown, { viewer }: any) => viewer?.id === String(id) },
  };
  const before = [...(app.before ?? []), useInspector(larder, { authorize: () => true, ...inspector })];
  const server = createCachedServer(larder, { typeDefs, resolvers, ...app, before }, plugin);

  /** Sends the request that the page sends for `action`. */
  async function sendAction(
    action: InspectorAction,
    body: unknown = {},
    headers: Record<string, string> = {},
  ) {
    const path = action === 'explain' ? '/graphql' : (inspector.path ?? '/larder');
    return server.yoga.fetch(`http://localhost${path}`, {
      method: 'POST',
      headers: { [ACTION_HEADER]: action, 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body),
    });
  }
  const getState = async (): Promise<InspectorState> => (await sendAction('state')).json();

  return { ...server, larder, products, loads, sendAction, getState };
}
