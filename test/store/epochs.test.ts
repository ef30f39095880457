import { describe, expect, onTestFinished, test } from 'vitest';
import { RedisStore } from '../../src/store/redis-store.ts';
import { LOG_PAGE_BYTES, MAX_LOG_BYTES, MAX_LOG_RECORDS } from '../../src/store/store.ts';
import { ACL_RULE } from '../faults/harness/topologies.ts';
import { startRedis, waitUntil } from '../support/servers/index.ts';

const INVALID_POSITION = { epoch: '', seq: -1 };

function openStore(redis: string) {
  const store = new RedisStore({ redis, namespace: 'larder', commandTimeoutMs: 10_000, onStateChange() {} });
  onTestFinished(() => store.close());
  return store;
}

/** A log of three records, read by a user who may run only what the docs list. */
async function createThreeRecordLog(rule = `${ACL_RULE} +info`) {
  const server = await startRedis({ config: [`user app on >secret ${rule}`] });
  onTestFinished(() => server.stop());
  const url = server.url.replace('//', '//app:secret@');
  const store = openStore(url);
  await store.readTail(INVALID_POSITION);
  for (const record of ['a', 'b', 'c']) await store.append(record, []);
  const { log, intents } = store.keyspace;
  return {
    server,
    url,
    store,
    admin: server.createClient(),
    head: await store.readTail(INVALID_POSITION),
    log,
    intents,
  };
}

describe.for([
  ['with INFO', undefined],
  ['without INFO', ACL_RULE],
])('%s', ([, rule]) => {
  test('the epoch lasts while nothing is lost', async () => {
    const { store, admin, head } = await createThreeRecordLog(rule);
    await admin.script('FLUSH');
    expect(await store.readTail(head)).toEqual({ epoch: head.epoch, seq: 3, records: [] });
    expect(await store.readHistory(head, 1)).toEqual(['c', 'b']);
  });

  test('a log that is gone, replaced or cut short starts an epoch', async () => {
    const { store, admin, head, log } = await createThreeRecordLog(rule);
    await admin.xdel(log, `${head.epoch}-3`);
    const second = await store.readTail(head);
    await admin.set(log, 'foreign');
    const third = await store.append('d', []);
    await admin.flushall();
    const fourth = await store.readTail(third);
    expect(new Set([head, second, third, fourth].map(({ epoch }) => epoch)).size).toBe(4);
  });

  test('an older copy starts an epoch, even when it has grown back past the reader', async () => {
    const { server, url, store, admin } = await createThreeRecordLog(rule);
    await admin.save();
    const known = await store.append('lost', []);
    await server.restart();
    const writer = openStore(url);
    for (const record of ['x', 'y']) await writer.append(record, []);
    expect((await waitUntil('the reader is back', () => store.readTail(known))).epoch).not.toBe(known.epoch);
  });

  test('a new instance keeps the epoch, and does so again after it has changed', async () => {
    const { url, admin, store, head } = await createThreeRecordLog(rule);
    expect(await openStore(url).readTail(INVALID_POSITION)).toEqual(head);
    await admin.flushall();
    const next = await store.readTail(head);
    expect(await openStore(url).readTail(INVALID_POSITION)).toEqual(next);
  });

  test('an older copy starts an epoch for a new instance too, when no other is left to notice', async () => {
    const { server, url, store, admin, head } = await createThreeRecordLog(rule);
    await admin.save();
    await store.append('lost', []);
    await store.close();
    await server.restart();
    expect((await openStore(url).readTail(INVALID_POSITION)).epoch).not.toBe(head.epoch);
  });

  test.for(['readTail', 'append'] as const)(
    'an earlier epoch that comes back is ended by the next %s',
    async (call) => {
      const { url, store, admin, head } = await createThreeRecordLog(rule);
      const idle = openStore(url);
      await idle.readTail(INVALID_POSITION);
      await admin.swapdb(0, 1);
      const between = await store.append('missed', []);
      await admin.swapdb(0, 1);
      await (call === 'readTail' ? store.readTail(between) : store.append('d', []));
      expect([head.epoch, between.epoch]).not.toContain((await idle.readTail(head)).epoch);
    },
  );

  test('a replica is not trusted', async () => {
    const { store, admin, head } = await createThreeRecordLog(rule);
    const primary = await startRedis();
    onTestFinished(() => primary.stop());
    primary.freeze();
    await admin.replicaof(primary.host, primary.port);
    await expect(store.readTail(head)).rejects.toMatchObject({ code: 'LARDER_UNAVAILABLE' });
  });
});

test('an epoch that begins on a clock that was set back is kept', async () => {
  const { store, admin, head, log } = await createThreeRecordLog();
  const [, fields] = (await admin.xrevrange(log, '+', '-', 'COUNT', 1))[0]!;
  await admin.xadd(log, `9${head.epoch.slice(1)}-0`, ...fields);
  const ahead = await store.readTail(head);
  await admin.del(log);
  const behind = await store.readTail(ahead);
  expect(behind.epoch < ahead.epoch).toBe(true);
  expect((await store.readTail(behind)).epoch).toBe(behind.epoch);
});

test('records stop at a gap', async () => {
  const { store, admin, head, log } = await createThreeRecordLog();
  await admin.xdel(log, `${head.epoch}-2`);
  expect((await store.readTail(INVALID_POSITION)).records).toEqual(['c']);
  expect(await store.readHistory(head, 0)).toEqual(['c']);
});

test('a foreign value in place of the intents counts as one that expired', async () => {
  const { store, admin, head, intents } = await createThreeRecordLog();
  await admin.set(intents, 'foreign');
  expect((await store.readTail(head)).records).toEqual(['']);
  await store.setIntent('write', 60_000);
  expect(await admin.zcard(intents)).toBe(1);
});

test('a full Redis takes changes and intents, and refuses entries', async () => {
  const { store, admin, head } = await createThreeRecordLog();
  const entry = { key: 'k', expectedPrefix: '', writeId: 'E'.repeat(16), ttl: 60_000 };
  await store.compareAndSet([entry]);
  await admin.config('SET', 'maxmemory', 1);

  await store.setIntent('write', 60_000);
  await store.append('d', ['write']);
  expect((await store.readTail(head)).records).toEqual(['d']);
  expect(await store.compareAndSet([entry, { ...entry, key: 'other' }])).toEqual(['full', 'full']);
  expect(await admin.keys('larder:cache:*')).toEqual([]);
});

test('the log is capped', async () => {
  const { store, admin, head, log } = await createThreeRecordLog();
  const grow = `for seq = 4, ARGV[2] do redis.call('XADD', KEYS[1], ARGV[1] .. '-' .. seq, unpack(ARGV, 3)) end`;
  const [, fields] = (await admin.xrevrange(log, '+', '-', 'COUNT', 1))[0]!;
  await admin.eval(grow, 1, log, head.epoch, MAX_LOG_RECORDS + 1000, ...fields);

  expect(await store.append('d', [])).toEqual({ epoch: head.epoch, seq: MAX_LOG_RECORDS + 1001 });
  expect(await admin.xlen(log)).toBeLessThanOrEqual(MAX_LOG_RECORDS + 100);
});

test('the log is capped in bytes, keeps the newest half at least, and is read in pages of bounded size', async () => {
  const { store, admin, head, log } = await createThreeRecordLog();
  const record = 'x'.repeat(MAX_LOG_BYTES / 32);
  const lengths: number[] = [];
  for (let i = 0; i < 100; i++) {
    await store.append(record, []);
    lengths.push(await admin.xlen(log));
  }
  expect(Math.max(...lengths.slice(40))).toBe(32);
  expect(Math.min(...lengths.slice(40))).toBe(17);

  const page = await store.readTail(head);
  expect([page.epoch, page.seq]).toEqual([head.epoch, 103]);
  for (const records of [page.records, await store.readHistory(page, 0)]) {
    expect(records.join('').length).toBe(LOG_PAGE_BYTES + record.length);
  }
});

test('a store knows whether its first append found no log', async () => {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  const [first, reader, second] = [openStore(server.url), openStore(server.url), openStore(server.url)];
  await first.append('a', []);
  await server.createClient().flushall();
  await reader.readTail(INVALID_POSITION);
  await second.append('b', []);
  await server.createClient().flushall();
  await reader.append('c', []);
  expect([first, reader, second].map(({ foundNoLog }) => foundNoLog)).toEqual([true, false, false]);
});
