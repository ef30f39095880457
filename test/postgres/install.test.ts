import { randomUUID } from 'node:crypto';
import { watchPostgres } from 'graphql-larder/postgres';
import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { getVersionWarning } from '../../src/postgres/log/install.ts';
import { RETAINED_TRANSACTIONS } from '../../src/postgres/log/objects.ts';
import { toRedisArgs, runCommand, runJsonCommand } from '../cli/support.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';
import { waitUntil } from '../support/servers/index.ts';
import {
  MUSIC_SCHEMA,
  usePostgresServer,
  createTestPool,
  warmAndExpectHit,
  startWatchedServer,
} from './support.ts';

const redis = setUpRedis();
const createDatabase = usePostgresServer();

const TITLE = 'select title from albums where id = 1';
const createRoleName = () => `role_${randomUUID().slice(0, 8)}`;
const printSql = async (...args: string[]) => (await runCommand('postgres', ...args)).stdout;
const readLog = async (psql: pg.Client) =>
  (await psql.query('select relation, keys from graphql_larder.changes order by xid')).rows;

async function createInstalledDatabase(setup?: string) {
  const database = await createDatabase(setup);
  await database.psql.query(await printSql());
  return database;
}

describe('start-up', () => {
  test('without `install` names the command, and changes nothing', async () => {
    const { url, psql } = await createDatabase();
    const start = (except: string[] = []) => startWatchedServer(url, { watch: { install: false, except } });
    await expect(start()).rejects.toMatchObject({
      code: 'LARDER_CONFIG',
      message: expect.stringContaining('npx larder postgres'),
    });
    expect((await psql.query("select to_regnamespace('graphql_larder') as schema")).rows).toEqual([
      { schema: null },
    ]);

    await psql.query(await printSql('--except', 'public.tracks'));
    await expect(start()).rejects.toThrow(/these tables have no triggers.*: public\.tracks\./);
    await warmAndExpectHit(await start(['tracks']), TITLE);
  });

  test('with `install` changes only what differs, from several instances at once', async () => {
    const { url, psql } = await createDatabase();
    await Promise.all([startWatchedServer(url), startWatchedServer(url), startWatchedServer(url)]);
    const readTriggerVersions = async (table: string) =>
      (
        await psql.query(
          "select xmin::text from pg_trigger where tgrelid = $1::regclass and tgname ~ 'larder' order by oid",
          [table],
        )
      ).rows;
    const before = [await readTriggerVersions('albums'), await readTriggerVersions('tracks')];
    await psql.query(
      'alter table tracks add unique (name); create table "Odd ""name"": 50%" ("it\'s: é%s" text primary key)',
    );
    const server = await startWatchedServer(url);
    expect(await readTriggerVersions('albums')).toEqual(before[0]);
    expect(await readTriggerVersions('tracks')).not.toEqual(before[1]);

    const odd = 'select 1 as n from "Odd ""name"": 50%" where "it\'s: é%s" = $1';
    for (const key of ['a', 'b']) await warmAndExpectHit(server, odd, [key]);
    await psql.query('insert into "Odd ""name"": 50%" values (\'a\')');
    expect([(await server.read(odd, ['a'])).rows, (await server.read(odd, ['b'])).sent]).toEqual([
      [{ n: 1 }],
      0,
    ]);
  });

  test("waits for a busy table without holding up that table's writers, or another's", async () => {
    const { url, psql, connect } = await createDatabase();
    const slow = await connect();
    await slow.query("begin; update tracks set name = 'slow' where id = 1");
    const starting = startWatchedServer(url);
    await waitUntil(
      'it waits for the lock',
      async () => (await psql.query('select from pg_locks where not granted')).rowCount! > 0,
    );
    await psql.query(
      "update albums set title = 'New' where id = 2; update tracks set name = 'quick' where id = 2",
    );
    await slow.query('commit');
    await warmAndExpectHit(await starting, 'select * from tracks');
  });

  test('works for an owner who is no superuser, and for a role that was only let read the log', async () => {
    const [owner, app] = [createRoleName(), createRoleName()];
    const { getRoleUrl, psql, connect } = await createDatabase(`
      create role ${owner} login; create role ${app} login; grant create on schema public to ${owner};
      do $$ begin execute format('grant create on database %I to ${owner}', current_database()); end $$;
      create table private (id int); set role ${owner}; ${MUSIC_SCHEMA} grant select on albums to ${app}; reset role`);
    await expect(startWatchedServer(getRoleUrl(app))).rejects.toThrow(
      'could not install the change log (permission denied',
    );
    await startWatchedServer(getRoleUrl(owner));
    await expect(startWatchedServer(getRoleUrl(app))).rejects.toThrow(`npx larder postgres --role ${app}`);
    await (await connect(owner)).query(await printSql('--role', app));
    const server = await startWatchedServer(getRoleUrl(app), { watch: { install: false } });
    await warmAndExpectHit(server, TITLE);
    await psql.query("update albums set title = 'New'");
    expect((await server.read(TITLE)).rows).toEqual([{ title: 'New' }]);
  });

  test('needs no privilege that `--role` does not grant, where functions are not public', async () => {
    const role = createRoleName();
    const { getRoleUrl, psql } = await createInstalledDatabase(`${MUSIC_SCHEMA} create role ${role} login;
      grant all on albums to ${role}; alter default privileges revoke execute on functions from public`);
    const start = () => startWatchedServer(getRoleUrl(role), { watch: { install: false } });
    await psql.query(
      `grant usage on schema graphql_larder to ${role}; grant select on all tables in schema graphql_larder to ${role}`,
    );
    await expect(start()).rejects.toThrow(`npx larder postgres --role ${role}`);
    await psql.query(await printSql('--role', role));
    const server = await start();
    await warmAndExpectHit(server, TITLE);
    await server.pool.query("update albums set title = 'New'");
    expect((await server.read(TITLE)).rows).toEqual([{ title: 'New' }]);
  });

  test('warns on the minor versions whose MERGE hides rows from triggers', async () => {
    const versions = ['14.1', '15.15', '15.16', '16.11', '16.12', '17.7', '17.8', '18.1', '18.2', '19.0'];
    const hasWarning = (version: string) =>
      getVersionWarning(...(version.split('.').map(Number) as [number, number]));
    expect(versions.filter(hasWarning)).toEqual(['15.15', '16.11', '17.7', '18.1']);

    class OldVersionClient extends pg.Client {
      override query(first: any, ...rest: any[]): any {
        const statement = first.replace?.("current_setting('server_version_num')", "'170007'") ?? first;
        return (super.query as any)(statement, ...rest);
      }
    }
    const server = await startWatchedServer((await createDatabase()).url, {
      pool: { Client: OldVersionClient },
    });
    expect(server.larder.warnings).toEqual([expect.stringMatching(/17\.7 hides a MERGE.*Upgrade to 17\.8/)]);
  });

  test('refuses a log of another format, and so does the SQL', async () => {
    const { url, psql } = await createInstalledDatabase();
    await psql.query('update graphql_larder.state set format = 2');
    await expect(startWatchedServer(url)).rejects.toThrow('the change log has format 2');
    await expect(psql.query(await printSql())).rejects.toThrow('another format');
  });

  test('refuses what is no pool, a bad option and a second watcher', async () => {
    const { url } = await createDatabase();
    const larder = createTestLarder();
    const { pool } = createTestPool(url);
    await expect(watchPostgres(larder, new pg.Client() as never)).rejects.toThrow(
      'or a PGlite; received Client.',
    );
    await expect(watchPostgres(larder, pool, { instal: true } as never)).rejects.toThrow(
      'unknown option "instal"',
    );
    await expect(watchPostgres(larder, pool, { lag: '100' } as never)).rejects.toThrow(
      'lag: must be an integer number of milliseconds from 0 to 2147483647; received "100"',
    );
    await expect(watchPostgres(larder, pool, { except: 'jobs' } as never)).rejects.toThrow(
      "options.except must be an array of table names, such as ['jobs', 'queue.*']; received 'jobs'.",
    );
    await watchPostgres(larder, pool, { install: true });
    await expect(watchPostgres(larder, pool)).rejects.toThrow('already watched');
  });

  test('refuses a pool whose clients lack getTransactionStatus, and leaves it usable', async () => {
    const { pool } = createTestPool((await createDatabase()).url);
    pool.on('connect', (client) => Object.assign(client, { getTransactionStatus: undefined }));
    await expect(watchPostgres(createTestLarder(), pool, { install: true })).rejects.toMatchObject({
      code: 'LARDER_CONFIG',
      message: expect.stringContaining('no getTransactionStatus(). Use a Pool from pg 8.23'),
    });
    expect((await pool.query(TITLE)).rows).toEqual([{ title: 'One' }]);
  });
});

describe('the triggers', () => {
  test('write format 1', async () => {
    const { psql } = await createInstalledDatabase(
      'create table users (id bigint primary key, email text unique, key uuid unique); create table bare (n int)',
    );
    await psql.query(
      "insert into users values (-7, 'a@example.com', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11')",
    );
    await psql.query('insert into bare values (1)');
    expect(await readLog(psql)).toEqual([
      { relation: 'public.users', keys: ['email=08168cd80dfd534a', 'id=-7', 'key=0aca198ee7979a67'] },
      { relation: 'public.bare', keys: null },
    ]);
  });

  test("let a role write that may not touch the log, and run none of that role's code", async () => {
    const role = createRoleName();
    const { psql, connect } = await createInstalledDatabase(
      `${MUSIC_SCHEMA} create role ${role} login; grant all on albums to ${role}; create schema mine authorization ${role}`,
    );
    const writer = await connect(role);
    await writer.query(`
      create function mine.concat(text, int) returns text language sql as $$ select 'replaced' $$;
      set search_path = mine, public, pg_catalog; update albums set title = 'New' where id = 1`);
    expect(await readLog(psql)).toEqual([{ relation: 'public.albums', keys: ['id=1', 'id=1'] }]);
    await expect(writer.query('table graphql_larder.changes')).rejects.toThrow('permission denied');
  });

  test.each([
    'alter table tracks rename album_id to record_id',
    'alter table tracks drop album_id',
    'alter table tracks drop constraint tracks_album_id_fkey, alter album_id type numeric',
    `alter table tracks add notes json default '"\\u0000"'`,
  ])('let writes through, and keep reads fresh, after: %s', async (migration) => {
    const { url, psql } = await createInstalledDatabase();
    await psql.query(migration);
    const server = await startWatchedServer(url, { watch: { install: false } });
    await warmAndExpectHit(server, 'select name from tracks where id = 1');
    await psql.query("update tracks set name = 'x' where id = 1");
    expect((await server.read('select name from tracks where id = 1')).rows).toEqual([{ name: 'x' }]);
  });

  test.each([
    'drop table graphql_larder.changes',
    'drop table graphql_larder.changes, graphql_larder.state',
    'drop function graphql_larder.trim_log',
    'alter table graphql_larder.changes owner to postgres',
    'revoke insert on graphql_larder.changes from %',
    'revoke all on schema graphql_larder from %',
  ])('let writes through, and nothing stale is served, after: %s', async (damage) => {
    const owner = createRoleName();
    const { url, psql } =
      await createDatabase(`create role ${owner}; grant create on schema public to ${owner};
      do $$ begin execute format('grant create on database %I to ${owner}', current_database()); end $$;
      set role ${owner}; ${MUSIC_SCHEMA} ${await printSql()} reset role`);
    const server = await startWatchedServer(url, { watch: { install: false } });
    await warmAndExpectHit(server, TITLE);
    await server.pool.query(damage.replace('%', owner));
    await server.read(TITLE);
    // Enough transactions for some of them to trim the log.
    await psql.query(
      `do $$ begin for n in 1..5000 loop update albums set title = n where id = 1; commit; end loop; end $$`,
    );
    expect((await server.read(TITLE)).rows).toEqual([{ title: '5000' }]);
  });

  test('let a write through that was waiting while the log was dropped', async () => {
    const { psql, connect } = await createInstalledDatabase();
    const [migrator, writer] = [await connect(), await connect()];
    await migrator.query('begin; drop table graphql_larder.changes');
    const write = writer.query("update albums set title = 'New' where id = 1");
    await waitUntil(
      'the write waits',
      async () => (await psql.query('select from pg_locks where not granted')).rowCount! > 0,
    );
    await migrator.query('commit');
    expect((await write).rowCount).toBe(1);
  });

  test('use no subtransaction ids', async () => {
    const { psql } = await createInstalledDatabase();
    const readNextXid = async () =>
      Number((await psql.query('select pg_current_xact_id() as xid')).rows[0].xid);
    const before = await readNextXid();
    await psql.query(
      'do $$ begin for n in 1..100 loop update albums set tracks = n where id = 1; end loop; end $$',
    );
    expect((await readNextXid()) - before).toBeLessThan(50);
  });

  test('work under a publication of all tables, trimming included', async () => {
    const { psql } = await createInstalledDatabase(
      `${MUSIC_SCHEMA} create publication everything for all tables`,
    );
    await psql.query(
      "update albums set title = 'x' where id = 1; update albums set title = 'y' where id = 2",
    );
    await psql.query('select graphql_larder.trim_log()');
    expect(await readLog(psql)).toHaveLength(1);
    expect((await psql.query("select last_xmin > '0' as moved from graphql_larder.state")).rows).toEqual([
      { moved: true },
    ]);
  });

  test('make no SERIALIZABLE transaction fail, or wait', async () => {
    const { connect } = await createInstalledDatabase();
    const clients = [await connect(), await connect()];
    for (let round = 0; round < 20; round++) {
      for (const client of clients)
        await client.query("begin isolation level serializable; set local lock_timeout = '2s'");
      for (const n of [0, 1]) {
        for (const [i, client] of clients.entries()) {
          await client.query("insert into albums values ($1, 'x')", [10 + round * 4 + n * 2 + i]);
          // A trigger does this now and then.
          if (round % 2 === 0) await client.query('select graphql_larder.trim_log()');
        }
      }
      for (const client of clients) expect((await client.query('commit')).command).toBe('COMMIT');
    }
  });

  test(
    'keep the log bounded while no app runs, and keep what an open transaction holds back',
    { timeout: 120_000 },
    async () => {
      const { psql, connect } = await createInstalledDatabase();
      const writeMany = (count: number) =>
        psql.query(
          `do $$ begin for n in 1..${count} loop insert into albums values (nextval('ids'), 'x'); commit; end loop; end $$`,
        );
      await psql.query('create sequence ids start 10');
      const slow = await connect();
      await slow.query("begin; update tracks set name = 'slow' where id = 1");
      await writeMany(RETAINED_TRANSACTIONS * 1.5);
      await slow.query('commit');
      await psql.query('select graphql_larder.trim_log()');
      expect(await readLog(psql)).toHaveLength(RETAINED_TRANSACTIONS * 1.5 + 1);
      await writeMany(RETAINED_TRANSACTIONS * 0.75);
      expect((await readLog(psql)).length).toBeLessThan(RETAINED_TRANSACTIONS * 1.6);
    },
  );
});

test('the SQL to remove leaves nothing, and a running app then reads the origin', async () => {
  const { url, psql } = await createInstalledDatabase();
  const server = await startWatchedServer(url);
  await warmAndExpectHit(server, TITLE);
  for (let i = 0; i < 2; i++) await psql.query(await printSql('--remove'));
  const left = await psql.query(
    "select tgname from pg_trigger where not tgisinternal union all select nspname from pg_namespace where nspname ~ 'larder'",
  );
  expect(left.rows).toEqual([]);
  await psql.query("update albums set title = 'New'");
  expect((await server.read(TITLE)).rows).toEqual([{ title: 'New' }]);
});

test('doctor names the tables that are not watched, and why', async () => {
  const { url, psql } = await createDatabase(`${MUSIC_SCHEMA} create unlogged table scratch (id int)`);
  const runDoctor = async (database = url) =>
    (
      await runJsonCommand('doctor', ...toRedisArgs(redis.createOptions()), '--database', database)
    ).findings.filter((each: any) => each.server === 'PostgreSQL');
  expect(await runDoctor()).toMatchObject([
    { level: 'problem', fix: expect.stringContaining('larder postgres') },
  ]);
  await psql.query(await printSql());
  await psql.query('create table added (id int); alter table tracks add unique (name)');
  expect(await runDoctor()).toMatchObject([
    { level: 'ok', message: '2 tables watched.' },
    { level: 'warning', message: expect.stringMatching(/^Not watched.*public\.added/) },
    { level: 'warning', message: expect.stringMatching(/keys have changed.*public\.tracks/) },
    { level: 'note', message: expect.stringContaining('public.scratch is unlogged') },
  ]);
  const refused = await runDoctor(url.replace('postgres@', 'nobody:hunter2@'));
  expect(refused).toMatchObject([
    { level: 'problem', message: expect.stringContaining('"nobody" does not exist') },
  ]);
  expect(JSON.stringify(refused)).not.toContain('hunter2');
});
