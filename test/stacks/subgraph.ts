import { buildSubgraphSchema } from '@apollo/subgraph';
import { parse } from 'graphql';
import { larderSubgraphTypeDefs, many, one } from 'graphql-larder';
import type { LarderOptions, PluginOptions } from 'graphql-larder';
import { expect } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createTable } from '../graphql/deployment.ts';
import {
  createCachedServer,
  simulateIo,
  createUncachedServer,
  createTestLarder,
} from '../support/harness.ts';
import type { RequestOptions } from '../support/harness.ts';

const typeDefs = /* GraphQL */ `
  extend schema @link(url: "https://specs.apollo.dev/federation/v2.12", import: ["@key", "@cacheTag"])

  interface Item @key(fields: "upc") {
    upc: ID!
  }
  type Product implements Item
    @key(fields: "upc")
    @cacheControl(ttl: 60)
    @cacheTag(format: "product-{$key.upc}") {
    upc: ID!
    name: String
    label(prefix: String): String
    reviews: [Review!]!
    isMine: Boolean
    mustBeMine: Boolean!
    fragile: String
    myPrice: Int @cacheControl(ttl: 60, scope: PRIVATE)
  }
  type Review {
    id: ID!
    isMine: Boolean
  }
  type User @key(fields: "id") {
    id: ID!
    fragile: String
  }
  type Cart @key(fields: "id") @cacheControl(ttl: 60, scope: PRIVATE) {
    id: ID!
    owner: ID
  }
  type Stock @key(fields: "upc depot") @cacheControl(ttl: 60) {
    upc: ID!
    depot: ID!
    count: Int
  }
  type Query {
    motto: String @cacheControl(ttl: 60) @cacheTag(format: "motto") @larderTag(tags: ["motto"])
  }
  type Mutation @invalidates {
    rename(upc: ID!, name: String!): Product
    renameQuietly(upc: ID!, name: String!): Boolean @invalidates(tags: ["Product:{args.upc}"])
    restock(upc: ID!, depot: ID!): Stock
  }
`;

export interface SubgraphOptions {
  larder: LarderOptions;
  plugin?: PluginOptions<any>;
  /** In place of Product's. */
  resolveReference?: (reference: any, context: any, info: any) => unknown;
  /** More columns for each product. */
  columns?: (upc: number) => object;
}

/** A subgraph on two instances, and an uncached server to compare with. */
export function startSubgraph({ resolveReference, columns, ...setup }: SubgraphOptions) {
  const products = createTable(
    ...[1, 2, 3].map((upc) => ({ upc: `p${upc}`, name: `product ${upc}`, ...columns?.(upc) })),
  );
  const reviews = createTable(
    { id: 1, upc: 'p1', author: '1' },
    { id: 2, upc: 'p1', author: '2' },
    { id: 3, upc: 'p2', author: '1' },
  );
  const stock: Record<string, number> = { north: 1, south: 2 };
  const executed: string[] = [];
  const recordCalls =
    (name: string, resolve: (...args: any[]) => unknown) =>
    (...args: any[]) => (
      executed.push(`${name} ${args[0]?.upc ?? args[0]?.id ?? ''}`.trim()),
      resolve(...args)
    );
  const rename = ({ upc, name }: any) =>
    simulateIo(
      Object.assign(
        products.rows.find((row) => row.upc === upc)!,
        { name },
      ),
    );
  const fragile = ({ upc, id }: any) => (upc === 'p2' || id === '2' ? new Error('It broke.') : 'fine');
  const loadByUpc = (reference: any, { loaders }: any) => loaders.product.load(reference.upc);
  const resolvers = {
    Item: { __resolveReference: loadByUpc, __resolveType: () => 'Product' },
    Product: {
      __resolveReference: recordCalls('Product', resolveReference ?? loadByUpc),
      label: ({ name }: any, { prefix }: any) => prefix + name,
      reviews: ({ upc }: any, _: any, { loaders }: any) => loaders.reviews.load(upc),
      isMine: recordCalls('isMine', ({ upc }, _, { viewer }) => upc === `p${viewer?.id}`),
      mustBeMine: ({ upc }: any, _: any, { viewer }: any) => upc === `p${viewer?.id}` || null,
      myPrice: recordCalls('myPrice', (_, __, { viewer }) => simulateIo(Number(viewer?.id ?? 0))),
      fragile,
    },
    Review: { isMine: ({ author }: any, _: any, { viewer }: any) => author === viewer?.id },
    User: { __resolveReference: recordCalls('User', ({ id }) => simulateIo({ id })), fragile },
    Cart: { __resolveReference: recordCalls('Cart', ({ id }, { viewer }) => ({ id, owner: viewer?.id })) },
    Stock: {
      __resolveReference: recordCalls('Stock', (key) => simulateIo({ ...key, count: stock[key.depot] })),
    },
    Query: { motto: recordCalls('motto', () => simulateIo('Fresh')) },
    Mutation: {
      rename: async (_: any, args: any) => ({ upc: (await rename(args)).upc }),
      renameQuietly: (_: any, args: any) => rename(args).then(Boolean),
      restock: (_: any, key: any) => simulateIo({ ...key, count: ++stock[key.depot]! }),
    },
  };
  const buildSchema = () =>
    buildSubgraphSchema([{ typeDefs: parse(larderSubgraphTypeDefs + typeDefs), resolvers }]);

  const loadProducts = (upcs: readonly unknown[]) => (
    executed.push(`load ${upcs.join()}`),
    products.selectIn('upc', upcs)
  );
  const loaders = {
    product: one({ type: 'Product', ttl: 60, load: loadProducts, ...(columns && { by: 'upc' }) }),
    reviews: many({ type: 'Review', by: 'upc', ttl: 60, load: (upcs) => reviews.selectIn('upc', upcs) }),
  };
  const larders = [0, 1].map(() => createTestLarder({ ...setup.larder, loaders }));
  const servers = larders.map((larder) =>
    createCachedServer(larder, { schema: buildSchema() }, setup.plugin),
  );
  const uncachedLoaders = {
    product: { load: async (upc: string) => (await products.selectIn('upc', [upc]))[0] ?? null },
    reviews: { load: (upc: string) => reviews.selectIn('upc', [upc]) },
  };
  const uncached = createUncachedServer({
    schema: buildSchema(),
    context: () => ({ loaders: uncachedLoaders }),
  });

  /** Queries one instance, and returns what it executed. The response must equal the uncached subgraph's. */
  async function expectSameAsUncached(
    query: string,
    { instanceIndex = 0, ...requestOptions }: RequestOptions & { instanceIndex?: number } = {},
  ) {
    const expected = await uncached.sendQuery(query, requestOptions);
    expect(expected.data, expected.text).not.toBeUndefined();
    executed.length = 0;
    const response = await servers[instanceIndex]!.sendQuery(query, requestOptions);
    await getCore(larders[instanceIndex]!).cache.waitForBackgroundWork();
    expect(JSON.stringify(response.data)).toBe(JSON.stringify(expected.data));
    expect(sortByPath(response.errors)).toEqual(sortByPath(expected.errors));
    return [...executed];
  }

  /** The same for `_entities`, as a router requests it. A string such as "p1" is shorthand for that product's reference. */
  function expectSameEntities(
    selection: string,
    list: readonly (string | object)[],
    requestOptions: RequestOptions & { instanceIndex?: number } = {},
  ) {
    const representations = list.map((upc) =>
      typeof upc === 'string' ? { __typename: 'Product', upc } : upc,
    );
    const overrides = selection.includes('$prefix') ? ', $prefix: String' : '';
    const query = `query ($representations: [_Any!]!${overrides}) { _entities(representations: $representations) { ${selection} } }`;
    return expectSameAsUncached(query, {
      ...requestOptions,
      variables: { representations, ...requestOptions.variables },
    });
  }

  return {
    larders,
    larder: larders[0]!,
    server: servers[0]!,
    products,
    expectSameAsUncached,
    expectSameEntities,
  };
}

function sortByPath(errors: any[] | undefined) {
  return errors?.toSorted((a, b) => String(a.path).localeCompare(String(b.path)));
}
