import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { usePostgresServer, startWatchedServer } from './support.ts';

const createDatabase = usePostgresServer();

const TABLES = ['a', 'b', 'c'];
const SETUP = `create schema other; create table keys as select generate_series(1, 4) as id; alter table keys add primary key (id);
  ${[...TABLES, 'other.a']
    .map(
      (name) => `create table ${name} (id int primary key, ref int references keys, n int);
  insert into ${name} values (1, 1, 0), (2, 1, 0), (3, 2, 0);`,
    )
    .join('\n')}
  create view joined as select x.ref, y.n from a x left join lateral (select y.n from b y where y.id = x.ref) y on true;
  analyze`;

async function createFixture() {
  const { url, psql } = await createDatabase(SETUP);
  const server = await startWatchedServer(url);
  /** The lookup of one statement. A guard keeps the field live, so every request makes one. */
  const read = (text: string, values: unknown[] = []) => server.readGuarded(text, values, 'ann');
  return { psql, read };
}

test('a write spares the statements whose conditions rule its rows out', async () => {
  const { psql, read } = await createFixture();
  const statements: [string, unknown[]?][] = [
    ['select * from b where ref = 1'],
    ['select * from public.b where (1 = 1 and $1 = public.b.ref)', [1]],
    ['select * from b x where x.ref in ($1, $2::int) and n = 0', [1, '3']],
    ['select * from b where id = any($1::int[])', [[1, 2, null]]],
    ['select * from a join b on b.ref = a.id where a.id = $1', [1]],
    ['select * from a left join b on a.id = b.ref where a.id = $1', [1]],
    ['select (select count(*) from b where b.ref = a.id) from a where a.id = 1'],
    [
      'select * from a, lateral (select * from (select * from b x where x.ref = a.id limit 1) x) x where a.id = 1',
    ],
    ['select id from b where id = 1 union select id from b where ref = 4'],
  ];
  for (const [text, values] of statements) await read(text, values);
  await psql.query('update b set n = 1 where id = 3');
  for (const [text, values] of statements)
    expect(await read(text, values), text).toMatchObject({ error: undefined, sent: 0 });
});

test('a condition that only looks as if it ruled a row out does not', async () => {
  const { psql, read } = await createFixture();
  const statements = [
    'select n from b where id = 1 or ref = 2',
    'select n from b where not (id = 1)',
    'select n from b where id not in (1)',
    'select n from b where (id = 1) is false',
    'select n from b where id = 1 + 2',
    "select n from b where id = '2.6'::numeric::int",
    'select b.n from b left join a on b.id = 1',
    'select b.n from a full join b on b.id = a.id and b.id = 1',
    'select b.n from b left join a on a.id = 1 and b.id = a.id',
    'select x.n from b x (ref, id) where x.id = 2',
    'select (select 1 from a where b.id = 1 limit 1), n from b',
    'select (select sum(n) from b where b.ref <> 9) from b where b.id = 1',
    'select (select (select sum(n) from b where b.id = a.id) from (select 3 as id) a) from a where a.id = 1',
    'select (select x.s from a, (select sum(n) s from b where b.id = a.id) x where a.id = 1) from a',
    'select (select (select sum(n) from b where b.id = public.a.id) from other.a where other.a.id = 1) from public.a',
    'with b as (select 1 as id, n from b) select n from b where id = 1',
    'with a as (select 3 as id, 1 as ref) select b.n from a join b on b.id = a.id where a.ref = 1',
    'select n from b where id = 1 union all select n from b',
    'select (select sum(b.n) from c join keys using (id) as j join b on b.id = j.id) from a j where j.id = 1',
  ];
  for (const text of statements) await read(text);
  const before = await Promise.all(statements.map(async (text) => (await read(text)).rows));
  await psql.query('update b set n = 1 where id = 3');
  for (const [i, text] of statements.entries()) {
    const { rows } = await psql.query(text);
    expect(rows, text).not.toEqual(before[i]);
    expect((await read(text)).rows, text).toEqual(rows);
  }
});

test('random joins and subqueries stay right under random writes', { timeout: 120_000 }, async () => {
  const { psql, read } = await createFixture();
  const key = fc.integer({ min: 1, max: 4 });
  const table = fc.constantFrom(...TABLES);
  const column = (aliases: string[]) =>
    fc.tuple(fc.constantFrom(...aliases), fc.constantFrom('id', 'ref')).map((parts) => parts.join('.'));
  const condition = (aliases: string[]) => {
    const term = fc.oneof(
      fc.tuple(column(aliases), key).map((sides) => sides.join(' = ')),
      fc.tuple(column(aliases), column(aliases)).map((sides) => sides.join(' = ')),
      fc.tuple(column(aliases), key, key).map(([name, ...keys]) => `${name} in (${keys.join()})`),
      column(aliases).map((name) => `(${name} = 1 or ${name} is null)`),
    );
    return fc.array(term, { minLength: 1, maxLength: 2 }).map((terms) => terms.join(' and '));
  };
  const join = fc.constantFrom('join', 'left join', 'right join');
  const statement = fc
    .tuple(
      table,
      table,
      table,
      table,
      join,
      join,
      condition(['x', 'y']),
      condition(['x', 'y', 'z']),
      condition(['x', 'y', 'z']),
      condition(['s', 'y']),
    )
    .map(
      ([x, y, z, s, first, second, on, nextOn, where, inner]) =>
        `select concat(x, y, z, (select string_agg(s::text, '' order by s.id) from ${s} s where ${inner})) as row
       from ${x} x ${first} ${y} y on ${on} ${second} ${z} z on ${nextOn} where ${where} order by 1`,
    );
  const write = fc
    .tuple(table, key, fc.option(key), fc.nat(3))
    .map(([name, id, ref, n]) =>
      n === 0
        ? `delete from ${name} where id = ${id}`
        : `insert into ${name} values (${id}, ${ref}, ${n}) on conflict (id) do update set ref = excluded.ref, n = excluded.n`,
    );

  const statements = await fc.sample(statement, { seed: 15, numRuns: 60 });
  let hits = 0;
  for (const change of await fc.sample(write, { seed: 16, numRuns: 25 })) {
    await psql.query(change);
    const answers = await Promise.all(statements.map((text) => read(text)));
    for (const [i, { rows, explained }] of answers.entries()) {
      expect(rows, `${change}; ${statements[i]}`).toEqual((await psql.query(statements[i]!)).rows);
      const [{ outcome, tables }] = explained.statements;
      if (outcome === 'memory' && tables.includes(`public.${/(?:from|into) (\w)/.exec(change)![1]}`)) hits++;
    }
  }
  // These are hits on a table that had just been written.
  expect(hits).toBeGreaterThan(100);
});

describe('a tree of lateral joins, as Drizzle writes them', () => {
  const one = (where = 'y.id = x.ref') =>
    `left join lateral (select json_build_array(y.id, y.n) as data from (select * from b y where ${where} limit 1) y) y on true`;
  const TREE = `select w.id, x.data from a w left join lateral (
    select coalesce(json_agg(json_build_array(x.id, x.ref, y.data) order by x.id), '[]'::json) as data
    from (select * from c x where x.ref = w.id) x ${one('y.id = x.id')}) x on true where w.n = 0 order by w.id limit 1`;

  test('depends on the rows that its result shows were joined, or could have been', async () => {
    const { psql, read } = await createFixture();
    await read(TREE);
    for (const [write, sent] of [
      ['update b set n = 1 where id = 3', 0],
      ['update c set n = 1 where id = 3', 0],
      ['update b set n = 1 where id = 2', 1],
      ['delete from b where id = 2', 1],
      ['insert into b values (2, 1, 5)', 1],
      ['update c set ref = 1 where id = 3', 1],
      ['update b set n = 2 where id = 3', 1],
    ] as const) {
      await psql.query(write);
      expect(await read(TREE), write).toMatchObject({ rows: (await psql.query(TREE)).rows, sent });
    }
  });

  test('depends on whole tables if a join decides which rows the result has', async () => {
    const { psql, read } = await createFixture();
    const n = '(y.data ->> 1)::int';
    const many =
      'left join lateral (select json_build_array(y.id) as data from b y where y.ref = x.id and y.n = 0) y on true';
    const statements = [
      `select x.ref, y.data from a x ${one()} where ${n} = 1`,
      `select x.ref, y.data from a x ${one()} where data ->> 1 = '1'`,
      `select x.ref, y.data from a x ${one()} order by ${n} desc, x.id limit 1`,
      `select x.ref, y.n from a x left join lateral (select -y.n as n from b y where y.id = x.ref) y on true order by 2, 1 limit 1`,
      `select x.ref, max(${n}) over () from a x ${one()} order by x.id limit 1`,
      `select y.data from a x ${one()} order by x.id`,
      `select x.id, y.data from a x ${one('y.id = x.id and false or y.n = 1')} where x.id = 3`,
      `select x.ref, y.data from a x ${one('y.id = x.ref and y.n = 1').replace('left ', '')}`,
      `select x.ref, y.data from a x ${one().replace('on true', `on ${n} = 1`)} where y.data is not null`,
      `select x.id, y.data from a x ${many} order by x.id offset 2`,
      `select x.ref, z.n from a x ${one()} left join lateral (select ${n} as n) z on true order by z.n desc, x.id limit 1`,
      `select x.ref from (select x.ref, y.data from a x ${one()}) x where x.data ->> 1 = '1'`,
      'select * from joined j where j.n = 1',
    ];
    const before = [];
    for (const text of statements) before.push((await read(text)).rows);
    await psql.query('update b set n = 1 where id = 2');
    for (const [i, text] of statements.entries()) {
      const { rows } = await psql.query(text);
      expect(rows, text).not.toEqual(before[i]);
      expect((await read(text)).rows, text).toEqual(rows);
    }
  });
});
