import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { usePostgresServer } from '../postgres/support.ts';
import { setUpRedis } from '../support/harness.ts';
import { waitUntil } from '../support/servers/index.ts';
import { listInvalidatedEntries } from './change-log.ts';
import { createStore, CURRENT } from './current.ts';
import { expectInvalidated, expectInvalidatedByReleases } from './expect-invalidated.ts';
import releasedLogs from './fixtures/postgres-0.2.0.json' with { type: 'json' };
import { captureLogs, startServer, STATEMENTS, TABLES } from './postgres.ts';

const redis = setUpRedis();
const createDatabase = usePostgresServer();

// A dump clears its session's `search_path`.
const RELEASED_DATABASE = `${readFileSync(new URL('fixtures/postgres-0.2.0.sql', import.meta.url), 'utf8')}; reset all`;

describe.for([
  ["0.2.0's log and triggers", RELEASED_DATABASE, false],
  ["0.2.0's log and triggers, and `install: true`", RELEASED_DATABASE, true],
  ['a new installation', TABLES, true],
] as const)('on a database with %s', ([, setup, install]) => {
  test("another connection's write invalidates its row only", async () => {
    const { url, psql } = await createDatabase(setup);
    await using server = await startServer(CURRENT, createStore(redis), url, install);
    const readTitle = (id: number) => server.runSql(`select title from albums where id = ${id}`);
    for (const id of [1, 2])
      await waitUntil(`album ${id} is cached`, async () => (await readTitle(id)).isHit);

    await psql.query("update albums set title = 'New' where id = 1");
    expect([await readTitle(1), await readTitle(2)]).toEqual([
      { rows: [{ title: 'New' }], isHit: false },
      { rows: [{ title: 'Two' }], isHit: true },
    ]);
  });

  test('writes are logged in PostgreSQL and in Redis as 0.2.0 logged them', async () => {
    const { url, psql } = await createDatabase(setup);
    const store = createStore(redis);
    await using server = await startServer(CURRENT, store, url, install);
    expect(await captureLogs(server, store, psql)).toEqual(releasedLogs);
  });
});

test.for(Object.entries(releasedLogs))(
  'a version that watches no database reads the record for %s',
  async ([name, { records }]) => {
    const expectation = STATEMENTS.includes(name)
      ? { invalidates: ['untagged'], keeps: ['tag Album'] }
      : { invalidates: ['untagged', 'tag Album'], keeps: [] };
    expectInvalidatedByReleases(records[0]!, expectation);
    expectInvalidated(await listInvalidatedEntries(CURRENT, createStore(redis), records[0]!), expectation);
  },
);
