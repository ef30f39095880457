import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import type { Redis } from 'ioredis';
import { describe, expect, test } from 'vitest';
import { MAX_PARTS, MIN_FAILOVER_MS } from '../../src/write-behind/scripts.ts';
import { setUpRedis } from '../support/harness.ts';
import { startRedis, waitUntil } from '../support/servers/index.ts';
import { CounterTable, createInstance, stopAfterTest } from './counters.ts';

const redis = setUpRedis();
const LONG_TIMEOUT = { deadline: 10_000 };
const USER = ['--user', 'app', 'on', '>pw', '~*', '+@all'];

type Instance = Awaited<ReturnType<typeof createInstance>>;

const waitForReconnect = (...instances: Instance[]) =>
  waitUntil('Redis is back', () => Promise.all(instances.map((each) => each.pending())));

/** Copies a namespace's keys. The returned function restores the copy without closing any connection. */
async function backUpNamespace(client: Redis, namespace: string) {
  const keys = await client.keys(`${namespace}:*`);
  const dumps = await Promise.all(keys.map((key) => client.dumpBuffer(key)));
  return async () => {
    const restore = client.multi().del('', ...(await client.keys(`${namespace}:*`)));
    keys.forEach((key, i) => dumps[i] && restore.restore(key, 0, dumps[i]));
    await restore.exec();
  };
}

describe.each([
  ['gives its name', []],
  ['refuses INFO', ['-info']],
])('a Redis that %s, and restarts from a snapshot', (_, rules) => {
  async function startInstance() {
    const server = await stopAfterTest(startRedis({ args: [...USER, ...rules] }));
    const table = new CounterTable();
    const options = { redis: `redis://app:pw@${server.host}:${server.port}`, ...LONG_TIMEOUT };
    return { server, table, another: () => createInstance(table, options, { assumeNoEviction: true }) };
  }

  test.each(['the instance that delivered', 'another instance', 'a new instance'])(
    'repeats no delivered write when %s writes next',
    async (next) => {
      const { server, table, another } = await startInstance();
      const [a, b] = [await another(), await another()];
      await a.increment(1, { views: 100 });
      await a.set(1, { note: 'published' });
      await server.createClient().save();
      await a.increment(1, { views: 10 });
      await a.flush();
      table.getRow(1).note = 'taken down';
      await server.restart();
      await waitForReconnect(a, b);

      const writer = next === 'a new instance' ? await another() : next === 'another instance' ? b : a;
      await writer.increment(1, { views: 1 });
      expect(await b.load(1)).toMatchObject({ views: 111, note: 'taken down' });
      await writer.flush();
      expect(table.getRow(1)).toMatchObject({ views: 111, note: 'taken down' });
      expect(await a.pending()).toBe(0);
    },
  );

  test('still delivers the snapshot’s writes that were pending, and merges those that follow', async () => {
    const { server, table, another } = await startInstance();
    const a = await another();
    await a.increment(1, { views: 100 });
    await server.createClient().save();
    await server.restart();
    await waitForReconnect(a);
    for (const views of [1, 2, 3]) await a.increment(1, { views });
    expect(await a.views(1)).toBe(106);
    await a.flush();
    expect(table.batches.flat().map(({ increment }) => increment.views)).toEqual([100, 6]);
  });
});

test('a failover to a replica that missed a delivery repeats nothing', async () => {
  const [first, second] = await Promise.all([stopAfterTest(startRedis()), stopAfterTest(startRedis())]);
  const follow = async (replica: typeof first, primary: typeof first) => {
    const client = replica.createClient();
    await client.replicaof(primary.host, primary.port);
    await waitUntil('it is in step', async () =>
      (await client.info('replication')).includes('link_status:up'),
    );
    await client.replicaof('NO', 'ONE');
  };
  const table = new CounterTable();
  const startInstance = () => createInstance(table, { redis: first.url, ...LONG_TIMEOUT });
  const [a, b] = [await startInstance(), await startInstance()];
  await a.increment(1, { views: 100 });
  await follow(second, first);
  await b.flush();
  // Fails over and back, so that the address stays the same.
  await follow(first, second);
  await waitForReconnect(a);
  await a.increment(1, { views: 1 });
  await a.flush();
  expect(table.getRow(1).views).toBe(101);
});

describe('an older copy behind connections that stay open', () => {
  test('is noticed by an instance that has seen the newer one', async () => {
    const [table, shared] = [new CounterTable(), redis.createOptions()];
    const a = await createInstance(table, shared);
    await a.increment(1, { views: 100 });
    const restore = await backUpNamespace(redis.server.createClient(), shared.namespace);
    await a.flush();
    await restore();
    await a.increment(1, { views: 1 });
    await a.flush();
    expect(table.getRow(1).views).toBe(101);
  });

  test('is noticed by the silence of a failover, where the server gives no name', async () => {
    const server = await stopAfterTest(startRedis({ args: [...USER, '-info'] }));
    const table = new CounterTable();
    const options = { redis: `redis://app:pw@${server.host}:${server.port}`, ...LONG_TIMEOUT };
    const startInstance = () => createInstance(table, options, { assumeNoEviction: true });
    const [a, b] = [await startInstance(), await startInstance()];
    await a.increment(1, { views: 100 });
    const restore = await backUpNamespace(server.createClient(), 'larder');
    await b.flush();
    await restore();
    await sleep(MIN_FAILOVER_MS + 50);
    await a.increment(1, { views: 1 });
    await a.flush();
    expect(table.getRow(1).views).toBe(101);
  });
});

// Each write is a distinct bit, so that the sum shows which writes it includes and whether one was applied twice.
test('through any series of restores, no write counts twice, and only those in no copy are lost', async () => {
  const step = fc.record({
    by: fc.nat(1),
    action: fc.constantFrom('write', 'write', 'write', 'flush', 'back up', 'restore'),
  });
  const client = redis.server.createClient();
  const property = fc.property(fc.array(step, { minLength: 20, maxLength: 40 }), async (steps) => {
    const [table, shared] = [new CounterTable(), redis.createOptions()];
    const instances = [await createInstance(table, shared), await createInstance(table, shared)];
    const meta = `${shared.namespace}:behind:{Counter}:meta`;
    let [delivered, queued] = [0, 0];
    let copy = { restore: await backUpNamespace(client, shared.namespace), queued };
    for (const [i, { by, action }] of steps.entries()) {
      if (action === 'write') {
        await instances[by]!.increment(1, { views: 2 ** i });
        queued += 2 ** i;
      } else if (action === 'flush') {
        await instances[by]!.flush();
        [delivered, queued] = [delivered + queued, 0];
        copy.queued = Number(BigInt(copy.queued) & ~BigInt(delivered));
        expect(table.getRow(1).views).toBe(delivered);
      } else if (action === 'back up') {
        copy = { restore: await backUpNamespace(client, shared.namespace), queued };
      } else {
        await copy.restore();
        await client.hset(meta, 'server', 'the failed primary');
        ({ queued } = copy);
      }
    }
    await instances[0]!.larder.invalidate('*');
    expect(await instances[0]!.views(1)).toBe(delivered + queued);
    for (const each of instances) await each.larder.close();
    expect(table.getRow(1).views).toBe(delivered + queued);
  });
  await fc.assert(property, { seed: 14, numRuns: 30 });
});

test('a row whose writes wait in too many parts refuses more, and loses none', async () => {
  const [table, shared, client] = [new CounterTable(), redis.createOptions(), redis.server.createClient()];
  const a = await createInstance(table, shared);
  const key = (name: string) => `${shared.namespace}:behind:{Counter}:${name}`;
  await a.increment(1, { views: 1 });
  const parts = Array.from({ length: MAX_PARTS }, (_, i) => ({
    sequence: `${i + 1}`,
    set: {},
    add: { views: '1' },
  }));
  const sum = { sequence: `${MAX_PARTS}`, set: {}, add: { views: `${MAX_PARTS}` } };
  await client.hset(key('open'), '[null,"1"]', JSON.stringify({ ...sum, parts }));
  await client.hset(key('meta'), 'server', 'the failed primary');
  await expect(a.increment(1, { views: 1 })).rejects.toMatchObject({ code: 'LARDER_OVERLOADED' });
  await a.increment(2, { views: 1 });
  await a.flush();
  expect([table.getRow(1).views, table.getRow(2).views]).toEqual([MAX_PARTS, 1]);
});
