import { describe, expect, test } from 'vitest';
import { freezeClock } from '../graphql/deployment.ts';
import { setUpRedis } from '../support/harness.ts';
import { createRange, createFixture } from './fixture.ts';

const redis = setUpRedis();

/** Two instances that both have user 1 in memory, and a frozen clock. */
async function createWarmInstances(freshness: Parameters<typeof createFixture>[1], options = {}) {
  const advance = freezeClock();
  const fixture = createFixture({ ...redis.createOptions(), ...options }, freshness);
  const [a, b] = [fixture.createInstance(), fixture.createInstance()];
  await a.loadName(1);
  await a.cache.waitForBackgroundWork();
  await b.loadName(1);
  const [entry] = a.cache.memory.values();
  const waitForBackgroundWork = () =>
    Promise.all([a.cache.waitForBackgroundWork(), b.cache.waitForBackgroundWork()]);
  const advanceToNearExpiry = () => advance((entry!.lifetime.expires - 2 - Date.now()) / 1000);
  return { ...fixture, a, b, advance, waitForBackgroundWork, advanceToNearExpiry };
}

describe('early refresh', () => {
  test('leaves a young entry alone', async () => {
    const { a, advance, waitForBackgroundWork, reads } = await createWarmInstances({ ttl: 60 });
    advance(26);
    await Promise.all(createRange(100).map(() => a.loadName(1)));
    await waitForBackgroundWork();
    expect(reads).toHaveLength(1);
  });

  test('rebuilds a hot key once across instances, and nobody waits', async () => {
    const {
      a,
      b,
      createInstance,
      advance,
      waitForBackgroundWork,
      advanceToNearExpiry,
      reads,
      renameUser,
      holdNextRead,
    } = await createWarmInstances({ ttl: 60 });
    renameUser(1, 'new');
    advanceToNearExpiry();
    const rebuild = holdNextRead();
    const names = await Promise.all(createRange(40).map((i) => (i % 2 ? a : b).loadName(1)));
    await rebuild.reached;
    expect(new Set([...names, await createInstance().loadName(1)])).toEqual(new Set(['u1']));
    rebuild.open();
    await waitForBackgroundWork();
    advance(10);
    expect([await a.loadName(1), await b.loadName(1)]).toEqual(['new', 'new']);
    expect(reads).toHaveLength(2);
  });

  test("takes another instance's rebuild in place of its own", async () => {
    const { a, b, waitForBackgroundWork, advanceToNearExpiry, reads, renameUser } = await createWarmInstances(
      { ttl: 60 },
    );
    renameUser(1, 'new');
    advanceToNearExpiry();
    for (const each of [a, b]) {
      expect(await each.loadName(1)).toBe('u1');
      await waitForBackgroundWork();
    }
    expect(await b.loadName(1)).toBe('new');
    expect(reads).toHaveLength(2);
    expect(a.getEvents('origin').map((event) => event.purpose)).toEqual(['request', 'refresh']);
  });

  test('that a write overtakes leaves nothing stale', async () => {
    const { a, b, createInstance, waitForBackgroundWork, advanceToNearExpiry, renameUser, holdNextRead } =
      await createWarmInstances({ ttl: 60 });
    advanceToNearExpiry();
    const rebuild = holdNextRead();
    await a.loadName(1);
    await rebuild.reached;
    renameUser(1, 'new');
    await b.invalidate('User:1');
    expect([await a.loadName(1), await b.loadName(1)]).toEqual(['new', 'new']);
    rebuild.open();
    await waitForBackgroundWork();
    expect([await a.loadName(1), await b.loadName(1), await createInstance().loadName(1)]).toEqual([
      'new',
      'new',
      'new',
    ]);
  });

  test('starts at most maxRebuilds a second, and catches up later', async () => {
    const { a, advance, waitForBackgroundWork, reads } = await createWarmInstances(
      { ttl: 60, staleWhileRevalidate: 60 },
      { maxRebuilds: 2 },
    );
    await a.loaders().user.loadMany([2, 3, 4, 5]);
    advance(60);
    reads.length = 0;
    for (const expected of [2, 4, 5]) {
      advance(1);
      for (const id of createRange(5, 1)) expect(await a.loadName(id)).toBe(`u${id}`);
      await waitForBackgroundWork();
      expect(reads).toHaveLength(expected);
    }
  });
});

describe('staleWhileRevalidate', () => {
  const freshness = { ttl: 60, staleWhileRevalidate: 30 };

  test('serves an expired entry while one instance rebuilds it', async () => {
    const { a, b, advance, waitForBackgroundWork, reads, renameUser, holdNextRead } =
      await createWarmInstances(freshness);
    renameUser(1, 'new');
    advance(70);
    const rebuild = holdNextRead();
    expect(await a.loadName(1)).toBe('u1');
    await rebuild.reached;
    expect(await b.loadName(1)).toBe('u1');
    await b.cache.waitForBackgroundWork();
    rebuild.open();
    await waitForBackgroundWork();
    expect(await a.loadName(1)).toBe('new');
    expect([reads.length, a.stats().lookups.row.stale]).toEqual([2, 1]);
  });

  test('ends with its window', async () => {
    const { a, advance, renameUser } = await createWarmInstances(freshness);
    renameUser(1, 'new');
    advance(90);
    expect(await a.loadName(1)).toBe('new');
  });

  test('never extends an invalidated entry', async () => {
    const { a, b, advance, renameUser } = await createWarmInstances(freshness);
    advance(70);
    renameUser(1, 'new');
    await b.invalidate('User:1');
    expect(await a.loadName(1)).toBe('new');
  });

  test('reports a failed rebuild, and tries again after a second', async () => {
    const { a, advance, waitForBackgroundWork, origin, reads, renameUser } =
      await createWarmInstances(freshness);
    const loadNameAndWait = async () => {
      const name = await a.loadName(1);
      await waitForBackgroundWork();
      return name;
    };
    renameUser(1, 'new');
    advance(70);
    origin.down = true;
    expect([await loadNameAndWait(), await loadNameAndWait(), reads.length]).toEqual(['u1', 'u1', 2]);
    expect(a.getEvents('error')).toMatchObject([{ during: 'refresh' }]);
    origin.down = false;
    advance(1);
    expect([await loadNameAndWait(), await loadNameAndWait()]).toEqual(['u1', 'new']);
  });
});

describe('staleIfError', () => {
  const freshness = { ttl: 60, staleIfError: 30 };

  test('covers for a failing origin, from either tier, until its window ends', async () => {
    const { a, createInstance, advance, waitForBackgroundWork, origin } =
      await createWarmInstances(freshness);
    const cold = createInstance();
    advance(70);
    origin.down = true;
    expect(await a.loadName(1)).toBe('u1');
    await waitForBackgroundWork();
    expect(await cold.loadName(1)).toBe('u1');
    advance(20);
    await expect(a.loadName(1)).rejects.toThrow('The origin is down.');
  });

  test('is not used while the origin answers', async () => {
    const { a, advance, renameUser } = await createWarmInstances(freshness);
    renameUser(1, 'new');
    advance(70);
    expect(await a.loadName(1)).toBe('new');
  });

  test('answers all who waited for the failed read, on every instance', async () => {
    const { a, b, advance, origin, reads, holdNextRead } = await createWarmInstances(freshness);
    advance(70);
    origin.down = true;
    const slow = holdNextRead();
    const leader = a.loadName(1);
    await slow.reached;
    const waiters = Promise.all([a.loadName(1), b.loadName(1), b.loadName(1)]);
    await Promise.all([a.waitForBarrier(), b.waitForLockPoll()]);
    slow.open();
    expect([await leader, ...(await waiters)]).toEqual(['u1', 'u1', 'u1', 'u1']);
    expect([reads.length, a.stats().lookups.row.stale, b.stats().lookups.row.stale]).toEqual([2, 2, 2]);
  });

  test('never extends an invalidated entry', async () => {
    const { a, b, advance, origin } = await createWarmInstances(freshness);
    advance(70);
    origin.down = true;
    await b.invalidate('User:1');
    await expect(a.loadName(1)).rejects.toThrow('The origin is down.');
  });

  test('is not handed to a joiner who came after a write', async () => {
    const { a, b, advance, origin, holdNextRead } = await createWarmInstances(freshness);
    advance(70);
    origin.down = true;
    const slow = holdNextRead();
    const leader = a.loadName(1).catch(() => 'failed');
    await slow.reached;
    await b.invalidate('User:1');
    const late = Promise.allSettled([a.loadName(1), b.loadName(1)]);
    await Promise.all([a.waitForBarrier(), b.waitForLockPoll()]);
    slow.open();
    await leader;
    expect((await late).map((result) => result.status)).toEqual(['rejected', 'rejected']);
  });
});
