import { setTimeout as sleep } from 'node:timers/promises';
import { one } from 'graphql-larder';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CATALOG_CHECK_INTERVAL_MS, MAX_ROWS } from '../../src/postgres/log/follower.ts';
import { createInstallSql } from '../../src/postgres/log/objects.ts';
import { setUpRedis } from '../support/harness.ts';
import { startProxy, waitUntil } from '../support/servers/index.ts';
import { MUSIC_SCHEMA, usePostgresServer, warmAndExpectHit, startWatchedServer } from './support.ts';
import type { WatchedServer } from './support.ts';

const redis = setUpRedis();
const createDatabase = usePostgresServer();

const OF_ALBUM = 'select name from tracks where album_id = $1 order by id';
const TITLE = 'select title from albums where id = $1';

async function startTwoInstances(setup?: string, watch = {}) {
  const database = await createDatabase(setup);
  const larder = redis.createOptions();
  const open = () => startWatchedServer(database.url, { larder, watch });
  return { ...database, larder, open, a: await open(), b: await open() };
}

function collectRecords(server: WatchedServer) {
  const records: unknown[] = [];
  server.larder.on((event) => event.type === 'change' && records.push(event.changes));
  return records;
}

describe('a write from another connection shows in the next request, and spares other keys', () => {
  test.each([
    ["insert into tracks values (4, 1, 'd')", 'abd'],
    ["update tracks set name = 'x' where id = 2", 'ax'],
    ['update tracks set album_id = null where id = 1', 'b'],
    ['delete from tracks where id = 1', 'b'],
    ['delete from albums where id = 1', ''],
    ["insert into tracks values (1, 1, 'x') on conflict (id) do update set name = excluded.name", 'xb'],
    [
      "with gone as (delete from tracks where id = 1 returning *) insert into tracks select 9, 1, 'z' from gone",
      'bz',
    ],
    [
      "begin; savepoint s; delete from tracks; rollback to s; savepoint t; update tracks set name = 'x' where id = 1; commit",
      'xb',
    ],
    ["set session_replication_role = replica; update tracks set name = 'x' where id = 1", 'xb'],
    ["update first_album set name = 'x' where id = 1", 'xb'],
  ])('%s', async (write, names) => {
    const { a, b, psql } = await startTwoInstances(
      `${MUSIC_SCHEMA} create view first_album as select * from tracks where album_id = 1`,
    );
    for (const server of [a, b]) for (const id of [1, 2]) await warmAndExpectHit(server, OF_ALBUM, [id]);
    await psql.query(write);
    for (const server of [a, b]) {
      expect((await server.read(OF_ALBUM, [1])).rows.map((row: any) => row.name).join('')).toBe(names);
      expect(await server.read(OF_ALBUM, [2])).toMatchObject({ rows: [{ name: 'c' }], sent: 0 });
    }
  });
});

test("a row that moves shows in both groups, and so does a trigger's write and a TRUNCATE", async () => {
  const { a, psql } = await startTwoInstances(`${MUSIC_SCHEMA}
    create function touch() returns trigger language plpgsql as
      $$ begin update albums set title = title || '*' where id = new.album_id; return null; end $$;
    create trigger touch after update on tracks for each row execute function touch()`);
  for (const id of [1, 2]) await warmAndExpectHit(a, OF_ALBUM, [id]);
  await warmAndExpectHit(a, TITLE, [2]);
  await psql.query('update tracks set album_id = 2 where id = 1');
  expect((await a.read(OF_ALBUM, [1])).rows).toEqual([{ name: 'b' }]);
  expect((await a.read(OF_ALBUM, [2])).rows).toEqual([{ name: 'a' }, { name: 'c' }]);
  expect((await a.read(TITLE, [2])).rows).toEqual([{ title: 'Two*' }]);
  await psql.query('truncate tracks');
  expect((await a.read(OF_ALBUM, [2])).rows).toEqual([]);
});

test('a statement that changes no row, and a transaction that is rolled back, invalidate nothing', async () => {
  const { a, psql } = await startTwoInstances();
  await warmAndExpectHit(a, 'select count(*) from tracks');
  await psql.query('delete from tracks where id = 99');
  await psql.query('begin; delete from tracks; rollback');
  expect((await a.read('select count(*) from tracks')).explained.fields[0].outcome).toBe('memory');
});

test('a view depends on the tables behind it', async () => {
  const { a, psql } = await startTwoInstances(`${MUSIC_SCHEMA}
    create view listing as select t.name, a.title from tracks t join albums a on a.id = t.album_id;
    create view titles as select distinct title from listing`);
  await warmAndExpectHit(a, 'select * from titles order by 1');
  await psql.query('delete from tracks where id = 3');
  const { rows, explained } = await a.read('select * from titles order by 1');
  expect(rows).toEqual([{ title: 'One' }]);
  expect(explained.statements).toMatchObject([
    { tables: ['public.albums', 'public.tracks'], outcome: 'miss' },
  ]);
});

test.each([
  ['commit', 'commit'],
  ['prepare transaction', "commit prepared 'late'"],
])('a transaction that began first and ends last (%s) is not skipped', async (kind, end) => {
  const { a, b, psql, connect } = await startTwoInstances();
  const slow = await connect();
  await slow.query("begin; update albums set title = 'Late' where id = 1");
  if (kind !== 'commit') await slow.query("prepare transaction 'late'");
  await psql.query("update albums set title = 'Early' where id = 2");
  for (const server of [a, b]) expect(await warmAndExpectHit(server, TITLE, [1])).toEqual([{ title: 'One' }]);
  await warmAndExpectHit(a, TITLE, [2]);
  await slow.query(end);
  for (const server of [b, a]) expect((await server.read(TITLE, [1])).rows).toEqual([{ title: 'Late' }]);
  expect((await a.read(TITLE, [2])).sent).toBe(0);
});

describe('a key that is spelt in another way than the database spells it', () => {
  const UUID = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11';
  test.each([
    ['int', '7', '007'],
    ['int', '7', ' +7 '],
    ['bigint', '9007199254740993', '9007199254740993'],
    ['uuid', UUID, UUID.toUpperCase()],
    ['uuid', UUID, `{${UUID.replaceAll('-', '')}}`],
    ['text', "Zoë's ☃\\", "Zoë's ☃\\"],
    ['text', 'x'.repeat(2000), 'x'.repeat(2000)],
    ['numeric', '1.50', '1.5'],
    ['char(5)', 'ab', 'ab  '],
    ['text collate blind', 'Ann', 'aNN'],
    ['timestamptz', '2020-01-01 12:00+00', '2020-01-01 13:00+01'],
  ])('%s (%#)', async (type, stored, parameter) => {
    const { url, psql } = await createDatabase(`
      create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
      create table things (key ${type} primary key)`);
    const server = await startWatchedServer(url);
    const count = 'select count(*)::int as n from things where key = $1';
    expect(await warmAndExpectHit(server, count, [parameter])).toEqual([{ n: 0 }]);
    await psql.query('insert into things values ($1)', [stored]);
    expect((await server.read(count, [parameter])).rows).toEqual([{ n: 1 }]);
  });
});

test('text and UUID keys reach neither the log table nor the tags', async () => {
  const { a, psql } = await startTwoInstances(
    'create table sessions (token text primary key, id uuid unique)',
  );
  const records = collectRecords(a);
  const id = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11';
  await warmAndExpectHit(a, 'select 1 from sessions where token = $1', ['opensesame']);
  await psql.query("insert into sessions values ('opensesame', $1)", [id]);
  const { rows, explained } = await a.read('select 1 from sessions where token = $1', ['opensesame']);
  expect(rows).toHaveLength(1);
  const logged = JSON.stringify([
    records,
    explained,
    (await psql.query('table graphql_larder.changes')).rows,
  ]);
  expect(logged).toMatch(/token=[\da-f]{16}/);
  expect(logged).not.toMatch(/opensesame|a0eebc99/);
});

test.each([
  ['statement', "insert into tracks select n, 1, 'n' from generate_series(10, 5009) n"],
  [
    'transaction',
    "do $$ begin for n in 10..5009 loop insert into tracks values (n, 1, 'n'); end loop; end $$",
  ],
])('a large %s logs one row, for its whole table and no other', async (_, write) => {
  const { a, psql } = await startTwoInstances();
  await warmAndExpectHit(a, OF_ALBUM, [1]);
  await warmAndExpectHit(a, TITLE, [1]);
  await psql.query(write);
  expect((await psql.query('select relation, keys from graphql_larder.changes')).rows).toEqual([
    { relation: 'public.tracks', keys: null },
  ]);
  expect((await a.read(OF_ALBUM, [1])).rows).toHaveLength(5002);
  expect((await a.read(TITLE, [1])).sent).toBe(0);
});

describe('the cursor', () => {
  test('lets a write be logged once, however many instances see it', async () => {
    const { a, b, open, psql } = await startTwoInstances();
    const servers = [a, b, await open(), await open()];
    for (const server of servers) await server.read(TITLE, [1]);
    const records = collectRecords(a);
    for (let i = 0; i < 10; i++) {
      await psql.query('update albums set title = $1 where id = 1', [`Take ${i}`]);
      const answers = await Promise.all(servers.map((server) => server.read(TITLE, [1])));
      expect(answers.map(({ rows }) => rows[0].title)).toEqual(servers.map(() => `Take ${i}`));
    }
    expect(records).toHaveLength(10);
  });

  test('lets a new instance keep the entries, and see what was written while none ran', async () => {
    const { a, b, open, psql } = await startTwoInstances();
    for (const id of [1, 2]) await warmAndExpectHit(a, TITLE, [id]);
    await Promise.all([a.larder.close(), b.larder.close()]);
    await psql.query("update albums set title = 'New' where id = 1");
    const next = await open();
    expect((await next.read(TITLE, [1])).rows).toEqual([{ title: 'New' }]);
    expect((await next.read(TITLE, [2])).sent).toBe(0);
  });

  test('lets two apps share one log table', async () => {
    const { a, url, psql } = await startTwoInstances();
    const other = await startWatchedServer(url, { larder: redis.createOptions() });
    for (const server of [a, other]) await warmAndExpectHit(server, TITLE, [1]);
    await psql.query("update albums set title = 'New' where id = 1");
    for (const server of [a, other]) expect((await server.read(TITLE, [1])).rows).toEqual([{ title: 'New' }]);
  });

  const manyWrites = `do $$ begin for n in 0..${MAX_ROWS} loop
    update albums set tracks = n where id = 2; commit; end loop; end $$`;

  test('is given up after more writes than one read takes', async () => {
    const { a, psql } = await startTwoInstances();
    await warmAndExpectHit(a, TITLE, [1]);
    await psql.query(manyWrites);
    await psql.query("update albums set title = 'New' where id = 1");
    expect((await a.read(TITLE, [1])).rows).toEqual([{ title: 'New' }]);
  });

  test("of an idle instance gives way to a busy one's, and nothing is lost", async () => {
    const { a, b, psql } = await startTwoInstances();
    for (const server of [a, b]) await warmAndExpectHit(server, TITLE, [1]);
    for (let half = 0; half < 2; half++) {
      await psql.query(manyWrites.replace(`${MAX_ROWS}`, `${MAX_ROWS * 0.6}`));
      await a.read(TITLE, [2]);
    }
    expect((await b.read(TITLE, [1])).sent).toBe(0);
  });

  test('is given up when the log has been trimmed past it', async () => {
    const { a, psql } = await startTwoInstances();
    await warmAndExpectHit(a, TITLE, [1]);
    await psql.query("update albums set title = 'New' where id = 1");
    await psql.query(
      'do $$ begin for n in 0..21000 loop perform pg_current_xact_id(); commit; end loop; end $$',
    );
    for (let i = 0; i < 2; i++) await psql.query('select graphql_larder.trim_log()');
    expect((await psql.query('table graphql_larder.changes')).rows).toEqual([]);
    expect((await a.read(TITLE, [1])).rows).toEqual([{ title: 'New' }]);
    await warmAndExpectHit(a, TITLE, [1]);
  });

  test("ignores the rows and the horizon that a dump brought from another server's future", async () => {
    // A full restore copies the rows before it creates the triggers.
    const { a, psql } = await startTwoInstances(`${MUSIC_SCHEMA} ${createInstallSql([], [])}
      drop trigger discard_copied_insert on graphql_larder.changes;
      insert into graphql_larder.changes values ('900000000', 'public.albums', null);
      update graphql_larder.state set horizon = '800000000', last_xmin = '800000000'`);
    await warmAndExpectHit(a, TITLE, [1]);
    await psql.query("update albums set title = 'New' where id = 2");
    expect((await a.read(TITLE, [1])).sent).toBe(0);
  });
});

describe('a migration', () => {
  const NAMES = 'select name from names order by 1';
  const SETUP = `${MUSIC_SCHEMA} create view names as select name from tracks`;

  test('from another connection shows within a second', async () => {
    const migrations = [
      'create or replace view names as select title as name from albums',
      'create or replace view names as select name from tracks',
      "alter table tracks disable trigger user; update tracks set name = 'unseen'; alter table tracks enable always trigger graphql_larder_insert, enable always trigger graphql_larder_update, enable always trigger graphql_larder_delete, enable always trigger graphql_larder_truncate",
      'drop view names; alter table tracks alter name type text using upper(name); create view names as select name from tracks',
    ];
    const { a, b, psql } = await startTwoInstances(SETUP);
    for (const migration of migrations) {
      const before = await warmAndExpectHit(a, NAMES);
      await psql.query(migration);
      await sleep(CATALOG_CHECK_INTERVAL_MS);
      const { rows } = await psql.query(NAMES);
      expect(rows).not.toEqual(before);
      for (const server of [b, a]) expect((await server.read(NAMES)).rows).toEqual(rows);
    }
  });

  test('through the pool shows at once on that instance, and then on the others', async () => {
    const { a, b } = await startTwoInstances(SETUP);
    for (const server of [a, b]) await warmAndExpectHit(server, NAMES);
    const client = await a.pool.connect();
    await client.query('begin');
    await client.query('create or replace view names as select title as name from albums');
    await a.read(TITLE, [1]);
    await client.query('commit');
    client.release();
    for (const server of [a, b])
      expect((await server.read(NAMES)).rows).toEqual([{ name: 'One' }, { name: 'Two' }]);
  });

  test('that makes a table anew leaves it unwatched, and so uncached', async () => {
    const { a, psql } = await startTwoInstances();
    await warmAndExpectHit(a, OF_ALBUM, [1]);
    await a.pool.query(
      'drop table tracks; create table tracks (id int primary key, album_id int, name text)',
    );
    expect((await a.read(OF_ALBUM, [1])).rows).toEqual([]);
    await psql.query("insert into tracks values (1, 1, 'new')");
    expect((await a.read(OF_ALBUM, [1])).rows).toEqual([{ name: 'new' }]);
  });

  test('is not what a temporary table, VACUUM or ANALYZE counts as', async () => {
    const { a, psql } = await startTwoInstances();
    await warmAndExpectHit(a, TITLE, [1]);
    await psql.query('create temp table scratch (id int primary key)');
    await psql.query('vacuum analyze');
    await sleep(CATALOG_CHECK_INTERVAL_MS);
    expect((await a.read(TITLE, [1])).sent).toBe(0);
  });
});

describe('the barrier', () => {
  test('is shared by concurrent requests', async () => {
    const { a } = await startTwoInstances();
    await warmAndExpectHit(a, TITLE, [1]);
    a.logReads.length = 0;
    await Promise.all(Array.from({ length: 50 }, () => a.read(TITLE, [1])));
    expect(a.logReads.length).toBeGreaterThan(0);
    expect(a.logReads.length).toBeLessThan(10);
  });

  test('needs no client of the pool', async () => {
    const { url } = await createDatabase();
    const server = await startWatchedServer(url, { pool: { max: 1 } });
    await warmAndExpectHit(server, TITLE, [1]);
    const client = await server.pool.connect();
    expect((await server.read(TITLE, [1])).rows).toEqual([{ title: 'One' }]);
    client.release();
  });

  test('sends requests to the origin while the log cannot be read', async () => {
    const { url, psql, connect } = await createDatabase();
    const server = await startWatchedServer(url, { larder: { deadline: 300 } });
    await waitUntil('it is cached', async () => (await server.read(TITLE, [1])).sent === 0);
    await psql.query("update albums set title = 'New' where id = 1");
    const locker = await connect();
    await locker.query('begin; lock graphql_larder.state');
    for (let i = 0; i < 2; i++)
      expect(await server.read(TITLE, [1])).toMatchObject({ rows: [{ title: 'New' }], sent: 1 });
    expect(server.larder.warnings.join()).toContain("PostgreSQL's change log cannot be read");
    await locker.query('rollback');
    await waitUntil('it is cached', async () => (await server.read(TITLE, [1])).sent === 0);
    expect((await server.read(TITLE, [1])).rows).toEqual([{ title: 'New' }]);
  });

  test('serves nothing while the database cannot be reached', async () => {
    const { url, port } = await createDatabase();
    const proxy = await startProxy(port);
    onTestFinished(() => proxy.stop());
    const server = await startWatchedServer(proxy.getProxiedUrl(url));
    await warmAndExpectHit(server, TITLE, [1]);
    proxy.disconnect();
    expect(await server.read(TITLE, [1])).toMatchObject({ rows: null, error: expect.any(String) });
  });
});

describe('with `lag`', () => {
  test('requests reuse a read of the log for that long', async () => {
    const { a, psql } = await startTwoInstances(MUSIC_SCHEMA, { lag: 1500 });
    await warmAndExpectHit(a, TITLE, [1]);
    await psql.query("update albums set title = 'New' where id = 1");
    a.logReads.length = 0;
    expect((await a.read(TITLE, [1])).rows).toEqual([{ title: 'One' }]);
    expect(a.logReads).toEqual([]);
    await sleep(1500);
    expect((await a.read(TITLE, [1])).rows).toEqual([{ title: 'New' }]);
  });

  test('a mutation still shows at once everywhere, and a write through the pool on its own instance', async () => {
    const { a, b } = await startTwoInstances(MUSIC_SCHEMA, { lag: 60_000 });
    for (const server of [a, b]) await warmAndExpectHit(server, TITLE, [1]);
    await a.mutate("update albums set title = 'Mutated' where id = 1");
    expect(await warmAndExpectHit(b, TITLE, [1])).toEqual([{ title: 'Mutated' }]);
    await b.pool.query("update albums set title = 'Handled' where id = 1");
    expect((await b.read(TITLE, [1])).rows).toEqual([{ title: 'Handled' }]);
  });
});

test('an undeclared mutation spares what the database vouches for, and nothing else', async () => {
  const { url } = await createDatabase();
  let rate = 1;
  const load = (ids: readonly number[]) => ids.map((id) => ({ id, rate }));
  const loadWithSql = async (ids: readonly number[]): Promise<any[]> =>
    (await server.pool.query('select id from albums where id = any($1)', [ids])).rows.map((row) => ({
      ...row,
      rate,
    }));
  const server = await startWatchedServer(url, {
    larder: {
      loaders: {
        rate: one({ type: 'Rate', ttl: 600, load }),
        joined: one({ type: 'Rate', ttl: 600, load: loadWithSql }),
      },
    },
  });
  Object.assign(server.scripts, {
    row: ({ loaders }: any) => loaders.rate.load(1),
    joinedRow: ({ loaders }: any) => loaders.joined.load(1),
    variable: () => rate,
    remembered: () => server.larder.remember('rate', { ttl: 600, tags: ['rates'] }, () => rate),
    raise: () => ++rate,
  });
  const readAll = async () => [
    (await server.run('row')).rows.rate,
    (await server.run('joinedRow')).rows.rate,
    (await server.run('variable')).rows,
    (await server.run('remembered')).rows,
  ];
  expect(await readAll()).toEqual([1, 1, 1, 1]);
  await warmAndExpectHit(server, TITLE, [1]);
  await server.run('raise', 'mutation');
  expect(await readAll()).toEqual([2, 2, 2, 2]);
  expect((await server.read(TITLE, [1])).sent).toBe(0);
});
