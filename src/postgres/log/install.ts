import { setTimeout as sleep } from 'node:timers/promises';
import { LarderError, createConfigError, toError } from '../../utils/errors.ts';
import type { DatabaseConnection } from '../connection.ts';
import { CREATE_LOG_SQL, FORMAT, READER_FUNCTIONS, REVISION, SCHEMA } from './objects.ts';

/** `create or replace trigger` needs this version. */
const MIN_VERSION = 14;

/** For each major version, the first minor one whose transition tables contain all the rows of a MERGE. */
const MERGE_FIX_VERSIONS: Readonly<Record<number, number>> = { 15: 16, 16: 12, 17: 8, 18: 2 };

/** Attempts to lock a table. Between two attempts, the table's blocked writers proceed. */
const MAX_LOCK_ATTEMPTS = 10;
const LOCK_RETRY_DELAY_MS = 250;
const LOCK_NOT_AVAILABLE = '55P03';

const LOCATION = 'watchPostgres';
const INSTALL_HINT = 'Pass `install: true`, or run the SQL that `npx larder postgres` prints.';

/** A table that lacks its triggers, or whose triggers log other keys than it now has. */
export interface PendingTable {
  readonly relation: string;
  readonly name: string;
  readonly keys: readonly string[];
  readonly is_watched: boolean;
}

export interface LogStatus {
  readonly isInstalled: boolean;
  /** True if an earlier release installed the functions and triggers. */
  readonly isOutdated: boolean;
  /** Set if the server's version has a bug that hides writes from the triggers. */
  readonly versionWarning: string | undefined;
}

export interface InstallOptions {
  readonly install: boolean;
  readonly except: readonly string[];
  readonly warn: (message: string) => void;
}

/** Installs or upgrades the change log and any missing triggers. If `install` is false, throws if any is missing. */
export async function ensureInstalled(
  connection: DatabaseConnection,
  { install, except, warn }: InstallOptions,
): Promise<void> {
  const { isInstalled, isOutdated, versionWarning } = await readLogStatus(connection);
  if (versionWarning) warn(versionWarning);
  if (!isInstalled && !install)
    throw createConfigError(LOCATION, `the database has no change log. ${INSTALL_HINT}`);
  if (install && (!isInstalled || isOutdated)) {
    await retryWhileLocked(() => connection.executeScript(CREATE_LOG_SQL)).catch((cause: unknown) => {
      const error = createInstallError(
        'the change log',
        cause,
        "Have the tables' owner run what `npx larder postgres` prints.",
      );
      if (!isInstalled) throw error;
      warn(`${error.message} Until then, the earlier release's log is used.`);
    });
  }
  const pending = await listPendingTables(connection, except);
  if (install) {
    for (const table of pending) await installTriggers(connection, table);
    return;
  }
  const missing = pending.filter((table) => !table.is_watched).map((table) => table.name);
  if (missing.length > 0) throw createConfigError(LOCATION, describeUnwatched(missing));
}

export function describeUnwatched(tables: readonly string[]): string {
  return (
    `these tables have no triggers, or disabled ones, as after a restore with --disable-triggers: ${tables.join(', ')}. ` +
    `${INSTALL_HINT} To leave a table out, list it in \`except\`.`
  );
}

const LOG_STATUS_SQL = `
  select json_build_object(
    'versionNumber', current_setting('server_version_num')::int,
    'role', current_user,
    'isReadable', bool_and(is_granted),
    'objectCount', count(*),
    'revision', max(substring(description, '^revision ([0-9]+)$')::int)
  )::text as result
  from pg_namespace n, lateral (
    select has_schema_privilege(n.oid, 'usage') and has_table_privilege(oid, 'select'), null
    from pg_class where relnamespace = n.oid and relname in ('state', 'changes')
    union all select has_function_privilege(oid, 'execute'), obj_description(oid, 'pg_proc')
    from pg_proc where pronamespace = n.oid and proname = any ($1)
  ) objects (is_granted, description)
  where nspname = '${SCHEMA}'`;

/** Throws if a change log exists that this role or this release cannot read. */
export async function readLogStatus(connection: Pick<DatabaseConnection, 'queryJson'>): Promise<LogStatus> {
  const { versionNumber, role, isReadable, objectCount, revision } = (await connection.queryJson<{
    versionNumber: number;
    role: string;
    isReadable: boolean | null;
    objectCount: number;
    revision: number | null;
  }>(LOG_STATUS_SQL, [READER_FUNCTIONS]))!;
  const major = Math.floor(versionNumber / 10_000);
  if (major < MIN_VERSION) {
    throw createConfigError(LOCATION, `this is PostgreSQL ${major}. Watching needs ${MIN_VERSION} or later.`);
  }
  const versionWarning = getVersionWarning(major, versionNumber % 10_000);
  if (objectCount < READER_FUNCTIONS.length + 2)
    return { isInstalled: false, isOutdated: false, versionWarning };
  if (!isReadable) {
    throw createConfigError(
      LOCATION,
      `the role "${role}" may not read the change log. Run the SQL that \`npx larder postgres --role ${role}\` prints.`,
    );
  }
  const format = await connection.queryJson<number>(`select format::text as result from ${SCHEMA}.state`);
  if (format !== undefined) validateFormat(format);
  return { isInstalled: format !== undefined, isOutdated: (revision ?? 1) < REVISION, versionWarning };
}

export function getVersionWarning(major: number, minor: number): string | undefined {
  const fixedMinor = MERGE_FIX_VERSIONS[major] ?? 0;
  if (minor >= fixedMinor) return undefined;
  return (
    `PostgreSQL ${major}.${minor} hides a MERGE's rows from triggers if a WITH query of the same statement writes ` +
    `to that table, so cached reads of those rows stay stale. Upgrade to ${major}.${fixedMinor} or later.`
  );
}

export function validateFormat(format: number): void {
  if (format === FORMAT) return;
  throw createConfigError(
    LOCATION,
    `the change log has format ${format}, and this release reads format ${FORMAT}. Upgrade graphql-larder.`,
  );
}

export async function listPendingTables(
  connection: Pick<DatabaseConnection, 'queryJson'>,
  excludedTables: readonly string[],
): Promise<PendingTable[]> {
  const sql = `select coalesce(json_agg(t), '[]')::text as result from ${SCHEMA}.to_watch($1) t`;
  return (await connection.queryJson<PendingTable[]>(sql, [excludedTables]))!;
}

async function installTriggers(
  connection: DatabaseConnection,
  { relation, name, keys }: PendingTable,
): Promise<void> {
  const sql = `select 'null' as result from ${SCHEMA}.watch($1, $2)`;
  await retryWhileLocked(() => connection.queryJson(sql, [relation, keys])).catch((error: unknown) => {
    const fix = isLockTimeout(error)
      ? 'A long transaction is writing to it. Start again once that has ended.'
      : 'List it in `except`, or have its owner run what `npx larder postgres` prints.';
    throw createInstallError(`the triggers of ${name}`, error, fix);
  });
}

/** Each attempt is a separate transaction, so no table stays locked during the wait for another. */
async function retryWhileLocked(execute: () => Promise<unknown>): Promise<unknown> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await execute();
    } catch (error) {
      if (!isLockTimeout(error) || attempt === MAX_LOCK_ATTEMPTS) throw error;
      await sleep(LOCK_RETRY_DELAY_MS);
    }
  }
}

function isLockTimeout(error: unknown): boolean {
  return (error as { code?: string }).code === LOCK_NOT_AVAILABLE;
}

function createInstallError(objectName: string, cause: unknown, fix: string): LarderError {
  const message = `${LOCATION}: could not install ${objectName} (${toError(cause).message}). ${fix}`;
  return new LarderError('LARDER_CONFIG', message, { cause });
}
