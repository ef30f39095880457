import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type pg from 'pg';
import { expect, test } from 'vitest';
import { createInstallSql } from '../../src/postgres/log/objects.ts';
import { waitUntil } from '../support/servers/index.ts';
import { startWatchedServer, usePostgresServer, warmAndExpectHit } from './support.ts';

const createDatabase = usePostgresServer();

const TITLE = 'select title from albums where id = 1';

// A dump clears its session's `search_path`.
const RELEASED_DATABASE = `${readFileSync(new URL('../compatibility/fixtures/postgres-0.2.0.sql', import.meta.url), 'utf8')}; reset all;`;

/** Makes the calls that an instance of 0.2.0 makes: at start-up, on a catalog check and on each barrier. */
function createReleasedReader(client: pg.Client) {
  const queryValue = async (sql: string, values?: unknown[]) =>
    (await client.query({ text: sql, values, rowMode: 'array' })).rows[0]![0];
  let cursor: unknown[] = [null, []];
  return {
    readCatalog: () =>
      queryValue(`select json_build_array((select id from graphql_larder.state),
        (select json_agg(t order by table_name) from graphql_larder.tables() t),
        (select json_agg(t) from graphql_larder.to_watch('{}') t))`),
    async readKeys(): Promise<string[]> {
      const { format, snapshot, rows } = await queryValue(
        'select graphql_larder.read_log($1, $2, 2001)',
        cursor,
      );
      expect(format).toBe(1);
      const [, xmax, open] = snapshot.split(':');
      cursor = [xmax, open ? open.split(',') : []];
      return rows.flatMap((row: any) => row[2]);
    },
  };
}

test.for(['install: true', 'the printed SQL'])(
  "%s upgrades 0.2.0's objects in place, while 0.2.0 reads the log and the app writes",
  async (method) => {
    const { url, psql, connect } = await createDatabase(RELEASED_DATABASE);
    const released = createReleasedReader(await connect());
    const catalog = await released.readCatalog();
    await released.readKeys();
    const readTriggers = async () =>
      (
        await psql.query(
          "select oid, xmin::text from pg_trigger where tgname ~ '^graphql_larder' order by oid",
        )
      ).rows;
    const triggers = await readTriggers();

    const [writer, migrator] = [await connect(), await connect()];
    await writer.query("begin; insert into albums values (10, 'Before')");
    const upgrade =
      method === 'install: true' ? startWatchedServer(url) : migrator.query(createInstallSql([], []));
    await waitUntil(
      'the upgrade waits',
      async () => (await psql.query('select from pg_locks where not granted')).rowCount! > 0,
    );
    await writer.query("insert into albums values (11, 'During'); commit");
    await upgrade;
    await writer.query("insert into albums values (12, 'After')");

    expect(await released.readKeys()).toEqual(['id=10', 'id=11', 'id=12']);
    expect(await released.readCatalog()).toEqual(catalog);
    expect(await readTriggers()).toEqual(triggers);
    await psql.query('drop table graphql_larder.changes');
    expect((await writer.query("insert into albums values (13, 'Unlogged')")).rowCount).toBe(1);
  },
);

test("a role that may not upgrade 0.2.0's objects uses them, with a warning", async () => {
  const role = `role_${randomUUID().slice(0, 8)}`;
  const { getRoleUrl, psql } = await createDatabase(`${RELEASED_DATABASE} create role ${role} login;
    grant usage on schema graphql_larder to ${role}; grant select on all tables in schema graphql_larder, public to ${role}`);
  const server = await startWatchedServer(getRoleUrl(role));
  expect(server.larder.warnings.join()).toContain("the earlier release's log is used");
  await warmAndExpectHit(server, TITLE);
  await psql.query("update albums set title = 'New'");
  expect((await server.read(TITLE)).rows).toEqual([{ title: 'New' }]);
});
