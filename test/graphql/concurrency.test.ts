import { one } from 'graphql-larder';
import { describe, expect, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createLatch, simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments, createTable } from './deployment.ts';

const deploy = setUpDeployments();

describe.for([
  ['a JSON entry and its value', '{ user(id: 1) { name } }'],
  ['a JSON entry made from a row', '{ loaded(id: 1) { name } }'],
  ['a JSON entry with placeholders', '{ user(id: 1) { name mine } }'],
  ['a resolver result entry alone', '{ live { user(id: 1) { name } } }'],
  ['a private entry', '{ me(id: 1) { name } }'],
] as const)('%s', ([, query]) => {
  function deployWithSlowRead(instances = 2) {
    const { users } = createBlog();
    const stall = createLatch();
    const state = { reads: 0 };
    const read = async (id: unknown) => {
      const isFirst = state.reads++ === 0;
      const row = await users.get(id);
      if (isFirst) await stall.wait();
      return row;
    };
    const app = deploy({
      instances,
      typeDefs: `${BLOG_TYPE_DEFS}
        extend type User { mine: Boolean }
        type Query {
          user(id: ID!): User @cacheControl(ttl: 600)
          loaded(id: ID!): User @cacheControl(ttl: 600)
          me(id: ID!): User @cacheControl(ttl: 600, scope: PRIVATE)
          live: Query
        }
        type Mutation { rename(id: ID!, name: String): User @invalidates }`,
      loaders: { user: one({ type: 'User', ttl: 600, load: (ids) => Promise.all(ids.map(read)) }) },
      resolvers: {
        Query: {
          user: (_, { id }) => read(id),
          loaded: (_, { id }, c) => c.loaders.user.load(id),
          me: (_, { id }) => read(id),
          live: () => ({}),
        },
        User: { mine: (_, __, c) => Boolean(c.viewer) },
        Mutation: { rename: (_, row) => users.put(row) },
      },
    });
    const fetchName = async (instanceIndex: number) =>
      /Ada|Eve/.exec((await app.servers[instanceIndex]!.sendQuery(query, { user: 1 })).text)?.[0];
    const rename = (instanceIndex: number) =>
      app.servers[instanceIndex]!.fetchData('mutation { rename(id: 1, name: "Eve") { __typename } }');
    /** Resolves once an instance has passed another barrier. */
    const waitForBarrier = (instanceIndex: number) =>
      new Promise((resolve) =>
        app.larders[instanceIndex]!.on((event) => event.type === 'barrier' && resolve(event)),
      );
    return { ...app, stall, state, fetchName, rename, waitForBarrier };
  }

  test.for([0, 1])('is not left stale by a slow read that races a write on instance %i', async (writer) => {
    const app = deployWithSlowRead();
    // 1. A read fetches the old row, and stalls.
    const slow = app.fetchName(0);
    await app.stall.reached;
    // 2. A write commits and responds, and the reader's instance reads its change.
    await app.rename(writer);
    await getCore(app.larder).cache.log.sync();
    // 3. The read ends, and stores what it has.
    app.stall.open();
    expect(await slow).toBe('Ada');
    await app.waitForBackgroundWork();
    // 4. No request is served that entry.
    expect([await app.fetchName(1), await app.fetchName(0)]).toEqual(['Eve', 'Eve']);
    expect(app.state.reads).toBe(2);
  });

  test.for([0, 1])(
    'is not taken from that read by a later request that waits on instance %i',
    async (instanceIndex) => {
      const app = deployWithSlowRead();
      const slow = app.fetchName(0);
      await app.stall.reached;
      await app.rename(1);
      const passed = app.waitForBarrier(instanceIndex);
      const later = app.fetchName(instanceIndex);
      await passed;
      await simulateIo();
      app.stall.open();
      expect([await slow, await later]).toEqual(['Ada', 'Eve']);
    },
  );

  test('is read once by 200 cold requests over 4 instances', async () => {
    const app = deployWithSlowRead(4);
    const passed = [0, 1, 2, 3].map(app.waitForBarrier);
    const names = Promise.all(Array.from({ length: 200 }, (_, i) => app.fetchName(i % 4)));
    await Promise.all([app.stall.reached, ...passed]);
    app.stall.open();
    expect(new Set(await names)).toEqual(new Set(['Ada']));
    expect(app.state.reads).toBe(1);
  });
});

test("a leader's error fails no one who waited for it", async () => {
  const first = createLatch();
  let calls = 0;
  const app = deploy({
    typeDefs: 'type Query { it: Int @cacheControl(ttl: 600) }',
    resolvers: {
      Query: { it: async () => (calls++ === 0 ? first.wait().then(() => new Error('Mine.')) : 1) },
    },
  });
  const leader = app.servers[0]!.sendQuery('{ it }');
  await first.reached;
  const others = Promise.all(
    [0, 1, 0, 1].map((instanceIndex) => app.servers[instanceIndex]!.fetchData('{ it }')),
  );
  await app.servers[1]!.fetchData('{ __typename }');
  first.open();
  expect((await leader).errors).toHaveLength(1);
  expect(await others).toEqual(Array(4).fill({ it: 1 }));
  await app.warmAndExpectHit('{ it }');
});

describe('Redis round trips', () => {
  async function measureRoundTrips(rows: number, depth: number, field: string) {
    const nodes = createTable(...Array.from({ length: rows * 4 }, (_, id) => ({ id })));
    const app = deploy({
      typeDefs: `type Node { id: ID, next: Node, hinted: Node @cacheControl(ttl: 600) }
        type Query { nodes: [Node] @cacheControl(ttl: 600) }`,
      loaders: { node: one({ type: 'Node', ttl: 600, load: (ids) => nodes.selectIn('id', ids) }) },
      resolvers: {
        Query: { nodes: () => nodes.select(({ id }) => id < rows) },
        Node: {
          next: ({ id }, _, c) => c.loaders.node.load(id + rows),
          hinted: ({ id }, _, c) => c.loaders.node.load(id + rows),
        },
      },
    });
    const query = `{ nodes { ${`${field} { `.repeat(depth)} id ${'}'.repeat(depth)} } }`;
    const countRoundTrips = async (instanceIndex: number) => {
      const { store, log } = getCore(app.larders[instanceIndex]!).cache;
      await log.sync();
      const spies = [vi.spyOn(store, 'compareAndSet'), vi.spyOn(store, 'readTail')];
      await app.expectSameAsUncached(query, { instanceIndex });
      const count = spies.reduce((sum, spy) => sum + spy.mock.calls.length, 0);
      for (const spy of spies) spy.mockRestore();
      return count;
    };
    return {
      cold: await countRoundTrips(0),
      redis: await countRoundTrips(1),
      memory: await countRoundTrips(1),
    };
  }

  test.for([
    ['rows', 'next', [7, 9, 11]],
    // Once the first level has shown that the resolver only loads, the others need no resolver result entries.
    ['resolver result entries', 'hinted', [9, 11, 13]],
  ] as const)('for %s grow with depth, and not with their number', async ([, field, byDepth]) => {
    // The barrier, then a read and a fill for the JSON entry, for its value and for each level.
    for (const [i, cold] of byDepth.entries()) {
      for (const rows of [2, 200])
        expect(await measureRoundTrips(rows, i + 1, field)).toEqual({ cold, redis: 2, memory: 1 });
    }
  });
});
