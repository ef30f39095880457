import { expect, onTestFinished, test } from 'vitest';
import { startPostgres } from '../support/servers/index.ts';
import { MUSIC_SCHEMA, usePostgresServer, warmAndExpectHit, startWatchedServer } from './support.ts';

const createDatabase = usePostgresServer();

const TITLE = 'select title from albums where id = 1';

const UNUSUAL = `${MUSIC_SCHEMA}
  create table notes (id int primary key);
  alter table notes enable row level security;
  create view all_notes as select * from notes;
  create table jobs (id int);
  create unlogged table scratch (id int);
  create table events (id int) partition by range (id);
  create table events_1 partition of events for values from (0) to (10);
  create table parent (id int);
  create table child () inherits (parent);
  create materialized view totals as select count(*) from tracks;
  create sequence tickets;
  create function track_count() returns bigint stable language plpgsql as 'begin return (select count(*) from tracks); end';
  create function size(albums) returns bigint stable language sql as 'select count(*) from tracks where album_id = $1.id';
  create function double(int) returns int immutable language sql as 'select 2 * $1';
  create function has_track(int, int) returns bool stable language sql as 'select exists (select from tracks where id = $2)';
  create operator === (leftarg = int, rightarg = int, function = has_track);
  create function concat(int) returns bigint stable language sql as 'select count(*) from tracks';
  create view clock as select now();
  create function is_past(at timestamptz, clock timestamptz default now()) returns bool immutable language sql return at < clock;
  create function label(int) returns text immutable language sql return 'number';
  create function label(text) returns text stable language sql return (select min(name) from tracks);
  create function add_track_count(bigint, int) returns bigint stable language sql return track_count();
  create aggregate tally(int) (sfunc = add_track_count, stype = bigint);
  create domain track_id as int check (has_track(0, value));
  create domain track_ids as track_id[];
  create type account as (id int);
  create table accounts (value account);
  create function balance(account) returns bigint stable language sql return track_count();
  create cast (account as bigint) with function balance as implicit;
  create extension citext;
  create extension pg_trgm;`;

test.for([
  ['select * from notes', 'reads public.notes, which has row-level security'],
  ['select * from all_notes', 'reads public.notes, which has row-level security'],
  ['select * from albums where exists (select from jobs)', 'reads public.jobs, which is not watched'],
  ['with jobs as (select * from jobs) select * from jobs', 'reads public.jobs, which is not watched'],
  ['select * from scratch', 'is unlogged'],
  ['select * from events', 'partition or inheritance tree'],
  ['select * from events_1', 'partition or inheritance tree'],
  ['select * from parent', 'partition or inheritance tree'],
  ['select * from child', 'partition or inheritance tree'],
  ['select * from totals', 'is a materialized view'],
  ['select last_value from tickets', 'reads public.tickets, which is not watched'],
  ['select count(*) from pg_stat_activity', 'reads pg_catalog.pg_stat_activity, which is not watched'],
  ['select * from albums for share', 'locks rows'],
  ['select * from (select * from albums for update) a', 'locks rows'],
  ['select track_count()', 'calls track_count()'],
  ['select a.size from albums a', 'calls size()'],
  ['select 1 === 1', 'uses ==='],
  ['select 1 === any (select id from albums)', 'uses ==='],
  [
    'select abs(value) from accounts',
    'reads public.accounts, which has a column whose type has a non-immutable cast',
  ],
  ['select abs(row(1)::account)', 'casts to account'],
  ['select 1::track_id', 'casts to track_id'],
  ["select '{1}'::track_ids", 'casts to track_ids'],
  ['select tally(id) from albums', 'calls tally()'],
  ['select label(title) from albums', 'calls label()'],
  ['select label(id) from (select id::text from albums) a', 'calls label()'],
  ["select title % 'one' from albums", 'uses %'],
  ["select is_past('2020-01-01')", 'calls now()'],
  ["select age(timestamp '2020-01-01')", 'calls age()'],
  ["select 'now'::timestamp", 'relative time'],
  ["select date '2020-01-01' < ' Today '", 'relative time'],
  ['select concat(1)', 'calls concat()'],
  ['select * from clock', 'calls now()'],
  ['select random()', 'calls random()'],
  ["select nextval('tickets')", 'calls nextval()'],
  ["select current_setting('app.tenant', true)", 'calls current_setting()'],
  ['select current_user', 'reads the clock or the session'],
  ['select * from albums tablesample bernoulli (50)', 'RangeTableSample'],
  ['with added as (insert into jobs values (1) returning id) select * from added', 'writes'],
  ['update albums set tracks = tracks + 1 returning id', 'writes'],
  ['show work_mem', 'is not a SELECT'],
])('%s is never shared', async ([text, reason]) => {
  const server = await startWatchedServer((await createDatabase(UNUSUAL)).url, {
    watch: { except: ['jobs'] },
  });
  const first = await server.read(text!);
  expect(first).toMatchObject({ error: undefined, sent: 1 });
  expect(first.explained.statements).toMatchObject([
    { sql: text, outcome: 'live', reason: expect.stringContaining(reason!) },
  ]);
  expect(first.explained.fields).toMatchObject([
    { outcome: 'live', reason: expect.stringContaining(reason!) },
  ]);
  for (let i = 0; i < 2; i++) expect((await server.read(text!)).sent).toBe(1);
});

test('ordinary statements are shared, with the functions that ORMs use', async () => {
  const server = await startWatchedServer((await createDatabase(UNUSUAL)).url);
  for (const text of [
    "select coalesce(json_agg(json_build_array(id, to_jsonb(t))), '[]') from tracks t",
    'select double(id), lower(title), row_number() over (order by id) from albums',
    "select case when title ilike 'o%' then 1 end, count(*) filter (where id between 1 and 2) from albums group by rollup (1)",
    'with recursive n as (select 1 as i union all select i + 1 from n where i < 3) select * from n, generate_series(1, 2)',
    "(select id from albums) except (select unnest(array[1]) from (values ('a')) v) order by 1 limit 5",
    "select to_date('2020', 'YYYY'), to_number('1', '9'), make_timestamptz(2020, 1, 1, 0, 0, 0), quote_literal(1)",
    "select age(timestamp '2020-01-01', timestamp '2019-01-01'), to_timestamp(0), is_past('2020-01-01', '2021-01-01')",
    'select label(id), label(1), label(length(title)::int) from albums',
    'select max(id), max(title::citext), sum(id % 2) from albums',
  ]) {
    await warmAndExpectHit(server, text);
  }
});

test('SQL/JSON functions are cached on the versions that have them', async () => {
  const { url, psql } = await createDatabase();
  const server = await startWatchedServer(url);
  const version = Number((await psql.query('show server_version_num')).rows[0].server_version_num) / 10_000;
  for (const [minVersion, text] of [
    [14, "select jsonb_path_query_first(to_jsonb(a), '$.title') from albums a"],
    [16, 'select json_agg_strict(title), json_array(select name from tracks order by id) from albums'],
    [17, "select json_value(to_jsonb(a), '$.title' default 'none' on empty) from albums a"],
    [17, "select j.* from albums a, json_table(to_jsonb(a), '$' columns (name text path '$.title')) j"],
  ] as const) {
    if (version < minVersion) continue;
    await warmAndExpectHit(server, text);
    await psql.query("update albums set title = title || '*'");
    expect((await server.read(text)).rows).toEqual((await psql.query(text)).rows);
  }
});

test('beneath a guard the SQL is shared, and the guard runs for every request', async () => {
  const { url, psql } = await createDatabase();
  const server = await startWatchedServer(url);
  expect(await server.readGuarded(TITLE, [], 'ann')).toMatchObject({ rows: [{ title: 'One' }], sent: 1 });
  expect(await server.readGuarded(TITLE, [], 'bob')).toMatchObject({ rows: [{ title: 'One' }], sent: 0 });
  expect(await server.readGuarded(TITLE)).toMatchObject({ rows: null, error: 'Sign in first' });
  await psql.query("update albums set title = 'New'");
  expect(await server.readGuarded(TITLE, [], 'bob')).toMatchObject({ rows: [{ title: 'New' }], sent: 1 });
});

test('a field with no ttl, a mutation and code outside a request read the database', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  await warmAndExpectHit(server, TITLE);
  expect([(await server.readUnhinted(TITLE)).sent, (await server.mutate(TITLE)).sent]).toEqual([1, 1]);
  server.statements.length = 0;
  await server.pool.query(TITLE);
  expect(server.statements).toEqual([TITLE]);
});

test('a remembered value depends on the database, whatever its tags', async () => {
  const { url, psql } = await createDatabase();
  const { larder, pool } = await startWatchedServer(url);
  const read = () =>
    larder.remember('title', { ttl: 600, tags: ['other'] }, async () => (await pool.query(TITLE)).rows);
  await read();
  await psql.query("update albums set title = 'New'");
  expect(await read()).toEqual([{ title: 'New' }]);
});

test('a statement that fails is not cached, and its error is the same', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  for (const [text, error] of [
    ['select 1 / (id - 1) from albums', 'division by zero'],
    ['selec 1', 'syntax error at or near "selec"'],
    ['select * from absent', 'relation "absent" does not exist'],
  ]) {
    for (let i = 0; i < 2; i++) expect(await server.read(text!)).toMatchObject({ error, sent: 1 });
  }
});

test('a transaction sees its own writes, and no one else is given them', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  await warmAndExpectHit(server, TITLE);
  server.scripts.draft = async () => {
    const client = await server.pool.connect();
    // Sent without waiting, as pg allows.
    const results = await Promise.all(
      [TITLE, 'begin', "update albums set title = 'Draft'", TITLE, 'rollback', TITLE].map((text) =>
        client.query(text),
      ),
    );
    client.release();
    return results.flatMap(({ rows }) => rows.map((row) => row.title));
  };
  for (let i = 0; i < 2; i++) {
    const { rows, explained } = await server.run('draft');
    expect(rows).toEqual(['One', 'Draft', 'One']);
    expect(explained.fields[0].outcome).toBe('live');
  }
  expect((await server.read(TITLE)).rows).toEqual([{ title: 'One' }]);
});

test('what is read on a client that was put back with a transaction open is not stored', async () => {
  const server = await startWatchedServer((await createDatabase()).url, { pool: { max: 1 } });
  await server.pool.query("begin; update albums set title = 'Draft'");
  expect((await server.read(TITLE)).rows).toEqual([{ title: 'Draft' }]);
  await server.pool.query('rollback');
  expect((await server.read(TITLE)).rows).toEqual([{ title: 'One' }]);
});

test('a pool on a standby shares nothing', async () => {
  const { url, port } = await createDatabase();
  await startWatchedServer(url);
  const standby = await startPostgres({ standbyOf: port, settings: { max_prepared_transactions: 2 } });
  onTestFinished(() => standby.stop());
  const server = await startWatchedServer(url.replace(`:${port}`, `:${standby.port}`));
  for (let i = 0; i < 2; i++)
    expect(await server.read(TITLE)).toMatchObject({ rows: [{ title: 'One' }], sent: 1 });
  expect(server.larder.warnings.join()).toContain('the server is a standby');
});

test('statements that differ only in a leading or trailing comment are one entry', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  const read = (text: string) => server.readGuarded(text, [], 'ann');
  await read(TITLE);
  for (const text of [`${TITLE} /*traceparent='00-1'*/`, `/* span 2 */ ${TITLE} /* span 3 */;`])
    expect(await read(text)).toMatchObject({ rows: [{ title: 'One' }], sent: 0 });
  for (const n of [1, 2]) {
    expect((await read(`select '/* ${n} */' as text`)).rows).toEqual([{ text: `/* ${n} */` }]);
    expect((await read(`select '/*' as text, ${n} as n -- */`)).rows).toEqual([{ text: '/*', n }]);
    expect((await read(`select 1 -- /*\n + ${n} -- */`)).rows).toEqual([{ '?column?': 1 + n }]);
  }
});

test('a parameter that may be a relative time is not cached, and other values still are', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  const text = 'select $1::timestamptz[]::text as at';
  for (const value of [['now'], '{NOW()}', ['tomorrow 12:00']])
    for (let i = 0; i < 2; i++)
      expect(await server.read(text, [value])).toMatchObject({ error: undefined, sent: 1 });
  await warmAndExpectHit(server, text, [['2026-01-01']]);
  await warmAndExpectHit(server, 'select $1::text', ['snowfall']);
});

test('a result above the limit for one entry is returned, and not stored', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  server.scripts.count = async ({ viewer }) =>
    viewer ?? (await server.pool.query("select repeat('x', 1000) from generate_series(1, 9000)")).rows.length;
  for (let i = 0; i < 2; i++) expect(await server.run('count')).toMatchObject({ rows: 9000, sent: 1 });
  expect(server.larder.warnings.join()).toContain('its result exceeds 8388608 bytes');
});
