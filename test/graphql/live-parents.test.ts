import { GraphQLError, responsePathAsArray } from 'graphql';
import { describe, expect, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { startSubgraph } from '../stacks/subgraph.ts';
import { simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, freezeClock, setUpDeployments } from './deployment.ts';
import type { DeploymentOptions, Resolver } from './deployment.ts';

const deploy = setUpDeployments();

/** `users` is a guard that admits any viewer. Its rows are the live parents of `userFields`. */
function deployGuardedUsers(
  userFields: string,
  resolvers: Record<string, Resolver>,
  { guard = (rows) => rows, ...overrides }: DeploymentOptions & { guard?: Resolver } = {},
) {
  const blog = createBlog();
  const app = deploy({
    ...blog,
    typeDefs: `${BLOG_TYPE_DEFS}
      input Filter { words: [String] }
      extend type User { ${userFields} }
      type Query { users(ids: [ID] = [1, 2], filter: Filter): [User] @cacheControl(ttl: 0) }`,
    resolvers: {
      Query: {
        async users(_, args, context, info) {
          if (!context.viewer) throw new GraphQLError('Sign in.');
          const rows = await Promise.all(args.ids.map(blog.users.get));
          return guard(rows, args, context, info);
        },
      },
      User: resolvers,
    },
    ...overrides,
  });
  return { ...app, ...blog };
}

const POSTS_FIELD = 'posts: [Post] @cacheControl(ttl: 600)';
const POSTS_QUERY = '{ users { name posts { title } } }';
const loadPosts: Resolver = ({ id }, _, { loaders }) => loaders.postsBy.load(id);

describe('a list of live parents', () => {
  test('renders its misses with one batch of loads, and is then one lookup in Redis', async () => {
    const app = deployGuardedUsers(POSTS_FIELD, { posts: loadPosts });
    const miss = await app.expectSameAsUncached(POSTS_QUERY, { user: 1, instanceIndex: 0 });
    expect(miss.executed).toEqual(['Query.users', 'User.posts', 'User.posts', 'postsBy(1,2)']);

    const compareAndSet = vi.spyOn(getCore(app.larders[1]!).cache.store, 'compareAndSet');
    const hit = await app.expectSameAsUncached(POSTS_QUERY, { user: 2, instanceIndex: 1 });
    expect(hit.executed).toEqual(['Query.users']);
    expect(compareAndSet.mock.calls.map(([keys]) => keys.length)).toEqual([2]);
    expect((await app.expectSameAsUncached(POSTS_QUERY)).errors![0].message).toBe('Sign in.');
  });

  test('keeps the tags of each parent apart', async () => {
    const app = deployGuardedUsers('post: Post @cacheControl(ttl: 600)', {
      post: ({ id }, _, { loaders }) => loaders.post.load(10 + id),
    });
    const query = '{ users { post { title } } }';
    expect(await app.expectSameForAllUsers(query)).toEqual(['Query.users']);
    await app.posts.put({ id: 12, title: 'Edited' });
    await app.larder.invalidate({ type: 'Post', id: 12 });
    const { executed } = await app.expectSameAsUncached(query, { user: 1 });
    expect(executed).toEqual(['Query.users', 'User.post', 'post(12)']);
  });
});

test.for<[string, Resolver, string[]]>([
  ['returns at once', ({ name }) => name, ['Query.users', 'User.label']],
  ['is async, but awaits nothing', async ({ name }) => name, ['Query.users', 'User.label']],
  ['loads', async ({ id }, _, { loaders }) => (await loaders.user.load(id)).name, ['Query.users']],
  ['waits', ({ name }) => simulateIo(name), ['Query.users']],
])('under defaultTtl, a child that %s is rendered only if that saves I/O', async ([, label, expected]) => {
  const app = deployGuardedUsers('label: String', { label }, { plugin: { defaultTtl: 600 } });
  expect(await app.expectSameForAllUsers('{ users { label } }')).toEqual(expected);
});

describe('info.path', () => {
  test('is in the key of a child that reads it', async () => {
    const app = deployGuardedUsers('location: String @cacheControl(ttl: 600)', {
      location: (_, __, ___, { path }) => responsePathAsArray(path).join(),
    });
    for (const field of ['users', 'users(ids: [2, 1, 2])', 'aliased: users'])
      expect(await app.expectSameForAllUsers(`{ ${field} { location } }`)).toEqual(['Query.users']);
  });

  test('is in the key of an entity whose resolver reads it', async () => {
    const { expectSameEntities } = startSubgraph({
      larder: deploy.redis.createOptions(),
      resolveReference: ({ upc }, _, { path }) => ({ upc, name: responsePathAsArray(path).join() }),
    });
    const selection = '... on Product { name }';
    for (const upcs of [
      ['p1', 'p2'],
      ['p2', 'p1', 'p2'],
      ['p1', 'p2'],
    ])
      await expectSameEntities(selection, upcs);
    expect(await expectSameEntities(selection, ['p1', 'p2'])).toEqual([]);
  });
});

describe('a parent that is an instance of a class', () => {
  class UserEntity {
    id = 0;
  }
  const guard: Resolver = (rows) => rows.map((row: object) => Object.assign(new UserEntity(), row));

  test('is reported by name if the class is not listed', async () => {
    const app = deployGuardedUsers(POSTS_FIELD, { posts: loadPosts }, { guard, instances: 1 });
    for (const user of [1, 2]) {
      const { explained } = await app.expectSameAsUncached(POSTS_QUERY, { user });
      expect(explained.fields.find(({ field }) => field === 'User.posts')).toMatchObject({
        outcome: 'live',
        reason: expect.stringContaining('UserEntity'),
      });
    }
    expect(app.getWarnings()).toEqual([expect.stringMatching(/User\.posts.*UserEntity/)]);
  });

  test('is a key if the class is listed', async () => {
    const app = deployGuardedUsers(
      POSTS_FIELD,
      { posts: loadPosts },
      { guard, larder: { classes: [UserEntity] } },
    );
    expect(await app.expectSameForAllUsers(POSTS_QUERY)).toEqual(['Query.users']);
  });
});

test('a field whose parents never repeat is seldom looked up, until they do repeat', async () => {
  let [requestId, isUnique] = [0, true];
  const app = deployGuardedUsers(
    POSTS_FIELD,
    { posts: loadPosts },
    {
      guard: ([row]) => [{ ...row, requestId: isUnique ? ++requestId : 0 }],
      instances: 1,
    },
  );
  async function getOutcomes(fieldCount: number) {
    const fields = Array.from({ length: fieldCount }, (_, i) => `a${i}: users { posts { title } }`);
    const { explained } = await app.expectSameAsUncached(`{ ${fields.join(' ')} }`, { user: 1 });
    return explained.fields.filter(({ field }) => field === 'User.posts').map(({ outcome }) => outcome);
  }
  for (let i = 0; i < 32; i++) await getOutcomes(32);
  expect((await getOutcomes(32)).filter((outcome) => outcome !== 'live')).toHaveLength(2);

  isUnique = false;
  for (let i = 0; i < 2; i++) await getOutcomes(32);
  expect(await getOutcomes(32)).toEqual(Array(32).fill('memory'));
});

describe('an edit', () => {
  const FIELDS = 'first(filter: Filter): String @cacheControl(ttl: 600), second(filter: Filter): String';
  const QUERY = 'query ($f: Filter) { users(filter: $f) { first(filter: $f) name second(filter: $f) } }';
  const variables = { f: { words: ['sent'] } };
  const getFilter = ({ variableValues }: any) => (variableValues.coerced ?? variableValues).f;
  const printInputs: Resolver = ({ name }, { filter }) => `${name} ${filter.words}`;

  test('of the parent by the guard is in the key', async () => {
    const guard: Resolver = (rows, _, { viewer }) =>
      rows.map((row: object) => Object.assign(row, { name: `for ${viewer.id}` }));
    const app = deployGuardedUsers(FIELDS, { first: printInputs, second: printInputs }, { guard });
    expect(await app.expectSameForAllUsers(QUERY, { variables })).toEqual(['Query.users', 'User.second']);
  });

  test('of a variable by the guard reaches the child', async () => {
    const guard: Resolver = (rows, { filter }, { viewer }) => (filter.words.push(viewer.id), rows);
    const app = deployGuardedUsers(FIELDS, { first: printInputs, second: printInputs }, { guard });
    await app.expectSameForAllUsers(QUERY, { variables });
    expect((await app.sendQuery(QUERY, { variables, user: 2 })).data.users[0].first).toBe('Ada sent,2');
  });

  test('of a variable by the guard reaches a child that reads it from info', async () => {
    const guard: Resolver = (rows, { filter }, { viewer }) => (filter.words.push(viewer.id), rows);
    const first: Resolver = (_, __, ___, info) => getFilter(info).words.join();
    const app = deployGuardedUsers(FIELDS, { first }, { guard });
    const query = 'query ($f: Filter) { users(filter: $f) { first } }';
    await app.expectSameForAllUsers(query, { variables });
    expect((await app.sendQuery(query, { variables, user: 2 })).data.users[0].first).toBe('sent,2');
  });

  test('of a variable that the child finds in info reaches its siblings', async () => {
    const first: Resolver = (_, __, ___, info) => getFilter(info).words.push('added');
    const app = deployGuardedUsers(FIELDS, { first, second: printInputs });
    const query = 'query ($f: Filter) { users(ids: [1]) { first second(filter: $f) } }';
    await app.expectSameForAllUsers(query, { variables });
    expect((await app.sendQuery(query, { variables, user: 2 })).data.users[0].second).toBe('Ada sent,added');
  });

  test.for<[string, Resolver, string]>([
    ['the parent', (user) => (user.name += '!'), 'Ada! sent'],
    ['a variable', (_, { filter }) => filter.words.push('added'), 'Ada sent,added'],
  ])('of %s by the child reaches its siblings', async ([, first, expected]) => {
    const app = deployGuardedUsers(FIELDS, { first, second: printInputs });
    const query = QUERY.replace('users(', 'users(ids: [1], ');
    await app.expectSameForAllUsers(query, { variables });
    expect((await app.sendQuery(query, { variables, user: 2 })).data.users[0].second).toBe(expected);
  });
});

test('an entry beneath a live parent is rebuilt in the background, without its guard or its placeholders', async () => {
  const advanceClock = freezeClock();
  let edition = 1;
  const app = deployGuardedUsers(
    'profile: User @cacheControl(ttl: 100, staleWhileRevalidate: 100), isMe: Boolean @cacheControl(ttl: 0)',
    {
      profile: ({ id, name }) => simulateIo({ id, name: `${name} ${edition}` }),
      isMe: ({ id }, _, { viewer }) => `${id}` === viewer.id,
    },
    { instances: 1 },
  );
  const query = '{ users(ids: [1]) { profile { name isMe } } }';
  await app.expectSameForAllUsers(query);
  edition = 2;
  advanceClock(101);
  const stale = await app.sendQuery(query, { user: 1 });
  expect(stale.data.users).toEqual([{ profile: { name: 'Ada 1', isMe: true } }]);
  expect(stale.executed.toSorted()).toEqual(['Query.users', 'User.isMe', 'User.profile']);
  expect((await app.expectSameAsUncached(query, { user: 2 })).executed).toEqual(['Query.users', 'User.isMe']);
});
