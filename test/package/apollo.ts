import { ApolloServer } from '@apollo/server';
import { startStandaloneServer } from '@apollo/server/standalone';
import { withLarder } from 'graphql-larder/apollo';
import { expectCachedUntilInvalidated } from './shop.ts';
import type { Shop, ShopContext } from './shop.ts';

export async function expectCachedOnServer(shop: Shop): Promise<void> {
  const { larder, typeDefs, resolvers } = shop;
  const server = new (withLarder(ApolloServer, larder))({ typeDefs, resolvers });
  const { url } = await startStandaloneServer(server, {
    listen: { host: '127.0.0.1', port: 0 },
    // The server adds `loaders`.
    context: async () => ({}) as ShopContext,
  });
  await expectCachedUntilInvalidated(shop, async (query) => {
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ query }),
    });
    return response.json();
  });
  await server.stop();
}
