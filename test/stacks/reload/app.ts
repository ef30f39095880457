// An app that follows the hot reload recipe of docs/frameworks.md.
import { createLarder, one, useLarder } from 'graphql-larder';
import type { Larder } from 'graphql-larder';
import { createSchema, createYoga } from 'graphql-yoga';

/** Every edition has the same source, as when a helper is edited and not the resolver that calls it. */
export function startApp(redis: string, getText: () => string) {
  const larder = createLarder({
    redis,
    deadline: 10_000,
    logger: { warn() {} },
    loaders: {
      page: one({ type: 'Page', ttl: 600, load: (ids) => ids.map((id) => ({ id, text: getText() })) }),
    },
  });
  const globals = globalThis as { larder?: Larder };
  void globals.larder?.close();
  globals.larder = larder;

  let renders = 0;
  const createServer = () =>
    createYoga({
      schema: createSchema<any>({
        typeDefs: `type Page { id: ID, text: String }
          type Query { field: String, remembered: String, page: Page, renders: Int }`,
        resolvers: {
          Query: {
            field: () => getText(),
            remembered: () => larder.remember('text', { ttl: 600 }, getText),
            page: (_, __, { loaders }) => loaders.page.load(1),
            renders: () => ++renders,
          },
        },
      }),
      plugins: [useLarder(larder, { defaultTtl: 600 })],
      logging: false,
    });
  return { larder, createServer };
}
