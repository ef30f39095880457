import pg from 'pg';
import { parseJsonResult } from '../../postgres/connection.ts';
import type { DatabaseConnection } from '../../postgres/connection.ts';
import { listPendingTables, readLogStatus } from '../../postgres/log/install.ts';
import { SCHEMA } from '../../postgres/log/objects.ts';
import { LarderError } from '../../utils/errors.ts';
import { noop } from '../../utils/promises.ts';
import { formatCount } from '../format.ts';
import type { Terminal } from '../terminal.ts';
import { createNote, createOk, createProblem, createWarning } from './finding.ts';
import type { CheckResult } from './finding.ts';

const DATABASE_TIMEOUT_MS = 10_000;
const MAX_NAMES = 20;

const INSTALL_HINT = 'Run the SQL that `larder postgres` prints, or start the app with `install: true`.';

const LIST_TABLES_SQL = `
  select coalesce(json_agg(json_build_object(
    'name', schema_name || '.' || table_name,
    'isWatched', logged is not null,
    'obstacle', case when relrowsecurity then 'has row-level security' else obstacle end
  ) order by schema_name, table_name), '[]')::text as result
  from ${SCHEMA}.tables() join pg_class c on c.oid = relation
  where not relispartition and has_any_column_privilege(relation, 'select')`;

interface TableStatus {
  readonly name: string;
  readonly isWatched: boolean;
  readonly obstacle: string | null;
}

/** Reports which of the tables that the role in `url` may read are watched. */
export async function checkDatabase(url: string, terminal: Terminal): Promise<CheckResult[]> {
  const client = new pg.Client({
    connectionString: url,
    connectionTimeoutMillis: DATABASE_TIMEOUT_MS,
    query_timeout: DATABASE_TIMEOUT_MS,
  });
  terminal.addSecrets(client.password);
  client.on('error', noop);
  try {
    await client.connect();
    return await checkTables({
      queryJson: async (sql, values = []) => parseJsonResult(await client.query(sql, [...values])),
    });
  } catch (error) {
    const isLarderError = error instanceof LarderError;
    return [
      isLarderError
        ? createProblem('The change log cannot be used.', error.message)
        : createProblem(`The check failed: ${terminal.redactError(error)}`, 'Check the URL in --database.'),
    ];
  } finally {
    await client.end();
  }
}

async function checkTables(connection: Pick<DatabaseConnection, 'queryJson'>): Promise<CheckResult[]> {
  const { isInstalled, isOutdated, versionWarning } = await readLogStatus(connection);
  if (!isInstalled) return [createProblem('There is no change log, so no table is watched.', INSTALL_HINT)];
  const tables = (await connection.queryJson<TableStatus[]>(LIST_TABLES_SQL))!;
  const pending = await listPendingTables(connection, []);
  const unwatched = pending.filter((table) => !table.is_watched).map((table) => table.name);
  const outdated = pending.filter((table) => table.is_watched).map((table) => table.name);
  const excluded = tables.flatMap(({ name, obstacle }) => (obstacle ? `${name} ${obstacle}` : []));

  const watched = tables.filter((table) => table.isWatched && !table.obstacle);
  const results = [createOk(`${formatCount(watched.length, 'table')} watched.`)];
  if (versionWarning)
    results.push(createWarning('This version of PostgreSQL has a bug in MERGE.', versionWarning));
  if (isOutdated) {
    results.push(
      createWarning(
        "An earlier release installed the triggers, so writes fail if the log's table is dropped.",
        INSTALL_HINT,
      ),
    );
  }
  if (unwatched.length > 0) {
    results.push(
      createWarning(
        `Not watched, because their triggers are missing or disabled, so what reads them is never cached: ${formatNames(unwatched)}.`,
        INSTALL_HINT,
      ),
    );
  }
  if (outdated.length > 0) {
    results.push(
      createWarning(
        `Their keys have changed, so writes invalidate more than they need: ${formatNames(outdated)}.`,
        INSTALL_HINT,
      ),
    );
  }
  if (excluded.length > 0) {
    results.push(
      createNote(
        `Never cached: ${formatNames(excluded)}.`,
        'Read these in fields of their own, so that the rest of a page is cached.',
      ),
    );
  }
  return results;
}

function formatNames(items: readonly string[]): string {
  const more = items.length > MAX_NAMES ? `, and ${items.length - MAX_NAMES} more` : '';
  return items.slice(0, MAX_NAMES).join(', ') + more;
}
