import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { startWatchedServer, usePostgresServer } from './support.ts';

const redis = setUpRedis();
const createDatabase = usePostgresServer();

/** For a longer run: `LARDER_TEST_SEED=7 LARDER_TEST_WRITES=1000 npx vitest run test/postgres/differential`. */
const SEED = Number(process.env.LARDER_TEST_SEED ?? 25);
const WRITE_COUNT = Number(process.env.LARDER_TEST_WRITES ?? 40);
const SELECT_COUNT = 120;

const SCHEMAS = ['public', 'tenant'];
const TABLES = ['a', 'b', 'c'];

/** In each table, `id`, `ref` and `code` are keys, and `n` is not. The view reads its own schema's tables. */
const SETUP = `create schema tenant;
  create table keys as select generate_series(1, 4) as id; alter table keys add primary key (id);
  ${SCHEMAS.map(
    (schema, index) => `set search_path = ${schema};
    ${TABLES.map(
      (
        table,
      ) => `create table ${table} (id int primary key, ref int references public.keys, code text, n int, unique (code, id));
      insert into ${table} values (1, 1, 'k1', ${index}), (2, 1, 'k2', 1), (3, 2, 'k2', 2);`,
    ).join('\n')}
    create view v as select a.id, b.ref, b.code, a.n + b.n as n from a join b on b.id = a.ref;`,
  ).join('\n')}
  reset search_path; analyze`;

/** Joins SQL fragments and arbitrary ones. */
function sql(strings: TemplateStringsArray, ...parts: fc.Arbitrary<unknown>[]) {
  return fc.tuple(...parts).map((values) => String.raw({ raw: strings }, ...values));
}

const pick = (...choices: string[]) => fc.constantFrom(...choices);
const key = fc.integer({ min: 1, max: 4 });
const table = pick(...TABLES);
const source = pick(...TABLES, ...TABLES, 'v', 'public.a');
/** `«…»` marks a value that becomes a parameter. */
const operand = fc.oneof(sql`${key}`, sql`«${key}»`, sql`«"${key}"»::int8`);

function createCondition(...aliases: string[]) {
  const column = sql`${pick(...aliases)}.${pick('id', 'ref')}`;
  const term = fc.oneof(
    sql`${column} = ${operand}`,
    sql`${operand} = ${column}`,
    sql`${column} = ${column}`,
    sql`${column} in (${operand}, ${operand})`,
    sql`${column} = any(«[${key}, ${key}, null]»)`,
    sql`${pick(...aliases)}.code = «"k${key}"»`,
    sql`${column} ${pick('<>', '>', 'is distinct from')} ${operand}`,
  );
  return fc.oneof(term, term, sql`${term} and ${term}`, sql`(${term} or ${term})`, sql`not (${term})`);
}

const [x, y, xy] = [createCondition('x'), createCondition('y'), createCondition('x', 'y')];
const query = fc
  .oneof(
    sql`select x.* from ${source} x where ${x}`,
    sql`select x.ref, count(*), sum(x.n) from ${source} x where ${x} group by 1`,
    sql`select x, y from ${source} x ${pick('join', 'left join', 'right join')} ${source} y on ${xy} where ${xy}`,
    sql`select x, y from ${table} x ${pick('left join', 'right join')} ${table} y on ${x} and ${y}`,
    sql`select x, y from ${source} x full join ${source} y on x.id = y.ref and ${xy} where ${xy}`,
    sql`select x, y from ${source} x ${pick('join', 'left join')} ${source} y using (ref) where ${xy}`,
    sql`select x.* from ${source} x where ${x} and ${pick('exists', 'not exists')} (select from ${source} y where ${xy})`,
    sql`select x.id, (select sum(y.n) from ${source} y where ${xy}) from ${source} x where ${x}`,
    sql`select x.* from ${source} x where x.ref ${pick('in', 'not in')} (select y.id from ${source} y where ${y})`,
    sql`select x.n from ${source} x where ${x} ${pick('union all', 'except', 'intersect')} select y.n from ${source} y where ${y}`,
    sql`with ${table} as (select * from ${source} y where ${y}) select x.* from ${source} x where ${x}`,
    sql`select x.* from (select *, rank() over (order by n) from ${source} y order by n, id limit 2) x where ${x}`,
  )
  .map((text) => `select result::text from (${text}) result order by 1`);

/** Drizzle's form for a relation, whose dependencies come from the result. */
const relationalQuery = sql`select x.id, x.ref, y.data from ${table} x left join lateral
  (select json_build_array(y.id, y.n) as data from ${table} y where y.id = x.ref and ${y} limit 1) y on true where ${x} order by x.id`;

const rowWrite = fc.oneof(
  sql`insert into ${table} values (${key}, ${fc.option(key)}, 'k${key}', ${key})
    on conflict (id) do update set ref = excluded.ref, code = excluded.code, n = excluded.n`,
  sql`insert into ${table} select id, ref, code, n + 1 from ${table} on conflict do nothing`,
  sql`update ${table} set ${pick('ref', 'n')} = ${key} where ${pick('id', 'ref')} = ${key}`,
  sql`update ${table} set code = 'k${key}' where id = ${key}`,
  sql`delete from ${table} where id = ${key}`,
);
const write = fc.oneof(
  { arbitrary: rowWrite, weight: 6 },
  sql`${rowWrite}; ${rowWrite}`,
  sql`savepoint s; ${rowWrite}; rollback to s; ${rowWrite}`,
);

function bindParameters(template: string) {
  const values: unknown[] = [];
  return { text: template.replaceAll(/«(.*?)»/g, (_, json) => `$${values.push(JSON.parse(json))}`), values };
}

test(
  'random SELECTs in two schemas equal a direct read after random writes',
  { timeout: 3000 * WRITE_COUNT },
  async () => {
    const { url, psql } = await createDatabase(SETUP);
    const larder = redis.createOptions();
    const servers = [await startWatchedServer(url, { larder }), await startWatchedServer(url, { larder })];
    const select = fc.oneof({ arbitrary: query, weight: 8 }, relationalQuery).map(bindParameters);
    const selects = await fc.sample(select, { seed: SEED, numRuns: SELECT_COUNT });
    const writes = fc.tuple(pick(...SCHEMAS), write, fc.boolean());

    let narrowedHitCount = 0;
    for (const [round, [schema, change, isOutside]] of (
      await fc.sample(writes, { seed: SEED, numRuns: WRITE_COUNT })
    ).entries()) {
      await (isOutside ? psql : servers[0]!.pool).query(
        `begin; set local search_path = ${schema}; ${change}; commit`,
      );
      const writtenTable = `${schema}.${/(?:into|update|from) (\w)/.exec(change)![1]}`;
      for (const tenant of SCHEMAS) {
        const server = servers[round % 2]!;
        server.scripts.read = async () => {
          const client = await server.pool.connect();
          await client.query(`set search_path = ${tenant}`);
          const results = [];
          for (const { text, values } of selects) results.push((await client.query(text, values)).rows);
          client.release();
          return results;
        };
        const { rows, error, explained } = await server.runGuarded('read');
        expect(error).toBeUndefined();
        await psql.query(`set search_path = ${tenant}`);
        for (const [index, { text, values }] of selects.entries()) {
          const description = `${schema}: ${change}\n${tenant}: ${text} ${JSON.stringify(values)}`;
          expect(rows[index], description).toEqual((await psql.query(text, values)).rows);
        }
        expect(explained.statements.filter(({ outcome }: any) => outcome === 'live')).toEqual([]);
        narrowedHitCount += explained.statements.filter(
          ({ outcome, tables }: any) => outcome !== 'miss' && tables.includes(writtenTable),
        ).length;
      }
    }
    // Hits on a table that had just been written show that the comparison covers key narrowing.
    expect(narrowedHitCount).toBeGreaterThan(WRITE_COUNT);
  },
);
