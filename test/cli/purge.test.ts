import { one } from 'graphql-larder';
import { writeBehind } from 'graphql-larder/write-behind';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createLatch, setUpRedis, createTestLarder } from '../support/harness.ts';
import { createIdRange, createShopInstance, runCommand, runJsonCommand, toRedisArgs } from './support.ts';

const redis = setUpRedis();

test('removes what can never be served again, and keeps the rest', async () => {
  const shared = redis.createOptions();
  const { larder, readProducts } = createShopInstance({ ...shared, memory: 0 });
  await readProducts(createIdRange(1200));
  await larder.invalidate({ partition: 'acme' });
  expect(await runJsonCommand('purge', ...toRedisArgs(shared))).toMatchObject({ removed: 0, kept: 1200 });

  await larder.invalidate('*');
  await readProducts([1, 2]);
  expect((await runCommand('purge', '--dry-run', ...toRedisArgs(shared))).stdout).toMatch(
    /^Would remove 1,198 entries/,
  );
  expect(await runJsonCommand('purge', ...toRedisArgs(shared))).toMatchObject({
    code: 0,
    removed: 1198,
    kept: 2,
  });
  expect(await readProducts([1, 2])).toEqual([]);

  await redis.server.createClient().del(`${shared.namespace}:{log}:changes`);
  await readProducts([1]);
  expect(await runJsonCommand('purge', ...toRedisArgs(shared))).toMatchObject({ removed: 1, kept: 1 });
});

test('removes a version, or entries past an age', async () => {
  const shared = redis.createOptions();
  await createShopInstance({ ...shared, version: 'old' }).readProducts([1, 2, 3]);
  const [{ version }] = (await runJsonCommand('stats', ...toRedisArgs(shared))).versions;
  const { readProducts } = createShopInstance(shared);
  await readProducts([1, 2]);
  expect(await runJsonCommand('purge', `--version=${version}`, ...toRedisArgs(shared))).toMatchObject({
    removed: 3,
    kept: 2,
  });

  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 600_000 });
  onTestFinished(() => void vi.useRealTimers());
  await readProducts([3]);
  expect(await runJsonCommand('purge', '--older-than', '300', ...toRedisArgs(shared))).toMatchObject({
    removed: 2,
    kept: 1,
  });
});

test("even --all spares the log, locks, pending writes and others' keys", async () => {
  const shared = redis.createOptions();
  const admin = redis.server.createClient();
  const slow = createLatch();
  const larder = createTestLarder({
    ...shared,
    loaders: {
      counter: one({ type: 'Counter', ttl: 60, load: (ids) => ids.map((id) => ({ id, n: 0, seq: 0 })) }),
    },
  });
  const counters = await writeBehind(larder, 'counter', { sequence: 'seq', interval: 600_000, write() {} });
  await counters.increment(1, { n: 5 });
  await runCommand('purge', '--all', ...toRedisArgs(shared));
  await createShopInstance({ ...shared, namespace: `${shared.namespace}:cache:inner` }).readProducts([1]);
  await admin.set(`${shared.namespace}:cache:abcdefghijkl:row:theirs:1`, 'text');
  await admin.hset(`${shared.namespace}:cache:abcdefghijkl:row:theirs:2`, 'a', 1);
  const filling = larder.remember('key', { ttl: 60 }, slow.wait);
  await slow.reached;

  await larder.withLock('job', async () => {
    const keys = async () => (await admin.keys(`${shared.namespace}*`)).toSorted();
    const retained = await keys();
    await createShopInstance(shared).readProducts([1, 2]);
    expect(await runJsonCommand('purge', '--all', ...toRedisArgs(shared))).toMatchObject({
      removed: 2,
      kept: 0,
    });
    expect(await keys()).toEqual(retained);
  });
  slow.open();
  await filling;
  expect(await larder.loaders().counter.load(1)).toMatchObject({ n: 5 });
});
