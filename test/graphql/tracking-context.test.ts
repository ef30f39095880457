import { AsyncLocalStorage } from 'node:async_hooks';
import { createContextKey, ROOT_CONTEXT } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { GraphQLScalarType } from 'graphql';
import { one } from 'graphql-larder';
import type { Plugin } from 'graphql-yoga';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createLatch, simulateIo } from '../support/harness.ts';
import {
  BLOG_TYPE_DEFS,
  createBlog,
  setUpDeployments,
  freezeClock,
  createTable,
  useStorage,
} from './deployment.ts';
import type { Resolver, DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

const PAGE = '{ post { title it } }';
const describeViewer = (context: any) => `for ${context.viewer?.id}`;

/** A cached post, whose field `it` has the hint and the resolver that are given. */
function deployWithPost(it: Resolver, hint = '', overrides: Partial<DeploymentOptions> = {}) {
  const fixture = createBlog();
  return deploy({
    ...fixture,
    ...overrides,
    loaders: { ...fixture.loaders, ...overrides.loaders },
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type Post { it: String ${hint}, other: String }
      type Query { post(id: ID = 11): Post @cacheControl(ttl: 600), live: Query }
      ${overrides.typeDefs ?? ''}`,
    resolvers: {
      ...overrides.resolvers,
      Query: {
        post: (_, { id }, c) => c.loaders.post.load(id),
        live: () => ({}),
        ...overrides.resolvers?.Query,
      },
      Post: { it, ...overrides.resolvers?.Post },
    },
    plugin: { explain: false, ...overrides.plugin },
  });
}

const HINTED = '@cacheControl(ttl: 600)';
const PRIVATE = '@cacheControl(ttl: 600, scope: PRIVATE)';

describe('a viewer in an AsyncLocalStorage', () => {
  const viewers = new AsyncLocalStorage<{ id: string | null }>();
  const before = [useStorage(viewers, (id) => ({ id }))];
  const describeStoredViewer = () => `for ${viewers.getStore()?.id}`;
  /** A query that is sent when it is awaited, as Prisma's and Drizzle's are. */
  const lazyQuery = () => ({
    // oxlint-disable-next-line unicorn/no-thenable
    then: (resolve: (text: string) => void) => simulateIo(describeStoredViewer()).then(resolve),
  });

  describe.for([
    ['no hint', ''],
    ['a public hint', HINTED],
  ] as const)('makes a placeholder of a field with %s that reads it', ([, hint]) => {
    test.for<[string, Resolver]>([
      ['at once', describeStoredViewer],
      ['after a wait', () => simulateIo().then(describeStoredViewer)],
      ['after a load', (_, __, c) => c.loaders.user.load(1).then(describeStoredViewer)],
      ['in a timer', () => new Promise((resolve) => setTimeout(() => resolve(describeStoredViewer())))],
      ['inside a service', (_, __, c) => c.db.whoAmI()],
      ['in a query that starts when it is awaited', lazyQuery],
      ['to enter it again', () => viewers.run({ ...viewers.getStore()! }, describeStoredViewer)],
      [
        'after it left a store of its own',
        () => (viewers.run({ id: 'system' }, describeStoredViewer), describeStoredViewer()),
      ],
    ])('%s', async ([, it]) => {
      const app = deployWithPost(it, hint, {
        before,
        db: { whoAmI: () => simulateIo(describeStoredViewer()) },
      });
      expect(await app.expectSameForAllUsers(PAGE)).toEqual(['Post.it']);
      expect(await app.expectSameForAllUsers(`{ live ${PAGE} }`)).toContain('Post.it');
    });
  });

  test.for([
    '{ greet(who: "me") }',
    '{ post { title greet(who: "me") } }',
    '{ live { post { greet(who: "me") } } }',
    'query ($who: Who = "me") { greet(who: $who) }',
    'query ($who: Who = "me") { post { greet(who: $who) } }',
  ])('stays private where a scalar reads it to parse an argument: %s', async (query) => {
    const greet: Resolver = (_, args) => simulateIo(`Hello ${args.who}`);
    const app = deployWithPost(() => '', '', {
      before,
      typeDefs: `scalar Who
        extend type Query { greet(who: Who): String ${HINTED} }
        extend type Post { greet(who: Who): String ${HINTED} }`,
      resolvers: { Query: { greet }, Post: { greet } },
      unlogged: { Who: new GraphQLScalarType({ name: 'Who', parseValue: describeStoredViewer }) },
    });
    await app.expectSameForAllUsers(query);
    expect((await app.expectSameAsUncached(query, { user: 2 })).text).toContain('Hello for 2');
  });

  test('makes a root field uncached, and a warning names the field', async () => {
    const resolvers = { Query: { post: () => simulateIo({ id: 11, title: describeStoredViewer() }) } };
    const app = deployWithPost(() => '', '', { before, resolvers });
    expect(await app.expectSameForAllUsers('{ post { title } }')).toEqual(['Query.post']);
    expect(app.getWarnings()[0]).toMatch(/Query\.post.*AsyncLocalStorage/);
  });

  test.for<[string, string, Partial<DeploymentOptions>]>([
    [
      "a scalar's `serialize`",
      'at',
      {
        typeDefs: 'scalar Local extend type Post { at: Local }',
        resolvers: { Post: { at: () => 'noon' } },
        unlogged: { Local: new GraphQLScalarType({ name: 'Local', serialize: describeStoredViewer }) },
      },
    ],
    [
      "a value's `toJSON`",
      'at',
      {
        typeDefs: 'scalar Local extend type Post { at: Local }',
        resolvers: { Post: { at: () => 'noon' } },
        unlogged: {
          Local: new GraphQLScalarType({
            name: 'Local',
            serialize: () => ({ toJSON: describeStoredViewer }),
          }),
        },
      },
    ],
    [
      '`resolveType`',
      'view { __typename }',
      {
        typeDefs: `type Open { n: Int } type Shut { n: Int } union View = Open | Shut
          extend type Post { view: View }`,
        resolvers: {
          Post: { view: () => ({}) },
          View: { __resolveType: () => (viewers.getStore()!.id ? 'Open' : 'Shut') },
        },
      },
    ],
    [
      'a getter',
      'box { owner }',
      {
        typeDefs: 'type Box { owner: String } extend type Post { box: Box }',
        resolvers: { Post: { box: () => Object.defineProperty({}, 'owner', { get: describeStoredViewer }) } },
      },
    ],
  ])('is seen in %s', async ([, selection, overrides]) => {
    const app = deployWithPost(() => '', '', { ...overrides, before });
    expect(await app.expectSameForAllUsers(`{ post { title ${selection} } }`)).not.toContain('post(11)');
  });

  test.for([600, 0])("reaches a `load` with ttl %i, whose rows are then its caller's alone", async (ttl) => {
    const load = (ids: readonly unknown[]) =>
      simulateIo(ids.map((id) => ({ id, title: describeStoredViewer() })));
    const app = deployWithPost(() => '', '', { before, loaders: { post: one({ type: 'Post', ttl, load }) } });
    expect(await app.expectSameForAllUsers(PAGE)).toContain('post(11)');
    const users = [1, 2, 3, 4, 5, 6];
    const responses = await Promise.all(
      users.map((user) => app.servers[user % 2]!.fetchData('{ live { post(id: 12) { title } } }', { user })),
    );
    expect(responses.map(({ live }) => live.post.title)).toEqual(users.map((user) => `for ${user}`));
    if (ttl > 0)
      expect(app.getWarnings()).toContainEqual(expect.stringMatching(/\bpost\b.*AsyncLocalStorage/));
  });

  test('reaches a `load` that requests reach concurrently on a cold cache', async () => {
    const load = (ids: readonly unknown[]) =>
      simulateIo().then(() => ids.map((id) => ({ id, title: describeStoredViewer() })));
    const app = deployWithPost(() => '', '', {
      before,
      loaders: { post: one({ type: 'Post', ttl: 600, load }) },
    });
    const users = [1, 2, 3, 4, 5, 6];
    const responses = await Promise.all(
      users.map((user) => app.servers[user % 2]!.fetchData(PAGE, { user })),
    );
    expect(responses.map(({ post }) => post.title)).toEqual(users.map((user) => `for ${user}`));
  });

  test('keeps `remember` from sharing what it computed, in a request or outside one', async () => {
    const remembered = () =>
      app.larder.remember('greeting', { ttl: 600, tags: ['home'] }, describeStoredViewer);
    const app = deployWithPost(remembered, HINTED, { before });
    for (const user of [1, 2, 1, 2]) {
      expect((await app.sendQuery(PAGE, { user })).data.post.it).toBe(`for ${user}`);
      expect(await viewers.run({ id: `job ${user}` }, remembered)).toBe(`for job ${user}`);
    }
    expect(app.getWarnings()).toContainEqual(expect.stringMatching(/remember.*AsyncLocalStorage/));
  });

  test('is not what a resolver reads from a store that it entered itself', async () => {
    const it = () => viewers.run({ id: 'system' }, () => simulateIo().then(describeStoredViewer));
    await deployWithPost(it, HINTED, { before }).warmAndExpectHit(PAGE);
  });

  test('is not in a store that `ignoreStore` exempts, though it is still seen in others', async () => {
    const logs = new AsyncLocalStorage<{ lines: string[] }>();
    const app = deployWithPost(() => `${logs.getStore()!.lines.push('ran')}`, '', {
      before: [...before, useStorage(logs, () => ({ lines: [] }))],
      resolvers: { Post: { other: describeStoredViewer } },
      larder: { ignoreStore: (value: any) => Array.isArray(value?.lines) },
    });
    await app.warmAndExpectHit(PAGE);
    expect(await app.expectSameForAllUsers('{ post { it other } }')).toEqual(['Post.other']);
  });

  test("is not in OpenTelemetry's store", async () => {
    const manager = new AsyncLocalStorageContextManager().enable();
    onTestFinished(() => void manager.disable());
    const tracing: Plugin = {
      instrumentation: {
        request: (_, wrapped) => manager.with(ROOT_CONTEXT.setValue(createContextKey('span'), {}), wrapped),
      },
    };
    const it = () => manager.with(manager.active(), () => 'traced');
    await deployWithPost(it, '', { before: [tracing] }).warmAndExpectHit(PAGE);
  });
});

describe('the context', () => {
  test.for<[string, Resolver]>([
    ['a read of a property that is absent', (_, __, c) => `${c.admin}`],
    ['a list of its keys', (_, __, c) => `${Object.keys(c).includes('admin')}`],
    ['a write', (_, __, c) => (c.seen = 'yes')],
    ['a deletion', (_, __, c) => `${delete c.seen}`],
  ])('is request-specific by %s', async ([, it]) => {
    const context = ({ request }: any) => (request.headers.get('user') === '2' ? { admin: true } : {});
    expect(await deployWithPost(it, HINTED, { context }).expectSameForAllUsers(PAGE)).toEqual(['Post.it']);
  });

  test('may be awaited, as NestJS does', async () => {
    const post: Resolver = async (_, { id }, context) => (await context).loaders.post.load(id);
    await deployWithPost(async (_, __, c) => (await c, 'public'), '', {
      resolvers: { Query: { post } },
    }).warmAndExpectHit(PAGE);
  });

  test('is not hidden by a helper that keeps its finding for each row', async () => {
    const memo = new WeakMap<object, string>();
    const resolveMemoized: Resolver = (post, _, context) =>
      memo.get(post) ?? memo.set(post, describeViewer(context)).get(post);
    for (const hint of ['', HINTED]) {
      const app = deployWithPost(resolveMemoized, hint, { resolvers: { Post: { other: resolveMemoized } } });
      for (const fields of ['it other', 'other it']) {
        expect(await app.expectSameForAllUsers(`{ post { ${fields} } }`)).toEqual(['Post.it', 'Post.other']);
        await app.expectSameForAllUsers(`{ live { post { ${fields} } } }`);
      }
    }
  });

  test('is not hidden by `remember`, under a PRIVATE field', async () => {
    const app = deployWithPost(
      (_, __, c) =>
        app.larder.remember('me', { ttl: 600, tags: ['User'] }, () => simulateIo(describeViewer(c))),
      PRIVATE,
    );
    for (const user of [1, 2, 1, 2, 3])
      expect((await app.sendQuery(PAGE, { user })).data.post.it).toBe(`for ${user}`);
    expect(app.getWarnings()).toContainEqual(expect.stringMatching(/remember.*context\.viewer/));
  });

  test('is not hidden by `remember`, under an uncached field', async () => {
    const app = deployWithPost(() => '', '', {
      typeDefs: 'extend type Query { me: String }',
      resolvers: {
        Query: {
          me: (_, __, c) =>
            app.larder.remember('me', { ttl: 600, tags: ['User'] }, () => simulateIo(describeViewer(c))),
        },
      },
    });
    for (const user of [1, 2, 1, 2])
      expect((await app.sendQuery('{ me }', { user })).data.me).toBe(`for ${user}`);
  });
});

describe('a service', () => {
  const everything = { orders: () => simulateIo('all orders') };
  const context = ({ request }: any) => {
    const user = request.headers.get('user');
    return { shop: user === '1' ? everything : { orders: () => simulateIo(`orders of ${user}`) } };
  };
  const deployWithShop = () =>
    deployWithPost((_, __, c) => c.shop.orders(), HINTED, { context, plugin: { services: [everything] } });

  test.for([PAGE, `{ live ${PAGE} }`])(
    'that only an admin gets answers no one else, in %s',
    async (query) => {
      const app = deployWithShop();
      await app.expectSameAsUncached(query, { user: 1 });
      expect((await app.expectSameAsUncached(query, { user: 1 })).executed).not.toContain('Post.it');
      await app.expectSameForAllUsers(query);
    },
  );

  test('is distinguished from another service in the same property', async () => {
    const [primary, archive] = [{ name: 'primary' }, { name: 'archive' }];
    const app = deployWithPost((_, __, c) => c.source.name, HINTED, {
      context: ({ request }) => ({ source: request.headers.get('user') === '1' ? primary : archive }),
      plugin: { services: [primary, archive] },
    });
    await app.warmAndExpectHit(PAGE, { user: 1 });
    await app.expectSameForAllUsers(PAGE);
  });
});

describe('a PRIVATE field follows the role of its one user, when the role is in', () => {
  class Account {
    constructor(readonly role: string) {}
  }

  test.for<[string, (role: string) => object, Resolver, isCached: boolean]>([
    ['a plain object', (role) => ({ role }), (_, __, c) => c.account.role, true],
    ['an instance of a class', (role) => new Account(role), (_, __, c) => c.account.role, false],
    ['an object with a method', (role) => ({ is: () => role }), (_, __, c) => c.account.is(), false],
    ['a header', () => ({}), (_, __, c) => c.request.headers.get('role'), false],
  ])('%s', async ([, createAccount, it, isCached]) => {
    const context = ({ request }: any) => ({ account: createAccount(request.headers.get('role')) });
    const app = deployWithPost(it, PRIVATE, { context });
    for (const role of ['admin', 'guest', 'admin']) {
      const executed = await app.expectSameForAllUsers(PAGE, { headers: { role } });
      expect(executed).toEqual(isCached ? [] : ['Post.it']);
    }
  });
});

describe.for(['vary', 'partition'])('under `%s`, a resolver that wants the object itself', (option) => {
  const tenant = { id: 'north', plan: 'gold' };
  const plans = new Map([[tenant, 'gold']]);
  const getTenantId = (context: any) => context.tenant.id;
  const overrides = {
    context: () => ({ tenant }),
    plugin: option === 'vary' ? { vary: { tenant: getTenantId } } : { partition: getTenantId },
  };

  test.for<[string, Resolver]>([
    ['finds it in a Map', (_, __, c) => plans.get(c.tenant) ?? 'free'],
    ['compares it', (_, __, c) => `${c.tenant === tenant}`],
    ['clones it', (_, __, c) => structuredClone(c.tenant).plan],
  ])('%s, and is uncached', async ([, it]) => {
    const app = deployWithPost(it, HINTED, overrides);
    expect(await app.expectSameForAllUsers(PAGE)).toEqual(['Post.it']);
    await app.expectSameForAllUsers(`{ live ${PAGE} }`);
  });

  test('is distinguished from one that reads its id, which is cached', async () => {
    await deployWithPost((_, __, c) => c.tenant.id, HINTED, overrides).warmAndExpectHit(PAGE);
  });
});

describe('a render that reaches a request-specific field', () => {
  test('answers its caller and stores nothing, and the next one stores the page with a placeholder', async () => {
    const app = deployWithPost((_, __, c) => describeViewer(c), '', { instances: 1 });
    expect((await app.expectSameAsUncached(PAGE, { user: 1 })).executed).toEqual([
      'Query.post',
      'post(11)',
      'Post.it',
    ]);
    expect((await app.expectSameAsUncached(PAGE, { user: 2 })).executed).toEqual(['Query.post', 'Post.it']);
    expect((await app.expectSameAsUncached(PAGE, { user: 3 })).executed).toEqual(['Post.it']);
  });

  test('teaches other documents, which are stored at their first render', async () => {
    const app = deployWithPost((_, __, c) => describeViewer(c), '', { instances: 1 });
    await app.expectSameAsUncached(PAGE, { user: 1 });
    const other = '{ post(id: 12) { id mine: it } }';
    await app.expectSameAsUncached(other, { user: 1 });
    expect((await app.expectSameAsUncached(other, { user: 2 })).executed).toEqual(['Post.it']);
  });

  test('runs once, with one origin read, for 200 aliases of it in a new document', async () => {
    const aliases = Array.from({ length: 200 }, (_, i) => `a${i}: it`).join(' ');
    const { executed } = await deployWithPost((_, __, c) => describeViewer(c)).expectSameAsUncached(
      `{ post { ${aliases} } }`,
      { user: 1 },
    );
    expect(executed).toEqual(['Query.post', 'post(11)', ...Array<string>(200).fill('Post.it')]);
  });

  test('leaves other keys of a root field cached', async () => {
    const post: Resolver = (_, { id }, c) =>
      id === 'mine' ? { id, title: describeViewer(c) } : c.loaders.post.load(id);
    const app = deployWithPost(() => '', '', { resolvers: { Query: { post } } });
    expect(await app.expectSameForAllUsers('{ post(id: "mine") { title } }')).toEqual(['Query.post']);
    await app.warmAndExpectHit('{ post { title } }');
  });

  test('is not held against the field for ever', async () => {
    const wait = freezeClock();
    let isRequestSpecific = true;
    const app = deployWithPost((_, __, c) => (isRequestSpecific ? describeViewer(c) : 'public'));
    expect(await app.expectSameForAllUsers(PAGE)).toEqual(['Post.it']);
    isRequestSpecific = false;
    wait(24 * 3600);
    expect(await app.expectSameForAllUsers(PAGE)).toEqual([]);
  });

  describe.for([
    ['at its first render', false],
    ['once it is known to be a placeholder', true],
  ] as const)("holds no one up while one user's field is slow, %s", ([, isKnown]) => {
    test.for([0, 1])('with the other on instance %i', async (on) => {
      const slow = createLatch();
      const app = deployWithPost((_, __, c) =>
        c.viewer.id === 'slow' ? slow.wait().then(() => 'late') : describeViewer(c),
      );
      if (isKnown)
        for (const each of [0, 1])
          await app.expectSameAsUncached('{ post(id: 12) { it } }', { user: 1, instanceIndex: each });

      const stalled = app.servers[0]!.fetchData(PAGE, { user: 'slow' });
      await slow.reached;
      // A waiter times out after 10 s and responds anyway, so the test's timeout must be shorter.
      const response = app.servers[on]!.fetchData(PAGE, { user: 2 });
      const blocked = new Promise((resolve) => setTimeout(resolve, 8000, 'held up').unref());
      const first = await Promise.race([response, blocked]);
      slow.open();
      expect(first).toEqual({ post: { title: 'One', it: 'for 2' } });
      expect((await stalled).post.it).toBe('late');
    });
  });
});

describe('a resolver with no hint', () => {
  test.for<[string, Resolver]>([
    ['is async, and waits for nothing', async ({ title }) => title.toUpperCase()],
    ['returns a promise that is settled', ({ title }) => Promise.resolve(title)],
    ['awaits a load', async ({ authorId }, _, c) => (await c.loaders.user.load(authorId)).name],
  ])('is cached with the page, and depends on its rows alone, if it %s', async ([, it]) => {
    const app = deployWithPost(it);
    expect(await app.expectSameForAllUsers(PAGE)).toEqual([]);
    // Possibly untracked I/O may cost one more render, which finds its rows in memory and is tracked.
    for (const _ of app.larders)
      await app.larder.invalidate('home').then(() => app.expectSameAsUncached(PAGE));
    expect(await app.findInvalidatedQueries(() => app.larder.invalidate('home'), [PAGE])).toEqual([]);
    expect(await app.findInvalidatedQueries(() => app.larder.invalidate('Post:11'), [PAGE])).toEqual([PAGE]);
  });

  test.for<[string, Resolver]>([
    ['waits for I/O', () => simulateIo('read')],
    ['touches a service', (_, __, c) => `${c.db.posts.rows.length}`],
    ['touches what `ignore` lists', (_, __, c) => c.tx.name],
  ])('is a placeholder if it %s', async ([, it]) => {
    const app = deployWithPost(it, '', {
      context: () => ({ tx: { name: 'tx' } }),
      plugin: { ignore: ['tx'] },
    });
    expect(await app.expectSameForAllUsers(PAGE)).toEqual(['Post.it']);
  });
});

test("a resolver result entry's resolver has its own copy of its parent", async () => {
  const app = deployWithPost(async (post) => (await simulateIo(), `${post.note}`), HINTED, {
    resolvers: { Post: { other: (post, _, c) => (post.note = describeViewer(c)) } },
  });
  for (const user of [1, 2]) await app.sendQuery('{ live { post { it other } } }', { user });
  for (const instanceIndex of [0, 1])
    await app.expectSameAsUncached('{ live { post { it } } }', { user: 3, instanceIndex });
});

test('no resolver runs on a transaction whose request has ended', async () => {
  const wait = freezeClock();
  const late: string[] = [];
  const release: Plugin<any> = {
    onExecute: ({ context }) => ({ onExecuteDone: () => void (context.tx.isReleased = true) }),
  };
  const app = deploy({
    typeDefs: 'type Query { it: Int @cacheControl(ttl: 100, staleWhileRevalidate: 100), live: Query }',
    resolvers: {
      Query: {
        it: (_, __, { tx }) => simulateIo().then(() => (tx.isReleased && late.push('query'), 1)),
        live: () => ({}),
      },
    },
    context: () => ({ tx: { isReleased: false } }),
    before: [release],
    plugin: { ignore: ['tx'] },
    larder: { verify: 1 },
  });
  for (const query of ['{ it }', '{ live { it } }']) {
    // These are the moments for a check by `verify`, for an early refresh, and for a stale hit.
    for (const instanceIndex of [0, 1]) await app.expectSameAsUncached(query, { instanceIndex });
    const { ttl, outcome } = (await app.expectSameAsUncached(query)).explained.fields.find(
      (field) => field.kind,
    )!;
    expect(outcome).toMatch(/memory|redis/);
    wait(ttl! - 0.002);
    await app.expectSameAsUncached(query);
    wait(101);
    await app.expectSameAsUncached(query);
  }
  expect(late).toEqual([]);
});

describe('inside a mutation', () => {
  function deployWithAccount() {
    const accounts = createTable({ id: 1, balance: 0 });
    const statement = async () => `Balance: ${(await accounts.get(1)).balance}`;
    const app = deploy({
      typeDefs: `type Account { id: ID, balance: Int, statement: String }
        type Query { account: Account }
        type Mutation { deposit(amount: Int!): Account @invalidates(tags: []) }`,
      loaders: { account: one({ type: 'Account', ttl: 600, load: (ids) => accounts.selectIn('id', ids) }) },
      resolvers: {
        Query: { account: (): unknown => app.larder.loaders().account!.load(1) },
        Account: {
          statement: (): unknown =>
            app.larder.remember('statement', { ttl: 600, tags: ['Account'] }, statement),
        },
        Mutation: {
          async deposit(_, { amount }): Promise<unknown> {
            const { balance }: any = await app.larder.loaders().account!.load(1);
            return accounts.put({ id: 1, balance: balance + amount });
          },
        },
      },
      instances: 1,
    });
    return app;
  }

  test('larder.loaders() and `remember` read the origin', async () => {
    const app = deployWithAccount();
    await app.sendQuery('{ account { statement } }');
    await app.sendQuery('{ account { statement } }');
    const { row, remembered } = app.larder.stats().lookups;
    expect([row.memory, remembered.memory]).toEqual([1, 1]);

    const { data } = await app.sendQuery(
      'mutation { a: deposit(amount: 10) { statement } b: deposit(amount: 5) { statement } }',
    );
    expect(data).toEqual({ a: { statement: 'Balance: 10' }, b: { statement: 'Balance: 15' } });
  });
});
