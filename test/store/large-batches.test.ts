import { expect, onTestFinished, test, vi } from 'vitest';
import { RedisStore } from '../../src/store/redis-store.ts';
import { setUpRedis } from '../support/harness.ts';

const redis = setUpRedis();

function openStore(commandTimeoutMs: number) {
  const store = new RedisStore({ ...redis.createOptions(), commandTimeoutMs, onStateChange() {} });
  onTestFinished(() => store.close());
  return store;
}

const createOperations = (length: number, body?: Buffer) =>
  Array.from({ length }, (_, i) => ({
    key: `k${i}`,
    expectedPrefix: undefined,
    writeId: 'E'.repeat(16),
    body,
    ttl: 5000,
  }));

test.for([
  ['keys', createOperations(20_000), 20],
  ['bytes', createOperations(40, Buffer.alloc(300_000)), 20],
] as const)('a batch of many %s has one bounded call under way at a time', async ([, batch, calls]) => {
  const store = openStore(10_000);
  await store.compareAndSet([]);
  const { connection } = store.entries;
  const run = connection.runScript.bind(connection);
  const inFlight = { now: 0, most: 0 };
  const spy = vi.spyOn(connection, 'runScript').mockImplementation((...args) => {
    inFlight.most = Math.max(inFlight.most, ++inFlight.now);
    return run(...args).finally(() => inFlight.now--);
  });
  expect(await store.compareAndSet(batch)).toEqual(batch.map(() => 'vacant'));
  expect([spy.mock.calls.length, inFlight.most]).toEqual([calls, 1]);
});

test('a batch that is stuck, and then misses its deadline, keeps no change from the log', async () => {
  const store = openStore(1000);
  await store.compareAndSet([]);
  // Whatever is sent after this on the entries' socket waits behind it.
  store.entries.connection.client.blpop('nothing', 0).catch(() => {});
  const blocked = Promise.allSettled([store.compareAndSet(createOperations(10))]);
  expect(await store.append('during', [])).toMatchObject({ seq: 1 });

  expect(await blocked).toMatchObject([{ reason: { code: 'LARDER_UNAVAILABLE' } }]);
  expect(await store.append('after', [])).toMatchObject({ seq: 2 });
  expect(store.trusted).toBe(true);
});
