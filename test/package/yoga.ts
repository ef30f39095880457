import { useLarder } from 'graphql-larder';
import { useInspector } from 'graphql-larder/inspector';
import { createSchema, createYoga } from 'graphql-yoga';
import { expectCachedUntilInvalidated } from './shop.ts';
import type { Shop, ShopContext } from './shop.ts';

export async function expectCachedOnServer(shop: Shop): Promise<void> {
  const { larder, typeDefs, resolvers } = shop;
  const yoga = createYoga({
    schema: createSchema<ShopContext>({ typeDefs, resolvers }),
    plugins: [useLarder(larder), useInspector(larder, { authorize: () => true })],
  });
  await expectCachedUntilInvalidated(shop, async (query) => {
    const response = await yoga.fetch(`http://localhost/graphql?${new URLSearchParams({ query })}`);
    return response.json();
  });
}
