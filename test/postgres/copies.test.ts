import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createInstallSql } from '../../src/postgres/log/objects.ts';
import { startPostgres, waitUntil } from '../support/servers/index.ts';
import {
  createTestPool,
  MUSIC_SCHEMA,
  startWatchedServer,
  usePostgresServer,
  warmAndExpectHit,
} from './support.ts';

const createDatabase = usePostgresServer();

const TITLE = 'select title from albums where id = 1';
const INSTALL_SQL = createInstallSql([], []);
const EMPTY_SCHEMA = MUSIC_SCHEMA.replaceAll(/insert .*/g, '');

type Database = Awaited<ReturnType<typeof createDatabase>>;

async function createSource() {
  const source = await createDatabase(MUSIC_SCHEMA + INSTALL_SQL);
  await source.psql.query("update albums set title = 'Source' where id = 1");
  return source;
}

function runDump({ binDirectory, url }: Database, ...options: string[]) {
  return execFileSync(join(binDirectory, 'pg_dump'), [...options, url]);
}

function restoreDump({ binDirectory, url }: Database, input: Buffer) {
  execFileSync(join(binDirectory, 'psql'), ['-Xq', '-v', 'ON_ERROR_STOP=1', url], { input, stdio: 'pipe' });
}

async function expectWatched({ url, psql }: Database) {
  const server = await startWatchedServer(url, { watch: { install: false } });
  expect(await warmAndExpectHit(server, TITLE)).toEqual([{ title: 'Source' }]);
  await psql.query("update albums set title = 'New' where id = 1");
  expect((await server.read(TITLE)).rows).toEqual([{ title: 'New' }]);
}

test('a full dump restores as a watched database', async () => {
  const target = await createDatabase('');
  restoreDump(target, runDump(await createSource()));
  await expectWatched(target);
});

test('a data-only dump restores into another watched database, and into its own', async () => {
  const source = await createSource();
  const data = runDump(source, '--data-only');
  await source.psql.query('truncate albums, tracks');
  for (const target of [await createDatabase(EMPTY_SCHEMA + INSTALL_SQL), source]) {
    restoreDump(target, data);
    await expectWatched(target);
  }
});

test('after a restore with --disable-triggers, a running instance and a new one name the unwatched tables', async () => {
  const target = await createDatabase(EMPTY_SCHEMA);
  const server = await startWatchedServer(target.url);
  await warmAndExpectHit(server, TITLE);
  restoreDump(
    target,
    runDump(await createSource(), '--data-only', '--disable-triggers', '--exclude-schema=graphql_larder'),
  );
  await waitUntil('the restore is visible', async () => (await server.read(TITLE)).rows.length > 0);
  const message = /disabled ones.*public\.albums/;
  expect(server.larder.warnings.join()).toMatch(message);
  await expect(startWatchedServer(target.url, { watch: { install: false } })).rejects.toThrow(message);
  await target.psql.query(INSTALL_SQL);
  await expectWatched(target);
});

test('a dump of one table restores apart from its triggers, which the printed SQL then adds', async () => {
  const target = await createDatabase('');
  const table = runDump(await createSource(), '--table=albums');
  expect(() => restoreDump(target, table)).toThrow('schema "graphql_larder" does not exist');
  await target.psql.query(INSTALL_SQL);
  await expectWatched(target);
});

test('a logical subscriber that has its own log replicates a publication of all tables', async () => {
  const publisher = await createSource();
  await publisher.psql.query('create publication everything for all tables');
  await using subscriber = await startPostgres();
  const { pool } = createTestPool(subscriber.url);
  await pool.query(EMPTY_SCHEMA + INSTALL_SQL);
  const readState = async () => (await pool.query('table graphql_larder.state')).rows;
  const state = await readState();
  await pool.query(`create subscription everything connection '${publisher.url}' publication everything`);
  await waitUntil(
    'all tables are synchronized',
    async () =>
      (await pool.query("select from pg_subscription_rel where srsubstate not in ('r', 's')")).rowCount === 0,
  );

  await publisher.psql.query(
    "select graphql_larder.trim_log(); update albums set title = 'New' where id = 1",
  );
  await waitUntil('the write is replicated', async () => (await pool.query(TITLE)).rows[0].title === 'New');
  expect(await readState()).toEqual(state);
  await pool.query('drop subscription everything');
});
