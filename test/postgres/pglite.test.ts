import { PGlite } from '@electric-sql/pglite';
import { watchPostgres } from 'graphql-larder/postgres';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createLatch, createTestLarder } from '../support/harness.ts';
import { MUSIC_SCHEMA, createSqlServer } from './support.ts';

const TITLE = 'select title from albums where id = 1';

let database: PGlite;
beforeAll(async () => {
  database = await PGlite.create();
  await database.exec(MUSIC_SCHEMA);
}, 120_000);
afterAll(() => database.close());

async function createFixture() {
  const larder = createTestLarder({ deadline: 10_000 });
  await watchPostgres(larder, database, { install: true });
  await database.exec("update albums set title = 'One' where id = 1");
  const server = createSqlServer(larder, database);
  async function readTitle() {
    const { rows, explained } = await server.readGuarded(TITLE, [], 'ann');
    return [rows[0].title, explained.statements[0].outcome];
  }
  await readTitle();
  expect(await readTitle()).toEqual(['One', 'memory']);
  return { ...server, readTitle };
}

test('a write shows however it is sent, and spares other keys', async () => {
  const { readTitle } = await createFixture();
  const writes: Record<string, () => Promise<unknown>> = {
    query: () => database.query("update albums set title = 'query' where id = $1", [1]),
    exec: () => database.exec("update albums set title = 'exec' where id = 1"),
    sql: () => database.sql`update albums set title = ${'sql'} where id = 1`,
    transaction: () =>
      database.transaction((tx) => tx.sql`update albums set title = ${'transaction'} where id = 1`),
  };
  for (const [name, write] of Object.entries(writes)) {
    await write();
    expect(await readTitle()).toEqual([name, 'miss']);
    await database.exec("update albums set title = 'Other' where id = 2");
    expect(await readTitle()).toEqual([name, 'memory']);
  }
});

test('a hit is what PGlite would have returned', async () => {
  const { scripts, run } = await createFixture();
  const text = `select 2::int8 as big, '2020-01-02'::date as day, '\\x00ff'::bytea as bytes, '{"a": 1}'::jsonb as doc,
    array[1, null] as list, null as nothing, true as yes, $1::text as given from albums`;
  for (const options of [
    undefined,
    { rowMode: 'array' as const, parsers: { 20: (value: string) => `${value}!` } },
  ]) {
    const results: unknown[] = [];
    scripts.types = async ({ viewer }) => (results.push(await database.query(text, ['v'], options)), viewer);
    await run('types');
    expect((await run('types')).explained.statements).toMatchObject([{ outcome: 'memory' }]);
    const expected = await database.query(text, ['v'], options);
    expect(results).toStrictEqual([expected, expected]);
  }
});

test('a read in a transaction is live, and one that waits for a transaction is not given its drafts', async () => {
  const { scripts, run, readTitle } = await createFixture();
  scripts.inside = () => database.transaction(async (tx) => (await tx.query(TITLE)).rows);
  expect((await run('inside')).explained.fields).toMatchObject([{ outcome: 'live' }]);

  const held = createLatch();
  const drafting = database.transaction(async (tx) => {
    await tx.exec("update albums set title = 'Draft'");
    await held.wait();
    await tx.rollback();
  });
  await held.reached;
  const waiting = readTitle();
  held.open();
  await drafting;
  expect(await waiting).toEqual(['One', 'memory']);
});

test('a change of the session is part of the key', async () => {
  const { readTitle } = await createFixture();
  await database.exec("set timezone to 'Asia/Tokyo'");
  expect([await readTitle(), await readTitle()]).toEqual([
    ['One', 'miss'],
    ['One', 'memory'],
  ]);
  await database.exec("reset timezone; create temp table albums as select 1 as id, 'Temporary' as title");
  expect(await readTitle()).toEqual(['Temporary', 'live']);
  await database.exec('discard temp');
});

test("while the app's own BEGIN is open nothing is shared, and its commit is not missed", async () => {
  const { readTitle } = await createFixture();
  await database.exec("begin; update albums set title = 'Draft' where id = 1");
  expect(await readTitle()).toEqual(['Draft', 'live']);
  await database.exec('commit');
  await expect.poll(readTitle).toEqual(['Draft', 'memory']);
});
