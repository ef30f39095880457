import { AsyncLocalStorage } from 'node:async_hooks';
import DataLoader from 'dataloader';
import { one } from 'graphql-larder';
import type { Plugin } from 'graphql-yoga';
import { describe, expect, test } from 'vitest';
import { createLatch, simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments, useStorage } from './deployment.ts';

const deploy = setUpDeployments();

/** Ways in which an app batches the calls of one event-loop turn. `read` runs once, in the async context of the first caller. */
const BATCHERS = {
  'a DataLoader'(read) {
    const loader = new DataLoader((ids) => read().then((note) => ids.map(() => note)), { cache: false });
    return () => loader.load(1);
  },
  'one promise for all callers'(read) {
    let batch;
    const dispatchBatch = () => ((batch = undefined), read());
    return () => (batch ??= simulateIo().then(dispatchBatch));
  },
};

describe.for(Object.keys(BATCHERS))('where %s reads the viewer for several callers', (batcher) => {
  function deployNotes() {
    const viewers = new AsyncLocalStorage<string | null>();
    const note = BATCHERS[batcher](() => simulateIo().then(() => simulateIo(`for ${viewers.getStore()}`)));
    let both = createLatch();
    const notes = one({ type: 'Note', ttl: 600, load: async ([id]) => [{ id, text: await note() }] });
    const app = deploy({
      before: [useStorage(viewers, (user) => user)],
      loaders: { first: notes, second: notes },
      typeDefs: `
        type Post { a: String @cacheControl(ttl: 600), b: String @cacheControl(ttl: 600) }
        type Note { id: ID, text: String }
        type Query {
          post: Post
          page: Post @cacheControl(ttl: 600)
          a: String @cacheControl(ttl: 600)
          b: String @cacheControl(ttl: 600)
          leader: String
          follower: String @cacheControl(ttl: 600)
          first: Note @cacheControl(ttl: 600)
          second: Note @cacheControl(ttl: 600)
          remembered: [String]
        }`,
      resolvers: {
        Post: { a: note, b: async () => `${await note()}.` },
        Query: {
          post: () => ({}),
          page: () => ({}),
          a: note,
          b: note,
          // The uncached field opens the batch, and the hinted one joins it.
          leader: () => both.reached.then(note),
          async follower() {
            void both.wait();
            await both.reached;
            both = createLatch();
            return note();
          },
          first: (_, __, { loaders }) => loaders.first.load(1),
          second: (_, __, { loaders }) => loaders.second.load(1),
          remembered: () => ['a', 'b'].map((key) => app.larder.remember(key, { ttl: 600 }, note)),
        },
      },
    });
    return app;
  }

  test.for([
    '{ post { a b } }',
    '{ page { a b } }',
    '{ a b }',
    '{ leader follower }',
    '{ first { text } second { text } }',
    '{ remembered }',
  ])('%s gives each user their own', async (query) => {
    const app = deployNotes();
    for (const user of ['Ada', 'Bo', 'Cy', 'Di']) {
      const { data } = await app.expectSameAsUncached(query, { user });
      expect(new Set(JSON.stringify(data).match(/(?<=for )\w+/g))).toEqual(new Set([user]));
    }
  });

  test("a batch that two users' requests have shared leaves nothing for a third", async () => {
    const app = deployNotes();
    await Promise.all([
      app.sendQuery('{ a }', { user: 'Ada', instanceIndex: 0 }),
      app.sendQuery('{ b }', { user: 'Bo', instanceIndex: 0 }),
    ]);
    expect((await app.expectSameAsUncached('{ a b }', { user: 'Cy' })).data).toEqual({
      a: 'for Cy',
      b: 'for Cy',
    });
  });
});

test('a field is cached though an uncached field reads the viewer while it runs, and opens a batch of its rows', async () => {
  const viewers = new AsyncLocalStorage<string | null>();
  const [started, hasRead] = [createLatch(), createLatch()];
  const app = deploy({
    ...createBlog(),
    instances: 1,
    before: [useStorage(viewers, (user) => user)],
    typeDefs: `${BLOG_TYPE_DEFS} type Query { viewer: String, me: User, author: User @cacheControl(ttl: 600) }`,
    resolvers: {
      Query: {
        viewer: () => viewers.getStore(),
        async me(_, __, { loaders }) {
          await started.reached;
          const id = viewers.getStore();
          await hasRead.wait();
          return loaders.user.load(id);
        },
        author: (_, __, { loaders }) => started.wait().then(() => loaders.user.load(2)),
      },
    },
  });
  // What is running when the process first reads a store is not stored, so that read comes first.
  await app.expectSameAsUncached('{ viewer }', { user: 1 });
  const response = app.sendQuery('{ me { name } author { name } }', { user: 1 });
  await hasRead.reached;
  hasRead.open();
  started.open();
  expect((await response).executed).toContain('user(1,2)');
  expect((await app.expectSameAsUncached('{ author { name } }', { user: 2 })).executed).toEqual([]);
});

test("the calls that share a batch of the app's own are all request-specific if that batch reads the viewer", async () => {
  const viewers = new AsyncLocalStorage<string | null>();
  const notes = new DataLoader(async (ids) => simulateIo(ids.map(() => `for ${viewers.getStore()}`)), {
    cache: false,
  });
  const asViewer: Plugin = {
    instrumentation: { request: ({ request }, run) => viewers.run(request.headers.get('user'), run) },
  };
  const app = deploy({
    before: [asViewer],
    typeDefs: `type Post { id: ID, note: String @cacheControl(ttl: 600) } type Query { posts(ids: [ID]): [Post] }`,
    resolvers: {
      Query: { posts: (_, { ids }) => ids.map((id: string) => ({ id })) },
      Post: { note: ({ id }) => notes.load(id) },
    },
  });
  await app.expectSameAsUncached('{ posts(ids: [1, 2]) { note } }', { user: 'Ada', instanceIndex: 0 });
  const { data } = await app.expectSameAsUncached('{ posts(ids: [2]) { note } }', {
    user: 'Bo',
    instanceIndex: 1,
  });
  expect(data).toEqual({ posts: [{ note: 'for Bo' }] });
});
