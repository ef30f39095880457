import { readFileSync } from 'node:fs';
import { larderTypeDefs, useLarder } from 'graphql-larder';
import { useInspector } from 'graphql-larder/inspector';
import { watchPostgres } from 'graphql-larder/postgres';
import { writeBehind } from 'graphql-larder/write-behind';
import { createSchema, createYoga, type YogaServerInstance } from 'graphql-yoga';
import type { ShopContext } from './context.ts';
import type { Database } from './database.ts';
import { GRAPHIQL } from './graphiql.ts';
import type { Settings } from './larder.ts';
import { resolvers } from './resolvers.ts';
import { seedDatabase } from './seed.ts';
import { Shop } from './shop.ts';
import { createFullLarder } from './strategies/larder.ts';
import { createStrategyResolvers } from './strategies/resolvers.ts';
import { useRoutes } from './strategies/routes.ts';
import { warmCache } from './strategies/warm-up.ts';
import { DEMO_USER_HEADER, parseDemoViewer } from './viewer.ts';

export interface ShopServer {
  readonly yoga: YogaServerInstance<object, ShopContext>;
  /** Flushes pending views to the database, which it leaves open. */
  close(): Promise<void>;
}

const readTextFile = (path: string): string => readFileSync(new URL(path, import.meta.url), 'utf8');

export async function openShop(
  database: Database,
  settings: Settings,
  authorizeInspector: (request: Request) => boolean,
): Promise<ShopServer> {
  await seedDatabase(database);

  const shop = new Shop(database);
  const larder = createFullLarder(shop, settings);
  // From here on, any committed write is visible to the next request, whichever client made it.
  await watchPostgres(larder, database.client, { install: true });
  const popularity = await writeBehind(larder, 'popularity', {
    sequence: 'sequence',
    write: (batch) =>
      shop.addViews(batch.map(({ id, increment: { views = 0 }, sequence }) => ({ id, views, sequence }))),
  });

  const yoga = createYoga<object, ShopContext>({
    schema: createSchema({
      typeDefs: [
        larderTypeDefs,
        readTextFile('../schema/shop.graphql'),
        readTextFile('strategies/schema.graphql'),
      ],
      resolvers: [resolvers, createStrategyResolvers(popularity)],
    }),
    context: ({ request }): ShopContext => ({
      shop,
      viewer: parseDemoViewer(request.headers.get(DEMO_USER_HEADER)),
    }),
    plugins: [
      useLarder(larder, {
        session: ({ viewer }: ShopContext) => viewer?.id,
        // The shop is the same for every request, so a resolver that uses it can still be cached for all.
        services: [shop],
        explain: true,
      }),
      useInspector(larder, { authorize: authorizeInspector }),
      useRoutes(shop, larder),
    ],
    ...GRAPHIQL,
  });
  await warmCache(larder).catch((error: Error) => console.warn(`Starting cold: ${error.message}`));

  return { yoga, close: () => larder.close() };
}
