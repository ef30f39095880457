// The server-independent part of the app that `npm run check:package` runs against the installed package. The check
// copies this directory twice: once as ES modules, and once as CommonJS.
import assert from 'node:assert/strict';
import type { GraphQLResolveInfo } from 'graphql';
import { cacheTag, createLarder, larderTypeDefs, one } from 'graphql-larder';
import type { LarderContext } from 'graphql-larder';

export type Shop = ReturnType<typeof createShop>;
export type ShopContext = LarderContext<Shop['larder']>;
export type SendQuery = (query: string) => Promise<unknown>;

export function createShop() {
  const product = { id: '1', name: 'Kettle', createdAt: new Date(0) };
  const callCounts = { resolver: 0, load: 0 };
  const larder = createLarder({
    version: '1',
    loaders: {
      product: one({
        type: 'Product',
        ttl: 300,
        load(_ids: readonly string[]) {
          callCounts.load++;
          return [{ ...product }];
        },
      }),
    },
  });
  const typeDefs = [
    larderTypeDefs,
    'type Product { id: ID!, name: String! } type Query { product(id: ID!): Product @cacheControl(ttl: 300) }',
  ];
  const resolvers = {
    Query: {
      product(
        _: unknown,
        { id }: { id: string },
        { loaders }: LarderContext<typeof larder>,
        info: GraphQLResolveInfo,
      ) {
        callCounts.resolver++;
        cacheTag(info, 'catalog');
        return loaders.product.load(id);
      },
    },
  };
  return { larder, typeDefs, resolvers, product, callCounts };
}

/** Counts resolver calls as well as loads, because rows are still cached when a second copy of graphql is loaded. */
export async function expectCachedUntilInvalidated(
  { larder, product, callCounts }: Shop,
  sendQuery: SendQuery,
): Promise<void> {
  // Compared as JSON, because under Jest the result's prototypes belong to another realm.
  const expectName = async (name: string) =>
    assert.equal(
      JSON.stringify(await sendQuery('{ product(id: 1) { name } }')),
      JSON.stringify({ data: { product: { name } } }),
    );

  await expectName('Kettle');
  await expectName('Kettle');
  assert.deepEqual(callCounts, { resolver: 1, load: 1 });

  product.name = 'Pan';
  await larder.invalidate('Product:1');
  await expectName('Pan');
  assert.deepEqual((await larder.loaders().product.load('1'))?.createdAt, new Date(0));
  assert.deepEqual(callCounts, { resolver: 2, load: 2 });
  await larder.close();
}
