import { randomUUID } from 'node:crypto';
import { one } from 'graphql-larder';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import type { RedisStore } from '../../src/store/redis-store.ts';
import { runCommand } from '../cli/support.ts';
import { simulateIo, createTestLarder } from '../support/harness.ts';
import { startCluster, waitUntil } from '../support/servers/index.ts';
import type { RedisCluster } from '../support/servers/index.ts';

let cluster: RedisCluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => cluster.stop());

const IDS = Array.from({ length: 100 }, (_, i) => (i * 37) % 100);

function createInstancePair(deadline = 10_000) {
  const origin = { version: 1, loads: 0 };
  const load = (ids: readonly number[]) => {
    origin.loads++;
    return simulateIo(ids.map((id) => ({ id, version: origin.version })).reverse());
  };
  const namespace = randomUUID();
  const loaders = { item: one({ type: 'Item', ttl: 600, load }) };
  const createInstance = () =>
    createTestLarder({ redis: cluster.createClient(), namespace, deadline, loaders });
  return { origin, namespace, a: createInstance(), b: createInstance() };
}

test('a hundred ids load and invalidate in order, in a few calls, over every shard', async () => {
  const { origin, namespace, a, b } = createInstancePair();
  const createRows = (version: number) => IDS.map((id) => ({ id, version }));
  expect(await a.loaders().item.loadMany(IDS)).toEqual(createRows(1));
  await getCore(a).cache.waitForBackgroundWork();
  await getCore(b).cache.log.sync();

  const send = vi.spyOn((getCore(b).cache.store as RedisStore).entries.connection, 'sendScript');
  expect(await b.loaders().item.loadMany(IDS)).toEqual(createRows(1));
  expect(origin.loads).toBe(1);
  expect(send.mock.calls.length).toBeLessThanOrEqual(16);
  for (const node of cluster.nodes) {
    expect((await node.createClient().keys(`${namespace}:cache:*`)).length).toBeGreaterThan(10);
  }

  origin.version = 2;
  await a.invalidate(...IDS.map((id) => ({ type: 'Item', id })));
  expect(await b.loaders().item.loadMany(IDS)).toEqual(createRows(2));
  expect(origin.loads).toBe(2);
  expect([...a.warnings, ...b.warnings]).toEqual([]);
});

test('a shard that does not hold the log can fail without holding changes back', async () => {
  const { origin, namespace, a } = createInstancePair(1000);
  const store = getCore(a).cache.store;
  const home = await cluster.getOwner(await cluster.getSlot(`${namespace}:{log}:changes`));
  const other = cluster.nodes.find((node) => node !== home)!;
  await waitUntil('it is connected', async () => (await getCore(a).cache.log.sync()) && store.trusted);
  // Unlike SIGSTOP, CLIENT PAUSE leaves the node connected to the cluster bus.
  await other.createClient().call('CLIENT', 'PAUSE', 20_000, 'WRITE');
  onTestFinished(async () => {
    await other.createClient().call('CLIENT', 'UNPAUSE');
  });

  expect(await a.loaders().item.loadMany(IDS)).toHaveLength(100);
  expect(a.warnings).toEqual([expect.stringContaining('no reply within')]);
  expect(await store.append('change', [])).toMatchObject({ seq: 1 });
  expect(store.trusted).toBe(true);
  expect(origin.loads).toBe(1);
});

// Valkey 9 has numbered databases in a Cluster. On any other server, a key prefix replaces the database.
test('apps on different databases share nothing, whichever node their URL names', async () => {
  const hasDatabases =
    String(await cluster.nodes[0]!.createClient().config('GET', 'cluster-databases')) !== '';
  await using servers = await startCluster({ args: hasDatabases ? ['--cluster-databases', '16'] : [] });
  for (const database of [0, 1, 2]) {
    const origin = { text: `from ${database}`, loads: 0 };
    const load = (ids: readonly number[]) => (
      origin.loads++,
      simulateIo(ids.map((id) => ({ id, text: origin.text })))
    );
    const urls = servers.nodes.map(({ url }) => `${url}/${database}`);
    const instances = urls.map((redis) =>
      createTestLarder({ redis, deadline: 10_000, loaders: { item: one({ type: 'Item', ttl: 600, load }) } }),
    );
    const expectSharedCache = async (expectedLoads: number) => {
      for (const larder of instances) {
        expect(await larder.loaders().item.loadMany(IDS)).toEqual(
          IDS.map((id) => ({ id, text: origin.text })),
        );
        await getCore(larder).cache.getPendingWork();
      }
      expect(origin.loads).toBe(expectedLoads);
    };
    await expectSharedCache(1);
    for (const [index, url] of urls.entries()) {
      origin.text += ', changed';
      await runCommand('invalidate', 'Item', '--redis', url);
      await expectSharedCache(index + 2);
    }
    if (database === 2)
      expect((await runCommand('purge', '--all', '--redis', urls[0]!)).stdout).toContain('100');
    expect(instances.flatMap(({ warnings }) => warnings)).toEqual([]);
    await Promise.all(instances.map((larder) => larder.close()));
  }
});
