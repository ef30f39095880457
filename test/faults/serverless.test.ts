import { setTimeout as sleep } from 'node:timers/promises';
import type { LarderOptions } from 'graphql-larder';
import { expect, onTestFinished, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { MAX_RECONNECT_MS } from '../../src/store/circuit-breaker.ts';
import { IDLE_TIMEOUT_MS } from '../../src/store/heartbeat.ts';
import { startDedicatedRedis } from '../store/services.ts';
import {
  createCachedServer,
  createLatch,
  simulateIo,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';
import { startProxy, waitUntil } from '../support/servers/index.ts';

const redis = setUpRedis();

function createInstance(origin: { value: string; reads: number }, options: LarderOptions) {
  const larder = createTestLarder(options);
  const { cache } = getCore(larder);
  const read = () =>
    larder.remember('key', { ttl: 600, tags: ['row'] }, () => (origin.reads++, simulateIo(origin.value)));
  return Object.assign(larder, { cache, read });
}

async function startTestProxy(port: number) {
  const proxy = await startProxy(port);
  onTestFinished(() => proxy.stop());
  return proxy;
}

test('a function that is frozen once its pending work has ended leaves a hit, which a new instance takes at once', async () => {
  const origin = { value: 'old', reads: 0 };
  const options = redis.createOptions();
  const proxy = await startTestProxy(redis.server.port);
  const frozen = createInstance(origin, { ...options, redis: proxy.getProxiedUrl(options.redis) });
  expect(frozen.cache.getPendingWork()).toBeUndefined();
  await frozen.read();
  await frozen.cache.getPendingWork();
  expect(frozen.cache.getPendingWork()).toBeUndefined();
  proxy.blackHole();
  onTestFinished(() => proxy.clearFaults());

  await sleep(2);
  const fresh = createInstance(origin, options);
  const [waitForRecovery, compareAndSet] = [
    vi.spyOn(fresh.cache.log, 'waitForRecovery'),
    vi.spyOn(fresh.cache.store, 'compareAndSet'),
  ];
  expect([await fresh.read(), origin.reads]).toEqual(['old', 1]);
  expect([waitForRecovery.mock.calls.length, compareAndSet.mock.calls.length]).toEqual([0, 1]);
});

test("a miss hands its fill to the platform's waitUntil, and a hit hands it nothing", async () => {
  const options = redis.createOptions();
  const greeting = vi.fn(() => simulateIo('hello'));
  const app = {
    typeDefs: 'type Query { greeting: String @cacheControl(ttl: 600) }',
    resolvers: { Query: { greeting } },
  };
  const larder = createTestLarder(options);
  const { yoga } = createCachedServer(larder, app);
  const { store } = getCore(larder).cache;
  const compareAndSet = store.compareAndSet.bind(store);
  const fill = createLatch();
  vi.spyOn(store, 'compareAndSet').mockImplementation((swaps) =>
    swaps[0]?.writeId.startsWith('E') ? fill.wait().then(() => compareAndSet(swaps)) : compareAndSet(swaps),
  );
  const pendingWork: Promise<unknown>[] = [];
  const waitUntil = (work: Promise<unknown>) => void pendingWork.push(work);
  const invoke = () => yoga.fetch(new Request('http://localhost/graphql?query={greeting}'), { waitUntil });

  await invoke();
  const ended = Promise.all(pendingWork.splice(0)).then(() => 'ended');
  expect(await Promise.race([ended, simulateIo('pending')])).toBe('pending');
  fill.open();
  await ended;
  await invoke();
  expect(pendingWork).toEqual([]);
  expect(await createCachedServer(createTestLarder(options), app).fetchData('{greeting}')).toEqual({
    greeting: 'hello',
  });
  expect(greeting).toHaveBeenCalledTimes(1);
});

test('pending work includes a change that is being retried', async () => {
  const larder = createTestLarder(redis.createOptions());
  const { cache } = getCore(larder);
  vi.spyOn(cache.store, 'append')
    .mockRejectedValueOnce(new Error('lost'))
    .mockRejectedValueOnce(new Error('lost'));
  await cache.writer.publish([{ type: 'row' }]);
  await cache.getPendingWork();
  await cache.log.sync();
  expect(cache.log.head.seq).toBe(1);
});

test('a new instance does not trust an old entry while a writer is overdue', async () => {
  const origin = { value: 'old', reads: 0 };
  const options = { ...redis.createOptions(), deadline: 200 };
  const proxy = await startTestProxy(redis.server.port);
  const writer = createInstance(origin, { ...options, redis: proxy.getProxiedUrl(options.redis) });
  const admin = redis.server.createClient();
  await waitUntil('it caches, and is listed', async () => {
    const { reads } = origin;
    await writer.read();
    return origin.reads === reads && (await admin.zcard(`${options.namespace}:{log}:instances`)) === 1;
  });
  proxy.disconnect();
  origin.value = 'new';
  await expect(writer.invalidate('row')).rejects.toMatchObject({ code: 'LARDER_UNAVAILABLE' });

  // The instance stays new, however slow the machine.
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() });
  onTestFinished(() => void vi.useRealTimers());
  expect(await createInstance(origin, { ...options, deadline: 10_000 }).read()).toBe('new');
  proxy.clearFaults();
});

test('a request whose barrier was passed during recovery sees a change that is logged during it', async () => {
  const origin = { value: 'old', reads: 0 };
  const options = redis.createOptions();
  const writer = createInstance(origin, options);
  await writer.read();
  await writer.cache.getPendingWork();
  origin.value = 'new';
  await redis.server.createClient().zadd(`${options.namespace}:{log}:instances`, 0, 'overdue instance');

  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 1 });
  onTestFinished(() => void vi.useRealTimers());
  const reader = createInstance(origin, options);
  const { store, log } = reader.cache;
  const compareAndSet = store.compareAndSet.bind(store);
  const lookup = createLatch();
  vi.spyOn(store, 'compareAndSet').mockImplementationOnce((operations) =>
    lookup.wait().then(() => compareAndSet(operations)),
  );
  const value = reader.read();
  await lookup.reached;
  expect(log.isRecovering).toBe(true);

  await writer.invalidate('row');
  vi.advanceTimersByTime(log.recoveryDelayMs);
  await log.sync();
  expect(log.isRecovering).toBe(false);
  lookup.open();
  expect(await value).toBe('new');
});

test(
  'an idle instance sends nothing, ignores a closed socket, and resumes as a new instance starts',
  { timeout: 60_000 },
  async () => {
    const origin = { value: 'old', reads: 0 };
    const server = await startDedicatedRedis();
    const admin = server.createClient();
    const proxy = await startTestProxy(server.port);
    const reader = createInstance(origin, { redis: server.url, deadline: 1000 });
    const writer = createInstance(origin, { redis: proxy.getProxiedUrl(server.url), deadline: 1000 });
    for (const each of [reader, writer]) await each.read();
    const getScriptCallStats = async () =>
      (await admin.info('commandstats')).match(/cmdstat_eval(sha)?:calls=\d+/g);
    const countListed = () => admin.zcard('larder:{log}:instances');
    const readConcurrently = async (instance: typeof reader) =>
      new Set(await Promise.all(Array.from({ length: 200 }, instance.read)));

    await sleep(IDLE_TIMEOUT_MS);
    await waitUntil('both have left the list', async () => (await countListed()) === 0);
    const before = await getScriptCallStats();
    await admin.call('CLIENT', 'KILL', 'TYPE', 'normal');
    await sleep(MAX_RECONNECT_MS + 500);
    expect(await getScriptCallStats()).toEqual(before);
    expect(reader.warnings).toEqual([]);

    // With no sign of an outage, the first requests hit, and the instance is listed again.
    expect(await readConcurrently(writer)).toEqual(new Set(['old']));
    expect([origin.reads, await countListed()]).toEqual([1, 1]);

    // The reader has the old entry in memory, and does not observe the writer's outage.
    proxy.disconnect();
    origin.value = 'new';
    await writer.cache.writer.publish([{ type: 'row' }]);
    await waitUntil(
      'the writer is overdue',
      async () => (await admin.zcount('larder:{log}:instances', 0, Date.now())) === 1,
    );
    // The reader stays in recovery, however slow the machine.
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() });
    onTestFinished(() => void vi.useRealTimers());
    expect(await readConcurrently(reader)).toEqual(new Set(['new']));
    expect([await reader.read(), origin.reads]).toEqual(['new', 2]);
    proxy.clearFaults();
  },
);
