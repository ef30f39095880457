import { describe, expect, test } from 'vitest';
import { createLatch, simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments, freezeClock } from './deployment.ts';
import type { DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

class Decimal {}

function deployExplained(overrides?: Partial<DeploymentOptions>) {
  const fixture = createBlog();
  const slow = createLatch();
  const app = deploy({
    ...fixture,
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type User { price: Int, hinted: Int @cacheControl(ttl: 100), count: Int, never: Int @cacheControl(ttl: 0) }
      extend type User { clock: Int @cacheControl(ttl: 0) }
      type Query {
        user(id: ID = 1): User @cacheControl(ttl: 100, staleWhileRevalidate: 100)
        users: [User] @cacheControl(ttl: 100)
        total: Int @cacheControl(ttl: 100)
        slow: Int @cacheControl(ttl: 100)
        odd: User @cacheControl(ttl: 100)
        forgotten: String @cacheControl(ttl: 100)
        me: User @cacheControl(ttl: 100, scope: PRIVATE)
        now: Int
      }
      type Mutation { touch(id: ID!): User @invalidates(tags: ["home"]) }`,
    resolvers: {
      Query: {
        user: (_, { id }, c) => c.loaders.user.load(id),
        users: () => fixture.users.select(),
        total: () => simulateIo(2),
        slow: () => slow.wait().then(() => 1),
        odd: async () => ({ id: 1, balance: new Decimal() }),
        forgotten: (_, __, c) => c.viewer?.id,
        me: (_, __, c) => c.viewer && c.loaders.user.load(c.viewer.id),
        now: () => 1,
      },
      User: {
        price: (_, __, c) => Number(!c.viewer),
        hinted: (_, __, c) => Number(!c.viewer),
        count: () => simulateIo(1),
        clock: () => 12,
      },
      Mutation: { touch: (_, { id }) => ({ id }) },
    },
    ...overrides,
  });
  const explainRootField = async (...args: Parameters<typeof app.sendQuery>) =>
    (await app.sendQuery(...args)).explained.fields[0]!;
  return { ...app, slow, explainRootField };
}

const USER = '{ user { name } }';

test('gives the outcome, age, ttl, scope and tags through the life of an entry', async () => {
  const wait = freezeClock();
  const app = deployExplained();
  const cold = (await app.sendQuery(USER, { instanceIndex: 0 })).explained;
  expect(cold.fields).toMatchObject([
    {
      path: ['user'],
      field: 'Query.user',
      kind: 'rendered',
      outcome: 'miss',
      age: 0,
      scope: 'PUBLIC',
      tags: ['User:1'],
    },
    { path: ['user'], kind: 'value', outcome: 'miss', reason: 'it was not in the cache' },
  ]);
  expect(cold.loaders).toEqual({ user: { miss: 1 } });
  wait(10);
  const ttl = expect.closeTo(cold.fields[0]!.ttl! - 10);
  expect(await app.explainRootField(USER, { instanceIndex: 0 })).toMatchObject({
    outcome: 'memory',
    age: 10,
    ttl,
  });
  expect(await app.explainRootField(USER, { instanceIndex: 1 })).toMatchObject({
    outcome: 'redis',
    age: 10,
    ttl,
  });
  wait(91);
  expect(await app.explainRootField(USER, { instanceIndex: 0 })).toMatchObject({ outcome: 'stale' });
  wait(300);
  expect(await app.explainRootField(USER)).toMatchObject({ outcome: 'miss', reason: 'it had expired' });
  expect(
    (await app.sendQuery('mutation { touch(id: 1) { id } }', { user: 1 })).explained.invalidates,
  ).toEqual(['home', 'User:1']);
  expect(await app.explainRootField(USER)).toMatchObject({
    outcome: 'miss',
    reason: 'invalidated by User:1',
  });
});

test('says when a request joined another', async () => {
  const app = deployExplained();
  const both = Promise.all([0, 0].map((on) => app.servers[on]!.sendQuery('{ slow }')));
  await app.slow.reached;
  await app.servers[0]!.sendQuery(USER);
  app.slow.open();
  expect((await both).map(({ extensions }) => extensions.larder.fields[0].outcome)).toEqual([
    'miss',
    'joined',
  ]);
});

test('says when caching was off', async () => {
  const app = deployExplained({ plugin: { enabled: () => false } });
  expect(await app.explainRootField(USER)).toMatchObject({
    outcome: 'bypass',
    reason: 'caching is off for this request',
  });
});

test('shows a private scope, and never the session', async () => {
  const app = deployExplained();
  expect(await app.explainRootField('{ me { name } }', { user: 1 })).toMatchObject({
    scope: 'PRIVATE',
    tags: ['User:1'],
  });
  await app.sendQuery('mutation { touch(id: 2) { id } }', { user: 1 });
  expect((await app.explainRootField('{ me { name } }', { user: 1 })).reason).toBe(
    "invalidated by this session's own mutation",
  );
});

describe('gives the reason and the fix, cold and warm', () => {
  test.for([
    ['{ user { price } }', 'User.price', /^User\.price read context\.viewer\. .*PRIVATE.*`services`/],
    ['{ user { hinted } }', 'User.hinted', /^User\.hinted read context\.viewer\./],
    ['{ user { count } }', 'User.count', /other than a loader\. Give it a ttl/],
    ['{ user { never } }', 'Query.user', /returns User\.never, whose ttl is 0\. Give that field a resolver/],
    ['{ user { clock } }', 'User.clock', /^its ttl is 0/],
    ['{ forgotten }', 'Query.forgotten', /^Query\.forgotten read context\.viewer\./],
    ['{ me { name } }', 'Query.me', /PRIVATE, and this request has no session/],
    ['{ now }', 'Query.now', /no ttl\. Add @cacheControl/],
  ] as const)('%s', async ([query, field, reason]) => {
    const app = deployExplained();
    for (let i = 0; i < 3; i++) {
      const found = (await app.sendQuery(query)).explained.fields.filter((each) => each.field === field);
      expect(found).toMatchObject([{ outcome: 'live', reason: expect.stringMatching(reason) }]);
    }
  });

  test('for a parent that cannot be stored, once its field is known to be a placeholder', async () => {
    const app = deployExplained({ instances: 1 });
    await app.sendQuery('{ odd { price } }');
    for (const _ of ['cold', 'warm']) {
      const reason = expect.stringContaining('Decimal is not in `classes`');
      expect(await app.explainRootField('{ odd { price } }')).toMatchObject({
        field: 'Query.odd',
        outcome: 'live',
        reason,
      });
    }
  });
});

test('says what makes an untracked result easy to invalidate', async () => {
  const app = deployExplained();
  for (const query of ['{ users { name } }', '{ total }'])
    expect((await app.explainRootField(query)).note).toMatch(
      /^untracked: any change invalidates it\. .*@cacheTag/,
    );
  expect((await app.explainRootField(USER)).note).toBeUndefined();
});

test('is off by default, and can depend on the context', async () => {
  expect(
    (await deployExplained({ plugin: { explain: undefined } }).sendQuery(USER)).extensions,
  ).toBeUndefined();
  const app = deployExplained({ plugin: { explain: (c) => c.viewer?.id === '1' } });
  expect((await app.sendQuery(USER, { user: 1 })).explained).toBeDefined();
  expect((await app.sendQuery(USER, { user: 2 })).extensions).toBeUndefined();
});

test.for([
  ['{ forgotten }', 'Query.forgotten'],
  ['{ users { hinted } }', 'User.hinted'],
] as const)(
  'a hinted field that can never be cached is logged once, without explain: %s',
  async ([query, field]) => {
    const wait = freezeClock();
    const app = deployExplained({ instances: 1, plugin: { explain: false } });
    for (const user of [1, 2, 3]) {
      await app.expectSameAsUncached(query, { user });
      wait(200);
    }
    expect(app.getWarnings()).toEqual([expect.stringContaining(`${field} is not cached: `)]);
  },
);
