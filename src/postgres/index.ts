import { inspect } from 'node:util';
import { loadModule } from 'libpg-query';
import type { Pool } from 'pg';
import type { Core } from '../larder/core.ts';
import { getCore } from '../larder/larder.ts';
import type { Larder } from '../larder/larder.ts';
import { createConfigError } from '../utils/errors.ts';
import { isObject } from '../utils/objects.ts';
import { validateOptionNames, validateInteger } from '../utils/validation.ts';
import { Catalog } from './catalog.ts';
import type { DatabaseDriver } from './drivers/driver.ts';
import { PGliteDriver } from './drivers/pglite.ts';
import type { PGliteLike } from './drivers/pglite.ts';
import { PoolDriver } from './drivers/pool.ts';
import { SqlLoadTracker } from './loads.ts';
import { LogFollower } from './log/follower.ts';
import { ensureInstalled } from './log/install.ts';
import { readSessionIdentity } from './session-identity.ts';
import { StatementCache } from './statements.ts';

export interface WatchOptions {
  /** Creates the change log and any missing triggers. If false (the default), a missing object is an error. */
  readonly install?: boolean;
  /** Tables that get no triggers: `jobs`, `public.jobs` or `queue.*`. Reads of them are never cached. */
  readonly except?: readonly string[];
  /**
   * Milliseconds for which one read of the database's change log is reused by later requests. A write that comes
   * from neither a mutation nor this instance's pool may be invisible for that long. The default is 0.
   */
  readonly lag?: number;
}

const LOCATION = 'watchPostgres';

const watchedDatabases = new WeakSet<object>();
/** A load may query several databases, so all databases of a larder share one tracker. */
const loadTrackersByCore = new WeakMap<Core, SqlLoadTracker>();

/**
 * Invalidates `larder` on every committed write to `database`, from any client, and caches the SQL that resolvers
 * send through it. `database` is instrumented in place until the larder is closed.
 */
export async function watchPostgres(
  larder: Pick<Larder, 'close'>,
  database: Pool | PGliteLike,
  options: WatchOptions = {},
): Promise<void> {
  const core = getCore(larder);
  const { install, except, lag } = resolveWatchOptions(options);
  if (watchedDatabases.has(database))
    throw createConfigError(
      LOCATION,
      '`database` is already watched. Create a separate pool for each larder.',
    );
  const driver = createDriver(database);
  const { connection } = driver;
  watchedDatabases.add(database);
  try {
    const warn = (message: string): void => core.cache.warnOnce(message);
    await Promise.all([loadModule(), ensureInstalled(connection, { install, except, warn })]);
    const catalog = await Catalog.read(connection);
    const configuredIdentity = await readSessionIdentity(connection);

    const follower = new LogFollower(core.cache, connection, catalog, {
      lag,
      deadline: core.settings.deadline,
      configuredIdentity,
      getIdleSessions: () => driver.getIdleSessions(),
    });
    const loadTracker = loadTrackersByCore.getOrInsertComputed(core, () => new SqlLoadTracker());
    const statementCache = new StatementCache(core, {
      follower,
      loadTracker,
      configuredIdentity,
      lagMs: lag,
    });
    const detach = await driver.intercept(statementCache);
    core.watch(`${catalog.id} ${configuredIdentity.settings}`, follower, loadTracker);
    core.closers.add(() => {
      follower.stop();
      detach();
      watchedDatabases.delete(database);
      return connection.close();
    });
  } catch (error) {
    watchedDatabases.delete(database);
    await connection.close();
    throw error;
  }
}

function resolveWatchOptions(options: WatchOptions): Required<WatchOptions> {
  validateOptionNames(LOCATION, options, ['install', 'except', 'lag']);
  const { install = false, except = [], lag = 0 } = options;
  if (typeof install !== 'boolean')
    throw createConfigError(LOCATION, `options.install must be a boolean; received ${inspect(install)}.`);
  if (!Array.isArray(except) || !except.every((name) => typeof name === 'string')) {
    throw createConfigError(
      LOCATION,
      `options.except must be an array of table names, such as ['jobs', 'queue.*']; received ${inspect(except)}.`,
    );
  }
  return { install, except, lag: validateInteger(`${LOCATION}, lag`, lag, 'milliseconds') };
}

function createDriver(database: Pool | PGliteLike): DatabaseDriver {
  if (isObject(database) && 'totalCount' in database) return new PoolDriver(database as unknown as Pool);
  if (isObject(database) && 'isInTransaction' in database)
    return new PGliteDriver(database as unknown as PGliteLike);
  // A client or a config object holds a password, so only the type is printed.
  const received = isObject(database) ? (database as object).constructor?.name : typeof database;
  throw createConfigError(
    LOCATION,
    `\`database\` must be the pg Pool that your ORM uses, or a PGlite; received ${received}.`,
  );
}
