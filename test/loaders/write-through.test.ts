import { one } from 'graphql-larder';
import { expect, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import {
  createCachedServer,
  createLatch,
  simulateIo,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';
import type { App } from '../support/harness.ts';

const redis = setUpRedis();

interface Input {
  name: string;
  /** Awaited between the commit and the reply. */
  after?: () => Promise<unknown>;
}

function setUp(app?: App, enabled = true) {
  const shared = redis.createOptions();
  const state = { row: { id: 1, name: 'old' }, reads: 0 };
  const load = () => (state.reads++, simulateIo([state.row]));
  async function save({ name, after = simulateIo }: Input) {
    const row = (state.row = { id: 1, name });
    await after();
    return row;
  }
  function createInstance() {
    const loaders = {
      user: one({ type: 'User', ttl: 60, load, save }),
      named: one({
        type: 'User',
        by: 'name',
        ttl: 60,
        load: (names) => (names.includes(state.row.name) ? load() : []),
      }),
    };
    const larder = createTestLarder({ ...shared, loaders });
    const server = app && createCachedServer(larder, app, { enabled: () => enabled });
    const { user } = larder.loaders();
    return { larder, server: server!, user, name: async () => (await user.load(1))!.name };
  }
  return { state, createInstance };
}

test('a save leaves the new row cached for every instance, and invalidates other loaders', async () => {
  const { state, createInstance } = setUp();
  const [a, b] = [createInstance(), createInstance()];
  expect([await b.name(), await b.larder.loaders().named.load('new')]).toEqual(['old', null]);
  await getCore(b.larder).cache.waitForBackgroundWork();
  const saved = await a.user.save({ name: 'new' });
  saved.name = 'edited by the caller';
  state.row = { id: 1, name: 'new' };
  expect([await a.name(), await b.name(), state.reads]).toEqual(['new', 'new', 1]);
  expect(await b.larder.loaders().named.load('new')).toEqual(state.row);
});

test.each([
  ['in the order of their commits', [0, 1]],
  ['in the other order', [1, 0]],
])("two writers that reach the log %s never leave the loser's row", async (_, order) => {
  const { createInstance } = setUp();
  const writers = [];
  for (const name of ['loser', 'winner']) {
    const writer = { ...createInstance(), reply: createLatch() };
    writers.push({ ...writer, saved: writer.user.save({ name, after: writer.reply.wait }) });
    await writer.reply.reached;
  }
  for (const i of order) {
    writers[i]!.reply.open();
    await writers[i]!.saved;
  }
  for (const each of [createInstance(), ...writers]) expect(await each.name()).toBe('winner');
});

test('rounds of concurrent writers and readers end on the last commit', async () => {
  const { state, createInstance } = setUp();
  const instances = [createInstance(), createInstance(), createInstance()];
  for (let round = 0; round < 40; round++) {
    const after = (i: number) => async () => {
      for (let turn = (round * (i + 2)) % 7; turn > 0; turn--) await simulateIo();
    };
    await Promise.all(
      instances.flatMap((each, i) => [
        each.name(),
        each.user.save({ name: `${round}.${i}`, after: after(i) }),
      ]),
    );
    for (const each of instances) expect(await each.name()).toBe(state.row.name);
  }
});

test('a write to another row does not keep the saved one out of the cache', async () => {
  const { state, createInstance } = setUp();
  const [a, b] = [createInstance(), createInstance()];
  await a.user.save({ name: 'new', after: () => b.larder.invalidate('User:2') });
  expect([await b.name(), state.reads]).toEqual(['new', 0]);
});

test('a save that throws may have written, so it still invalidates', async () => {
  const { createInstance } = setUp();
  const [a, b] = [createInstance(), createInstance()];
  await b.name();
  await expect(a.user.save({ name: 'new', after: () => Promise.reject(new Error('lost')) })).rejects.toThrow(
    'lost',
  );
  expect(await b.name()).toBe('new');
});

test('a save must exist, and return the row', async () => {
  const load = () => [{ id: 1 }];
  const loaders = {
    readOnly: one({ type: 'A', ttl: 1, load }),
    mute: one({ type: 'A', ttl: 1, load, save: (_: 1) => ({}) }),
  };
  const { readOnly, mute } = createTestLarder({ loaders }).loaders();
  await expect((readOnly as typeof mute).save(1)).rejects.toThrow(
    'loader "readOnly": save() requires a `save`',
  );
  await expect(mute.save(1)).rejects.toMatchObject({ code: 'LARDER_BAD_ROWS' });
});

const app: App = {
  typeDefs: `
    type User { id: ID!  name: String }
    type Query { claim(name: String!): Boolean }
    type Mutation { rename(name: String!): User }`,
  resolvers: {
    Query: {
      async claim(_: unknown, { name }: Input, { loaders }: any) {
        await loaders.named.load(name);
        await loaders.user.save({ name });
        return (await loaders.named.clear(name).load(name)) !== null;
      },
    },
    Mutation: { rename: (_: unknown, { name }: Input, { loaders }: any) => loaders.user.save({ name }) },
  },
};

test('in a mutation, the row is cached by the time it answers', async () => {
  const { state, createInstance } = setUp(app);
  const [a, b] = [createInstance(), createInstance()];
  expect(await a.server.fetchData('mutation { rename(name: "new") { name } }')).toEqual({
    rename: { name: 'new' },
  });
  const { reads } = state;
  expect([await b.name(), state.reads]).toEqual(['new', reads]);
});

test('a request sees its own save', async () => {
  expect(await setUp(app).createInstance().server.fetchData('{ claim(name: "new") }')).toEqual({
    claim: true,
  });
});

test('a request with caching off logs its save, and fills nothing', async () => {
  const { larder, server } = setUp(app, false).createInstance();
  await server.fetchData('{ claim(name: "new") }');
  await getCore(larder).cache.log.sync();
  expect(larder.stats()).toMatchObject({ memory: { entries: 0 }, log: { head: 1 } });
});
