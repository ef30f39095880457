import { GraphQLScalarType } from 'graphql';
import { describe, expect, test } from 'vitest';
import { createCachedServer, simulateIo, createTestLarder } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments, freezeClock } from './deployment.ts';
import type { DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

describe("a root field's ttl", () => {
  const printHint = (args: string) => `@cacheControl(${args})`;

  async function getTtl(typeDefs: string, overrides?: Partial<DeploymentOptions>) {
    freezeClock();
    const app = deploy({
      typeDefs,
      resolvers: { Query: { it: async () => ({ __typename: 'A', id: 1 }) } },
      ...overrides,
    });
    const [field] = (await app.expectSameAsUncached('{ it { __typename } }')).explained.fields;
    // Jitter takes off up to a tenth.
    return field!.outcome === 'live'
      ? 'live'
      : [10, 100, 1000].find((n) => field!.ttl! <= n && field!.ttl! >= n * 0.9);
  }
  const printObjectSchema = (field: string, type: string) =>
    `type Query { it: A ${field} } type A ${type} { id: ID }`;
  const printUnionSchema = (field: string, a: string, b: string) =>
    `type Query { it: U ${field} } union U = A | B type A ${a} { id: ID } type B ${b} { id: ID }`;

  test.for([
    ['is uncached with no hint', printObjectSchema('', ''), 'live'],
    ["is its type's", printObjectSchema('', printHint('ttl: 100')), 100],
    ["beats its type's when longer", printObjectSchema(printHint('ttl: 1000'), printHint('ttl: 100')), 1000],
    ["beats its type's when 0", printObjectSchema(printHint('ttl: 0'), printHint('ttl: 100')), 'live'],
    ['may be written maxAge', printObjectSchema(printHint('maxAge: 10'), ''), 10],
    [
      "is its type's when it has only a scope",
      printObjectSchema(printHint('scope: PUBLIC'), printHint('ttl: 100')),
      100,
    ],
    ['is uncached when there is only a scope', printObjectSchema(printHint('scope: PUBLIC'), ''), 'live'],
    [
      'is tightened by any member of a union',
      printUnionSchema(printHint('ttl: 100'), '', printHint('ttl: 10')),
      10,
    ],
    [
      'is not loosened by one',
      printUnionSchema(printHint('ttl: 100'), printHint('ttl: 1000'), printHint('ttl: 1000')),
      100,
    ],
    ['is uncached if only some members have one', printUnionSchema('', printHint('ttl: 100'), ''), 'live'],
    [
      'is uncached if a member is PRIVATE and there is no session',
      printUnionSchema(printHint('ttl: 100'), '', printHint('scope: PRIVATE')),
      'live',
    ],
    [
      'is tightened by a type behind an interface',
      `type Query { it: I } interface I ${printHint('ttl: 100')} { id: ID } type A implements I ${printHint('ttl: 10')} { id: ID }`,
      10,
    ],
  ] as const)('%s', async ([, typeDefs, ttl]) => {
    expect(await getTtl(typeDefs)).toBe(ttl);
  });

  test.for(['A', 'Query.it'])('can be given for %s by coordinate, over the directive', async (coordinate) => {
    const plugin = { policies: { [coordinate]: { ttl: 10 } } };
    expect(await getTtl(printObjectSchema('', printHint('ttl: 100')), { plugin })).toBe(10);
  });
});

function deployWithUsers(overrides?: Partial<DeploymentOptions>) {
  const fixture = createBlog();
  let ticks = 0;
  const app = deploy({
    ...fixture,
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type User {
        shout: String
        posts: [Post]
        count: Int
        inherited: Int @cacheControl(inheritMaxAge: true)
        brief: Int @cacheControl(ttl: 10)
        never: String @cacheControl(ttl: 0)
        root: Query
      }
      type Query {
        user(id: ID!): User @cacheControl(ttl: 100)
        users(role: String = "admin", first: Int): [User] @cacheControl(ttl: 1000)
        anyone: User
        now: Int
      }
      type Mutation @invalidates { put(id: ID!, name: String, role: String): User, missing(id: ID!): User }`,
    resolvers: {
      Query: {
        user: (_, { id }, c) => c.loaders.user.load(id),
        users: (_, { role }, c) => c.db.users.selectIn('role', [role]),
        anyone: (_, __, c) => c.db.users.get(1),
        now: () => ticks++,
      },
      User: {
        shout: ({ name }) => name.toUpperCase(),
        posts: ({ id }, _, c) => c.loaders.postsBy.load(id),
        count: () => simulateIo(1),
        inherited: () => simulateIo(2),
        brief: () => simulateIo(3),
        never: () => 'never',
        root: () => ({}),
      },
      Mutation: { put: (_, row) => fixture.users.put(row), missing: () => null },
    },
    ...overrides,
  });
  return { ...app, ...fixture };
}

describe('below a cached field', () => {
  test.for([
    ['a property inherits', 'name', []],
    ['a synchronous resolver inherits', 'shout', []],
    ['a resolver that only loads inherits', 'posts { title }', []],
    ['an untracked resolver is uncached', 'count', ['User.count']],
    ['an untracked resolver may opt in to inheritance', 'inherited', []],
    ['an untracked resolver with a ttl is cached', 'brief', []],
    ['ttl: 0 is uncached', 'never', ['User.never']],
    ['a root field with no hint is still uncached', 'root { anyone { name } }', ['Query.anyone']],
  ] as const)('%s', async ([, selection, executed]) => {
    const app = deployWithUsers();
    const query = `{ user(id: 1) { ${selection} } }`;
    // The first render may only find the live field, for which the second leaves a placeholder.
    for (const _ of executed.includes('User.count' as never) ? [1, 2] : [1])
      await app.expectSameAsUncached(query, { instanceIndex: 0 });
    expect((await app.expectSameAsUncached(query, { instanceIndex: 1 })).executed).toEqual(executed);
  });
});

test('a root field with no hint moves, beside one that hits or inside it', async () => {
  const app = deployWithUsers();
  const query = '{ now users { root { now } } }';
  const [first, second] = [await app.sendQuery(query), await app.sendQuery(query)];
  expect(second.executed).toEqual(['Query.now', 'Query.now']);
  expect(second.data.now).toBeGreaterThan(first.data.now);
  expect(second.data.users[0].root.now).toBeGreaterThan(first.data.users[0].root.now);
});

test('a hinted field below an uncached one has a resolver result entry', async () => {
  const app = deployWithUsers();
  await app.expectSameAsUncached('{ anyone { brief } }');
  expect((await app.expectSameAsUncached('{ anyone { brief } }')).executed).toEqual(['Query.anyone']);
});

test('a field that is hinted through its type is rendered beneath a live parent, from cached rows', async () => {
  const app = deployWithUsers({ instances: 1, plugin: { policies: { Post: { ttl: 100 } } } });
  await app.expectSameAsUncached('{ anyone { posts { title } } }');
  const query = '{ anyone { posts { id } } }';
  const { explained, executed } = await app.expectSameAsUncached(query);
  expect(explained.fields).toMatchObject([
    { field: 'Query.anyone', outcome: 'live' },
    { field: 'User.posts', kind: 'rendered', outcome: 'miss' },
  ]);
  expect(executed).toEqual(['Query.anyone', 'User.posts']);
  expect((await app.expectSameAsUncached(query)).executed).toEqual(['Query.anyone']);
});

test('root fields hit and miss independently', async () => {
  const app = deployWithUsers();
  await app.expectSameAsUncached('{ a: user(id: 1) { name } }');
  const query = '{ b: user(id: 2) { name } a: user(id: 1) { name } }';
  expect((await app.expectSameAsUncached(query)).executed).toEqual(['Query.user', 'user(2)']);
  await app.sendQuery('mutation { put(id: 1, name: "Eve") { name } }');
  expect((await app.expectSameAsUncached(query)).executed).toEqual(['Query.user', 'user(1)']);
});

test('different ttls in one query each hold, and a JSON entry expires with its first value', async () => {
  const wait = freezeClock();
  const app = deployWithUsers();
  const query = '{ user(id: 1) { brief } users { name } }';
  await app.expectSameAsUncached(query);
  wait(8);
  expect((await app.expectSameAsUncached(query)).executed).toEqual([]);
  wait(3);
  expect((await app.expectSameAsUncached(query)).executed).toEqual(['Query.user', 'User.brief']);
  wait(870);
  expect((await app.expectSameAsUncached(query)).executed).toEqual(['Query.user', 'user(1)', 'User.brief']);
  wait(120);
  expect((await app.expectSameAsUncached(query)).executed).toContain('Query.users');
});

test('every entry in Redis expires, within its ttl', async () => {
  const app = deployWithUsers({
    plugin: { policies: { 'User.name': { scope: 'PRIVATE' }, 'Query.anyone': { scope: 'PRIVATE' } } },
  });
  await app.expectSameAsUncached('{ user(id: 1) { name brief } anyone { name } }', { user: 1 });
  const client = deploy.redis.server.createClient();
  const keys = await client.keys(`*${app.store.namespace}*:*User*`);
  keys.push(...(await client.keys(`*${app.store.namespace}*:*Query*`)));
  expect(keys).toHaveLength(3);
  for (const key of keys) expect(await client.ttl(key)).toSatisfy((ttl: number) => ttl > 0 && ttl <= 100);
});

test('a list that was empty, and an entity that was absent, appear when made', async () => {
  const app = deployWithUsers();
  const appearing = ['{ users(role: "editor") { name } }', '{ user(id: 9) { name } }'];
  const mutation = 'mutation { put(id: 9, name: "Ivy", role: "editor") { name } }';
  expect(await app.findInvalidatedQueries(mutation, [...appearing, '{ user(id: 1) { name } }'])).toEqual(
    appearing,
  );
});

test('a mutation of a missing entity answers a plain null', async () => {
  const { text } = await deployWithUsers({ plugin: { explain: false } }).sendQuery(
    'mutation { missing(id: 9) { name } }',
  );
  expect(text).toBe('{"data":{"missing":null}}');
});

test('each selection gets its own answer', async () => {
  const app = deployWithUsers();
  for (const selection of ['id name', 'id name role', 'n: name', 'name id', 'name: role']) {
    await app.warmAndExpectHit(`{ user(id: 1) { ${selection} } }`);
  }
});

test('variables may come in any order, with defaults omitted or explicit', async () => {
  const app = deployWithUsers();
  const query = 'query ($role: String = "guest", $first: Int) { users(role: $role, first: $first) { name } }';
  await app.expectSameAsUncached(query, { variables: { role: 'guest', first: 1 } });
  expect(
    (await app.expectSameAsUncached(query, { variables: { first: 1, role: 'guest' } })).executed,
  ).toEqual([]);
  expect((await app.expectSameAsUncached(query, { variables: { first: 1 } })).executed).toEqual([]);
  await app.expectSameAsUncached(query, { variables: { first: 1, role: null } });
});

test('signed-in users share a public answer', async () => {
  const app = deployWithUsers();
  await app.expectSameAsUncached('{ users { name } }', { user: 1 });
  expect((await app.expectSameAsUncached('{ users { name } }', { user: 2 })).executed).toEqual([]);
});

test('a request with caching off neither reads nor fills, and its mutations still invalidate', async () => {
  const app = deployWithUsers({ plugin: { enabled: (c) => !c.request.headers.has('off') } });
  const off = { headers: { off: '1' } };
  const query = '{ user(id: 1) { name } }';
  const cold = ['Query.user', 'user(1)'];
  for (const requestOptions of [off, {}, off])
    expect((await app.expectSameAsUncached(query, requestOptions)).executed).toEqual(cold);
  expect((await app.expectSameAsUncached(query)).executed).toEqual([]);
  await app.sendQuery('mutation { put(id: 1, name: "Eve") { id } }', off);
  expect((await app.expectSameAsUncached(query)).executed).toEqual(cold);
});

test('a stricter policy does not serve what the old one cached', async () => {
  const store = deploy.redis.createOptions();
  let reads = 0;
  const deployRelease = (ttl: number) => {
    const larder = createTestLarder(store);
    const typeDefs = `type Query { it: Int @cacheControl(ttl: ${ttl}) }`;
    return {
      larder,
      ...createCachedServer(larder, { typeDefs, resolvers: { Query: { it: async () => ++reads } } }),
    };
  };
  const [old, duplicate, strict] = [deployRelease(600), deployRelease(600), deployRelease(5)];
  expect(await old.fetchData('{ it }')).toEqual({ it: 1 });
  expect(await duplicate.fetchData('{ it }')).toEqual({ it: 1 });
  expect(await strict.fetchData('{ it }')).toEqual({ it: 2 });
});

describe('an error is not stored', () => {
  test.for<[string, string, unknown, unknown]>([
    ['thrown', 'Int', () => Promise.reject(new Error('Once.')), 1],
    ['returned', 'Int', () => new Error('Once.'), 1],
    ['in a list', '[Int]', () => [1, Promise.reject(new Error('Once.'))], [1, 2]],
    ['of text for an Int', 'Int', () => 'seven', 1],
    ['of null for a non-null field', 'Int!', () => null, 1],
    ['of no list for a list', '[Int]', () => 7, [1]],
    ['of text for an Int in an object', '[Box]', () => [{ n: 'seven' }], [{ n: 1 }]],
    ['of a missing property', 'Box', () => ({}), { n: 1 }],
  ])('%s', async ([, type, bad, good]) => {
    let calls = 0;
    const app = deploy({
      typeDefs: `type Box { n: Int! } type Query { it: ${type} @cacheControl(ttl: 600) }`,
      resolvers: { Query: { it: async () => (calls++ === 0 ? (bad as () => unknown)() : good) } },
    });
    const query = `{ it ${type.includes('Box') ? '{ ... on Box { n } }' : ''} }`;
    expect((await app.sendQuery(query)).errors).toHaveLength(1);
    expect((await app.sendQuery(query)).data).toEqual({ it: good });
    expect((await app.sendQuery(query)).executed).toEqual([]);
  });

  test('nor is what a resolver made of a failed load', async () => {
    const fixture = createBlog();
    let down = true;
    const load = (ids: readonly unknown[]) =>
      down ? Promise.reject(new Error('Down.')) : fixture.users.selectIn('id', ids);
    const app = deploy({
      loaders: { user: { ...fixture.loaders.user, load } },
      typeDefs: `${BLOG_TYPE_DEFS} type Query { user(id: ID): User @cacheControl(ttl: 600) }`,
      resolvers: { Query: { user: (_, { id }, c) => c.loaders.user.load(id).catch(() => null) } },
    });
    await app.expectSameAsUncached('{ user(id: 1) { name } }');
    down = false;
    expect((await app.expectSameAsUncached('{ user(id: 1) { name } }')).data.user.name).toBe('Ada');
    await app.warmAndExpectHit('{ user(id: 1) { name } }');
  });
});

describe('values', () => {
  class Decimal {
    constructor(readonly digits: string) {}
    toString() {
      return this.digits;
    }
  }
  const describeValue = (value: any) =>
    `${value.constructor.name} ${value instanceof Date ? value.toJSON() : value}`;
  const deployWithRow = (larder: DeploymentOptions['larder']) =>
    deploy({
      typeDefs: `scalar Any
        type Row { labels: [String], at: Any, big: Any, price: Any @cacheControl(ttl: 0) }
        type Query { row: Row @cacheControl(ttl: 600) }`,
      unlogged: { Any: new GraphQLScalarType({ name: 'Any', serialize: describeValue }) },
      resolvers: {
        Query: {
          row: async () => ({
            labels: ['a', 'é"'],
            at: new Date(5),
            big: 2n ** 70n,
            price: new Decimal('1.10'),
          }),
        },
        Row: { price: (row) => row.price },
      },
      larder,
    });
  const QUERY = '{ row { labels at big price } }';

  test('come back as they went in', async () => {
    const app = deployWithRow({ classes: [Decimal] });
    await app.expectSameAsUncached(QUERY);
    for (const instanceIndex of [0, 1])
      expect((await app.expectSameAsUncached(QUERY, { instanceIndex })).executed).toEqual(['Row.price']);
  });

  test('of a class that is not listed are served, not stored, and reported', async () => {
    const app = deployWithRow({});
    for (let i = 0; i < 3; i++)
      expect((await app.expectSameAsUncached(QUERY)).executed).toEqual(['Query.row', 'Row.price']);
    expect(app.getWarnings()).toContain(
      'graphql-larder: Query.row is not cached: Decimal is not in `classes`.',
    );
  });

  test('are copies, which a resolver may edit', async () => {
    const app = deploy({
      typeDefs: `type Box { last: Int } type Query { box: Box @cacheControl(ttl: 600) }`,
      resolvers: {
        Query: { box: async () => ({ items: [1, 2] }) },
        Box: { last: async (box) => (await simulateIo(), box.items.pop()) },
      },
    });
    for (let i = 0; i < 4; i++) await app.expectSameAsUncached('{ box { last } }');
    expect((await app.expectSameAsUncached('{ box { last } }')).executed).toEqual(['Box.last']);
  });

  test('are cached though the resolver edits its arguments', async () => {
    const app = deploy({
      typeDefs: 'type Query { live: Query, it(first: Int): Int @cacheControl(ttl: 600) }',
      resolvers: {
        Query: { live: () => ({}), it: async (_, args) => (args.first = Math.min(args.first, 5)) },
      },
    });
    await app.expectSameAsUncached('{ live { it(first: 9) } }');
    expect((await app.expectSameAsUncached('{ live { it(first: 9) } }')).executed).toEqual(['Query.live']);
  });
});

describe("a resolver's `info`", () => {
  const deployWithInfo = (read: (info: any) => unknown, hint: string) =>
    deploy({
      typeDefs: `type Box { n: Int, seen: String ${hint} }
        type Query { box(unit: String): Box @cacheControl(ttl: 600), other(unit: String): Int }`,
      resolvers: {
        Query: { box: async () => ({ n: 1 }) },
        Box: { seen: (_, __, ___, info) => JSON.stringify(read(info)) },
      },
    });

  test.for(['', '@cacheControl(ttl: 0)', '@cacheControl(ttl: 600)'])(
    "is the request's own %s",
    async (hint) => {
      const getSourceText = (node: any) => node.loc.source.body.slice(node.loc.start, node.loc.end);
      const app = deployWithInfo(
        (info) => [
          info.fieldNodes.map(getSourceText),
          info.path,
          `${info.parentType} ${info.returnType}`,
          Object.keys(info.fragments),
        ],
        hint,
      );
      const executed = await app.expectSameForAllUsers(
        '{ other b: box { n ...F s: seen } } fragment F on Box { s: seen }',
      );
      expect(executed).toEqual(hint.includes('ttl: 0') ? ['Box.seen'] : []);
    },
  );

  test('holds the whole operation in a placeholder', async () => {
    const app = deployWithInfo(
      ({ operation }) => [operation.name.value, operation.selectionSet.selections.length],
      '@cacheControl(ttl: 0)',
    );
    for (const query of [
      'query A { other box { seen } }',
      'query B { box { seen } }',
      'query C { a: other other box { seen } }',
    ]) {
      expect(await app.expectSameForAllUsers(query)).toEqual(['Box.seen']);
    }
  });

  test.for([
    ["its parent's", 'box(unit: $unit) { seen }'],
    ["another root field's", 'other(unit: $unit) box { seen }'],
  ])('may be used to read %s variable', async ([, fields]) => {
    for (const hint of ['', '@cacheControl(ttl: 600)']) {
      const app = deployWithInfo((info) => (info.variableValues.coerced ?? info.variableValues).unit, hint);
      await app.expectSameAsUncached('{ box { seen } }');
      for (const unit of ['kg', 'lb', 'kg'])
        await app.expectSameAsUncached(`query ($unit: String) { ${fields} }`, { variables: { unit } });
      const executed = await app.expectSameForAllUsers(`query ($unit: String) { ${fields} }`, {
        variables: { unit: 'kg' },
      });
      expect(executed).not.toContain('Query.box');
    }
  });

  test.for<[string, (variables: object) => unknown]>([
    ['a copy', (variables) => ({ unit: 'g', ...variables })],
    ['`in`', (variables) => 'unit' in variables],
    ['`hasOwn`', (variables) => Object.hasOwn(variables, 'unit')],
  ])('may show by %s that a variable is absent', async ([, read]) => {
    const query = 'query ($unit: String) { box(unit: $unit) { seen } other(unit: $unit) }';
    for (const first of ['{ box { seen } }', query.replace('box(unit: $unit)', 'box')]) {
      const app = deployWithInfo(
        (info) => read(info.variableValues.coerced ?? info.variableValues),
        '@cacheControl(ttl: 600)',
      );
      await app.expectSameAsUncached(first);
      expect(await app.expectSameForAllUsers(query, { variables: { unit: 'kg' } })).not.toContain(
        'Query.box',
      );
    }
  });

  test.for(['', '@cacheControl(ttl: 600)'])(
    'may be used to read the rest of the operation %s',
    async (hint) => {
      const app = deployWithInfo(
        ({ operation }) => operation.selectionSet.selections[0].arguments[0].value.value,
        hint,
      );
      for (const unit of ['kg', 'lb']) {
        await app.expectSameAsUncached(`{ box(unit: "${unit}") { seen } }`);
        await app.expectSameAsUncached(`{ other(unit: "${unit}") box { seen } }`);
        expect((await app.expectSameAsUncached(`{ other(unit: "${unit}") box { seen } }`)).executed).toEqual(
          [],
        );
      }
    },
  );
});

test('an abstract root field is shared between operations', async () => {
  const app = deploy({
    typeDefs: 'type A { n: Int } union U = A type Query { it: U @cacheControl(ttl: 600), other: Int }',
    resolvers: { Query: { it: async () => ({}) }, U: { __resolveType: () => 'A' } },
  });
  await app.expectSameAsUncached('query One { it { __typename } }');
  expect((await app.expectSameAsUncached('query Two { other it { __typename } }')).executed).toEqual([]);
});

test('a hint on a plain property binds the untracked result that carries it, when it is selected', async () => {
  const wait = freezeClock();
  const app = deploy({
    typeDefs: `type Box { n: Int, brief: Int @cacheControl(ttl: 10), never: Int @cacheControl(ttl: 0), inner: Box }
      type Query { box: Box @cacheControl(ttl: 600) }`,
    resolvers: { Query: { box: () => simulateIo({ inner: {} }) } },
  });
  const countResolverCalls = async (field: string) =>
    (await app.expectSameAsUncached(`{ box { inner { ${field} } } }`)).executed.length;
  const countAllCalls = async () => [
    await countResolverCalls('n'),
    await countResolverCalls('brief'),
    await countResolverCalls('never'),
  ];
  expect([await countAllCalls(), await countAllCalls()]).toEqual([
    [1, 1, 1],
    [0, 0, 1],
  ]);
  wait(11);
  expect(await countAllCalls()).toEqual([0, 1, 1]);
});

test('many aliases, each with a variable of its own, are executed together and hit as resolver result entries', async () => {
  const app = deploy({
    typeDefs: 'type Query { double(n: Int): Int @cacheControl(ttl: 600) }',
    resolvers: { Query: { double: (_, { n }) => 2 * n } },
  });
  const joinGenerated = (printItem: (n: number) => string) =>
    Array.from({ length: 200 }, (_, n) => printItem(n)).join();
  const query = `query (${joinGenerated((n) => `$v${n}: Int = ${n}`)}) { ${joinGenerated((n) => `a${n}: double(n: $v${n})`)} }`;
  await app.expectSameAsUncached(query, { instanceIndex: 0 });
  expect(app.larder.stats().lookups.rendered.miss).toBe(0);
  expect((await app.expectSameAsUncached(query, { instanceIndex: 0 })).executed).toEqual([]);
});
