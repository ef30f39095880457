import { once } from 'node:events';
import { expect, test } from 'vitest';
import { createRange, createFixture } from '../cache/fixture.ts';
import { createLatch, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';
import { startRedis, waitUntil } from '../support/servers/index.ts';

const redis = setUpRedis();

test.each(['Redis', 'the in-process store'])('holders take turns, on %s', async (store) => {
  const shared = redis.createOptions();
  const larders =
    store === 'Redis'
      ? ['1', '2'].map((version) => createTestLarder({ ...shared, version }))
      : [createTestLarder()];
  let count = 0;
  const increment = async () => (count = (await simulateIo(count)) + 1);
  const counts = await Promise.all(
    createRange(12).map((i) => larders[i % larders.length]!.withLock('job', increment)),
  );
  expect(counts.toSorted((a, b) => a - b)).toEqual(createRange(12, 1));
});

test('work that throws releases the lock', async () => {
  const a = createTestLarder(redis.createOptions());
  await expect(a.withLock('job', () => Promise.reject(new Error('no')))).rejects.toThrow('no');
  expect(await a.withLock('job', () => 'free', { wait: 0 })).toBe('free');
});

test('a lock is renewed past its lease, outlasts an invalidation, and blocks only its own name', async () => {
  const { createInstance } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  await a.withLock('job', async (signal) => {
    await b.invalidate('*');
    await waitUntil('it has been renewed three times', () => a.compareAndSetSpy.mock.calls.length > 3);
    await expect(b.withLock('job', () => 1, { wait: 100 })).rejects.toMatchObject({
      code: 'LARDER_LOCK_TIMEOUT',
    });
    expect([await b.withLock('other', () => 1, { wait: 0 }), signal.aborted]).toEqual([1, false]);
  });
});

test("a holder is notified that its lock is lost, and leaves its successor's alone", async () => {
  const shared = redis.createOptions();
  const [a, b] = [createTestLarder(shared), createTestLarder(shared)];
  const successor = createLatch();
  let second!: Promise<void>;
  const reason = await a.withLock('job', async (signal) => {
    const aborted = once(signal, 'abort');
    await redis.server.createClient().del(`${shared.namespace}:cache:lock:job`);
    second = b.withLock('job', successor.wait);
    await aborted;
    return signal.reason;
  });
  expect(reason).toMatchObject({ code: 'LARDER_LOCK_LOST' });
  await successor.reached;
  await expect(a.withLock('job', () => 1, { wait: 0 })).rejects.toMatchObject({
    code: 'LARDER_LOCK_TIMEOUT',
  });
  successor.open();
  await second;
});

test('without Redis, a holder is notified and no one else gets the lock', async () => {
  await using server = await startRedis();
  const a = createTestLarder({ redis: server.url, deadline: 10_000 });
  await a.withLock('job', (signal) => Promise.all([once(signal, 'abort'), server.kill()]));
  await expect(a.withLock('job', () => 1)).rejects.toMatchObject({ code: 'LARDER_UNAVAILABLE' });
});
