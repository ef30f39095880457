import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { one } from 'graphql-larder';
import { expect, onTestFinished, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { SOCKET_TIMEOUT_MS } from '../../src/store/circuit-breaker.ts';
import type { RedisStore } from '../../src/store/redis-store.ts';
import {
  createCachedServer,
  createLatch,
  simulateIo,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';
import { startProxy, startSentinel, waitUntil } from '../support/servers/index.ts';

const redis = setUpRedis();

async function createProxiedLarder() {
  const proxy = await startProxy(redis.server.port);
  onTestFinished(() => proxy.stop());
  const { namespace } = redis.createOptions();
  const larder = createTestLarder({ redis: proxy.getProxiedUrl(redis.server.url), namespace });
  await waitUntil(
    'it is connected',
    async () => (await getCore(larder).cache.log.sync()) && getCore(larder).cache.isUsable,
  );
  return { proxy, larder, namespace };
}

async function readLog(namespace: string): Promise<string> {
  return String(await redis.server.createClient().xrange(`${namespace}:{log}:changes`, '-', '+'));
}

test('invalidate rejects while Redis is away, and its change lands later', async () => {
  const { proxy, larder, namespace } = await createProxiedLarder();
  proxy.disconnect();
  await expect(larder.invalidate('unlogged')).rejects.toMatchObject({ code: 'LARDER_UNAVAILABLE' });
  proxy.clearFaults();
  await waitUntil('the change lands', async () => (await readLog(namespace)).includes('unlogged'));
});

test('an idle instance notices a silent Redis, and its requests then wait for nothing', async () => {
  const { proxy, larder } = await createProxiedLarder();
  proxy.blackHole();
  await waitUntil('it notices', () => larder.stats().breaker === 'open');

  const { store } = getCore(larder).cache;
  const calls = [vi.spyOn(store, 'readTail'), vi.spyOn(store, 'compareAndSet')];
  expect(await larder.remember('key', { ttl: 60 }, () => 'origin')).toBe('origin');
  for (const call of calls) expect(call).not.toHaveBeenCalled();
  expect(larder.warnings).toEqual([expect.stringContaining('Redis is unavailable')]);
});

test('an event loop that is blocked while it connects is no outage', async () => {
  const larder = createTestLarder(redis.createOptions());
  // The socket is opened a few ticks later, before the event loop next polls for I/O.
  for (let tick = 0; tick < 10; tick++) await new Promise((resolve) => process.nextTick(resolve));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, SOCKET_TIMEOUT_MS + 100);

  await larder.invalidate('first');
  expect(larder.stats().breaker).toBe('closed');
  expect(larder.warnings).toEqual([expect.stringContaining('invalidate reached no server')]);
});

test('a socket that stays silent is replaced', async () => {
  const { proxy, larder } = await createProxiedLarder();
  const { connection } = getCore(larder).cache.store as RedisStore;
  const silent = connection.client;
  proxy.blackHole();
  await waitUntil('there is another', () => connection.client !== silent);
  proxy.clearFaults();
  await waitUntil('Redis answers again', () => larder.stats().breaker !== 'open');
  await waitUntil('the old one is closed', () => silent.status === 'end');
});

test('a connection that ioredis has given up is replaced', async () => {
  const larder = createTestLarder(redis.createOptions());
  await larder.invalidate('first');
  (getCore(larder).cache.store as RedisStore).connection.client.disconnect();
  await waitUntil('it notices', () => larder.stats().breaker !== 'closed');
  await waitUntil('changes land again', () => larder.invalidate('second').then(() => true));
});

test("a client's own backoff does not delay a change, and the client is left open", async () => {
  const proxy = await startProxy(redis.server.port);
  onTestFinished(() => proxy.stop());
  const client = redis.server.createClient({ port: proxy.port, retryStrategy: () => 600_000 });
  const options = { ...redis.createOptions(), redis: client };
  const larder = createTestLarder(options);
  await Promise.all([client.ping(), larder.invalidate('first')]);
  proxy.disconnect();
  await getCore(larder).cache.writer.publish([{ type: 'unlogged' }]);
  proxy.clearFaults();

  await waitUntil('the change lands', async () => (await readLog(options.namespace)).includes('unlogged'));
  await larder.close();
  expect(client.status).toBe('reconnecting');
});

test('an instance leaves a primary that Sentinel has replaced, though it still answers', async () => {
  const group = await startSentinel();
  onTestFinished(() => group.stop());
  const larder = createTestLarder({ redis: group.createClient(), deadline: 10_000 });
  await larder.invalidate('first');
  // Sentinel ends the old primary's connections when it demotes it. This keeps it from doing either.
  await (
    await group.getPrimary()
  )
    .createClient()
    .call('ACL', 'SETUSER', 'default', '-multi', '-slaveof', '-replicaof', '-client');

  const admin = (await group.failover()).createClient();
  await waitUntil('changes reach the new primary', async () => {
    await larder.invalidate('second');
    return String(await admin.xrange('larder:{log}:changes', '-', '+')).includes('second');
  });
});

test('close waits for an invalidation that no one awaited', async () => {
  const options = redis.createOptions();
  const larder = createTestLarder(options);
  const invalidated = larder.invalidate('last');
  await larder.close();
  await invalidated;
  expect(await readLog(options.namespace)).toContain('last');
  await expect(larder.invalidate('late')).rejects.toThrow('closed');
});

test('close waits for a write that is under way', async () => {
  const options = redis.createOptions();
  const commit = createLatch();
  const save = (row: { id: number }) => commit.wait().then(() => row);
  const larder = createTestLarder({
    ...options,
    loaders: { item: one({ type: 'Item', ttl: 60, load: () => [], save }) },
  });
  const saved = larder.loaders().item.save({ id: 7 });
  await commit.reached;
  const closed = larder.close();
  await simulateIo();
  commit.open();

  await Promise.all([saved, closed]);
  expect(await readLog(options.namespace)).toContain('"id":"7"');
  expect(larder.warnings).toEqual([]);
});

test('close says so when changes could not be logged', async () => {
  const { proxy, larder } = await createProxiedLarder();
  proxy.disconnect();
  await getCore(larder).cache.writer.publish([{ type: 'lost' }]);
  await larder.close();
  expect(larder.warnings.at(-1)).toContain('not appended to the log');
});

test.for(['up', 'disconnect', 'blackHole'] as const)(
  'after close the process exits, with Redis %s',
  async (state) => {
    const proxy = await startProxy(redis.server.port);
    onTestFinished(() => proxy.stop());
    if (state !== 'up') proxy[state]();
    const program = `
    const { createLarder } = await import(${JSON.stringify(new URL('../../src/index.ts', import.meta.url))});
    const larder = createLarder({ redis: process.argv[1], logger: { warn() {} } });
    console.log(await larder.remember('key', { ttl: 60 }, () => 'answered'));
    await larder.close();`;
    const args = ['--input-type=module', '-e', program, proxy.getProxiedUrl(redis.server.url)];
    const result = await promisify(execFile)(process.execPath, args, { timeout: 25_000 });
    expect(result).toEqual({ stdout: 'answered\n', stderr: '' });
  },
);

test("a lock's holder whose request is aborted fails no one else", async () => {
  const options = redis.createOptions();
  const origin = createLatch();
  const slow = vi.fn(() => origin.wait().then(() => 'value'));
  const app = {
    typeDefs: 'type Query { slow: String @cacheControl(ttl: 60) }',
    resolvers: { Query: { slow } },
  };
  const other = createTestLarder(options);
  const [a, b] = [createCachedServer(createTestLarder(options), app), createCachedServer(other, app)];
  const client = new AbortController();
  const aborted = Promise.allSettled([
    a.yoga.fetch('http://localhost/graphql?query={slow}', { signal: client.signal }),
  ]);
  await origin.reached;
  const polls = vi.spyOn(getCore(other).cache.store, 'compareAndSet');
  const waiters = Promise.all([a.fetchData('{slow}'), b.fetchData('{slow}')]);
  await waitUntil('the other instance waits', () => polls.mock.calls.length > 1);

  client.abort();
  origin.open();
  expect(await waiters).toEqual([{ slow: 'value' }, { slow: 'value' }]);
  expect(slow).toHaveBeenCalledTimes(1);
  await aborted;
});
