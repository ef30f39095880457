import pg from 'pg';
import { expect, test } from 'vitest';
import { createLatch } from '../support/harness.ts';
import { usePostgresServer, createTestPool, warmAndExpectHit, startWatchedServer } from './support.ts';

const createDatabase = usePostgresServer();

const TITLE = 'select title from albums where id = 1';

const TYPES = `select 1 as a, 2::int8 as big, 1.50 as exact, '2020-01-02 03:04:05+00'::timestamptz as at, '1 day'::interval as span,
  '\\x00ff'::bytea as bytes, '{"a": [1]}'::jsonb as doc, array['x', null] as list, null as nothing, '-0'::float8 as zero,
  E'\\uFEFFmarked' as mark, 3 as a, 4 as "__proto__", $1::text as given from albums`;

const suffixParsers = { getTypeParser: () => (text: string) => `${text}!` };

const CALLS: Record<string, (db: any) => Promise<any>> = {
  text: (db) => db.query(TYPES, ['v']),
  config: (db) => db.query({ text: TYPES, values: [new Date(0)] }),
  arrays: (db) => db.query({ text: TYPES, rowMode: 'array' }, [Buffer.from('v')]),
  types: (db) => db.query({ text: TYPES, types: suffixParsers }, ['v']),
  named: (db) => db.query({ name: 'prepared', text: TYPES, values: [['a', 'b']] }),
  callback: (db) =>
    new Promise((resolve) => db.query(TYPES, ['v'], (_: unknown, result: unknown) => resolve(result))),
  inherited: (db) => db.query(Object.create({ text: TYPES, values: [{ a: 1 }] })),
};

test.each(['pool', 'client'])(
  'a hit from the %s is what pg would have returned, in every form of call',
  async (route) => {
    const { url } = await createDatabase();
    const prepare = (pool: pg.Pool) => pool.on('connect', (client) => client.setTypeParser(20, BigInt));
    const server = await startWatchedServer(url, { prepare });
    const plain = prepare(createTestPool(url).pool);
    const getComparableResult = ({ command, rowCount, oid, rows, fields }: pg.QueryResult) => ({
      command,
      rowCount,
      oid,
      rows,
      fields: fields.map((field) => ({ ...field })),
    });

    for (const [name, call] of Object.entries(CALLS)) {
      const results: unknown[] = [];
      server.scripts[name] = async ({ viewer }) => {
        const client = route === 'client' ? await server.pool.connect() : undefined;
        const result = await call(client ?? server.pool);
        client?.release();
        results.push(getComparableResult(result));
        return viewer;
      };
      await server.run(name);
      expect((await server.run(name)).sent, name).toBe(0);
      const expected = getComparableResult(await call(plain));
      expect(results, name).toStrictEqual([expected, expected]);
    }
  },
);

test.each(['pool', 'client'])('a named statement can be run by name on the %s after a hit', async (route) => {
  const server = await startWatchedServer((await createDatabase()).url, { pool: { max: 1 } });
  const text = 'select title from albums where id = $1';
  let id = 1;
  server.scripts.named = async ({ viewer }) => {
    const client = route === 'client' ? await server.pool.connect() : undefined;
    await (client ?? server.pool).query({ name: `title-${id}`, text, values: [1] });
    const { rows } = await (client ?? server.pool).query({
      name: `title-${id}`,
      values: [id++],
    } as pg.QueryConfig);
    client?.release();
    return viewer ?? rows;
  };
  for (const title of ['One', 'Two']) expect((await server.run('named')).rows).toEqual([{ title }]);
});

test('a pool with binary results returns what pg returns', async () => {
  const { url } = await createDatabase();
  const pool = { binary: true } as pg.PoolConfig;
  const server = await startWatchedServer(url, { pool });
  const text = 'select id, title from albums where id = $1';
  const { rows } = await createTestPool(url, pool).pool.query(text, [1]);
  for (let i = 0; i < 2; i++) expect(await server.read(text, [1])).toMatchObject({ rows, sent: 1 });
});

test('a caller that edits its result or its values changes nothing for the next', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  server.scripts.edit = async ({ viewer }) => {
    const values = [1];
    const pending = server.pool.query('select title from albums where id = $1', values);
    values[0] = 2;
    const { rows } = await pending;
    rows[0].title += '!';
    return viewer ?? rows;
  };
  for (let i = 0; i < 3; i++) expect((await server.run('edit')).rows).toEqual([{ title: 'One!' }]);
});

test('a value that only pg can spell is not part of a key', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  let id = 0;
  server.scripts.custom = async ({ viewer }) =>
    viewer ??
    (await server.pool.query('select title from albums where id = $1', [{ toPostgres: () => ++id }])).rows;
  expect([(await server.run('custom')).rows, (await server.run('custom')).rows]).toEqual([
    [{ title: 'One' }],
    [{ title: 'Two' }],
  ]);
});

test('a submitted query runs as it is, and keeps its field live', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  server.scripts.stream = async () => {
    const client = await server.pool.connect();
    const rows: unknown[] = [];
    await new Promise((resolve) =>
      client
        .query(new pg.Query(TITLE))
        .on('row', (row) => rows.push(row))
        .on('end', resolve),
    );
    client.release();
    return rows;
  };
  for (let i = 0; i < 2; i++)
    expect(await server.run('stream')).toMatchObject({ rows: [{ title: 'One' }], sent: 1 });
});

test('with a busy pool, a statement counts for its caller and not for whoever freed the client', async () => {
  const server = await startWatchedServer((await createDatabase()).url, { pool: { max: 1 } });
  const holding = createLatch();
  const queued = createLatch();
  server.scripts.holder = async () => {
    const client = await server.pool.connect();
    await holding.wait();
    client.release();
    return 'held';
  };
  server.scripts.clock = async () => {
    const pending = server.pool.query('select clock_timestamp()');
    void queued.wait();
    return (await pending).rows;
  };
  const holder = server.run('holder');
  await holding.reached;
  const clock = server.run('clock');
  await queued.reached;
  holding.open();
  expect((await holder).explained.statements).toBeUndefined();
  expect((await clock).explained.fields[0].outcome).toBe('live');
});

test('callers that hold every client do not wait for one that needs a client', async () => {
  const server = await startWatchedServer((await createDatabase()).url, { pool: { max: 1 } });
  server.scripts.both = async () => {
    const client = await server.pool.connect();
    const queued = server.pool.query(TITLE);
    const { rows } = await client.query(TITLE);
    client.release();
    return [rows, (await queued).rows];
  };
  const waits: unknown[] = [];
  server.larder.on(
    (event) => event.type === 'lookup' && event.kind === 'statement' && waits.push(event.outcome),
  );
  expect((await server.run('both')).rows).toEqual([[{ title: 'One' }], [{ title: 'One' }]]);
  expect(waits).toEqual(['miss', 'miss']);
  expect(server.statements.filter((text) => text === TITLE)).toHaveLength(2);
}, 9000);

test("a read that is run in an earlier request's scope sees a write through the pool, and a mutation's arrival", async () => {
  const { url, psql } = await createDatabase();
  const server = await startWatchedServer(url);
  server.scripts.noop = () => null;
  for (const [title, meanwhile] of [
    ['Handled', () => server.pool.query("update albums set title = 'Handled'")],
    [
      'Typed',
      () => psql.query("update albums set title = 'Typed'").then(() => server.run('noop', 'mutation')),
    ],
  ] as const) {
    await warmAndExpectHit(server, TITLE);
    const paused = createLatch();
    server.scripts[title] = async () => (await paused.wait(), (await server.pool.query(TITLE)).rows);
    const early = server.run(title);
    await paused.reached;
    await meanwhile();
    paused.open();
    expect((await early).rows).toEqual([{ title }]);
  }
});

test('a resolver that polls sees a write from outside', async () => {
  const { url, psql } = await createDatabase();
  const server = await startWatchedServer(url);
  const polled = createLatch();
  server.scripts.poll = async () => {
    while ((await server.pool.query(TITLE)).rows[0].title === 'One') {
      void polled.wait();
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
    return 'seen';
  };
  const polling = server.run('poll');
  await polled.reached;
  await psql.query("update albums set title = 'New'");
  expect((await polling).rows).toBe('seen');
});

test('closing the larder leaves the pool as it was', async () => {
  const server = await startWatchedServer((await createDatabase()).url);
  await warmAndExpectHit(server, TITLE);
  await server.larder.close();
  const client = await server.pool.connect();
  expect([
    Object.hasOwn(server.pool, 'query'),
    Object.hasOwn(client, 'query'),
    server.pool.listenerCount('acquire'),
  ]).toEqual([false, false, 0]);
  expect((await client.query(TITLE)).rows).toEqual([{ title: 'One' }]);
  client.release();
});
