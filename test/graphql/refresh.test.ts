import { useExecutionCancellation } from 'graphql-yoga';
import { describe, expect, test, vi } from 'vitest';
import { createLatch } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments, freezeClock } from './deployment.ts';
import type { DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

function deployWithHint(hint: string, overrides?: Partial<DeploymentOptions>) {
  const { users } = createBlog();
  const origin = { reads: 0, after: (_context: any, _info: any): unknown => undefined };
  const app = deploy({
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type User { mine: String }
      type Query { user(id: ID!): User @cacheControl(${hint}) @cacheTag(tags: ["User:{args.id}"]), live: Query }
      type Mutation { rename(id: ID!, name: String): User @invalidates }`,
    resolvers: {
      Query: {
        async user(_, { id }, context, info) {
          origin.reads++;
          const row = await users.get(id);
          return (await origin.after(context, info)) ?? row;
        },
        live: () => ({}),
      },
      User: { mine: (_, __, c) => `for ${c.viewer?.id}` },
      Mutation: { rename: (_, row) => users.put(row) },
    },
    ...overrides,
  });
  return { ...app, users, origin };
}

const RENAME = 'mutation { rename(id: 1, name: "Eve") { id } }';
const SWR = 'ttl: 100, staleWhileRevalidate: 100';
const getUserName = ({ data }: { data?: any }) => (data.live ?? data).user?.name;

describe.for([
  ['a JSON entry', '{ user(id: 1) { name } }'],
  ['a resolver result entry', '{ live { user(id: 1) { name } } }'],
] as const)('%s', ([, query]) => {
  test('is rebuilt in the background just before it expires', async () => {
    const wait = freezeClock();
    const app = deployWithHint('ttl: 100');
    const { ttl } = (await app.sendQuery(query)).explained.fields.find((field) => field.kind)!;
    await app.users.put({ id: 1, name: 'Eve' });
    wait(ttl! - 0.002);
    expect(getUserName(await app.sendQuery(query))).toBe('Ada');
    wait(20);
    for (const instanceIndex of [0, 1])
      expect(getUserName(await app.sendQuery(query, { instanceIndex }))).toBe('Eve');
    expect(app.origin.reads).toBe(2);
  });

  test('with staleWhileRevalidate is served at once, and rebuilt once, after its request has ended', async () => {
    const wait = freezeClock();
    const app = deployWithHint(SWR, { before: [useExecutionCancellation()] });
    await app.sendQuery(query);
    await app.users.put({ id: 1, name: 'Eve' });
    wait(101);
    const rebuild = createLatch();
    app.origin.after = (_, info) => rebuild.wait().then(() => info.signal?.throwIfAborted());
    const client = new AbortController();
    const response = await app.servers[0]!.yoga.fetch(`http://localhost/graphql?query=${query}`, {
      signal: client.signal,
    });
    expect(getUserName(await response.json())).toBe('Ada');
    await rebuild.reached;
    client.abort();
    expect(getUserName(await app.servers[1]!.sendQuery(query))).toBe('Ada');
    rebuild.open();
    await app.waitForBackgroundWork();
    expect(getUserName(await app.sendQuery(query, { instanceIndex: 0 }))).toBe('Eve');
    expect(app.origin.reads).toBe(2);
  });

  test('is not served past that window', async () => {
    const wait = freezeClock();
    const app = deployWithHint(SWR);
    await app.sendQuery(query);
    await app.users.put({ id: 1, name: 'Eve' });
    expect(getUserName(await app.sendQuery(query))).toBe('Ada');
    wait(201);
    expect(getUserName(await app.sendQuery(query))).toBe('Eve');
  });

  test('with staleIfError is served on a failure, until that period ends', async () => {
    const wait = freezeClock();
    const app = deployWithHint('ttl: 100, staleIfError: 100');
    await app.sendQuery(query);
    app.origin.after = () => Promise.reject(new Error('Down.'));
    wait(101);
    for (const instanceIndex of [0, 1]) {
      const response = await app.sendQuery(query, { instanceIndex });
      expect([getUserName(response), response.errors]).toEqual(['Ada', undefined]);
    }
    wait(100);
    expect((await app.sendQuery(query)).errors).toHaveLength(1);
  });

  test('is never served stale once invalidated', async () => {
    const wait = freezeClock();
    const app = deployWithHint(`${SWR}, staleIfError: 100`);
    for (const instanceIndex of [0, 1]) await app.sendQuery(query, { instanceIndex });
    expect(app.origin.reads).toBe(1);
    wait(101);
    await app.sendQuery(RENAME);
    app.origin.after = () => Promise.reject(new Error('Down.'));
    for (const instanceIndex of [0, 1])
      expect(getUserName(await app.sendQuery(query, { instanceIndex }))).toBeUndefined();
  });

  test('is not left stale by a refresh that races a write', async () => {
    const wait = freezeClock();
    const app = deployWithHint(SWR);
    await app.sendQuery(query);
    wait(101);
    const rebuild = createLatch();
    app.origin.after = rebuild.wait;
    await app.servers[0]!.sendQuery(query);
    await rebuild.reached;
    await app.servers[0]!.sendQuery(RENAME);
    rebuild.open();
    await app.waitForBackgroundWork();
    for (const instanceIndex of [1, 0])
      expect(getUserName(await app.sendQuery(query, { instanceIndex }))).toBe('Eve');
  });

  test('is not shared if its refresh reads the viewer', async () => {
    const wait = freezeClock();
    const app = deployWithHint(SWR);
    await app.sendQuery(query, { instanceIndex: 0 });
    wait(101);
    app.origin.after = (context) => ({ id: 1, name: `for ${context.viewer.id}` });
    expect(getUserName(await app.sendQuery(query, { user: 1, instanceIndex: 0 }))).toBe('Ada');
    for (const instanceIndex of [0, 1])
      expect(getUserName(await app.sendQuery(query, { user: 2, instanceIndex }))).toBe('for 2');
  });

  test('that is request-specific is never run in the background', async () => {
    const wait = freezeClock();
    const app = deployWithHint('ttl: 1', { instances: 1, larder: { verify: 1 } });
    app.origin.after = (context) => ({ id: 1, name: `for ${context.viewer?.id}` });
    for (let i = 1; i <= 3; i++, wait(0.4)) {
      await app.sendQuery(query);
      expect(app.origin.reads).toBe(i);
    }
  });

  test('is checked by `verify`, which reports a write that no one logged', async () => {
    const app = deployWithHint('ttl: 100', { larder: { verify: 1 } });
    const mismatch = vi.fn();
    app.larder.on((event) => event.type === 'mismatch' && mismatch(event.name, event.tags));
    for (let i = 0; i < 2; i++) await app.sendQuery(query, { instanceIndex: 0 });
    expect([app.origin.reads, mismatch.mock.calls]).toEqual([2, []]);
    await app.users.put({ id: 1, name: 'Eve' });
    await app.sendQuery(query, { instanceIndex: 0 });
    expect(mismatch.mock.calls).toEqual([['Query.user', ['User:1']]]);
  });
});

test("a refresh runs no one's placeholders, and keeps them placeholders", async () => {
  const wait = freezeClock();
  const app = deployWithHint(SWR);
  const query = '{ user(id: 1) { name mine } }';
  for (const _ of ['learning', 'storing']) await app.sendQuery(query, { instanceIndex: 0 });
  await app.users.put({ id: 1, name: 'Eve' });
  wait(101);
  expect((await app.sendQuery(query, { user: 1, instanceIndex: 0 })).executed.toSorted()).toEqual([
    'Query.user',
    'User.mine',
  ]);
  expect((await app.expectSameAsUncached(query, { user: 2, instanceIndex: 0 })).executed).toEqual([
    'User.mine',
  ]);
});

test('a private entry is refreshed for its own session', async () => {
  const wait = freezeClock();
  const app = deployWithHint(`${SWR}, scope: PRIVATE`);
  const query = '{ user(id: 1) { mine } }';
  await app.expectSameForAllUsers(query);
  wait(101);
  await app.expectSameForAllUsers(query);
  expect((await app.expectSameAsUncached(query, { user: 1 })).executed).toEqual([]);
});

test('`verify` finds no fault in an entry with placeholders', async () => {
  const app = deploy({
    ...createBlog(),
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type Post { draft: String, author: User }
      extend type User { mine: Boolean }
      type Query { posts: [Post] @cacheControl(ttl: 600) }`,
    resolvers: {
      Query: { posts: (_, __, c) => c.db.posts.select() },
      Post: {
        draft: ({ id }, _, c) => (id === 12 ? `for ${c.viewer?.id}` : 'none'),
        author: ({ authorId }, _, c) => c.loaders.user.load(authorId),
      },
      User: { mine: (_, __, c) => Boolean(c.viewer) },
    },
    larder: { verify: 1 },
  });
  const query = '{ posts { author { mine } draft } }';
  await app.expectSameForAllUsers(query);
  const { explained, executed } = await app.expectSameAsUncached(query);
  expect([explained.fields[0]!.outcome, executed]).toEqual([
    'memory',
    expect.arrayContaining(['Query.posts']),
  ]);
  expect(app.getWarnings()).toEqual([]);
});
