import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, test } from 'vitest';
import { createLatch, setUpRedis } from '../support/harness.ts';
import { waitUntil } from '../support/servers/index.ts';
import { CounterTable, createInstance, onFirstCall, rejectWith } from './counters.ts';

const redis = setUpRedis();
const createIdRange = (count: number) => Array.from({ length: count }, (_, i) => i + 1);

test('many writes to a row reach the origin as one, unprompted', async () => {
  const table = new CounterTable();
  const a = await createInstance(table, redis.createOptions(), { interval: 20 });
  await Promise.all(createIdRange(400).map(() => a.increment(1, { views: 1 })));
  await waitUntil('the queue is empty', async () => (await a.pending()) === 0);
  expect(table.batches).toMatchObject([[{ id: '1', increment: { views: 400 } }]]);
});

test('a retry is the same write, and later writes wait behind it', async () => {
  const table = new CounterTable();
  const a = await createInstance(table, redis.createOptions(), { interval: 10 });
  table.afterWrite = onFirstCall(async () => {
    await a.increment(1, { views: 10 });
    throw new Error('the reply was lost');
  });
  await a.increment(1, { views: 1 });
  await waitUntil('the queue is empty', async () => (await a.pending()) === 0);
  const [first, retry, later] = table.batches.flat();
  expect(retry).toEqual(first);
  expect(later!.sequence).toBeGreaterThan(first!.sequence);
  expect(table.getRow(1).views).toBe(11);
});

test('an instance that stalls is overtaken, and its late batch changes nothing', async () => {
  const table = new CounterTable();
  const shared = redis.createOptions();
  const [a, b] = [
    await createInstance(table, shared, { timeout: 50, attempts: 1 }),
    await createInstance(table, shared),
  ];
  const held = createLatch();
  table.beforeWrite = onFirstCall(held.wait);
  await a.set(1, { note: 'old' });
  await expect(a.flush()).rejects.toThrow('timed out after 50 ms');
  await b.set(1, { note: 'new' });
  await b.requeue(await b.failed());
  await b.flush();
  const committed = createLatch();
  table.afterWrite = () => void committed.wait();
  held.open();
  await committed.reached;
  expect(table.batches.flat().map(({ set }) => set.note)).toEqual(['old', 'old', 'new']);
  expect(table.getRow(1).note).toBe('new');
});

describe('a row that keeps failing', () => {
  async function createParkedRow() {
    const table = new CounterTable(createIdRange(300));
    const a = await createInstance(table, redis.createOptions(), { interval: 5, attempts: 3 });
    table.beforeWrite = (batch) =>
      batch.some(({ set }) => set.note === 'bad') && rejectWith('check violated')();
    await Promise.all([
      a.set(7, { note: 'bad' }),
      ...createIdRange(300).map((id) => a.increment(id, { views: 1 })),
    ]);
    await waitUntil('it is parked', async () => (await a.failed()).length === 1 && (await a.pending()) === 1);
    await a.increment(7, { views: 10 });
    await a.flush();
    return { table, a };
  }

  test('is parked alone, and stays visible', async () => {
    const { table, a } = await createParkedRow();
    expect(await a.failed()).toMatchObject([
      { id: '7', set: { note: 'bad' }, increment: { views: 1 }, attempts: 3, error: 'check violated' },
    ]);
    expect(createIdRange(300).filter((id) => table.getRow(id).views !== 1)).toEqual([7]);
    expect(await a.load(7)).toMatchObject({ note: 'bad', views: 11 });
    expect(a.larder.warnings.join()).toContain('a row was parked');
  });

  test('can be requeued, ahead of the writes behind it', async () => {
    const { table, a } = await createParkedRow();
    table.beforeWrite = undefined;
    await a.requeue(await a.failed());
    await a.flush();
    expect(table.getRow(7)).toMatchObject({ note: 'bad', views: 11 });
    expect(await a.failed()).toEqual([]);
  });

  test('can be discarded, once, which spares the writes behind it', async () => {
    const { table, a } = await createParkedRow();
    await a.load(7);
    const failed = await a.failed();
    await a.discard([...failed, ...failed]);
    expect(await a.load(7)).toMatchObject({ note: null, views: 10 });
    await a.flush();
    expect(table.getRow(7)).toMatchObject({ note: null, views: 10 });
  });
});

test('an origin that is down gets a few calls, not one for each row', async () => {
  const table = new CounterTable(createIdRange(1200));
  const a = await createInstance(table, redis.createOptions(), { attempts: 1 });
  await Promise.all(createIdRange(1200).map((id) => a.increment(id, { views: 1 })));
  table.beforeWrite = rejectWith('refused');
  await expect(a.flush()).rejects.toThrow('refused');
  expect(table.batches).toHaveLength(16);
  table.beforeWrite = undefined;
  await a.requeue(await a.failed());
  await a.flush();
  expect(createIdRange(1200).filter((id) => table.getRow(id).views !== 1)).toEqual([]);
});

test('neither a flush of the cache nor a new version drops a pending write', async () => {
  const table = new CounterTable();
  const shared = redis.createOptions();
  const old = await createInstance(table, { ...shared, version: 'old' });
  await old.increment(1, { views: 1 });
  await old.larder.invalidate('*');
  const next = await createInstance(table, { ...shared, version: 'new' });
  await next.increment(1, { views: 1 });
  expect([await old.views(1), await next.views(1)]).toEqual([2, 2]);
  await next.flush();
  expect(table.getRow(1).views).toBe(2);
});

test('close() drains, writes not yet acknowledged included, and takes no more', async () => {
  const table = new CounterTable(createIdRange(1200));
  const a = await createInstance(table, redis.createOptions());
  const writes = createIdRange(1200).map((id) => a.increment(id, { views: 1 }));
  await a.larder.close();
  await Promise.all(writes);
  expect(createIdRange(1200).filter((id) => table.getRow(id).views !== 1)).toEqual([]);
  await expect(a.increment(1, { views: 1 })).rejects.toMatchObject({ code: 'LARDER_UNAVAILABLE' });
});

test('close() with the origin down says so, and leaves the writes to the next instance', async () => {
  const table = new CounterTable();
  const shared = redis.createOptions();
  const a = await createInstance(table, shared, { interval: 50 });
  table.beforeWrite = rejectWith('refused');
  await a.increment(1, { views: 1 });
  await a.larder.close();
  expect(a.larder.warnings.join()).toContain('Pending writes stay in Redis');
  table.beforeWrite = undefined;
  await createInstance(table, shared, { interval: 10 });
  await expect.poll(() => table.getRow(1).views, { timeout: 20_000 }).toBe(1);
});

test('a full backlog refuses new rows, and still takes writes to those in it', async () => {
  const a = await createInstance(new CounterTable(), redis.createOptions(), { maxPending: 2 });
  const results = await Promise.allSettled([1, 2, 3, 1].map((id) => a.increment(id, { views: 1 })));
  expect(results.map((each) => (each.status === 'rejected' ? each.reason.code : 'ok'))).toEqual([
    'ok',
    'ok',
    'LARDER_OVERLOADED',
    'ok',
  ]);
  expect([await a.views(1), await a.views(3)]).toEqual([2, 0]);
  await a.flush();
  await a.increment(3, { views: 1 });
});

test('without Redis, a write is acknowledged only once the origin has it', async () => {
  const table = new CounterTable();
  const a = await createInstance(table, {});
  await a.load(1);
  await Promise.all(createIdRange(20).map(() => a.increment(1, { views: 1 })));
  expect([table.getRow(1).views, await a.views(1), await a.pending()]).toEqual([20, 20, 0]);
  table.beforeWrite = rejectWith('refused');
  await expect(a.increment(1, { views: 1 })).rejects.toThrow('refused');
});

test.each([true, false])('`write` runs in no caller’s async context (Redis: %s)', async (hasRedis) => {
  const [table, transaction] = [new CounterTable(), new AsyncLocalStorage<string>()];
  const a = await createInstance(table, hasRedis ? redis.createOptions() : {});
  const seen: unknown[] = [];
  table.beforeWrite = () => seen.push(transaction.getStore());
  await transaction.run('a request’s', async () => {
    await a.increment(1, { views: 1 });
    await a.flush();
  });
  expect(seen).toEqual([undefined]);
});
