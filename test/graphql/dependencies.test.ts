import { cacheTag, one } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { createCachedServer, createLatch, simulateIo, createTestLarder } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';
import type { DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

const TARGETS = ['User:1', 'User:2', 'User:9', 'Post:11', 'Post:99', 'home', 'team:5'];
const USERS = ['User:1', 'User:2', 'User:9'];
const POSTS = ['Post:11', 'Post:99'];

type Resolve = (fixture: ReturnType<typeof createBlog>, args: any, context: any, info: any) => unknown;

/** The changes, from a fixed list, that invalidate a root field. */
async function findDependencies(
  field: string,
  query: string,
  resolve: Resolve,
  overrides: Partial<DeploymentOptions> = {},
) {
  const fixture = createBlog();
  const app = deploy({
    ...fixture,
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type User { best: Post, posts: [Post] }
      type Page { total: Int, hasNextPage: Boolean, edges: [Edge] }
      type Edge { cursor: String, node: User }
      type Board { top: User, postCount: Int }
      type Advert { text: String }
      union Hit = User | Advert
      type Query { ${field} @cacheControl(ttl: 600) }`,
    resolvers: { Query: { it: (_, ...rest) => resolve(fixture, ...rest) } },
    ...overrides,
  });
  const found = [];
  await app.warmAndExpectHit(query);
  for (const target of TARGETS) {
    // A resolver that had to wait for its rows may count as untracked until it has run with them in memory.
    for (const instanceIndex of [0, 1, 0])
      await app.larder.invalidate('unrelated').then(() => app.expectSameAsUncached(query, { instanceIndex }));
    await app.larder.invalidate(target);
    if ((await app.expectSameAsUncached(query)).executed.length > 0) found.push(target);
  }
  return found;
}

type Case = [name: string, field: string, query: string, resolve: Resolve, dropped: string[]];

const expectDependencies = async ([, field, query, resolve, invalidated]: Case) =>
  expect(await findDependencies(field, `{ ${query} }`, resolve)).toEqual(invalidated);

const ONE = 'it(id: ID): User';

describe('a tracked result', () => {
  test.for<Case>([
    [
      'depends on the entity it loaded',
      ONE,
      'it(id: 1) { name }',
      (_, { id }, c) => c.loaders.user.load(id),
      ['User:1'],
    ],
    [
      'depends on the entity that was not found',
      ONE,
      'it(id: 9) { name }',
      (_, { id }, c) => c.loaders.user.load(id),
      ['User:9'],
    ],
    [
      'depends on every row of a chain of loads, returned or not',
      ONE,
      'it(id: 11) { __typename }',
      async (_, { id }, { loaders }) => loaders.user.load((await loaders.post.load(id)).authorId),
      ['User:1', 'Post:11'],
    ],
    [
      'depends on its rows when it is only a scalar',
      'it(ids: [ID]): Int',
      'it(ids: [1, 9])',
      async (_, { ids }, c) => (await c.loaders.user.loadMany(ids)).filter(Boolean).length,
      ['User:1', 'User:9'],
    ],
    [
      'depends on its row though no argument gave the key',
      'it: User',
      'it { name }',
      (_, __, c) => c.loaders.user.load(1),
      ['User:1'],
    ],
  ])('%s', expectDependencies);
});

describe('a query that runs beside a load, and is back first', () => {
  const COUNT = 'it(id: ID): Int';
  const countPosts = async (fixture: ReturnType<typeof createBlog>) => (await fixture.posts.select()).length;

  test.for<[string, Resolve]>([
    [
      'in Promise.all',
      async (fixture, { id }, c) => (await Promise.all([countPosts(fixture), c.loaders.user.load(id)]))[0],
    ],
    [
      'in a chain',
      (fixture, { id }, c) =>
        Promise.all([c.loaders.user.load(id), countPosts(fixture)]).then((both) => both[1]),
    ],
    [
      'awaited after the load',
      async (fixture, { id }, c) => {
        const counting = countPosts(fixture);
        await c.loaders.user.load(id);
        return await counting;
      },
    ],
    [
      'before another load',
      async (fixture, { id }, c) => {
        const [total] = await Promise.all([countPosts(fixture), c.loaders.user.load(id)]);
        await c.loaders.user.load(2);
        return total;
      },
    ],
  ])('%s, depends on anything', async ([, resolve]) => {
    expect(await findDependencies(COUNT, '{ it(id: 1) }', resolve)).toEqual(TARGETS);
  });

  test('is ruled out once the rows are in memory', async () => {
    const resolve: Resolve = async (_, { ids }, c) =>
      (await Promise.all(ids.map((id: string) => c.loaders.user.load(id)))).length;
    const invalidated = await findDependencies('it(ids: [ID]): Int', '{ it(ids: [1, 2]) }', resolve);
    expect(invalidated).toEqual(['User:1', 'User:2']);
  });
});

describe('an untracked result depends on any change, when it is', () => {
  test.for<[name: string, field: string, query: string, resolve: Resolve]>([
    [
      'the one entity that an argument names',
      ONE,
      'it(id: 1) { name }',
      (fixture, { id }) => fixture.users.get(id),
    ],
    ['null', ONE, 'it(id: 9) { name }', (fixture, { id }) => fixture.users.get(id)],
    [
      'an entity with no id',
      ONE,
      'it(id: 1) { name }',
      async (fixture) => ({ name: (await fixture.users.get(1)).name }),
    ],
    ['a list', 'it: [User]', 'it { name }', (fixture) => fixture.users.selectIn('id', [1])],
    ['an empty list', 'it: [User]', 'it { name }', (fixture) => fixture.users.selectIn('id', [])],
    [
      'a connection',
      'it: Page',
      'it { total }',
      async (fixture) => ({
        total: 2,
        hasNextPage: true,
        edges: [{ cursor: 'a', node: await fixture.users.get(1) }],
      }),
    ],
    [
      'an entity with a relation inside',
      ONE,
      'it(id: 1) { name }',
      async (fixture) => ({
        ...(await fixture.users.get(1)),
        posts: await fixture.posts.selectIn('authorId', [1]),
      }),
    ],
    ['a count', 'it: Int', 'it', async (fixture) => (await fixture.users.select()).length],
    ['read at once by a root field', 'it: Int', 'it', (fixture) => fixture.users.rows.length],
    [
      'a count beside an entity',
      'it: Board',
      'it { postCount }',
      async (fixture) => ({ top: await fixture.users.get(1), postCount: fixture.posts.rows.length }),
    ],
    [
      "a union's member that is no entity",
      'it: [Hit]',
      'it { ... on Advert { text } }',
      () => simulateIo([{ __typename: 'Advert', text: 'Buy' }]),
    ],
    [
      'made by a search followed by loads',
      'it(ids: [ID]): [User]',
      'it(ids: [1]) { name }',
      async (fixture, { ids }, c) => (await fixture.users.select(), c.loaders.user.loadMany(ids)),
    ],
    [
      'made by a load followed by a search',
      'it(id: ID): Int',
      'it(id: 1)',
      async (fixture, { id }, c) => (await c.loaders.user.load(id), (await fixture.posts.select()).length),
    ],
    [
      'made by touching a service, even with no wait',
      'it(id: ID): Int',
      'it(id: 1)',
      async (_, { id }, c) => (await c.loaders.user.load(id), c.db.posts.rows.length),
    ],
  ])('%s', (untracked) => expectDependencies([...untracked, TARGETS]));
});

test('a closure in a tracked result that touches a service later is run for each request', async () => {
  const fixture = createBlog();
  const app = deploy({
    ...fixture,
    typeDefs: `${BLOG_TYPE_DEFS} type Query { it: User @cacheControl(ttl: 600) }`,
    resolvers: {
      Query: {
        it: async (_, __, c) => ({
          ...(await c.loaders.user.load(1)),
          name: () => `${c.db.posts.rows.length}`,
        }),
      },
    },
  });
  expect(await app.expectSameForAllUsers('{ it { name } }')).toEqual(['Query.it']);
  await fixture.posts.remove(11);
  expect((await app.expectSameAsUncached('{ it { name } }')).data).toEqual({ it: { name: '2' } });
});

describe('declared tags', () => {
  const addCacheTag = (field: string, ...tags: string[]) =>
    `${field} @cacheTag(tags: ${JSON.stringify(tags)})`;
  test.for<Case>([
    ['replace "anything"', addCacheTag('it: Int', 'Post', 'home'), 'it', async () => 1, [...POSTS, 'home']],
    [
      'replace the type, and keep the entities returned',
      addCacheTag('it(team: Int): [User]', 'team:{args.team}'),
      'it(team: 5) { name }',
      (fixture) => fixture.users.selectIn('id', [1]),
      ['User:1', 'team:5'],
    ],
    [
      'read the result, and keep its type if they name only others',
      addCacheTag('it: Post', 'User:{result.authorId}'),
      'it { title }',
      (fixture) => fixture.posts.get(11),
      ['User:1', ...POSTS],
    ],
    [
      'expand a list',
      addCacheTag('it(ids: [ID]): Int', 'User:{args.ids}'),
      'it(ids: [1, 9])',
      async () => 1,
      ['User:1', 'User:9'],
    ],
    [
      'widen an unresolved placeholder to its type',
      addCacheTag('it(id: ID): Int', 'User:{args.id}'),
      'it',
      async () => 1,
      USERS,
    ],
    ['can be "*"', addCacheTag('it: User', '*'), 'it { name }', (fixture) => fixture.users.get(1), TARGETS],
    [
      'can come from cacheTag()',
      'it: Int',
      'it',
      async (fixture, _, __, info) => (await fixture.users.select(), cacheTag(info, 'home', 'User:2'), 1),
      ['User:2', 'home'],
    ],
  ])('%s', expectDependencies);

  test('can be given by coordinate', async () => {
    const plugin = { policies: { 'Query.it': { ttl: 60, tags: ['home'] } } };
    expect(await findDependencies('it: Int', '{ it }', async () => 1, { plugin })).toEqual(['home']);
  });

  test('read the parent', async () => {
    const fixture = createBlog();
    const app = deploy({
      ...fixture,
      typeDefs: `${BLOG_TYPE_DEFS}
        extend type User { rank: Int @cacheControl(ttl: 600) @cacheTag(tags: ["rank:{parent.role}"]) }
        type Query { user(id: ID!): User @cacheControl(ttl: 600) }`,
      resolvers: {
        Query: { user: (_, { id }, c) => c.loaders.user.load(id) },
        User: { rank: async () => 1 },
      },
    });
    const queries = ['{ user(id: 1) { rank } }', '{ user(id: 2) { rank } }'];
    expect(await app.findInvalidatedQueries(() => app.larder.invalidate('rank:guest'), queries)).toEqual([
      queries[1],
    ]);
  });
});

describe('a group', () => {
  const ADMINS = '{ users(role: "admin") { name } }';
  const GUESTS = '{ users(role: "guest") { name } }';
  const EDITORS = '{ users(role: "editor") { name } }';

  test.for([
    ['a new row joins it', 'put(id: 3, role: "admin") { name }', [ADMINS]],
    ['a first row joins it', 'put(id: 3, role: "editor") { name }', [EDITORS]],
    ['a row leaves it for another', 'put(id: 2, role: "editor") { name }', [GUESTS, EDITORS]],
    ['the group of a changed row is unknown', 'touch(id: 3) { id }', [ADMINS, GUESTS, EDITORS]],
  ] as const)('is read again when %s', async ([, mutation, invalidated]) => {
    const fixture = createBlog();
    const app = deploy({
      ...fixture,
      typeDefs: `${BLOG_TYPE_DEFS}
        type Query { users(role: String): [User!]! @cacheControl(ttl: 600) }
        type Mutation @invalidates { put(id: ID!, role: String): User, touch(id: ID!): User }`,
      resolvers: {
        Query: { users: (_, { role }, c) => c.loaders.usersBy.load(role) },
        Mutation: { put: (_, row) => fixture.users.put(row), touch: (_, { id }) => ({ id }) },
      },
    });
    expect(await app.findInvalidatedQueries(`mutation { ${mutation} }`, [ADMINS, GUESTS, EDITORS])).toEqual(
      invalidated,
    );
  });
});

describe('ids', () => {
  function deployWithId(id: unknown, larder: DeploymentOptions['larder'] = {}, column = 'id') {
    return deploy({
      typeDefs: `type Item { name: String, ${column}: ID } 
        type Query { item(id: ID!): Item @cacheControl(ttl: 600) @cacheTag(tags: ["Item:{args.id}"]) }`,
      resolvers: { Query: { item: async (_, args) => ({ [column]: args.id === 'other' ? 'other' : id }) } },
      larder,
    });
  }
  const OTHER = '{ item(id: "other") { name } }';

  test.for([
    [7, '7', 7n],
    [7n, '7', '7'],
    [7, '007', 7],
    ['ab-cd', 'AB-CD', 'ab-cd'],
    ['a:b {c} *', 'a:b {c} *', 'a:b {c} *'],
    ['__proto__', '__proto__', '__proto__'],
    ['*', '*', '*'],
    ['猫', '猫', '猫'],
  ] as const)(
    'a row with %s, requested as %s, is invalidated alone by %s',
    async ([stored, requested, changed]) => {
      const app = deployWithId(stored);
      const query = `{ item(id: ${JSON.stringify(requested)}) { name } }`;
      const change = () => app.larder.invalidate({ type: 'Item', id: changed });
      expect(await app.findInvalidatedQueries(change, [query, OTHER])).toEqual([query]);
    },
  );

  test.for(['_id', 'item_no'])('may be in the column %s', async (column) => {
    const app = deployWithId(7, column === '_id' ? {} : { idFields: { Item: column } }, column);
    const query = '{ item(id: 7) { name } }';
    expect(await app.findInvalidatedQueries(() => app.larder.invalidate('Item:7'), [query, OTHER])).toEqual([
      query,
    ]);
  });

  test('are decoded by a hook', async () => {
    const decodeId = (global: string) => ({ type: global.split('/')[1], id: global.split('/')[2]! });
    const app = deployWithId(7, { decodeId });
    const query = '{ item(id: "gid/Item/7") { name } }';
    expect(await app.findInvalidatedQueries(() => app.larder.invalidate('Item:7'), [query, OTHER])).toEqual([
      query,
    ]);
  });
});

test('two types over one entity invalidate each other', async () => {
  const fixture = createBlog();
  const find = (_: unknown, { id }: any) => fixture.users.get(id);
  const put = (_: unknown, row: any) => fixture.users.put(row);
  const app = deploy({
    ...fixture,
    typeDefs: `${BLOG_TYPE_DEFS}
      type Profile { name: String }
      type Query {
        user(id: ID!): User @cacheControl(ttl: 600) @cacheTag(tags: ["User:{args.id}"])
        profile(id: ID!): Profile @cacheControl(ttl: 600) @cacheTag(tags: ["Profile:{args.id}"])
      }
      type Mutation @invalidates { user(id: ID!, name: String): User, profile(id: ID!, name: String): Profile }`,
    resolvers: { Query: { user: find, profile: find }, Mutation: { user: put, profile: put } },
    larder: { entityOf: { Profile: 'User' } },
  });
  const first = ['{ user(id: 1) { name } }', '{ profile(id: 1) { name } }'];
  for (const field of ['user', 'profile']) {
    const mutation = `mutation { ${field}(id: 1, name: "${field}") { name } }`;
    expect(await app.findInvalidatedQueries(mutation, [...first, '{ profile(id: 2) { name } }'])).toEqual(
      first,
    );
  }
});

test('a query that ends between a load and its `await` is not overlooked', async () => {
  const { users, posts } = createBlog();
  const counted = createLatch();
  const load = (ids: readonly unknown[]) => counted.wait().then(() => users.selectIn('id', ids));
  const app = deploy({
    loaders: { user: one({ type: 'User', ttl: 600, load }) },
    typeDefs: `${BLOG_TYPE_DEFS} type Query { summary(id: ID!): String @cacheControl(ttl: 600) }`,
    resolvers: {
      Query: {
        async summary(_, { id }, { loaders }) {
          const user = loaders.user.load(id);
          const { length } = await posts.select();
          counted.open();
          return `${(await user).name} ${length}`;
        },
      },
    },
  });
  await app.warmAndExpectHit('{ summary(id: 1) }');
  await posts.put({ id: 14 });
  await app.larder.invalidate('Post:14');
  expect((await app.expectSameAsUncached('{ summary(id: 1) }')).data).toEqual({ summary: 'Ada 4' });
});

test.for(['remember', 'loaders'])('what larder.%s answers from memory is not overlooked', async (source) => {
  const { loaders, posts } = createBlog();
  const larder = createTestLarder({ loaders });
  const post = () =>
    source === 'loaders'
      ? larder.loaders().post.load(11)
      : larder.remember('featured', { ttl: 600, tags: ['Post'] }, () => posts.get(11));
  const server = createCachedServer(larder, {
    typeDefs: `${BLOG_TYPE_DEFS} type Query { banner(id: ID!): String @cacheControl(ttl: 600) }`,
    resolvers: {
      Query: {
        async banner(_: unknown, { id }: any, context: any) {
          const [featured, user] = await Promise.all([post(), context.loaders.user.load(id)]);
          return `${user.name}, read ${featured!.title}`;
        },
      },
    },
  });
  await Promise.all([post(), larder.loaders().user.load(1)]);
  for (const _ of ['cold', 'warm']) await server.fetchData('{ banner(id: 1) }');
  expect(larder.stats().lookups.rendered.memory).toBe(1);
  await posts.put({ id: 11, title: 'New' });
  await larder.invalidate('Post:11');
  expect(await server.fetchData('{ banner(id: 1) }')).toEqual({ banner: 'Ada, read New' });
});
