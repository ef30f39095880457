import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { SERVER_CHECKS } from '../../src/cli/doctor/server-checks.ts';
import { ACL_RULE } from '../faults/harness/topologies.ts';
import { startOneNodeCluster, startSelectIgnoringProxy } from '../store/services.ts';
import {
  createIdRange,
  createShopInstance,
  runCommand,
  runJsonCommand,
  startDedicatedRedis,
} from './support.ts';

const HEALTHY_CONFIG = [
  'maxmemory 100mb',
  'maxmemory-policy volatile-lfu',
  'appendonly yes',
  'slowlog-log-slower-than -1',
  ...['eviction', 'expire', 'server-del', 'user-del'].map((when) => `lazyfree-lazy-${when} yes`),
];

async function runDoctor(url: string, ...args: string[]) {
  const { code, findings } = await runJsonCommand('doctor', '--redis', url, ...args);
  for (const { level, fix } of findings) expect(Boolean(fix)).toBe(level !== 'ok');
  const findingsByCheck = Object.fromEntries(findings.map((finding: any) => [finding.check, finding]));
  // The round-trip time depends on the machine.
  const failedChecks = findings.filter(({ check, level }: any) => level !== 'ok' && check !== 'latency');
  return {
    code,
    findingsByCheck,
    failedChecks: Object.fromEntries(failedChecks.map(({ check, level }: any) => [check, level])),
  };
}

test('finds nothing wrong with a well-kept Redis', async () => {
  const server = await startDedicatedRedis({ config: HEALTHY_CONFIG });
  await createShopInstance({ redis: server.url }).readProducts(createIdRange(500));
  const { code, findingsByCheck, failedChecks } = await runDoctor(server.url);
  expect({ code, failedChecks }).toEqual({ code: 0, failedChecks: {} });
  expect(findingsByCheck.latency.message).toMatch(/\d ms/);
  expect(findingsByCheck['TTL spread'].message).toMatch(/^500 keys: from \d+ to \d+ s left/);
  expect((await runDoctor(server.url, '--sample', '50')).findingsByCheck['TTL spread'].message).toMatch(
    /^A sample of 50 keys/,
  );
});

test("warns of Redis's defaults, which fails only with --strict", async () => {
  const { url } = await startDedicatedRedis({
    config: ['slowlog-log-slower-than -1', 'lazyfree-lazy-expire no'],
  });
  expect((await runDoctor(url)).failedChecks).toEqual({
    'eviction policy': 'warning',
    headroom: 'warning',
    'lazy freeing': 'note',
    persistence: 'note',
    log: 'warning',
  });
  expect(await runCommand('doctor', '--redis', url)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Fix: Set maxmemory-policy to volatile-lfu'),
  });
  expect((await runCommand('doctor', '--redis', url, '--strict')).code).toBe(1);
});

test('finds big keys, keys with no TTL and a wave of expiries, among ours only', async () => {
  const server = await startDedicatedRedis({ config: HEALTHY_CONFIG });
  const admin = server.createClient();
  await createShopInstance({ redis: server.url }).readProducts([1]);
  await admin.set('theirs', randomBytes(600_000));
  expect((await runDoctor(server.url)).failedChecks).toEqual({});

  await createShopInstance({ redis: server.url }, { photo: randomBytes(600_000) }).readProducts([2]);
  await admin.hset('larder:cache:stray', 'a', 1);
  const expiresAt = Date.now() + 600_000;
  await Promise.all(createIdRange(300).map((i) => admin.set(`larder:cache:${i}`, '', 'PXAT', expiresAt)));
  const { code, findingsByCheck, failedChecks } = await runDoctor(server.url);
  expect(failedChecks).toEqual({
    'TTL spread': 'warning',
    'big keys': 'warning',
    'keys with no TTL': 'problem',
  });
  expect(findingsByCheck['big keys'].message).toContain(':row:product:2');
  expect(code).toBe(1);
});

test('finds evictions, then a Redis that is full and evicts nothing', async () => {
  const server = await startDedicatedRedis({
    config: [...HEALTHY_CONFIG, 'maxmemory 3mb', 'maxmemory-policy allkeys-lru'],
  });
  const admin = server.createClient();
  for (const i of createIdRange(60)) await admin.set(`filler${i}`, randomBytes(50_000));
  expect((await runDoctor(server.url)).failedChecks).toMatchObject({
    'eviction policy': 'warning',
    evictions: 'warning',
  });
  await admin.config('SET', 'maxmemory-policy', 'noeviction');
  await admin.config('SET', 'maxmemory', '1mb');
  expect(await runDoctor(server.url)).toMatchObject({ code: 1, failedChecks: { headroom: 'problem' } });
});

test('finds a replica', async () => {
  const primary = await startDedicatedRedis();
  const replica = await startDedicatedRedis({ config: [`replicaof ${primary.host} ${primary.port}`] });
  expect(await runDoctor(replica.url)).toMatchObject({ code: 1, failedChecks: { role: 'problem' } });
});

test('finds a failed write to disk', async () => {
  const info = async () => ({ aof_enabled: '0', rdb_last_bgsave_status: 'err' });
  expect(await SERVER_CHECKS.persistence!({ info, server: undefined as never })).toMatchObject({
    level: 'problem',
  });
});

test('notes each refused command, and checks the rest', async () => {
  const server = await startDedicatedRedis({
    config: [...HEALTHY_CONFIG, 'user app on >secret ~larder:* +@all -@dangerous'],
  });
  await createShopInstance({ redis: server.url }).readProducts([1]);
  const { code, findingsByCheck, failedChecks } = await runDoctor(
    `redis://app:secret@${server.host}:${server.port}`,
  );
  expect(code).toBe(0);
  expect(new Set(Object.values({ ...failedChecks, failover: 'note' }))).toEqual(new Set(['note']));
  expect(findingsByCheck.failover).toMatchObject({
    level: 'warning',
    message: expect.stringContaining('INFO'),
  });
  expect(findingsByCheck.headroom.message).toContain('NOPERM');
  expect([
    findingsByCheck['slow log'].level,
    findingsByCheck.log.level,
    findingsByCheck['big keys'].level,
  ]).toEqual(['note', 'ok', 'ok']);
});

test('runs the scripts as a user who has only the documented rule, and names the refusal of any of its commands', async () => {
  const server = await startDedicatedRedis({ config: [`user app on >secret ${ACL_RULE} +ping`] });
  const url = `redis://app:secret@${server.host}:${server.port}`;
  expect((await runDoctor(url)).findingsByCheck.scripts.level).toBe('ok');
  for (const command of ['eval', 'xadd', 'zadd', 'mget', 'time']) {
    await server.createClient().acl('SETUSER', 'app', `-${command}`);
    expect(await runDoctor(url), command).toMatchObject({ code: 1, failedChecks: { scripts: 'problem' } });
    await server.createClient().acl('SETUSER', 'app', `+${command}`);
  }
});

test('names a sharded Redis, and a SELECT that is refused or ignored', async () => {
  const sharded = await startOneNodeCluster();
  const { findingsByCheck } = await runDoctor(`${sharded.url}/1`);
  expect(findingsByCheck.sharding.message).toContain('It is sharded');
  expect(findingsByCheck.database).toMatchObject({
    level: 'warning',
    message: expect.stringContaining('SELECT 1'),
  });

  const plain = await startDedicatedRedis();
  expect((await runDoctor(`${await startSelectIgnoringProxy(plain)}/2`)).findingsByCheck.database.level).toBe(
    'warning',
  );
  expect((await runDoctor(`${plain.url}/2`)).findingsByCheck).toMatchObject({
    database: { level: 'ok' },
    sharding: { message: 'Redis is not sharded, so one command accepts any keys.' },
  });
});
