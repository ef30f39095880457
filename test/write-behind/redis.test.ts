import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { Connection } from '../../src/store/connection.ts';
import type { RedisStore } from '../../src/store/redis-store.ts';
import { defineScript } from '../../src/store/scripts.ts';
import { CLAIM, ENQUEUE } from '../../src/write-behind/scripts.ts';
import { startOneNodeCluster, startSelectIgnoringProxy } from '../store/services.ts';
import { createLatch } from '../support/harness.ts';
import { startCluster, startProxy, startRedis, waitUntil } from '../support/servers/index.ts';
import { CounterTable, createInstance, onFirstCall, stopAfterTest } from './counters.ts';

const LONG_TIMEOUT = { deadline: 10_000 };

test('refuses to start, and later to write, where Redis may evict', async () => {
  const server = await stopAfterTest(startRedis({ args: ['--maxmemory-policy', 'allkeys-lru'] }));
  const start = (tuning = {}) =>
    createInstance(new CounterTable(), { redis: server.url, ...LONG_TIMEOUT }, tuning);
  await expect(start()).rejects.toThrow('may evict');
  await expect(start({ assumeNoEviction: true })).rejects.toThrow('may evict');
  await server.createClient().config('SET', 'maxmemory-policy', 'volatile-lru');
  const a = await start();
  await a.increment(1, { views: 1 });
  await server.createClient().config('SET', 'maxmemory-policy', 'allkeys-random');
  await expect(a.increment(1, { views: 1 })).rejects.toThrow('may evict');
  expect(await a.views(1)).toBe(1);
});

test('where INFO is refused, it starts only if the policy is vouched for', async () => {
  const server = await stopAfterTest(startRedis());
  await server.createClient().call('ACL', 'SETUSER', 'app', 'on', '>pw', '~larder:*', '+@all', '-@dangerous');
  const options = { redis: `redis://app:pw@${server.host}:${server.port}`, ...LONG_TIMEOUT };
  const table = new CounterTable();
  await expect(createInstance(table, options)).rejects.toThrow('assumeNoEviction');
  const a = await createInstance(table, options, { assumeNoEviction: true });
  await a.increment(1, { views: 1 });
  await a.flush();
  expect(table.getRow(1).views).toBe(1);
});

test('where only scripts are refused INFO, it reads the policy itself', async () => {
  const server = await stopAfterTest(startRedis({ args: ['--maxmemory-policy', 'allkeys-lru'] }));
  const run: Connection['runScript'] = Reflect.get(Connection.prototype, 'runScript');
  const spy = vi.spyOn(Connection.prototype, 'runScript').mockImplementation(function (
    this: Connection,
    { lua },
    ...rest
  ) {
    return run.call(this, defineScript(lua.replaceAll("'INFO'", "'REFUSED'")), ...rest);
  });
  onTestFinished(() => spy.mockRestore());
  const table = new CounterTable();
  const start = (tuning = {}) => createInstance(table, { redis: server.url, ...LONG_TIMEOUT }, tuning);
  await expect(start({ assumeNoEviction: true })).rejects.toThrow('may evict');
  await server.createClient().config('SET', 'maxmemory-policy', 'volatile-lru');
  const a = await start();
  await a.increment(1, { views: 1 });
  await a.flush();
  expect(table.getRow(1).views).toBe(1);
});

test('an empty queue is not polled, until this instance writes or a load finds it filled', async () => {
  const server = await stopAfterTest(startRedis());
  const table = new CounterTable();
  const start = (tuning = {}) => createInstance(table, { redis: server.url, ...LONG_TIMEOUT }, tuning);
  const [a, b] = [await start({ interval: 1 }), await start()];
  const run = vi.spyOn((getCore(a.larder).cache.store as RedisStore).connection, 'runScript');
  await sleep(100);
  // Its first call may have been made before the connection was up.
  expect(run.mock.calls.filter(([called]) => called === CLAIM).length).toBeLessThanOrEqual(1);
  await a.increment(1, { views: 1 });
  await waitUntil(
    'its own write lands',
    async () => table.getRow(1).views === 1 && (await b.pending()) === 0,
  );
  await b.increment(2, { views: 1 });
  await a.load(2);
  await waitUntil('the other’s write lands', () => table.getRow(2).views === 1);
});

test('works on a sharded service behind one URL', async () => {
  const { url } = await startOneNodeCluster();
  const table = new CounterTable();
  const start = () => createInstance(table, { redis: url, ...LONG_TIMEOUT });
  const [a, b] = [await start(), await start()];
  await Promise.all([1, 2, 3].map((id) => a.increment(id, { views: id })));
  expect(await Promise.all([1, 2, 3].map((id) => b.views(id)))).toEqual([1, 2, 3]);
  await b.flush();
  expect([1, 2, 3].map((id) => table.getRow(id).views)).toEqual([1, 2, 3]);
});

test.each([
  ['refuses', async () => (await startOneNodeCluster()).url],
  ['ignores', async () => startSelectIgnoringProxy(await stopAfterTest(startRedis()))],
])('apps on /1 and /2 of a service that %s SELECT keep their writes apart', async (_, startService) => {
  const url = await startService();
  const [live, staging] = [new CounterTable(), new CounterTable()];
  const a = await createInstance(live, { redis: `${url}/1`, ...LONG_TIMEOUT });
  const b = await createInstance(staging, { redis: `${url}/2`, ...LONG_TIMEOUT });
  await a.increment(1, { views: 1 });
  await b.increment(1, { views: 10 });
  expect([await a.views(1), await b.views(1)]).toEqual([1, 10]);
  for (const each of [a, b]) await each.flush();
  expect([live.getRow(1).views, staging.getRow(1).views]).toEqual([1, 10]);
});

test('a full Redis refuses writes, and still drains', async () => {
  const server = await stopAfterTest(startRedis());
  const table = new CounterTable();
  const a = await createInstance(table, { redis: server.url, ...LONG_TIMEOUT });
  await a.increment(1, { views: 1 });
  await server.createClient().config('SET', 'maxmemory', '1');
  await expect(a.increment(1, { views: 1 })).rejects.toThrow('out of memory');
  expect(await a.views(1)).toBe(1);
  await a.flush();
  expect([table.getRow(1).views, await a.pending()]).toEqual([1, 0]);
});

test('rejects writes while Redis is away, and with an append-only file loses none to its crash', async () => {
  const server = await stopAfterTest(
    startRedis({ args: ['--appendonly', 'yes', '--appendfsync', 'always'] }),
  );
  const table = new CounterTable();
  const a = await createInstance(table, { redis: server.url, ...LONG_TIMEOUT });
  await a.increment(1, { views: 1 });
  await server.kill();
  await expect(a.increment(1, { views: 10 })).rejects.toMatchObject({ code: 'LARDER_UNAVAILABLE' });
  expect(await a.views(1)).toBe(0);
  await server.restart();
  await waitUntil('Redis is back', () => a.pending());
  expect(await a.views(1)).toBe(1);
  await a.flush();
  expect(table.getRow(1).views).toBe(1);
});

test('sequence numbers keep growing after Redis has lost everything', async () => {
  const server = await stopAfterTest(startRedis());
  const table = new CounterTable();
  const a = await createInstance(table, { redis: server.url, ...LONG_TIMEOUT });
  for (const _ of [1, 2]) {
    await a.increment(1, { views: 1 });
    await a.flush();
    await server.createClient().flushall();
  }
  expect(table.getRow(1).views).toBe(2);
});

test('a row loaded as Redis goes, without its pending writes, does not outlast the outage', async () => {
  const proxy = await stopAfterTest(startProxy((await stopAfterTest(startRedis())).port));
  const table = new CounterTable();
  const a = await createInstance(table, { redis: `redis://127.0.0.1:${proxy.port}`, ...LONG_TIMEOUT });
  await a.increment(1, { views: 1 });
  const held = createLatch();
  table.afterRead = onFirstCall(held.wait);
  const team = async () => (await a.larder.loaders().team.load('red'))[0]!.views;
  const reading = team();
  await held.reached;
  proxy.disconnect();
  held.open();
  expect(await reading).toBe(0);
  proxy.clearFaults();
  await waitUntil('the cache is in use again', () => getCore(a.larder).cache.isUsable);
  expect(await team()).toBe(1);
});

test('a call that arrives twice, as a Cluster client’s may, counts once', async () => {
  const server = await stopAfterTest(startRedis());
  const a = await createInstance(new CounterTable(), { redis: server.url, ...LONG_TIMEOUT });
  const { connection } = getCore(a.larder).cache.store as RedisStore;
  const run = vi.spyOn(connection, 'runScript');
  await a.increment(1, { views: 1 });
  const call = run.mock.calls.find(([called]) => called === ENQUEUE)!;
  await connection.runScript(...call);
  await a.increment(1, { views: 10 });
  await connection.runScript(...call);
  expect(await a.views(1)).toBe(11);
});

test('works on a Cluster, with a key prefix, while its slot moves', async () => {
  const cluster = await stopAfterTest(startCluster());
  const table = new CounterTable([1, 2, 3], ['x']);
  const start = () =>
    createInstance(table, { redis: cluster.createClient({ keyPrefix: 'app:' }), ...LONG_TIMEOUT });
  const [a, b] = [await start(), await start()];
  const write = () => Promise.all([1, 2, 3].map((id) => a.increment(id, { views: id }, 'x')));
  await write();
  const owner = await cluster.moveSlot(await cluster.getSlot('Counter'));
  await write();
  expect(await owner.createClient().zcard('app:larder:behind:{Counter}:due')).toBe(3);
  expect(await Promise.all([1, 2, 3].map((id) => b.views(id, 'x')))).toEqual([2, 4, 6]);
  await b.flush();
  expect([1, 2, 3].map((id) => table.getRow(id, 'x').views)).toEqual([2, 4, 6]);
});
