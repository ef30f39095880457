// Operations on a watched database. record.ts runs them on a release, and the tests on the current code.
import pg from 'pg';
import { captureRecords } from './change-log.ts';
import type { Library, Store } from './library.ts';

export const TABLES = `
  create table albums (id int primary key, title text not null);
  create table listeners (id uuid primary key, email text unique, album_id int references albums);
  insert into albums values (1, 'One'), (2, 'Two');`;

/** A write for each trigger and each type of key, and one that exceeds the limit on logged keys. */
export const STATEMENTS = [
  "update albums set title = 'New' where id = 1",
  "insert into listeners values ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'zoë@example.com', 2)",
  'delete from listeners',
  "insert into albums select n, 'Bulk' from generate_series(10, 510) n",
  'truncate listeners',
];

/** Starts a server whose field `rows` runs `sql` through a watched pool. */
export async function startServer(library: Library, store: Store, url: string, install: boolean) {
  const sentStatements: unknown[] = [];
  class Client extends pg.Client {
    override query(statement: any, ...rest: any[]): any {
      sentStatements.push(statement.text ?? statement);
      return (super.query as any)(statement, ...rest);
    }
  }
  const pool = new pg.Pool({ connectionString: url, Client });
  const larder = library.createLarder({ ...store.options, version: 'test', logger: { warn() {} } });
  await library.watchPostgres(larder, pool, { install });
  async function rows(_: unknown, { sql }: { sql: string }) {
    return JSON.stringify((await pool.query(sql)).rows);
  }
  const schema = library.createSchema({
    typeDefs: [
      library.larderTypeDefs,
      `type Query { rows(sql: String!): String @cacheControl(ttl: 600) }
       type Mutation { rows(sql: String!): String }`,
    ],
    resolvers: { Query: { rows }, Mutation: { rows } },
  });
  const yoga = library.createYoga({
    schema,
    plugins: [library.useLarder(larder)],
    maskedErrors: false,
    logging: false,
  });

  async function runSql(sql: string, operation = 'query') {
    sentStatements.length = 0;
    const response = await yoga.fetch('http://localhost/graphql', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ query: `${operation} { rows(sql: ${JSON.stringify(sql)}) }` }),
    });
    const { data, errors } = await response.json();
    if (errors) throw new Error(`${sql} failed: ${errors[0].message}`);
    return { rows: JSON.parse(data.rows), isHit: !sentStatements.includes(sql) };
  }

  return { runSql, [Symbol.asyncDispose]: () => larder.close().then(() => pool.end()) };
}

type Server = Awaited<ReturnType<typeof startServer>>;

/** Replaces the values that differ between runs: the database's id and the cursor's. */
function maskRecord(record: string) {
  return record.replace(
    /"id":"[^"]+","cursor":\{"generation":"[^"]+","xmax":\d+,"open":\[[\d,]*\]\}/,
    '"id":"database","cursor":{"generation":"generation","xmax":0,"open":[]}',
  );
}

/** Runs each of `STATEMENTS` on `client`, then a mutation. Returns what each appended to the two logs. */
export async function captureLogs({ runSql }: Server, store: Store, client: pg.Client) {
  const readTitles = () => runSql('select title from albums where id = 1');
  await readTitles();
  const logs: Record<string, { rows: unknown[]; records: string[] }> = {};
  async function captureOperation(name: string, action: () => Promise<unknown>) {
    const { xid } = (await client.query('select pg_snapshot_xmax(pg_current_snapshot()) as xid')).rows[0];
    const records = await captureRecords(store, () => action().then(readTitles));
    const { rows } = await client.query(
      'select relation, keys from graphql_larder.changes where xid >= $1 order by xid, relation',
      [xid],
    );
    logs[name] = { rows, records: records.map(maskRecord) };
  }
  for (const statement of STATEMENTS) await captureOperation(statement, () => client.query(statement));
  await captureOperation('a mutation that declares nothing', () => runSql('select 1', 'mutation'));
  return logs;
}
