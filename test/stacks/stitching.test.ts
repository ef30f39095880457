import { stitchSchemas } from '@graphql-tools/stitch';
import { print } from 'graphql';
import { createSchema } from 'graphql-yoga';
import { describe, expect, test, vi } from 'vitest';
import { createTable } from '../graphql/deployment.ts';
import {
  createCachedServer,
  createUncachedServer,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';

const redis = setUpRedis();

const PAGE = 'query ($id: ID!) { product(id: $id) { name stock } }';

type Link = 'local' | 'remote' | 'batched' | 'forwarding';

/** Two services that share the type Product, and a gateway with and without the cache. */
function startGateway(link: Link) {
  const products = createTable({ id: 1, name: 'Tea' }, { id: 2, name: 'Jam' });
  const executed: string[] = [];
  const createCatalogSchema = () =>
    createSchema({
      typeDefs: `type Product { id: ID!, name: String }
        type Query { product(id: ID!): Product }
        type Mutation { rename(id: ID!, name: String!): Product }`,
      resolvers: {
        Query: { product: (_, { id }) => (executed.push('product'), products.get(id)) },
        Mutation: { rename: (_, row) => products.put(row) },
      },
    });
  const createWarehouseSchema = () =>
    createSchema<any>({
      typeDefs: 'type Product { id: ID!, stock: Int, seenBy: ID } type Query { stocked(id: ID!): Product }',
      resolvers: {
        Query: { stocked: (_, { id }) => (executed.push('stocked'), { id, stock: id * 10 }) },
        Product: { seenBy: (_, __, { viewer }) => viewer?.id },
      },
    });
  const createSubschema = (schema: any) => {
    if (link === 'local') return { schema };
    const service = createUncachedServer({ schema });
    const executor = async ({ document, variables, context }: any): Promise<any> => {
      const user = link === 'forwarding' ? context.viewer?.id : undefined;
      return JSON.parse((await service.sendQuery(print(document), { variables, user })).text);
    };
    return { schema, executor, batch: link === 'batched' };
  };
  const createMergeConfig = (fieldName: string) => ({
    Product: { fieldName, selectionSet: '{ id }', args: ({ id }: any) => ({ id }) },
  });
  const createStitchedSchema = () =>
    stitchSchemas({
      subschemas: [
        { ...createSubschema(createCatalogSchema()), merge: createMergeConfig('product') },
        { ...createSubschema(createWarehouseSchema()), merge: createMergeConfig('stocked') },
      ],
    });
  const larder = createTestLarder(redis.createOptions());
  const options = { policies: { 'Query.product': { ttl: 60 } }, invalidations: { Mutation: [] } };
  const gateway = createCachedServer(larder, { schema: createStitchedSchema() }, options);
  const uncached = createUncachedServer({ schema: createStitchedSchema() });

  /** Returns what the services executed, once the response has been compared with the uncached gateway's. */
  async function expectSameAsUncached(query: string, variables: Record<string, unknown> = {}, user?: number) {
    const expected = await uncached.fetchData(query, { variables, user });
    executed.length = 0;
    expect(await gateway.fetchData(query, { variables, user })).toEqual(expected);
    return [...executed];
  }
  return { gateway, expectSameAsUncached, larder };
}

describe.for(['local', 'remote', 'batched'] as const)('a gateway with %s subschemas', (link) => {
  test('caches a merged type for each value of its variables', async () => {
    const { expectSameAsUncached, larder } = startGateway(link);
    for (const id of [1, 2]) expect(await expectSameAsUncached(PAGE, { id })).toEqual(['product', 'stocked']);
    expect(larder.warnings).toEqual([]);
    for (const id of [1, 2]) expect(await expectSameAsUncached(PAGE, { id })).toEqual([]);
  });

  test('is invalidated by a mutation that it delegates', async () => {
    const { gateway, expectSameAsUncached } = startGateway(link);
    await expectSameAsUncached(PAGE, { id: 1 });
    await gateway.fetchData('mutation { rename(id: 1, name: "Mate") { name } }');
    expect(await expectSameAsUncached(PAGE, { id: 1 })).toContain('product');
  });
});

test.for(['local', 'forwarding'] as const)(
  "a %s subschema's view of the viewer is never shared",
  async (link) => {
    const { expectSameAsUncached } = startGateway(link);
    for (const user of [1, 2, undefined, 1, 2, undefined]) {
      expect(await expectSameAsUncached('{ product(id: 1) { name seenBy } }', {}, user)).toContain('stocked');
    }
  },
);

test.for(['local', 'forwarding'] as const)(
  "root fields that share one plan do not share a %s subschema's view of the viewer",
  async (link) => {
    const { expectSameAsUncached } = startGateway(link);
    const query = '{ stocked(id: 1) { seenBy } a: product(id: 1) { name } b: product(id: 2) { seenBy } }';
    for (const user of [1, 2, undefined, 1, 2, undefined])
      expect(await expectSameAsUncached(query, {}, user)).toContain('stocked');
  },
);

describe('what stitching reads from the context', () => {
  const OVERRIDE_LABELS = Symbol.for('hive.gateway.overrideLabels');

  function startServer(read) {
    const resolve = vi.fn((_, __, context) => JSON.stringify(read(context) ?? null));
    const schema = createSchema({
      typeDefs: 'type Query { a: String }',
      resolvers: { Query: { a: resolve } },
    });
    const plugin = {
      onExecute({ args: { contextValue } }) {
        if (contextValue.viewer) contextValue[OVERRIDE_LABELS] = [`${contextValue.viewer.id}`];
      },
    };
    const larder = createTestLarder(redis.createOptions());
    const options = { policies: { 'Query.a': { ttl: 60 } } };
    const server = createCachedServer(larder, { schema, before: [plugin] }, options);
    return {
      resolve,
      readField: async (request) => JSON.parse((await server.fetchData('{ a }', request)).a),
    };
  }

  test('a hit has the same uncoerced variables, even undeclared ones', async () => {
    const { resolve, readField } = startServer(({ params }) => params.variables);
    for (const id of [1, 1, '1', '1']) expect(await readField({ variables: { id } })).toEqual({ id });
    expect(resolve).toHaveBeenCalledTimes(2);
  });

  test.for([({ params }) => params.extensions, ({ params }) => ({ ...params })])(
    'any other use of params is request-specific (%#)',
    async (read) => {
      const { resolve, readField } = startServer(read);
      for (let count = 0; count < 3; count++) await readField({});
      expect(resolve).toHaveBeenCalledTimes(3);
    },
  );

  test('an entry made without override labels answers no request that has them', async () => {
    const { resolve, readField } = startServer((context) => context[OVERRIDE_LABELS]);
    for (const user of [undefined, undefined, 1, 2, 1])
      expect(await readField({ user })).toEqual(user ? [`${user}`] : null);
    expect(resolve).toHaveBeenCalledTimes(4);
  });
});
