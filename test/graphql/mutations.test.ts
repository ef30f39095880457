import { GraphQLError } from 'graphql';
import { invalidates } from 'graphql-larder';
import { useExecutionCancellation } from 'graphql-yoga';
import { describe, expect, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createLatch, simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';
import type { DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

const ADA = '{ user(id: 1) { name } }';
const BO = '{ user(id: 2) { name } }';
const POST = '{ post(id: 11) { title } }';
const HOME = '{ home }';
const ALL = [ADA, BO, POST, HOME];

type Fixture = ReturnType<typeof createBlog>;

function deployWithMutations(
  typeDefs: string,
  resolvers: (fixture: Fixture) => DeploymentOptions['resolvers'],
  overrides?: Partial<DeploymentOptions>,
) {
  const fixture = createBlog();
  const app = deploy({
    ...fixture,
    typeDefs: `${BLOG_TYPE_DEFS} ${typeDefs}
      input Edit { id: ID, name: String }
      type Query {
        user(id: ID!): User @cacheControl(ttl: 600)
        post(id: ID!): Post @cacheControl(ttl: 600)
        home: Int @cacheControl(ttl: 600) @cacheTag(tags: ["home"])
      }`,
    resolvers: {
      Query: {
        user: (_, { id }, c) => c.loaders.user.load(id),
        post: (_, { id }, c) => c.loaders.post.load(id),
        home: async () => 1,
      },
      ...resolvers(fixture),
    },
    ...overrides,
  });
  return { ...app, ...fixture };
}

type Write = (fixture: Fixture, args: any, context: any, info: any) => unknown;
type Case = [name: string, field: string, call: string, write: Write, dropped: string[]];

const rename = ({ users }: Fixture) => users.put({ id: 1, name: 'Eve' });
const fail = () => Promise.reject(new GraphQLError('No.'));
const printInvalidates = (...list: string[]) => `@invalidates(tags: ${JSON.stringify(list)})`;

async function expectInvalidated([, field, call, write, invalidated]: Case) {
  const app = deployWithMutations(
    `type Payload { user: User, ok: Boolean }
     type Outer { inner: [Payload] }
     type Deleted { id: ID }
     type Receipt { id: ID, user: User }
     type Problem { message: String }
     union Result = User | Problem
     type Mutation @invalidates { ${field} }`,
    (fixture) => ({ Mutation: { it: (_, ...rest) => write(fixture, ...rest) } }),
  );
  expect(await app.findInvalidatedQueries(`mutation { ${call} }`, ALL)).toEqual(invalidated);
}

const BARE = 'it { __typename }';

describe('under `type Mutation @invalidates`, a mutation that succeeds changes', () => {
  test.for<Case>([
    ['the entity it returns, though no id is selected', 'it: User', BARE, rename, [ADA]],
    ['the entities in a list', 'it: [User]', BARE, (fixture) => [rename(fixture)], [ADA]],
    [
      'the entity in a payload',
      'it: Payload',
      'it { ok }',
      async (fixture) => ({ user: await rename(fixture) }),
      [ADA],
    ],
    [
      'the entities in nested payloads',
      'it: Outer',
      BARE,
      async (fixture) => ({ inner: [{ user: await rename(fixture) }] }),
      [ADA],
    ],
    [
      'the entity in a union',
      'it: Result',
      BARE,
      async (fixture) => ({ ...(await rename(fixture)), __typename: 'User' }),
      [ADA],
    ],
    [
      'the entity in a payload that has an id',
      'it: Receipt',
      BARE,
      async (fixture) => ({ id: 5, user: await rename(fixture) }),
      [ADA],
    ],
    [
      'the entity that its id names, if its payload leaves that out',
      'it(id: ID): Payload',
      'it(id: 1) { ok }',
      async (fixture) => (await rename(fixture), { ok: true }),
      [ADA],
    ],
    [
      'the type, if the entity has no id',
      'it: User',
      BARE,
      async (fixture) => ({ name: (await rename(fixture)).name }),
      [ADA, BO],
    ],
    [
      'the entities that its ids name, if its list is empty',
      'it(ids: [ID]): [User]',
      'it(ids: [1, 9]) { id }',
      async (fixture) => (await rename(fixture), []),
      [ADA],
    ],
    [
      'its tags as well',
      `it(p: ID): User ${printInvalidates('Post:{args.p}', 'home')}`,
      'it(p: 11) { id }',
      rename,
      [ADA, POST, HOME],
    ],
    [
      'a tag that reads its result',
      `it: ID ${printInvalidates('User:{result}')}`,
      'it',
      async (fixture) => (await rename(fixture)).id,
      [ADA],
    ],
    [
      'the type of an unresolved tag',
      `it(id: ID): Int ${printInvalidates('User:{args.id}')}`,
      'it',
      () => 1,
      [ADA, BO],
    ],
    [
      'only the id "*" when a client sends that',
      `it(id: ID): Int ${printInvalidates('User:{args.id}')}`,
      'it(id: "*")',
      () => 1,
      [],
    ],
    [
      'what its arguments named before it edited them',
      `it(input: Edit): Int ${printInvalidates('User:{args.input.id}')}`,
      'it(input: { id: 1 })',
      async (fixture, { input }) => (await rename(fixture), (input.id = 'users/1'), 1),
      [ADA],
    ],
    [
      'what it gives to invalidates()',
      'it: Int',
      'it',
      (_, __, ___, info) => (invalidates(info, 'home'), 1),
      [HOME],
    ],
    [
      'everything, if it names nothing',
      'it: Boolean',
      'it',
      async (fixture) => Boolean(await rename(fixture)),
      ALL,
    ],
    [
      'everything, if it returns nothing',
      'it: Boolean',
      'it',
      (fixture) => rename(fixture).then(() => {}),
      ALL,
    ],
    [
      'everything, if its payload is a bare id',
      'it: Deleted',
      'it { id }',
      async (fixture) => (await fixture.users.remove(1), { id: 1 }),
      ALL,
    ],
    ['nothing, if it opts out', `it: Boolean ${printInvalidates()}`, 'it', () => true, []],
  ])('%s', expectInvalidated);
});

describe('under `type Mutation @invalidates`, a mutation that fails changes', () => {
  test.for<Case>([
    [
      'the entity that its id names',
      'it(id: ID): User',
      'it(id: 1) { id }',
      (fixture) => rename(fixture).then(fail),
      [ADA],
    ],
    [
      'the same if it returns null',
      'it(id: ID): User',
      'it(id: 1) { id }',
      (fixture) => rename(fixture).then(() => null),
      [ADA],
    ],
    [
      'an entity of another type that an argument names',
      `it(postId: ID): Int ${printInvalidates()}`,
      'it(postId: 11)',
      fail,
      [POST],
    ],
    [
      'the entity that its input named before it was edited',
      'it(input: Edit): Payload',
      'it(input: { id: 1 }) { ok }',
      (fixture, { input }) => (delete input.id, rename(fixture).then(fail)),
      [ADA],
    ],
    [
      'the tags that it declares',
      `it: Int ${printInvalidates('User:2', 'Post', 'home')}`,
      'it',
      fail,
      [BO, POST, HOME],
    ],
    ['nothing, if it names none', `it: Int ${printInvalidates()}`, 'it', fail, []],
    ['everything, if it can return no entity and has no tags', 'it: Int', 'it', fail, ALL],
  ])('%s', expectInvalidated);
});

test('start-up lists the mutations that empty the cache, with the fix', () => {
  const app = deployWithMutations(
    `type Deleted { id: ID }
     type Mutation { a: Boolean, b: User, c: Int ${printInvalidates()}, d: Deleted }`,
    () => ({}),
    { instances: 1 },
  );
  expect(app.getWarnings()).toEqual([
    expect.stringMatching(/cache: Mutation\.a, Mutation\.b, Mutation\.d\. .*@invalidates/),
  ]);
});

test('invalidations by coordinate replace the directive', async () => {
  const app = deployWithMutations(
    `type Mutation { it(id: ID): Int ${printInvalidates('home')} }`,
    () => ({ Mutation: { it: () => 1 } }),
    { plugin: { invalidations: { 'Mutation.it': ['User:{args.id}'] } } },
  );
  expect(await app.findInvalidatedQueries('mutation { it(id: 2) }', ALL)).toEqual([BO]);
});

test('invalidates() in a query says what to call instead', async () => {
  const app = deployWithMutations('extend type User { odd: Int }', () => ({
    User: { odd: (_, __, ___, info) => invalidates(info, 'home') },
  }));
  expect((await app.sendQuery('{ user(id: 1) { odd } }')).errors![0].message).toMatch(/larder\.invalidate/);
});

describe('namespaced mutations', () => {
  const deployNamespaced = () =>
    deployWithMutations(
      `type Mutation { users: UserOps }
       type UserOps {
         rename(id: ID!): User ${printInvalidates()}
         undeclared(id: ID!): User
         save(id: ID!): Boolean
         retitle(to: String): Boolean
         feature: Boolean ${printInvalidates('home')}
       }`,
      (fixture) => ({
        Mutation: { users: () => ({}) },
        UserOps: {
          rename: () => rename(fixture),
          undeclared: () => rename(fixture),
          save: async (_, { id }, c) => Boolean(await c.loaders.user.save({ id, name: 'Eve' })),
          retitle: async (_, { to }) => (
            await simulateIo(),
            await simulateIo(),
            Boolean(await fixture.posts.put({ id: 11, title: to }))
          ),
          feature: () => true,
        },
      }),
    );

  test.for([
    ['rename(id: 1) { name }', [ADA]],
    ['undeclared(id: 1) { name }', ALL],
    ['feature', [HOME]],
    ['retitle(to: "New")', ALL],
    ['retitle(to: "New") save(id: 1)', ALL],
  ] as const)('{ %s } changes what the inner fields do', async ([fields, invalidated]) => {
    expect(await deployNamespaced().findInvalidatedQueries(`mutation { users { ${fields} } }`, ALL)).toEqual(
      invalidated,
    );
  });

  test('may be methods of what the outer field returns', async () => {
    const app = deployWithMutations(
      `type Mutation { user(id: ID!): UserOps ${printInvalidates()} } type UserOps { id: ID, remove(hard: Boolean): Boolean }`,
      (fixture) => ({ Mutation: { user: (_, { id }) => ({ id, remove: () => fixture.users.remove(id) }) } }),
    );
    expect(await app.findInvalidatedQueries('mutation { user(id: 1) { remove } }', ALL)).toContain(ADA);
  });
});

describe('the append', () => {
  const deployWithRename = (write: Write, overrides?: Partial<DeploymentOptions>) =>
    deployWithMutations(
      'type Mutation { it(id: ID): User @invalidates }',
      (fixture) => ({ Mutation: { it: (_, ...rest) => write(fixture, ...rest) } }),
      overrides,
    );

  test('is made once for an operation, and the response waits for it', async () => {
    const app = deployWithRename((fixture, { id }) => fixture.users.put({ id, name: 'Eve' }));
    const { store } = getCore(app.larder).cache;
    const append = store.append.bind(store);
    const held = createLatch();
    const spy = vi
      .spyOn(store, 'append')
      .mockImplementation((...args) => held.wait().then(() => append(...args)));
    let answered = false;
    const mutation = app.servers[0]!.sendQuery('mutation { a: it(id: 1) { id } b: it(id: 2) { id } }').then(
      () => {
        answered = true;
      },
    );
    await held.reached;
    await app.expectSameAsUncached(POST, { instanceIndex: 1 });
    expect(answered).toBe(false);
    held.open();
    await mutation;
    expect(spy).toHaveBeenCalledTimes(1);
  });

  test.for(['before', 'after'])('follows the commit of a plugin listed %s', async (location) => {
    const commit = createLatch();
    const transaction = {
      onExecute: ({ args }: any) =>
        args.document.definitions[0].operation === 'mutation'
          ? {
              onExecuteDone: () =>
                commit
                  .wait()
                  .then(() => rename(app))
                  .then(() => {}),
            }
          : undefined,
    };
    const app = deployWithRename(() => ({ id: 1 }), { [location]: [transaction] });
    const mutation = app.servers[0]!.sendQuery('mutation { it { id } }');
    await commit.reached;
    await app.warmAndExpectHit(ADA, { instanceIndex: 1 });
    commit.open();
    await mutation;
    expect((await app.expectSameAsUncached(ADA, { instanceIndex: 1 })).data.user.name).toBe('Eve');
  });

  test('waits for a write that goes on after its request was aborted', async () => {
    const write = createLatch();
    const app = deployWithRename((fixture) => write.wait().then(() => rename(fixture)), {
      before: [useExecutionCancellation()],
    });
    const appended = vi.spyOn(getCore(app.larder).cache.store, 'append');
    const client = new AbortController();
    const mutation = Promise.resolve(
      app.servers[0]!.yoga.fetch('http://localhost/graphql', {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ query: 'mutation { it { id } }' }),
        signal: client.signal,
      }),
    ).catch(() => undefined);
    await write.reached;
    client.abort();
    await app.warmAndExpectHit(ADA, { instanceIndex: 1 });
    write.open();
    await mutation;
    await vi.waitFor(() => expect(appended).toHaveResolved(), 10_000);
    expect((await app.expectSameAsUncached(ADA, { instanceIndex: 1 })).data.user.name).toBe('Eve');
  });

  test('is made again for an invalidates() that comes after the response', async () => {
    let later!: () => void;
    const app = deployWithRename(
      (fixture, _, __, info) => ((later = () => invalidates(info, 'home')), rename(fixture)),
    );
    await app.sendQuery('mutation { it { id } }');
    expect(
      await app.findInvalidatedQueries(() => (later(), app.waitForBackgroundWork()), [BO, HOME]),
    ).toEqual([HOME]);
  });

  test('is announced by an intent, whose expiry invalidates everything', async () => {
    const write = createLatch();
    const app = deployWithRename((fixture) => write.wait().then(() => rename(fixture)));
    const { store } = getCore(app.larder).cache;
    const intend = store.setIntent.bind(store);
    // As if the instance died here: its intent is short, and is never renewed.
    vi.spyOn(store, 'setIntent')
      .mockResolvedValue()
      .mockImplementationOnce((id) => intend(id, 1));
    await app.warmAndExpectHit(POST, { instanceIndex: 1 });
    const mutation = app.servers[0]!.sendQuery('mutation { it { id } }');
    await write.reached;
    await app.posts.put({ id: 11, title: 'Unlogged' });
    await expect
      .poll(async () => (await app.sendQuery(POST, { instanceIndex: 1 })).data.post.title, {
        timeout: 10_000,
      })
      .toBe('Unlogged');
    write.open();
    await mutation;
  });

  test('is retried if it fails, and the instance reads the origin until then', async () => {
    const app = deployWithRename(rename);
    await app.warmAndExpectHit(ADA, { instanceIndex: 0 });
    const { store } = getCore(app.larder).cache;
    const spy = vi.spyOn(store, 'append').mockRejectedValue(new Error('Lost.'));
    expect((await app.sendQuery('mutation { it { name } }', { instanceIndex: 0 })).data.it.name).toBe('Eve');
    expect((await app.expectSameAsUncached(ADA, { instanceIndex: 0 })).explained.fields[0]!.outcome).toBe(
      'bypass',
    );
    spy.mockRestore();
    const getOutcome = async () =>
      (await app.expectSameAsUncached(ADA, { instanceIndex: 0 })).explained.fields[0]!.outcome;
    await expect.poll(getOutcome, { timeout: 10_000 }).not.toBe('bypass');
    await app.expectSameAsUncached(ADA, { instanceIndex: 1 });
    await app.warmAndExpectHit(ADA, { instanceIndex: 0 });
  });
});

describe('loaders in a mutation', () => {
  test('batch, but read the origin, remember nothing and fill nothing', async () => {
    const app = deployWithMutations(`type Mutation { it: [String] ${printInvalidates()} }`, (fixture) => ({
      Mutation: {
        async it(_, __, { loaders }) {
          const [before] = await loaders.user.loadMany([1, 2]);
          await fixture.users.put({ id: 1, name: 'Eve' });
          return [before.name, (await loaders.user.load(1)).name];
        },
      },
    }));
    await app.warmAndExpectHit(ADA);
    const { data, executed } = await app.sendQuery('mutation { it }');
    expect(data.it).toEqual(['Ada', 'Eve']);
    expect(executed).toEqual(['Mutation.it', 'user(1,2)', 'user(1)']);
    expect((await app.expectSameAsUncached(BO)).executed).toContain('user(2)');
  });

  test('a payload that leads back to Query sees the write', async () => {
    const app = deployWithMutations(
      'type Payload { user: User, query: Query } type Mutation { it: Payload }',
      (fixture) => ({
        Mutation: { it: async () => ({ user: await rename(fixture), query: {} }) },
      }),
    );
    await app.warmAndExpectHit(ADA);
    expect((await app.sendQuery(`mutation { it { query ${ADA} } }`)).data.it.query.user.name).toBe('Eve');
  });

  test('save changes its row alone, and leaves it cached for every instance', async () => {
    const app = deployWithMutations('type Mutation { it: Boolean @invalidates }', () => ({
      Mutation: { it: async (_, __, c) => Boolean(await c.loaders.user.save({ id: 1, name: 'Eve' })) },
    }));
    for (const query of ALL) await app.expectSameAsUncached(query);
    await app.sendQuery('mutation { it }', { instanceIndex: 0 });
    expect((await app.expectSameAsUncached(ADA, { instanceIndex: 1 })).executed).toEqual(['Query.user']);
    expect((await app.expectSameAsUncached(BO, { instanceIndex: 1 })).executed).toEqual([]);
  });

  test('a save that is rolled back leaves the old row', async () => {
    const app = deployWithMutations('type Mutation { it: Boolean @invalidates }', (fixture) => ({
      Mutation: {
        async it(_, __, c) {
          await c.loaders.user.save({ id: 1, name: 'Eve' });
          await fixture.users.put({ id: 1, name: 'Ada' });
          return fail();
        },
      },
    }));
    await app.sendQuery('mutation { it }');
    expect((await app.expectSameAsUncached(ADA)).data.user.name).toBe('Ada');
    await app.warmAndExpectHit(ADA);
  });
});

test("a subscription's events read the origin", async () => {
  const app = deployWithMutations('type Subscription { user: User }', () => ({}), {
    unlogged: {
      Subscription: {
        user: {
          async *subscribe() {
            for (const name of ['Eve', 'Ivy']) yield await app.users.put({ id: 1, name });
          },
          resolve: (_: unknown, __: unknown, c: any) => c.loaders.user.load(1),
        },
      },
    },
  });
  await app.warmAndExpectHit(ADA);
  const response = await app.servers[0]!.yoga.fetch(
    'http://localhost/graphql?query=subscription{user{name}}',
    {
      headers: { accept: 'text/event-stream' },
    },
  );
  expect((await response.text()).match(/Ada|Eve|Ivy/g)).toEqual(['Eve', 'Ivy']);
});

test('a tag that names an entity by another column than its id invalidates the type', async () => {
  const fixture = createBlog();
  const app = deploy({
    ...fixture,
    typeDefs: `${BLOG_TYPE_DEFS}
      type Query { post(id: ID): Post @cacheControl(ttl: 600) }
      type Mutation { remove(title: String): Boolean @invalidates(tags: ["Post:{args.title}"]) }`,
    resolvers: {
      Query: { post: (_, { id }, { loaders }) => loaders.post.load(id) },
      Mutation: { remove: () => fixture.posts.remove(11) },
    },
  });
  const query = '{ post(id: 11) { title } }';
  expect(await app.findInvalidatedQueries('mutation { remove(title: "One") }', [query])).toEqual([query]);
});
