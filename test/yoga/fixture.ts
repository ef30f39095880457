import { one } from 'graphql-larder';
import type { LarderOptions, PluginOptions } from 'graphql-larder';
import { expect } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import {
  createCachedServer,
  simulateIo,
  createUncachedServer,
  createTestLarder,
} from '../support/harness.ts';
import type { App } from '../support/harness.ts';

export interface User {
  id: string;
  name: string;
}

const TYPE_DEFS = /* GraphQL */ `
  type User @cacheControl(ttl: 60) {
    id: ID!
    name: String
    isMe: Boolean
  }
  type Query {
    user(id: ID!): User
    users: [User!]!
    me: User @cacheControl(scope: PRIVATE)
    visits: Int
  }
  type Mutation {
    rename(id: ID!, name: String!): User @invalidates
  }
`;

/** Two users in a database that records its reads. `user` goes through a loader, and `users` does not. */
export function createUserFixture() {
  const rows = new Map<string, User>([
    ['1', { id: '1', name: 'one' }],
    ['2', { id: '2', name: 'two' }],
  ]);
  const db = {
    reads: [] as string[],
    /** Awaited by each read, once it has its rows. */
    afterRead: (): Promise<unknown> => simulateIo(),
    async select(ids?: readonly unknown[]) {
      db.reads.push(ids?.join() ?? 'all');
      const found = [...rows.values()].filter(({ id }) => ids?.includes(id) ?? true);
      await db.afterRead();
      return structuredClone(found);
    },
    async rename(id: string, name: string) {
      await simulateIo();
      rows.set(id, { id, name });
      return { id, name };
    },
  };
  let visits = 0;
  const resolvers = {
    Query: {
      user: (_: unknown, { id }: User, context: any) => context.loaders.user.load(id),
      users: () => db.select(),
      me: (_: unknown, __: unknown, { viewer, loaders }: any) => viewer && loaders.user.load(viewer.id),
      visits: () => ++visits,
    },
    User: { isMe: (user: User, _: unknown, { viewer }: any) => user.id === viewer?.id },
    Mutation: { rename: (_: unknown, { id, name }: User) => db.rename(id, name) },
  };
  const loaders = { user: one({ type: 'User', ttl: 60, load: (ids) => db.select(ids) }) };

  /** `app.typeDefs` and `app.resolvers` add to those above. */
  const extendApp = (app: App): App => ({
    ...app,
    typeDefs: TYPE_DEFS + (app.typeDefs ?? ''),
    resolvers: [resolvers, app.resolvers ?? {}],
  });

  return {
    db,
    loaders,
    createCachedServer(store: LarderOptions, app: App = {}, options: PluginOptions<any> = {}) {
      const larder = createTestLarder({ ...store, loaders });
      return { ...createCachedServer(larder, extendApp(app), options), ...trackHits(larder), larder };
    },
    createUncachedServer(app: App = {}) {
      const user = { load: async (id: string) => structuredClone(rows.get(id)) ?? null };
      return createUncachedServer({ ...extendApp(app), context: () => ({ loaders: { user } }) });
    },
  };
}

/** `hits` names the root fields that have been answered from cached JSON. */
export function trackHits(larder: Pick<ReturnType<typeof createTestLarder>, 'on' | 'close'>) {
  const hits: string[] = [];
  larder.on((event) => {
    if (event.type === 'lookup' && event.kind === 'rendered' && ['memory', 'redis'].includes(event.outcome))
      hits.push(event.name);
  });
  return { hits, waitForBackgroundWork: () => getCore(larder).cache.waitForBackgroundWork() };
}

/** Fills the cache, and asserts that `query` then hits. Returns its data. */
export async function warmAndExpectHit(
  server: { fetchData(query: string): Promise<any>; hits: string[] },
  query: string,
) {
  await server.fetchData(query);
  const before = server.hits.length;
  const data = await server.fetchData(query);
  expect(server.hits.length, `${query} is cached`).toBeGreaterThan(before);
  return data;
}

/** The positions of a plugin, relative to the cache's. */
export const PLUGIN_POSITIONS = ['before', 'after'] as const;

type Fetcher = { fetch(url: string, init: RequestInit): Response | Promise<Response> };

export async function sendPost(yoga: Fetcher, body: unknown, headers = {}, signal?: AbortSignal) {
  return yoga.fetch('http://localhost/graphql', {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: JSON.stringify(body),
    signal,
  });
}

export async function sendGet(yoga: Fetcher, query: string, headers = {}) {
  return yoga.fetch(`http://localhost/graphql?query=${encodeURIComponent(query)}`, { headers });
}

export const SSE = { accept: 'text/event-stream' };

/** The payloads of a response of server-sent events, as they come. */
export async function* readEvents(response: Response): AsyncGenerator<any, void> {
  const decoder = new TextDecoder();
  let text = '';
  for await (const chunk of response.body as unknown as AsyncIterable<Uint8Array>) {
    const events = (text + decoder.decode(chunk, { stream: true })).split('\n\n');
    text = events.pop()!;
    for (const event of events) {
      const data = /^data: (.+)$/m.exec(event)?.[1];
      if (data) yield JSON.parse(data);
    }
  }
}
