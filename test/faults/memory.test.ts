import { one } from 'graphql-larder';
import type { Redis } from 'ioredis';
import { expect, onTestFinished, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createTestLarder } from '../support/harness.ts';
import { startRedis, waitUntil } from '../support/servers/index.ts';
import { LOG_KEY } from './harness/data-loss.ts';
import { measureRedisBytes, runSoakTest, HEAP_TOLERANCE_BYTES } from './harness/soak.ts';

async function startDedicatedRedis() {
  const redis = await startRedis();
  onTestFinished(() => redis.stop());
  return { redis, admin: redis.createClient() };
}

function createItemCache(redis: string, ttl: number) {
  const load = (ids: readonly number[]) => ids.map((id) => ({ id }));
  const larder = createTestLarder({
    redis,
    deadline: 10_000,
    loaders: { item: one({ type: 'Item', ttl, load }) },
  });
  const { cache } = getCore(larder);
  async function fillCache(first: number, count: number) {
    await larder.loaders().item.loadMany(Array.from({ length: count }, (_, i) => first + i));
    await cache.waitForBackgroundWork();
  }
  return { cache, fillCache };
}

/** The log's other keys are its size in bytes, and the list of instances while any is active. */
async function hasOnlyLogKeys(admin: Redis) {
  const isLogMetadata = (key: string) => /:\{log\}:(size|instances)$/.test(key);
  return (
    (await admin.dbsize()) <= 3 &&
    String((await admin.keys('*')).filter((key) => !isLogMetadata(key))) === LOG_KEY
  );
}

test('memory stays flat over distinct queries, variables and invalidations, and only the log remains', async () => {
  const { redis, admin } = await startDedicatedRedis();
  const [, half, , end] = await runSoakTest(redis, 9000, 4);
  expect(end!.nodeBytes - half!.nodeBytes).toBeLessThan(HEAP_TOLERANCE_BYTES);
  await waitUntil('only the log is left', () => hasOnlyLogKeys(admin));
}, 120_000);

test('Redis returns to its baseline when 100,000 entries have expired', async () => {
  const { redis, admin } = await startDedicatedRedis();
  const { fillCache } = createItemCache(redis.url, 1);
  await fillCache(0, 1000);
  await waitUntil('the first entries expire', () => hasOnlyLogKeys(admin));
  const baseline = await measureRedisBytes(admin);

  for (let first = 1000; first <= 100_000; first += 1000) await fillCache(first, 1000);

  await waitUntil('they expire', () => hasOnlyLogKeys(admin));
  expect(Number(/expired_keys:(\d+)/.exec(await admin.info('stats'))![1])).toBeGreaterThan(100_000);
  await waitUntil('their memory is freed', async () => (await measureRedisBytes(admin)) < baseline + 500_000);
}, 120_000);

test('ten times the batch takes the same calls to the store, and ten times the memory', async () => {
  const { cache, fillCache } = createItemCache((await startDedicatedRedis()).redis.url, 60);
  const swap = vi.spyOn(cache.store, 'compareAndSet');
  await fillCache(10_000, 1000);
  const typical = cache.memory.calculatedSize;
  expect(swap).toHaveBeenCalledTimes(2);

  await fillCache(20_000, 10_000);
  expect(swap).toHaveBeenCalledTimes(4);
  expect(cache.memory.calculatedSize / typical).toBeCloseTo(11, 0);
});
