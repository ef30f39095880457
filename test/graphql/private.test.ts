import { graphql, GraphQLError } from 'graphql';
import { one } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { createCachedServer, createLatch, simulateIo, createTestLarder } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';
import type { DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

const describeViewer = (context: any) => `for ${context.viewer?.id}`;

class Model {
  id = 11;
  title = 'One';
  secret(_: unknown, context: any) {
    return describeViewer(context);
  }
}

type Resolvers = NonNullable<DeploymentOptions['resolvers']>;

function deployWithPost(resolvers: Resolvers, hint = '', overrides?: Partial<DeploymentOptions>) {
  return deploy({
    ...createBlog(),
    typeDefs: `${BLOG_TYPE_DEFS}
      input Filter { owner: String }
      extend type Post { secret(filter: Filter): String ${hint}, echo(filter: Filter): String ${hint}, author: User }
      type Query { post(id: ID = 11): Post @cacheControl(ttl: 600), live: String }`,
    resolvers: {
      ...resolvers,
      Query: { post: (_, { id }, c) => c.loaders.post.load(id), ...resolvers.Query },
    },
    ...overrides,
  });
}

describe.for([
  ['no hint', ''],
  ['a public hint', '@cacheControl(ttl: 600)'],
])('with %s, no one is served another viewer', ([, hint]) => {
  const createSecretResolvers = (resolve: Resolvers[string][string]): Resolvers => ({
    Post: { secret: resolve },
  });
  const createPostResolvers = (resolve: (context: any) => unknown): Resolvers => ({
    Query: { post: (_, __, c) => resolve(c) },
  });

  test.for<[string, Resolvers, Partial<DeploymentOptions>?]>([
    ['read by a scalar under a public parent', createSecretResolvers((_, __, c) => describeViewer(c))],
    ['read after a wait', createSecretResolvers(async (_, __, c) => (await simulateIo(), describeViewer(c)))],
    [
      'read after a load',
      createSecretResolvers(async (_, __, c) => (await c.loaders.user.load(1), describeViewer(c))),
    ],
    ['read from a spread of the context', createSecretResolvers((_, __, c) => describeViewer({ ...c }))],
    [
      'read through an object that inherits the context',
      createSecretResolvers((_, __, c) => describeViewer(Object.create(c))),
    ],
    ['read from the request', createSecretResolvers((_, __, c) => c.request.headers.get('user'))],
    [
      'seen only to be there',
      createSecretResolvers((_, __, c) => `${'signedIn' in c}`),
      {
        context: ({ request }) => (request.headers.has('user') ? { signedIn: true } : {}),
      },
    ],
    [
      'read by a method of the context',
      createSecretResolvers((_, __, c) => c.describeViewer()),
      {
        context: () => ({
          describeViewer(this: any) {
            return describeViewer(this);
          },
        }),
      },
    ],
    [
      'read in an error that is caught',
      createSecretResolvers((_, __, c) => {
        try {
          return c.viewer.id;
        } catch {
          return 'none';
        }
      }),
    ],
    [
      'read by a closure on the parent',
      createPostResolvers((c) => ({ id: 11, secret: () => describeViewer(c) })),
    ],
    [
      'read by a getter on the parent',
      createPostResolvers((c) => ({
        id: 11,
        get secret() {
          return describeViewer(c);
        },
      })),
    ],
    [
      'read by a promise on the parent',
      createPostResolvers((c) => ({ id: 11, secret: simulateIo().then(() => describeViewer(c)) })),
    ],
    ['read by a method of the parent', createPostResolvers(() => new Model())],
    [
      'read by a method of a listed class',
      createPostResolvers(() => new Model()),
      { larder: { classes: [Model] } },
    ],
    [
      'read from a context that the parent carries',
      {
        ...createPostResolvers((context) => ({ id: 11, context })),
        ...createSecretResolvers(({ context }) => describeViewer(context)),
      },
    ],
    [
      'written to the parent for a sibling',
      {
        Post: {
          secret: (row, _, c) => (row.note = describeViewer(c)),
          echo: async (row) => (await simulateIo(), row.note),
        },
      },
    ],
    [
      'written to a variable that a sibling shares',
      {
        Post: {
          secret: (_, { filter }, c) => (filter.owner = describeViewer(c)),
          echo: (_, { filter }) => filter.owner,
        },
      },
    ],
    [
      'primed into a loader by another root field',
      {
        Query: {
          live: (_, __, c) => (c.loaders.user.prime(7, { id: 7, name: describeViewer(c) }), 'primed'),
        },
        Post: { secret: async (_, __, c) => (await c.loaders.user.load(7)).name },
      },
    ],
  ])('%s', async ([, resolvers, overrides]) => {
    const app = deployWithPost(resolvers, hint, overrides);
    const executed = await app.expectSameForAllUsers(
      'query ($f: Filter) { live post { secret(filter: $f) echo(filter: $f) title } }',
      { variables: { f: {} } },
    );
    // The page is cached around a request-specific field, unless the field's parent cannot be stored.
    const isUncached = Boolean(resolvers.Query?.post) && !overrides?.larder?.classes;
    expect(executed.includes('Query.post')).toBe(isUncached);
    const { miss, live } = app.larder.stats().lookups.rendered;
    expect(miss + live).toBeGreaterThan(0);
  });
});

test('a row edited for one viewer is edited for no other', async () => {
  const app = deployWithPost({
    Query: { live: async (_, __, c) => ((await c.loaders.post.load(11)).title = describeViewer(c)) },
  });
  await app.sendQuery('{ live post { title } }', { user: 1 });
  const { data, executed } = await app.expectSameAsUncached('{ post { title } }', { user: 2 });
  expect([data.post.title, executed]).toEqual(['One', []]);
});

test('nor is a row that cannot be copied, which the fields of one request share', async () => {
  const app = deployWithPost(
    {
      Query: {
        live: async (_, __, c) => ((await c.loaders.post.load('11')).title = describeViewer(c)),
        post: async (_, { id }, c) => (await simulateIo(), c.loaders.post.load(id)),
      },
    },
    '',
    { loaders: { post: one({ type: 'Post', ttl: 600, load: () => [new Model()] }) } },
  );
  expect(await app.expectSameForAllUsers('{ live post { title } }')).toEqual([
    'Query.live',
    'Query.post',
    'post(11)',
  ]);
  expect(app.getWarnings()).toContainEqual(expect.stringMatching(/Model is not in `classes`/));
});

describe.for([[[]], [['memo']]])(
  'a finding that one resolver leaves in the context, with ignore: %j,',
  ([ignore]) => {
    const role = (_: unknown, __: unknown, c: any) => ((c.memo ??= {}).role ??= simulateIo(c.role));

    test.for(['PUBLIC', 'PRIVATE'])('does not hide the viewer from a %s field', async (scope) => {
      const app = deploy({
        typeDefs: `type Query { first: String, second: String @cacheControl(ttl: 600, scope: ${scope}) }`,
        resolvers: { Query: { first: role, second: role } },
        context: ({ request }) => ({ role: request.headers.get('role') }),
        plugin: { ignore },
      });
      for (const each of ['admin', 'admin', 'admin', 'guest', 'guest']) {
        await app.expectSameAsUncached('{ first second }', { user: 1, headers: { role: each } });
      }
      const { miss, live } = app.larder.stats().lookups.rendered;
      expect(miss + live).toBeGreaterThan(0);
    });
  },
);

test('a type chosen by the viewer is not shared', async () => {
  const app = deploy({
    typeDefs: `type Open { text: String } type Locked { text: String } union Page = Open | Locked
      type Query { page: Page @cacheControl(ttl: 600) }`,
    resolvers: {
      Query: { page: async () => ({}) },
      Page: { __resolveType: (_, c) => (c.viewer ? 'Open' : 'Locked') },
    },
  });
  // The resolver's value is cached, and its type is worked out for each request.
  expect(await app.expectSameForAllUsers('{ page { __typename } }')).toEqual([]);
  expect(app.getWarnings()[0]).toMatch(/Query\.page read context\.viewer/);
});

test('requests that coalesced on a result that proves request-specific each get their own', async () => {
  const first = createLatch();
  const app = deployWithPost({
    Query: { post: (_, __, c) => first.wait().then(() => ({ id: 11, title: describeViewer(c) })) },
  });
  const users = [1, 2, 3, 4, 5, 6];
  const responses = Promise.all(
    users.map((user) => app.servers[user % 2]!.fetchData('{ post { title } }', { user })),
  );
  await first.reached;
  await app.servers[1]!.fetchData('{ live }');
  first.open();
  expect((await responses).map(({ post }) => post.title)).toEqual(users.map((user) => `for ${user}`));
});

test('a context factory that rejects a request still rejects it on a hit', async () => {
  const context = ({ request }: any) => {
    if (!request.headers.has('user')) throw new GraphQLError('Sign in.');
    return {};
  };
  const app = deployWithPost({}, '', { context });
  await app.expectSameAsUncached('{ post { title } }', { user: 1 });
  expect((await app.expectSameAsUncached('{ post { title } }', { user: 2 })).executed).toEqual([]);
  const denied = await app.sendQuery('{ post { title } }');
  expect([denied.data, denied.errors![0].message]).toEqual([undefined, 'Sign in.']);
});

test('what is listed in `services` or `ignore` is not request-specific', async () => {
  const app = deployWithPost(
    { Query: { post: (_, { id }, c) => (c.trail.push(id), (c.seen = true), c.db.posts.get(id)) } },
    '',
    {
      context: () => ({ trail: [] }),
      plugin: { ignore: ['trail', 'seen'] },
    },
  );
  // What `ignore` lists may date from a request's arrival, and the first one arrives before the log is read.
  await app.expectSameAsUncached('{ post(id: 12) { title } }', { instanceIndex: 0 });
  await app.expectSameAsUncached('{ post { title } }', { user: 1, instanceIndex: 0 });
  expect(
    (await app.expectSameAsUncached('{ post { title } }', { user: 2, instanceIndex: 1 })).executed,
  ).toEqual([]);
});

describe('a PRIVATE field', () => {
  const ME = '{ me { name } }';

  function deployWithViewer(me: Resolvers[string][string], overrides?: Partial<DeploymentOptions>) {
    const fixture = createBlog();
    const app = deploy({
      ...fixture,
      typeDefs: `${BLOG_TYPE_DEFS}
        extend type User { mood: String @cacheControl(ttl: 0) }
        type Query { me: User @cacheControl(ttl: 600, scope: PRIVATE) }
        type Mutation { ping: Int @invalidates(tags: []) }`,
      resolvers: { Query: { me }, User: { mood: (_, __, c) => c.mood } },
      ...overrides,
    });
    return { ...app, ...fixture };
  }
  const load = (_: unknown, __: unknown, c: any) => c.viewer && c.loaders.user.load(c.viewer.id);

  test('is cached for each session, which comes from the context factory', async () => {
    const app = deployWithViewer(load);
    for (const user of [1, 2])
      expect((await app.expectSameAsUncached(ME, { user })).executed).toContain('Query.me');
    for (const user of [2, 1]) expect((await app.expectSameAsUncached(ME, { user })).executed).toEqual([]);
  });

  test('is uncached with no session', async () => {
    const app = deployWithViewer(load);
    for (let i = 0; i < 3; i++) expect((await app.expectSameAsUncached(ME)).executed).toEqual(['Query.me']);
  });

  test("is dropped by its session's mutations, and no one else's", async () => {
    const app = deployWithViewer(load);
    for (const user of [1, 2]) await app.expectSameAsUncached(ME, { user });
    await app.sendQuery('mutation { ping }', { user: 1 });
    expect((await app.expectSameAsUncached(ME, { user: 1 })).executed).toEqual(['Query.me']);
    expect((await app.expectSameAsUncached(ME, { user: 2 })).executed).toEqual([]);
  });

  test('follows what it read of the context', async () => {
    const context = ({ request }: any) => ({ nick: request.headers.get('nick') });
    const app = deployWithViewer((_, __, c) => ({ id: 1, name: c.nick }), { context });
    for (const nick of ['a', 'b', 'a', 'a'])
      await app.expectSameAsUncached(ME, { user: 1, headers: { nick } });
    await app.warmAndExpectHit(ME, { user: 1, headers: { nick: 'a' } });
  });

  test('runs each time if it sets something in the context', async () => {
    const app = deployWithViewer((_, __, c) => ((c.mood = 'calm'), { id: 1 }));
    for (let i = 0; i < 4; i++) await app.expectSameAsUncached('{ me { mood } }', { user: 1 });
    expect(app.getWarnings()[0]).toMatch(/Query\.me set context\.mood, which a hit would not do/);
  });

  test('keeps the session out of Redis', async () => {
    const app = deployWithViewer(async () => ({ id: 1, name: 'Ada' }));
    await app.expectSameAsUncached(ME, { user: 'token-of-ada' });
    await app.sendQuery('mutation { ping }', { user: 'token-of-ada' });
    const client = deploy.redis.server.createClient();
    const keys = await client.keys(`*${app.store.namespace}*`);
    const dumps = await Promise.all(
      keys.map(async (key) =>
        (await client.type(key)) === 'stream' ? client.xrange(key, '-', '+') : client.get(key),
      ),
    );
    expect(keys.length).toBeGreaterThan(2);
    expect(JSON.stringify([keys, dumps])).not.toContain('token-of-ada');
  });
});

test.for(['query', 'mutation'])(
  'a document that a %s executes has the context that it is given',
  async (type) => {
    const preview: Resolvers[string][string] = async (_, __, context, { schema }) => {
      const contextValue = { ...context, viewer: { id: 'guest' } };
      return JSON.stringify(await graphql({ schema, source: '{ live kept }', contextValue }));
    };
    const describeViewer: typeof preview = (_, __, { viewer }) => viewer?.id;
    const app = deploy({
      typeDefs: `
      type Query { live: ID, kept: ID @cacheControl(ttl: 600, scope: PRIVATE), preview: String }
      type Mutation { preview: String }`,
      resolvers: { Query: { live: describeViewer, kept: describeViewer, preview }, Mutation: { preview } },
    });
    await app.expectSameForAllUsers(`${type} { preview }`);
    expect(await app.expectSameForAllUsers('{ kept }')).toEqual([]);
  },
);

test('a resolver result entry is kept apart by the path or the root value, if its resolver reads that', async () => {
  const app = deploy({
    typeDefs: `type Query { box: Box }
      type Box { owner: ID @cacheControl(ttl: 600), place: String @cacheControl(ttl: 600) }`,
    resolvers: {
      Query: { box: () => ({}) },
      Box: {
        owner: (_, __, ___, info) => info.rootValue?.id,
        place: (_, __, ___, info) => info.path.prev.key,
      },
    },
    before: [{ onExecute: ({ args }) => void (args.rootValue = args.contextValue.viewer) }],
    instances: 1,
  });
  const query = '{ a: box { owner place } b: box { place } }';
  await app.expectSameAsUncached(query);
  await app.expectSameForAllUsers(query);
  expect((await app.expectSameAsUncached(query, { user: 1 })).executed).toEqual(['Query.box', 'Query.box']);
});

test('a PRIVATE field with no session does not call the cache, not even for its partition', async () => {
  const app = {
    typeDefs: 'type Query { me: ID @cacheControl(ttl: 60, scope: PRIVATE) }',
    resolvers: { Query: { me: (_: unknown, __: unknown, { viewer }: any) => viewer?.id } },
  };
  const { fetchData } = createCachedServer(createTestLarder(), app, { partition: ({ viewer }) => viewer.id });
  expect([await fetchData('{ me }'), await fetchData('{ me }', { user: 7 })]).toEqual([
    { me: null },
    { me: '7' },
  ]);
});
