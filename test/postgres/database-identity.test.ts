import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { expect, test } from 'vitest';
import { CATALOG_CHECK_INTERVAL_MS } from '../../src/postgres/log/follower.ts';
import { createInstallSql } from '../../src/postgres/log/objects.ts';
import { setUpRedis } from '../support/harness.ts';
import { startPostgres, waitUntil } from '../support/servers/index.ts';
import {
  createTestPool,
  MUSIC_SCHEMA,
  startWatchedServer,
  usePostgresServer,
  warmAndExpectHit,
} from './support.ts';

const redis = setUpRedis();
const createDatabase = usePostgresServer();

const TITLE = 'select title from albums where id = $1';

test("copies of one template do not skip each other's writes", async () => {
  const template = await createDatabase(MUSIC_SCHEMA + createInstallSql([], []));
  await template.psql.end();
  const larder = redis.createOptions();
  const a = await createDatabase('', template.name);
  const b = await createDatabase('', template.name);
  const servers = [await startWatchedServer(a.url, { larder }), await startWatchedServer(b.url, { larder })];
  // The first read of each database invalidates everything.
  for (const server of servers) await server.read(TITLE, [1]);
  for (const server of servers) await warmAndExpectHit(server, TITLE, [1]);
  await b.psql.query("update albums set title = 'b' where id = 1");
  await a.psql.query("update albums set title = 'a' where id = 1");
  expect((await servers[0]!.read(TITLE, [1])).rows).toEqual([{ title: 'a' }]);
  expect((await servers[1]!.read(TITLE, [1])).rows).toEqual([{ title: 'b' }]);
});

test("recovery from a backend's crash invalidates everything, although transaction ids are reused", async () => {
  await using postgres = await startPostgres({
    settings: { synchronous_commit: 'off', wal_writer_delay: '10s' },
  });
  const { pool: direct } = createTestPool(postgres.url);
  await direct.query(MUSIC_SCHEMA);
  const server = await startWatchedServer(postgres.url);
  await direct.query('checkpoint');
  await direct.query("update albums set title = 'Lost' where id = 1");
  for (const id of [1, 2]) await warmAndExpectHit(server, TITLE, [id]);

  const victim = new pg.Client(postgres.url).on('error', () => {});
  await victim.connect();
  process.kill((await victim.query('select pg_backend_pid() as pid')).rows[0].pid, 'SIGKILL');
  await waitUntil('all connections have ended', () => direct.totalCount + server.pool.totalCount === 0);
  await waitUntil('the server has recovered', () => direct.query('select').then(Boolean, () => false));
  await direct.query("update albums set title = 'New' where id = 2");
  for (const id of [1, 2])
    expect((await server.read(TITLE, [id])).rows).toEqual((await direct.query(TITLE, [id])).rows);
});

test.for([
  ['alter role % superuser', 'table albums', 'alter role % nosuperuser'],
  [
    'grant pg_read_all_data to %',
    'table albums',
    `do $$ begin execute case when current_setting('server_version_num')::int < 160000 then 'alter role % noinherit'
      else 'revoke inherit option for pg_read_all_data from %' end; end $$`,
  ],
  ['', "select md5('a')", 'revoke execute on function md5(text) from public'],
  [
    'create type address as (zip text)',
    "select to_json(row('1')::address)",
    'alter type address rename attribute zip to code',
  ],
  ['create domain amount as int', 'select 1::amount', 'alter domain amount add check (value > 1)'],
  [
    'create text search configuration docs (copy = simple)',
    "select to_tsvector('docs', 'running')",
    'alter text search configuration docs alter mapping for asciiword with english_stem',
  ],
])('after "%s", "%s" is invalidated by an outside migration', async ([setup, text, migration]) => {
  const role = `role_${randomUUID().slice(0, 8)}`;
  const { getRoleUrl, psql } = await createDatabase(
    `create role ${role} login; ${MUSIC_SCHEMA} ${setup!.replaceAll('%', role)}; ${createInstallSql([], [role])}`,
  );
  const server = await startWatchedServer(getRoleUrl(role), { watch: { install: false } });
  const before = await warmAndExpectHit(server, text!);
  await psql.query(migration!.replaceAll('%', role));
  await sleep(CATALOG_CHECK_INTERVAL_MS);
  const expected = await createTestPool(getRoleUrl(role))
    .pool.query(text!)
    .then(
      ({ rows }) => rows,
      () => null,
    );
  expect(expected).not.toEqual(before);
  expect((await server.read(text!)).rows).toEqual(expected);
});

test('an instance hits again after a catalog check that outlasts `deadline`, under continuous writes', async () => {
  const { url, psql } = await createDatabase();
  const deadline = 200;
  class SlowCatalogClient extends pg.Client {
    override query(first: any, ...rest: any[]): any {
      const isCatalogCheck = typeof first === 'string' && first.includes('hashtextextended');
      return (super.query as any)(
        isCatalogCheck ? `${first} from pg_sleep(${(2 * deadline) / 1000})` : first,
        ...rest,
      );
    }
  }
  const server = await startWatchedServer(url, { larder: { deadline }, pool: { Client: SlowCatalogClient } });
  for (const title of ['First', 'Second']) {
    await server.pool.query(`alter table albums add "${title}" int; update albums set title = '${title}'`);
    await waitUntil('a statement hits', async () => {
      await psql.query("update tracks set name = 'x'");
      const { rows, sent } = await server.read(TITLE, [1]);
      expect(rows).toEqual([{ title }]);
      return sent === 0;
    });
  }
  expect(server.larder.warnings.join()).toContain(`timed out after ${deadline} ms`);
});
