import { createSchema, createYoga } from 'graphql-yoga';
import { createLarder, larderTypeDefs, many, one, useLarder } from '../../../src/index.ts';
import type { Larder, LarderOptions } from '../../../src/index.ts';
import type { Database, Item } from './origin.ts';

export interface QueryResult {
  data?: any;
  errors?: readonly { message: string }[];
}

/** One server, as the checker sees it. */
export interface Instance {
  sendQuery(query: string, variables: object, user: string): Promise<QueryResult>;
  /** Writes through a loader, outside any request. */
  save(id: number, shelf: number): Promise<Item>;
  invalidate(id: number): Promise<void>;
  close(): Promise<void>;
}

const typeDefs = /* GraphQL */ `
  type Item {
    id: Int!
    shelf: Int!
    version: Int!
    seenBy: String!
  }
  type Slot {
    item: Item! @cacheControl(ttl: 600) @cacheTag(tags: ["Item:{parent.holds}"])
  }
  type Query {
    row(key: Int!): Item!
    group(key: Int!): [Item!]!
    slot(key: Int!): Slot!
    rendered(key: Int!): Item! @cacheControl(ttl: 600)
    renderedGroup(key: Int!): [Item!]! @cacheControl(ttl: 600)
    search(key: Int!): [Item!]! @cacheControl(ttl: 600) @cacheTag(tags: ["Item"])
    early(key: Int!): Item!
    revalidated(key: Int!): Item!
    renderedRevalidated(key: Int!): Item! @cacheControl(ttl: 1, staleWhileRevalidate: 600)
    remembered(key: Int!): Item!
  }
  type Mutation @invalidates {
    move(id: Int!, shelf: Int!): Item!
    save(id: Int!, shelf: Int!): Item!
  }
`;

/** A Yoga server that offers the same items through every kind of entry. */
export function openInstance(
  db: Database,
  options: Omit<LarderOptions, 'loaders'>,
): Instance & { larder: Pick<Larder, 'on' | 'stats' | 'close'> } {
  const load = (ids: readonly number[]) => db.items(ids);
  const move = ({ id, shelf }: Omit<Item, 'version'>) => db.move(id, shelf);
  const findItem = async (id: number) => (await db.items([id]))[0];
  const larder = createLarder({
    logger: { warn() {} },
    ...options,
    version: options.version ?? 'test',
    loaders: {
      item: one({ type: 'Item', ttl: 600, load, save: move }),
      shelf: many({
        type: 'Item',
        by: 'shelf',
        ttl: 600,
        load: (keys: readonly number[]) => db.onShelves(keys),
      }),
      early: one({ type: 'Item', ttl: 1, load }),
      revalidated: one({ type: 'Item', ttl: 1, staleWhileRevalidate: 600, load }),
    },
  });

  type Args = { key: number };
  const createLoaderResolver = (loader: string) => (_: unknown, args: Args, context: any) =>
    context.loaders[loader].load(args.key);
  const resolvers = {
    Item: { seenBy: (_: Item, _args: unknown, context: any) => context.user },
    Slot: { item: (slot: { holds: number }) => findItem(slot.holds) },
    Query: {
      row: createLoaderResolver('item'),
      group: createLoaderResolver('shelf'),
      slot: (_: unknown, { key }: Args) => ({ holds: key }),
      rendered: createLoaderResolver('item'),
      renderedGroup: createLoaderResolver('shelf'),
      search: (_: unknown, { key }: Args) => db.onShelves([key]),
      early: createLoaderResolver('early'),
      revalidated: createLoaderResolver('revalidated'),
      renderedRevalidated: createLoaderResolver('item'),
      remembered: (_: unknown, { key }: Args) =>
        larder.remember(key, { ttl: 600, tags: [`Item:${key}`] }, () => findItem(key)),
    },
    Mutation: {
      move: (_: unknown, args: Item) => move(args),
      save: (_: unknown, args: Item, context: any) => context.loaders.item.save(args),
    },
  };
  const yoga = createYoga({
    schema: createSchema({ typeDefs: [larderTypeDefs, typeDefs], resolvers }),
    context: ({ request }) => ({ user: request.headers.get('user') }),
    plugins: [useLarder(larder)],
    logging: false,
    maskedErrors: false,
  });

  return {
    larder,
    sendQuery: createQuerySender(yoga),
    save: (id, shelf) => larder.loaders().item.save({ id, shelf }),
    invalidate: (id) => larder.invalidate({ type: 'Item', id }),
    close: () => larder.close(),
  };
}

export function createQuerySender(yoga: {
  fetch(url: string, init: RequestInit): Response | Promise<Response>;
}) {
  return async (query: string, variables: object, user: string): Promise<QueryResult> => {
    const response = await yoga.fetch('http://localhost/graphql', {
      method: 'POST',
      headers: { 'content-type': 'application/json', user },
      body: JSON.stringify({ query, variables }),
    });
    return response.json();
  };
}
