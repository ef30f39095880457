import { describe, expect, test } from 'vitest';
import { createFixture } from '../cache/fixture.ts';
import { setUpRedis } from '../support/harness.ts';

const redis = setUpRedis();

test('stats count each key by how it was answered', async () => {
  const { createInstance } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  const before = a.stats();
  await b.warm({ loaders: { user: [2] } });
  await b.invalidate('User:3');
  await Promise.all([a.loadName(1), a.loadName(1)]);
  await a.loaders().user.loadMany([1, 2]);
  await a.remember('key', { ttl: 0 }, () => 1);
  expect(a.stats()).toMatchObject({
    lookups: {
      row: { miss: 1, joined: 1, memory: 1, redis: 1, stale: 0, bypass: 0 },
      remembered: { bypass: 1 },
    },
    hitRate: 0.6,
    memory: { entries: 2, evictions: 0 },
    log: { epoch: b.stats().log.epoch, head: 1, horizon: 0 },
    breaker: 'closed',
  });
  expect(before).toMatchObject({ hitRate: null, lookups: { row: { miss: 0 } }, log: { head: 0 } });
});

test('events say why a key missed, and what it cost', async () => {
  const { createInstance } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  await a.loadName(1);
  await a.loadName(1);
  await b.invalidate('User:1');
  await a.loadName(1);
  const subject = { type: 'lookup', kind: 'row', name: 'user' };
  expect(a.getEvents('lookup')).toEqual([
    { ...subject, outcome: 'miss', reason: 'absent' },
    { ...subject, outcome: 'memory' },
    { ...subject, outcome: 'miss', reason: 'invalidated', tag: 'User:1', change: 'User:1' },
  ]);
  expect(a.getEvents('read').map((event) => event.hit)).toEqual([false, true, false]);
  expect(a.getEvents('origin')).toMatchObject(
    [1, 2].map(() => ({ keys: 1, purpose: 'request', failed: false })),
  );
  expect(a.getEvents('change')).toMatchObject([{ seq: 1, changes: [{ type: 'User', id: '1' }] }]);
});

test('a listener that throws affects no other, and one that has unsubscribed receives nothing', async () => {
  const a = createFixture({}).createInstance();
  let received = 0;
  const unsubscribe = a.on(() => {
    received++;
    throw new Error('a faulty listener');
  });
  expect(await a.loadName(1)).toBe('u1');
  expect(received).toBeGreaterThan(0);
  unsubscribe();
  received = 0;
  await a.loadName(1);
  expect([received, a.getEvents('lookup').length]).toEqual([0, 2]);
});

describe('verify', () => {
  async function createWarmInstance(verify: number) {
    const fixture = createFixture(redis.createOptions());
    const a = fixture.createInstance({ verify });
    await a.loadName(1);
    return { ...fixture, a };
  }

  test('reports a write that nobody declared, without its values', async () => {
    const { a, renameUser } = await createWarmInstance(1);
    renameUser(1, 'secret');
    expect(await a.loadName(1)).toBe('u1');
    await a.cache.waitForBackgroundWork();
    expect(a.getEvents('mismatch')).toEqual([
      { type: 'mismatch', kind: 'row', name: 'user', tags: ['User:1'] },
    ]);
    expect(a.warnings).toEqual([expect.stringContaining('differs from the origin')]);
    expect(a.warnings[0]).not.toContain('secret');
  });

  test('is silent about a hit that is right, and counts no lookup of its own', async () => {
    const { a, reads } = await createWarmInstance(1);
    await a.loadName(1);
    await a.cache.waitForBackgroundWork();
    expect([reads.length, a.getEvents('mismatch'), a.stats().hitRate]).toEqual([2, [], 0.5]);
  });

  test('is silent about a write that is logged after the hit', async () => {
    const { a, createInstance, renameUser, holdNextRead } = await createWarmInstance(1);
    renameUser(1, 'new');
    const check = holdNextRead();
    await a.loadName(1);
    await createInstance().invalidate('User:1');
    check.open();
    await a.cache.waitForBackgroundWork();
    expect(a.getEvents('mismatch')).toEqual([]);
  });

  test('reads nothing when it is off', async () => {
    const { a, reads } = await createWarmInstance(0);
    await a.loadName(1);
    await a.cache.waitForBackgroundWork();
    expect(reads).toHaveLength(1);
  });
});
