import { one } from 'graphql-larder';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LEASE_MS, MAX_WAIT_MS } from '../../src/cache/read-through/single-flight.ts';
import { freezeClock } from '../graphql/deployment.ts';
import { createLatch, setUpRedis, createTestLarder } from '../support/harness.ts';
import { waitUntil } from '../support/servers/index.ts';
import { createRange, createFixture } from './fixture.ts';

const redis = setUpRedis();

test('200 cold requests over 4 instances read the origin once', async () => {
  const { createInstance, reads, holdNextRead } = createFixture(redis.createOptions());
  const instances = createRange(4).map(() => createInstance());
  const slow = holdNextRead();
  const names = Promise.all(createRange(200).map((i) => instances[i % 4]!.loadName(1)));
  await slow.reached;
  await Promise.all(instances.map((each) => each.waitForBarrier()));
  slow.open();
  expect(new Set(await names)).toEqual(new Set(['u1']));
  expect(reads).toEqual([[1]]);
  const outcomes = instances.flatMap((each) => each.getEvents('lookup').map((event) => event.outcome));
  expect(outcomes.filter((outcome) => outcome === 'miss')).toHaveLength(1);
});

test('the in-process store shares one read too', async () => {
  const { createInstance, reads } = createFixture({});
  const a = createInstance();
  expect(await Promise.all(createRange(50).map(() => a.loadName(1)))).toEqual(
    createRange(50).map(() => 'u1'),
  );
  expect(reads).toEqual([[1]]);
});

test('a slow read that a write overtakes leaves nothing stale', async () => {
  const { createInstance, reads, holdNextRead, renameUser } = createFixture(redis.createOptions());
  const [a, b, c] = [createInstance(), createInstance(), createInstance()];
  const slow = holdNextRead();
  const early = a.loadName(1);
  await slow.reached;
  renameUser(1, 'new');
  await b.invalidate('User:1');
  slow.open();
  expect(await early).toBe('u1');
  await a.cache.waitForBackgroundWork();

  expect(await c.loadName(1)).toBe('new');
  await c.cache.waitForBackgroundWork();
  expect([await a.loadName(1), await b.loadName(1)]).toEqual(['new', 'new']);
  expect(reads).toHaveLength(2);
});

test.each(['the same', 'another'])(
  'joiners on %s instance who came after a write share a new read',
  async (where) => {
    const { createInstance, reads, holdNextRead, renameUser } = createFixture(redis.createOptions());
    const a = createInstance();
    const b = where === 'another' ? createInstance() : a;
    const slow = holdNextRead();
    const leader = a.loadName(1);
    await slow.reached;
    const before = a.loadName(1);
    await a.waitForBarrier();
    renameUser(1, 'new');
    await a.invalidate('User:1');
    const after = Promise.all(createRange(10).map(() => b.loadName(1)));
    await b.waitForBarrier();
    slow.open();
    expect([await leader, await before]).toEqual(['u1', 'u1']);
    expect(await after).toEqual(createRange(10).map(() => 'new'));
    expect(reads).toHaveLength(2);
  },
);

test('a write to another row does not send a late joiner to the origin', async () => {
  const { createInstance, reads, holdNextRead } = createFixture(redis.createOptions());
  const a = createInstance();
  const slow = holdNextRead();
  const leader = a.loadName(1);
  await slow.reached;
  await a.invalidate('User:2');
  const follower = a.loadName(1);
  await a.waitForBarrier();
  slow.open();
  expect([await leader, await follower]).toEqual(['u1', 'u1']);
  expect(reads).toHaveLength(1);
});

test('a result that cannot be shared releases all waiters at once', async () => {
  const shared = redis.createOptions();
  const [first, rest] = [createLatch(), createLatch()];
  let reads = 0;
  const load = async () => {
    await (reads++ === 0 ? first : rest).wait();
    return [{ id: 1, greet: () => 'hello' }];
  };
  const instances = createRange(3).map(() =>
    createTestLarder({ ...shared, loaders: { user: one({ type: 'User', ttl: 60, load }) } }),
  );
  const rows = Promise.all(createRange(9).map((i) => instances[i % 3]!.loaders().user.load(1)));
  await first.reached;
  const client = redis.server.createClient();
  const countMgetCalls = async () =>
    Number(/cmdstat_mget:calls=(\d+)/.exec(await client.info('commandstats'))![1]);
  const before = await countMgetCalls();
  await waitUntil('the others are polling', async () => (await countMgetCalls()) > before + 8);
  first.open();
  await waitUntil('all eight are at the origin together', () => reads === 9, MAX_WAIT_MS / 2);
  rest.open();
  expect((await rows).map((row) => row!.greet())).toEqual(createRange(9).map(() => 'hello'));
});

test('a waiter is released even if a newcomer takes the lock before it looks again', async () => {
  const { createInstance, origin, holdNextRead } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  const first = holdNextRead();
  const failing = a.loadName(1).catch((error: Error) => error.message);
  await first.reached;
  const waiter = b.loadName(1);
  await b.waitForLockPoll();
  const pause = createLatch();
  b.compareAndSetSpy.mockImplementationOnce(async (swaps) =>
    pause.wait().then(() => b.cache.store.compareAndSet(swaps)),
  );
  await pause.reached;

  // The hit-for-pass marker must still exist for the late reader, however slow this machine is.
  const write = Object.getPrototypeOf(a.cache.store).compareAndSet.bind(
    a.cache.store,
  ) as typeof a.cache.store.compareAndSet;
  a.compareAndSetSpy.mockImplementation((swaps) => write(swaps.map((swap) => ({ ...swap, ttl: 20_000 }))));
  origin.down = true;
  first.open();
  expect(await failing).toBe('The origin is down.');
  origin.down = false;
  const second = holdNextRead();
  const lateReader = a.loadName(1);
  await second.reached;
  pause.open();
  expect(await waiter).toBe('u1');
  expect(b.getEvents('wait')[0]!.ms).toBeLessThan(MAX_WAIT_MS);
  second.open();
  expect(await lateReader).toBe('u1');
});

test("a leader's failure fails no one else, and is not cached", async () => {
  const { createInstance, origin, holdNextRead } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  const slow = holdNextRead();
  const leader = a.loadName(1).catch((error: Error) => error.message);
  await slow.reached;
  const others = Promise.all([a.loadName(1), b.loadName(1)]);
  await Promise.all([a.waitForBarrier(), b.waitForLockPoll()]);
  origin.down = true;
  slow.open();
  // The leader's read fails in this turn, and the others' reads end in a later one.
  await new Promise((resolve) => process.nextTick(resolve));
  origin.down = false;
  expect(await leader).toBe('The origin is down.');
  expect(await others).toEqual(['u1', 'u1']);
});

test('an instance starts the loads it claimed before it waits for the others', async () => {
  const { createInstance, reads, holdNextRead } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  const [one, two] = [holdNextRead(), holdNextRead()];
  const first = a.loadName(1);
  await one.reached;
  const both = b.loaders().user.loadMany([1, 2]);
  await two.reached;
  const crossed = a.loaders().user.loadMany([2, 1]);
  await a.waitForLockPoll();
  two.open();
  one.open();
  expect(await first).toBe('u1');
  expect(await both).toMatchObject([{ id: 1 }, { id: 2 }]);
  expect(await crossed).toMatchObject([{ id: 2 }, { id: 1 }]);
  expect(reads).toEqual([[1], [2]]);
});

test('a joiner does not take an entry that expired while its leader waited for other keys', async () => {
  const advance = freezeClock();
  const { createInstance, holdNextRead, renameUser } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  await b.loadName(1);
  await b.cache.waitForBackgroundWork();
  const slow = holdNextRead();
  const leader = a.loaders().user.loadMany([1, 2]);
  await slow.reached;
  renameUser(1, 'new');
  advance(61);
  const follower = a.loadName(1);
  await a.waitForBarrier();
  slow.open();
  await leader;
  expect(await follower).toBe('new');
});

test('a holder slower than its lease keeps its lock', async () => {
  const shared = redis.createOptions();
  const { createInstance, reads, holdNextRead } = createFixture(shared);
  const [a, b] = [createInstance(), createInstance()];
  const slow = holdNextRead();
  const leader = a.loadName(1);
  await slow.reached;
  const waiter = b.loadName(1);
  await waitUntil(
    'a whole lease has passed',
    () => a.compareAndSetSpy.mock.calls.length > 1 + 3,
    5 * LEASE_MS,
  );
  await b.waitForLockPoll();
  slow.open();
  expect([await leader, await waiter]).toEqual(['u1', 'u1']);
  expect(reads).toHaveLength(1);
});

test('one waiter takes over from a holder that died', async () => {
  const shared = redis.createOptions();
  const { createInstance, reads, holdNextRead } = createFixture(shared);
  const [a, b, c] = [createInstance(), createInstance(), createInstance()];
  const hung = holdNextRead();
  void a.loadName(1);
  await hung.reached;
  a.compareAndSetSpy.mockRejectedValue(new Error('The process is gone.'));
  const waiters = Promise.all([b.loadName(1), c.loadName(1)]);
  await Promise.all([b.waitForLockPoll(), c.waitForLockPoll()]);
  const client = redis.server.createClient();
  const [key] = await client.keys(`${shared.namespace}:cache:*`);
  expect(await client.pttl(key!)).toBeLessThanOrEqual(LEASE_MS);
  await client.pexpire(key!, 1);
  expect(await waiters).toEqual(['u1', 'u1']);
  expect(reads).toHaveLength(2);
});

test('a holder that hangs delays one waiter, and no one after it', async () => {
  const { createInstance, reads, holdNextRead } = createFixture(redis.createOptions());
  const [a, b, c] = [createInstance(), createInstance(), createInstance()];
  const hung = holdNextRead();
  void a.loadName(1);
  await hung.reached;
  const waiter = b.loadName(1);
  await b.waitForLockPoll();
  const now = performance.now.bind(performance);
  const later = vi.spyOn(performance, 'now').mockImplementation(() => now() + MAX_WAIT_MS);
  onTestFinished(() => later.mockRestore());
  expect(await waiter).toBe('u1');
  await b.cache.waitForBackgroundWork();
  expect(await c.loadName(1)).toBe('u1');
  expect(c.getEvents('wait')).toEqual([]);
  expect(reads).toHaveLength(2);
});
