import { setTimeout as sleep } from 'node:timers/promises';
import { one } from 'graphql-larder';
import { writeBehind } from 'graphql-larder/write-behind';
import { expect, test } from 'vitest';
import { createCachedServer, createLatch, setUpRedis, createTestLarder } from '../support/harness.ts';
import { CounterTable, createCounterLarder, createInstance, onFirstCall } from './counters.ts';

const redis = setUpRedis();

async function createInstancePair(table = new CounterTable(), overrides = {}) {
  const shared = redis.createOptions();
  return {
    table,
    shared,
    a: await createInstance(table, shared, overrides),
    b: await createInstance(table, shared, overrides),
  };
}

test('another instance sees a write before the origin has it, and other rows stay cached', async () => {
  const { table, a, b } = await createInstancePair();
  await Promise.all([b.load(1), b.load(2)]);
  await a.increment(1, { views: 2 });
  const reads = table.reads;
  expect(await b.views(2)).toBe(0);
  expect(table.reads).toBe(reads);
  expect([await b.views(1), await b.views(1)]).toEqual([2, 2]);
  expect(table.reads).toBe(reads + 1);
  expect(table.batches).toEqual([]);
});

test('cached pages show a write at once, and fields that skip the loaders once it is flushed', async () => {
  const { table, a, b } = await createInstancePair();
  const { fetchData } = createCachedServer(b.larder, {
    typeDefs: `type Counter { id: ID! views: Int! }
      type Query {
        team: [Counter!]! @cacheControl(ttl: 60)
        direct: [Counter!]! @cacheControl(ttl: 60)
      }`,
    resolvers: {
      Query: {
        team: (_: unknown, __: unknown, { loaders }: any) => loaders.team.load('red'),
        direct: () => table.read(() => [table.getRow(1)]),
      },
    },
  });
  const page = async () => {
    const { team, direct } = await fetchData('{ team { views } direct { views } }');
    return [team[0].views, direct[0].views];
  };
  expect(await page()).toEqual([0, 0]);
  await a.increment(1, { views: 1 });
  expect(await page()).toEqual([1, 0]);
  await a.flush();
  expect(await page()).toEqual([1, 1]);
});

test.each(['beforeWrite', 'afterWrite'] as const)('a batch held at %s counts once', async (point) => {
  const { table, a, b } = await createInstancePair();
  const held = createLatch();
  table[point] = onFirstCall(held.wait);
  await a.increment(1, { views: 5 });
  const flushed = a.flush();
  await held.reached;
  expect(await b.views(1)).toBe(5);
  await b.increment(1, { views: 1 });
  expect(await b.views(1)).toBe(6);
  held.open();
  await flushed;
  expect([await b.views(1), table.getRow(1).views]).toEqual([6, 6]);
});

test.each([
  ['counter', 'beforeRead'],
  ['counter', 'afterRead'],
  ['team', 'beforeRead'],
  ['team', 'afterRead'],
] as const)('a batch that settles while %s is held at %s counts once', async (loader, point) => {
  const { table, a, b } = await createInstancePair();
  await a.increment(1, { views: 5 });
  const held = createLatch();
  table[point] = onFirstCall(held.wait);
  const reading = loader === 'team' ? b.larder.loaders().team.load('red') : b.load(1).then((row) => [row]);
  await held.reached;
  await a.flush();
  held.open();
  expect((await reading)[0]!.views).toBe(5);
});

test('with replicaLag, a write stays in the queue until replicas have it', async () => {
  const table = new CounterTable();
  const a = await createInstance(table, { ...redis.createOptions(), replicaLag: 300 });
  await a.increment(1, { views: 1 });
  let written = 0;
  table.afterWrite = () => (written = performance.now());
  await a.flush();
  expect(performance.now() - written).toBeGreaterThan(290);
});

test('sets and increments apply in the order they were made, awaited or not', async () => {
  const { table, a, b } = await createInstancePair();
  await Promise.all([
    a.increment(1, { views: 100 }),
    a.set(1, { views: 10, note: 'first' }),
    a.increment(1, { views: -3 }),
    a.set(1, { note: 'last' }),
  ]);
  expect(await b.load(1)).toMatchObject({ views: 7, note: 'last' });
  await b.flush();
  expect(table.batches).toEqual([
    [{ id: '1', sequence: expect.any(Number), set: { views: 7, note: 'last' }, increment: {} }],
  ]);
});

test.each(
  [new Date(5), 2n ** 70n, 0.1 + 0.2, Number.MAX_SAFE_INTEGER, 'é/"\0\ud800', [], {}, { a: [null] }].map(
    (value) => [value],
  ),
)('%o arrives as it was set', async (note) => {
  const { table, a, b } = await createInstancePair();
  await a.set(1, { note });
  await a.increment(1, { views: 1 });
  expect((await b.load(1)).note).toStrictEqual(note);
  await b.flush();
  expect(table.getRow(1).note).toEqual(note);
});

test('two spellings of an id share one queue', async () => {
  const { table, a, b } = await createInstancePair(new CounterTable(['Ab-c']));
  await a.increment('ab-c', { views: 1 });
  await b.increment('AB-C', { views: 1 });
  expect([await a.views('Ab-c'), await b.views('aB-C')]).toEqual([2, 2]);
  await a.flush();
  expect(table.batches).toMatchObject([[{ id: 'Ab-c', increment: { views: 2 } }]]);
});

test('partitions keep their writes apart', async () => {
  const { table, a, b } = await createInstancePair(new CounterTable([1], ['x', 'y']));
  await Promise.all([b.load(1, 'x'), b.load(1, 'y')]);
  await a.increment(1, { views: 1 }, 'x');
  expect([await b.views(1, 'x'), await b.views(1, 'y')]).toEqual([1, 0]);
  await a.flush();
  expect([table.getRow(1, 'x').views, table.getRow(1, 'y').views]).toEqual([1, 0]);
});

test('a row that is written through keeps its pending writes', async () => {
  const { a, b } = await createInstancePair();
  await a.increment(1, { views: 4 });
  expect(await a.larder.loaders().counter.save({ id: 1, team: 'blue' })).toMatchObject({ views: 4 });
  expect(await b.load(1)).toMatchObject({ team: 'blue', views: 4 });
});

test('a process without write-behind leaves no entry that hides a pending write', async () => {
  const { table, shared, a } = await createInstancePair();
  await a.increment(1, { views: 1 });
  const script = createCounterLarder(table, shared);
  await script.warm({ loaders: { counter: [1] } });
  expect(await a.views(1)).toBe(1);
});

test('composite ids and 64-bit counters work', async () => {
  const larder = createTestLarder({
    ...redis.createOptions(),
    idFields: { Vote: ['poll', 'option'] },
    loaders: {
      vote: one({
        type: 'Vote',
        ttl: 60,
        load: (keys: readonly [number, string][]) =>
          keys.map(([poll, option]) => ({ poll, option, text: '9007199254740993', big: 1n, sequence: '0' })),
      }),
    },
  });
  const votes = await writeBehind(larder, 'vote', { sequence: 'sequence', write() {}, interval: 3_600_000 });
  await votes.increment([1, 'yes'], { text: 2, big: 2 });
  expect(await larder.loaders().vote.load([1, 'yes'])).toMatchObject({ text: '9007199254740995', big: 3n });
});

test('a row of a class is copied, private fields and all, and the origin’s own is left alone', async () => {
  class Post {
    readonly id = 1;
    readonly sequence = 0;
    #views: number;
    constructor(views: number) {
      this.#views = views;
    }
    get views() {
      return this.#views;
    }
    set views(views) {
      this.#views = views;
    }
  }
  const original = new Post(1);
  const larder = createTestLarder({
    ...redis.createOptions(),
    classes: [
      { class: Post, encode: (post: Post) => post.views, decode: (views: number) => new Post(views) },
    ],
    loaders: { post: one({ type: 'Post', ttl: 60, load: () => [original] }) },
  });
  const posts = await writeBehind(larder, 'post', { sequence: 'sequence', write() {}, interval: 3_600_000 });
  await posts.increment(1, { views: 2 });
  expect([(await larder.loaders().post.load(1))!.views, original.views]).toEqual([3, 1]);
});

test('under concurrent writers, batches and failures, a read lies between the acknowledged and the begun', async () => {
  const { table, a, b } = await createInstancePair(new CounterTable(), { interval: 2, attempts: 1000 });
  const jitter = () => sleep(Math.random() * 3);
  let calls = 0;
  const flaky = async () => {
    await jitter();
    if (++calls % 7 === 0) throw new Error('connection reset');
  };
  Object.assign(table, { beforeRead: jitter, afterRead: jitter, beforeWrite: flaky, afterWrite: flaky });
  const started = [0, 0, 0];
  const acknowledged = [0, 0, 0];
  const violations: unknown[] = [];
  const state = { writing: true, reads: 0 };

  const readers = [a, b, a, b].map(async ({ larder }, reader) => {
    while (state.writing) {
      const minimum = [...acknowledged];
      const { team, counter } = larder.loaders();
      const rows = await (reader < 2
        ? team.load('red')
        : Promise.all([1, 2, 3].map((id) => counter.load(id))));
      state.reads++;
      rows.forEach((row, i) => {
        if (row!.views < minimum[i]! || row!.views > started[i]!)
          violations.push([minimum[i], row, started[i]]);
      });
    }
  });
  await Promise.all(
    [a, b, a, b].map(async (writer) => {
      for (let n = 0; n < 300; n++) {
        started[n % 3]!++;
        await writer.increment((n % 3) + 1, { views: 1 });
        acknowledged[n % 3]!++;
        await jitter();
      }
    }),
  );
  state.writing = false;
  await Promise.all(readers);
  expect(violations).toEqual([]);
  expect(state.reads).toBeGreaterThan(20);
  expect(table.batches.length).toBeGreaterThan(10);
  await expect.poll(() => a.pending(), { timeout: 20_000 }).toBe(0);
  expect([1, 2, 3].map((id) => table.getRow(id).views)).toEqual([400, 400, 400]);
});
