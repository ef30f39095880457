import { readFile } from 'node:fs/promises';
import { createServer } from 'node:tls';
import { one } from 'graphql-larder';
import type { LarderOptions } from 'graphql-larder';
import { describe, expect, onTestFinished, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { runCommand } from '../cli/support.ts';
import { ACL_RULE } from '../faults/harness/topologies.ts';
import { simulateIo, createTestLarder } from '../support/harness.ts';
import { createCertificate } from '../support/servers/certificate.ts';
import { startCluster, startProxy, waitUntil } from '../support/servers/index.ts';
import {
  listenOnFreePort,
  proxySocket,
  startDedicatedRedis,
  startOneNodeCluster,
  startSelectIgnoringProxy,
} from './services.ts';

const IDS = Array.from({ length: 100 }, (_, id) => id);

/** A database whose rows all contain `text`, and a factory for instances that cache it. */
function createApp(redis: LarderOptions['redis'], text = 'first') {
  const origin = { text, reads: 0 };
  const load = (ids: readonly number[]) => (
    origin.reads++,
    simulateIo(ids.map((id) => ({ id, text: origin.text })))
  );
  function createInstance() {
    const larder = createTestLarder({
      redis,
      deadline: 10_000,
      loaders: { item: one({ type: 'Item', ttl: 600, load }) },
    });
    async function readTexts() {
      const createRows = await larder.loaders().item.loadMany(IDS);
      await getCore(larder).cache.getPendingWork();
      return [...new Set(createRows.map((row: any) => row.text))].join();
    }
    return Object.assign(larder, { readTexts });
  }
  return { origin, createInstance };
}

async function expectOneFreshCache({ origin, createInstance }: ReturnType<typeof createApp>) {
  const [a, b] = [createInstance(), createInstance()];
  const { text } = origin;
  expect([await a.readTexts(), await b.readTexts(), origin.reads]).toEqual([text, text, 1]);
  origin.text = `${text}, changed`;
  await a.invalidate('Item');
  expect([await b.readTexts(), await a.readTexts(), origin.reads]).toEqual([origin.text, origin.text, 2]);
  expect([...a.warnings, ...b.warnings]).toEqual([]);
}

describe('a plain URL is enough for', () => {
  test('a sharded Redis behind one address', async () => {
    const { url } = await startOneNodeCluster();
    await expectOneFreshCache(createApp(url));
    expect((await runCommand('purge', '--all', '--redis', url)).stdout).toContain('100');
  });

  test('any node of a Cluster, where it shares locks with a Cluster client', async () => {
    const cluster = await startCluster({ password: 'secret' });
    onTestFinished(() => cluster.stop());
    for (const [i, node] of cluster.nodes.entries())
      await expectOneFreshCache(createApp(`${node.url}?keyPrefix=app${i}:`));

    const [byUrl, byClient] = [
      createApp(cluster.nodes[0]!.url).createInstance(),
      createApp(cluster.createClient()).createInstance(),
    ];
    const nested = byUrl.withLock('job', () => byClient.withLock('job', () => {}, { wait: 0 }));
    await expect(nested).rejects.toMatchObject({ code: 'LARDER_LOCK_TIMEOUT' });
  });
});

describe.for<[string, () => Promise<string>]>([
  ['works', async () => (await startDedicatedRedis()).url],
  ['is out of range', async () => (await startDedicatedRedis({ config: ['databases 1'] })).url],
  [
    'is not allowed',
    async () => (await startDedicatedRedis({ config: ['user default on nopass ~* +@all -select'] })).url,
  ],
  ['is ignored', async () => startSelectIgnoringProxy(await startDedicatedRedis())],
])('where SELECT %s', ([, start]) => {
  test('apps on different databases share no entry, change or lock', async () => {
    const url = await start();
    const apps = ['', '/1', '/2'].map((database) => createApp(url + database, `from ${database}`));
    for (const each of apps) await expectOneFreshCache(each);

    const instances = apps.map((each) => each.createInstance());
    for (const each of instances) await each.readTexts();
    expect(apps.map(({ origin }) => origin.reads)).toEqual([2, 2, 2]);
    const [, staging, production] = instances;
    expect(await staging!.withLock('job', () => production!.withLock('job', () => 'ran', { wait: 0 }))).toBe(
      'ran',
    );
  });
});

test('a SELECT that stops working is an outage, and nothing lands in database 0', async () => {
  const server = await startDedicatedRedis();
  const admin = server.createClient();
  const larder = createApp(`${server.url}/1`).createInstance();
  await larder.readTexts();
  await admin.acl('SETUSER', 'default', '-select');
  await admin.call('CLIENT', 'KILL', 'TYPE', 'normal');
  await expect(larder.invalidate('Item')).rejects.toMatchObject({ code: 'LARDER_UNAVAILABLE' });
  await admin.acl('SETUSER', 'default', '+select');

  const inDatabase = server.createClient({ db: 1 });
  await waitUntil('the change lands', async () => (await inDatabase.xlen('larder:{log}:changes')) > 1);
  expect(await admin.keys('*')).toEqual([]);
});

test("a distant Redis is no outage, though a first call's handshake and reply together exceed the deadline", async () => {
  const server = await startDedicatedRedis({ password: 'secret' });
  const proxy = await startProxy(server.port);
  onTestFinished(() => proxy.stop());
  proxy.delay(550);
  const larder = createTestLarder({ redis: proxy.getProxiedUrl(server.url), deadline: 2000 });
  expect(await getCore(larder).cache.log.sync()).toBe(true);
  expect(larder.warnings).toEqual([]);
  proxy.clearFaults();
});

test('without INFO, ten short-lived workers read the origin once', async () => {
  const server = await startDedicatedRedis({ config: [`user app on >secret ${ACL_RULE}`] });
  const { origin, createInstance } = createApp(server.url.replace('//', '//app:secret@'));
  for (let i = 0; i < 10; i++) {
    const worker = createInstance();
    expect(await worker.readTexts()).toBe('first');
    await worker.close();
  }
  expect(origin.reads).toBe(1);
});

test("TLS carries the server's name, from a URL, a client and the command line", async () => {
  const server = await startDedicatedRedis();
  const { pem, keyFile } = await createCertificate(server.dir);
  const names: string[] = [];
  const ingress = createServer(
    { cert: pem, key: await readFile(keyFile), SNICallback: (name, done) => (names.push(name), done(null)) },
    (socket) => (socket.servername === 'localhost' ? proxySocket(socket, server) : socket.destroy()),
  );
  const port = await listenOnFreePort(ingress, server.host);

  // A URL cannot specify a CA, so these two connections are checked only up to the SNI name.
  await runCommand('stats', '--redis', `rediss://localhost:${port}`);
  expect(names.splice(0)).toEqual(['localhost']);
  const byUrl = createApp(`rediss://localhost:${port}`).createInstance();
  await waitUntil('the URL has sent it', () => names.includes('localhost'));
  await byUrl.close();

  await expectOneFreshCache(
    createApp(server.createClient({ host: 'localhost', port, tls: { ca: pem }, lazyConnect: true })),
  );
});
