import { setImmediate as nextTurn } from 'node:timers/promises';
import { one } from 'graphql-larder';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { MAX_NESTING } from '../../src/loaders/concurrency-limiter.ts';
import { createRange } from '../cache/fixture.ts';
import { createLatch, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

type Load = (id: number, loaders: any, larder: any) => Promise<object>;

/** An instance whose loaders are given as functions of one id. */
function createInstance(loads: Record<string, Load>, options: object) {
  const reads: string[] = [];
  const loaders = Object.entries(loads).map(([name, load]) => {
    const loadAll = (ids: readonly number[]) => {
      const own = larder.loaders();
      reads.push(...ids.map((id) => `${name} ${id}`));
      return Promise.all(ids.map(async (id) => ({ id, ...(await load(id, own, larder)) })));
    };
    return [name, one({ type: name.toUpperCase(), ttl: 60, load: loadAll })];
  });
  const larder: any = createTestLarder({ ...options, loaders: Object.fromEntries(loaders) });
  return { larder, reads };
}

/** Starts each call in a batch of its own, as separate requests would. */
async function runInSeparateBatches<T>(ids: number[], call: (id: number) => Promise<T>) {
  const calls: Promise<T>[] = [];
  for (const id of ids) await nextTurn(calls.push(call(id)));
  return calls;
}

// A stalled read would time out and then return the correct result. Here no timeout fires.
beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] }));
afterEach(() => void vi.useRealTimers());

describe.each([
  ['Redis', () => redis.createOptions()],
  ['no Redis', () => ({})],
])('with %s, a load', (_, options) => {
  test('may await another loader, for more requests than there are turns', async () => {
    const slow = createLatch();
    const { larder, reads } = createInstance(
      {
        a: async (_id, { b }) => (await slow.wait(), { owner: (await b.load(1)).name }),
        b: () => simulateIo({ name: 'Ann' }),
      },
      options(),
    );
    const calls = await runInSeparateBatches(createRange(300), (id) => larder.loaders().a.load(id));
    slow.open();
    expect(await Promise.all(calls)).toEqual(createRange(300).map((id) => ({ id, owner: 'Ann' })));
    expect(reads.filter((read) => read.startsWith('b'))).toEqual(['b 1']);
  });

  test('may call its own loader for a key of its own batch, and its rows follow that key', async () => {
    const names = ['root', 'tea', 'green'];
    const { larder, reads } = createInstance(
      {
        a: async (id, { a }) => ({
          path: `${id ? (await a.load(id - 1)).path : ''}/${await simulateIo(names[id])}`,
        }),
      },
      { ...options(), maxLoads: 1 },
    );
    const loadPaths = async () => (await larder.loaders().a.loadMany([0, 1, 2])).map((row: any) => row.path);
    expect(await loadPaths()).toEqual(['/root', '/root/tea', '/root/tea/green']);
    const { length } = reads;
    await loadPaths();
    expect(reads).toHaveLength(length);
    names[0] = 'all';
    await larder.invalidate('A:0');
    expect(await loadPaths()).toEqual(['/all', '/all/tea', '/all/tea/green']);
  });

  test('may reach its own loader through `remember`', async () => {
    const { larder } = createInstance(
      {
        a: async (id, _loaders, { remember, loaders }) => ({
          root: id ? await remember('root', { ttl: 60 }, async () => (await loaders().a.load(0)).id) : null,
        }),
      },
      { ...options(), maxLoads: 1 },
    );
    expect(await larder.loaders().a.loadMany([0, 1])).toMatchObject([{ root: null }, { root: 0 }]);
  });

  test('may call a loader that calls it back, with every turn of both taken', async () => {
    const slow = createLatch();
    const createNestedLoad =
      (other: string): Load =>
      async (id, loaders) => (
        await slow.wait(),
        { depth: id ? (await loaders[other].load(id - 1)).depth + 1 : 0 }
      );
    const { larder } = createInstance(
      { a: createNestedLoad('b'), b: createNestedLoad('a') },
      { ...options(), maxLoads: 1 },
    );
    const calls = await runInSeparateBatches([3, 2, 1], (id) =>
      Promise.all([larder.loaders().a.load(id), larder.loaders().b.load(id)]),
    );
    slow.open();
    expect((await Promise.all(calls)).flat()).toEqual([3, 3, 2, 2, 1, 1].map((id) => ({ id, depth: id })));
  });
});

test('a row that is its own parent is an error, not a load without end', async () => {
  const { larder, reads } = createInstance({ a: (id, { a }) => a.load(id) }, {});
  await expect(larder.loaders().a.load(1)).rejects.toThrow('rows that refer to each other');
  expect(reads).toHaveLength(MAX_NESTING);
});

test('a load that waited for its turn depends on what it read, and not on what the one before did', async () => {
  const slow = createLatch();
  const { larder, reads } = createInstance(
    { a: async (id, { b }) => (await slow.wait(), await b.load(id), {}), b: () => simulateIo({}) },
    { maxLoads: 1 },
  );
  const calls = await runInSeparateBatches([1, 2], (id) => larder.loaders().a.load(id));
  slow.open();
  await Promise.all(calls);
  await larder.invalidate('B:2');
  reads.length = 0;
  await larder.loaders().a.loadMany([1, 2]);
  expect(reads).toEqual(['a 2', 'b 2']);
});
