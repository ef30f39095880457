import { computeHash } from '../../cache/codec/keys.ts';
import type { UpstreamLog } from '../../cache/invalidation/change-log.ts';
import { encodeRecord, INVALIDATE_ALL } from '../../cache/invalidation/changes.ts';
import type { Change } from '../../cache/invalidation/changes.ts';
import { DATABASE_TAG } from '../../cache/invalidation/tags.ts';
import type { CacheState } from '../../cache/read-through/cache-state.ts';
import { toError } from '../../utils/errors.ts';
import { settlesWithin } from '../../utils/promises.ts';
import type { Catalog } from '../catalog.ts';
import type { DatabaseConnection } from '../connection.ts';
import { isConfiguredIdentity, type SessionIdentity, type SessionTracker } from '../session-identity.ts';
import { toChanges } from '../tags.ts';
import type { ChangeLogRow } from '../tags.ts';
import { parseCursor, hasSeen, isAhead, isCursor, getOldestUnseenXid } from './cursor.ts';
import type { SnapshotCursor } from './cursor.ts';
import { describeUnwatched, validateFormat } from './install.ts';
import { SCHEMA } from './objects.ts';

/** With more unread rows than this, an instance invalidates everything. */
export const MAX_ROWS = 2000;

/** The maximum delay before a migration from outside the pool is detected. */
export const CATALOG_CHECK_INTERVAL_MS = 1000;

/** After a failed read, requests bypass the cache for this long before the log is queried again. */
const RETRY_DELAY_MS = 100;

/** The number of compare-and-set appends attempted before an unconditional one. */
const MAX_CONDITIONAL_APPENDS = 2;

/**
 * Recovery from a backend's crash keeps the postmaster's start time, and may reuse transaction ids. It also ends
 * every backend and resets the statistics. So their reset time is read whenever the backend's process id is not $3.
 */
const READ_LOG_SQL = `
  select json_build_array(${SCHEMA}.read_log($1, $2, ${MAX_ROWS + 1}), pg_backend_pid(),
    case when pg_backend_pid() <> $3 then extract(epoch from pg_stat_get_bgwriter_stat_reset_time()) end
  )::text as result`;

type ReadLogResult = readonly [reply: ReadLogReply | null, pid: number, statsResetAt: number | null];

interface ReadLogReply {
  readonly format: number;
  readonly horizon: string;
  readonly snapshot: string;
  readonly standby: boolean;
  readonly started: number;
  readonly rows: readonly ChangeLogRow[];
}

/** The changes committed between two cursors. `rows` is undefined if they are unknown. */
interface ChangeLogPage {
  readonly cursor: SnapshotCursor;
  readonly rows: readonly ChangeLogRow[] | undefined;
}

export interface FollowerOptions {
  readonly lag: number;
  readonly deadline: number;
  readonly configuredIdentity: SessionIdentity;
  readonly getIdleSessions: () => SessionTracker[];
}

/**
 * Copies changes from the database's log to the larder's, as part of the barrier.
 *
 *     the database's log ┐
 *                        ├→ anything new? → append → the larder's log again
 *     the larder's log   ┘
 *
 * A record contains its cursor, so the two are appended atomically, and an instance that reads the record does
 * not append those commits again. With no new commits, the barrier costs one round trip to each.
 */
export class LogFollower implements UpstreamLog {
  catalog: Catalog;
  /** When the last successful read of the database was sent. */
  readAt = -Infinity;
  hasChangedSession = false;

  readonly #cache: CacheState;
  readonly #connection: DatabaseConnection;
  readonly #options: FollowerOptions;
  /** All commits up to this cursor are in the larder's log, and this instance has applied them. */
  #cursor: SnapshotCursor | undefined;
  /** The generation that the database had at the last read. */
  #generation: string | undefined;
  #lastCatalogCheck = { at: -Infinity, snapshot: '' };
  #backend: { pid: number; statsResetAt: number | null } | undefined;
  #lastWriteAt = -Infinity;
  #retryAt = 0;
  #isStopped = false;

  constructor(cache: CacheState, connection: DatabaseConnection, catalog: Catalog, options: FollowerOptions) {
    this.#cache = cache;
    this.#connection = connection;
    this.catalog = catalog;
    this.#options = options;
  }

  /** False from the time any instance reports a migration or a restart until this instance observes it too. */
  get isCurrent(): boolean {
    return !this.#isStopped && this.#cursor?.generation === this.#generation;
  }

  async read(tail: () => Promise<void>): Promise<void> {
    const sentAt = performance.now();
    if (this.#isStopped || sentAt < this.#retryAt)
      throw new Error(`PostgreSQL's change log is unavailable: the watcher is stopped or waiting to retry.`);
    if (sentAt < this.readAt + this.#options.lag && this.#lastWriteAt < this.readAt) {
      await tail();
      if (!this.isCurrent) await this.#appendPage(await this.#readPage(), tail);
      return;
    }
    const [page, tailResult] = await Promise.allSettled([this.#readPage(), tail(), this.#checkSessions()]);
    if (tailResult.status === 'rejected') throw tailResult.reason;
    if (page.status === 'rejected') throw page.reason;
    await this.#appendPage(page.value, tail);
    this.readAt = sentAt;
  }

  onRecord(changes: readonly Change[]): void {
    const [marker, first] = changes;
    if (!marker || !('type' in marker) || marker.type !== DATABASE_TAG || marker.id !== this.catalog.id)
      return;
    const { cursor } = marker as { cursor?: unknown };
    if (!isCursor(cursor)) return;
    // Another instance may have detected a migration or a restart first.
    if (cursor.generation !== this.#generation) this.requireCatalogCheck();
    this.#advanceCursor(cursor, first !== undefined && 'prefix' in first);
  }

  onLocalWrite(): void {
    this.#lastWriteAt = performance.now();
  }

  /** Forces a catalog check on the next read. */
  requireCatalogCheck(): void {
    this.#lastCatalogCheck = { at: -Infinity, snapshot: '' };
  }

  /** Makes every later barrier fail. */
  stop(): void {
    this.#isStopped = true;
    this.#cache.log.requireNewBarrier();
  }

  /** A session that one caller has changed and released is the next resolver's, whose entry has no session in its key. */
  async #checkSessions(): Promise<void> {
    const { getIdleSessions, configuredIdentity, deadline } = this.#options;
    const sessions = getIdleSessions();
    const reads = sessions.filter(({ identity }) => !identity).map((session) => session.refresh());
    const hasTimedOut = reads.length > 0 && !(await settlesWithin(Promise.all(reads), deadline));
    this.hasChangedSession =
      hasTimedOut ||
      sessions.some(
        ({ lastIdentity }) => lastIdentity && !isConfiguredIdentity(lastIdentity, configuredIdentity),
      );
  }

  async #appendPage(first: ChangeLogPage, tail: () => Promise<void>): Promise<void> {
    const { store, log } = this.#cache;
    // Query again before invalidating everything: the larder's log may have supplied a newer cursor.
    const page = this.#getUnappendedRows(first) ? first : await this.#readPage();
    const initialCursor = this.#cursor;
    for (let attempt = 0; ; attempt++) {
      const rows = this.#getUnappendedRows(page);
      if (rows?.length === 0) return this.#advanceCursor(page.cursor, false);
      if (!rows && this.#cursor !== initialCursor && this.#hasApplied(page.cursor)) return;
      const marker = { type: DATABASE_TAG, id: this.catalog.id, cursor: page.cursor };
      const record = encodeRecord([marker, ...(rows ? toChanges(rows) : [INVALIDATE_ALL])]);
      const isConditional = attempt < MAX_CONDITIONAL_APPENDS;
      await store.append(record, [], isConditional ? log.head : undefined);
      // The changes are applied only by this read. Completing the barrier earlier would serve stale entries.
      await tail();
      if (!isConditional) return this.#advanceCursor(page.cursor, !rows);
    }
  }

  /** Returns the rows of a page that no instance has appended, or undefined if anything may have changed. */
  #getUnappendedRows({ cursor, rows }: ChangeLogPage): readonly ChangeLogRow[] | undefined {
    const appliedCursor = this.#cursor;
    if (appliedCursor?.generation !== cursor.generation) return undefined;
    return rows?.filter(([xid]) => !hasSeen(appliedCursor, Number(xid)));
  }

  #hasApplied(cursor: SnapshotCursor): boolean {
    return this.#cursor?.generation === cursor.generation && !isAhead(cursor, this.#cursor);
  }

  #advanceCursor(cursor: SnapshotCursor, isReset: boolean): void {
    if (isReset || !this.#hasApplied(cursor)) this.#cursor = cursor;
  }

  /** A read that times out is not cancelled, and no other is sent until it completes. */
  async #readPage(): Promise<ChangeLogPage> {
    const { deadline } = this.#options;
    const pendingPage = this.#queryLog(this.#cursor);
    try {
      if (await settlesWithin(pendingPage, deadline)) return await pendingPage;
      throw new Error(`timed out after ${deadline} ms (deadline)`);
    } catch (error) {
      this.#retryAt = Infinity;
      pendingPage.then(
        () => (this.#retryAt = 0),
        () => {
          this.#retryAt = performance.now() + RETRY_DELAY_MS;
          this.requireCatalogCheck();
        },
      );
      this.#reportError(toError(error));
      throw error;
    }
  }

  async #queryLog(since: SnapshotCursor | undefined): Promise<ChangeLogPage> {
    // An administrator may have reset the statistics, which gives other instances a new generation.
    const knownPid = this.#lastCatalogCheck.at === -Infinity ? 0 : (this.#backend?.pid ?? 0);
    const values = [since?.xmax ?? null, since?.open ?? [], knownPid];
    const [reply, pid, statsResetAt] = (await this.#connection.queryJson<ReadLogResult>(
      READ_LOG_SQL,
      values,
    ))!;
    if (pid !== knownPid) this.#backend = { pid, statsResetAt };
    if (!reply) throw new Error(`${SCHEMA}.state has no row`);
    validateFormat(reply.format);
    if (reply.standby) throw new Error("the server is a standby, which may lag behind the primary's commits");
    await this.#checkCatalog(reply.snapshot);

    this.#generation = computeHash(
      [reply.started, this.#backend!.statsResetAt, this.catalog.fingerprint].join(),
    );
    const cursor = parseCursor(this.#generation, reply.snapshot);
    const horizon = Number(reply.horizon);
    const isComplete =
      since?.generation === cursor.generation &&
      !isAhead(since, cursor) &&
      // A horizon above `xmax` was restored from another server's dump.
      (horizon <= getOldestUnseenXid(since) || horizon > cursor.xmax) &&
      reply.rows.length <= MAX_ROWS;
    return { cursor, rows: isComplete ? reply.rows : undefined };
  }

  /** An unchanged snapshot means that no transaction has committed. */
  async #checkCatalog(snapshot: string): Promise<void> {
    const last = this.#lastCatalogCheck;
    if (snapshot === last.snapshot || performance.now() < last.at + CATALOG_CHECK_INTERVAL_MS) return;
    const previous = this.catalog;
    this.catalog = await previous.refresh(this.#connection);
    // The interval starts when the check ends. Otherwise a slow check would be due again on every read.
    if (this.#lastCatalogCheck === last) this.#lastCatalogCheck = { at: performance.now(), snapshot };
    const unwatched = this.catalog === previous ? [] : this.catalog.listUnwatchedSince(previous);
    if (unwatched.length > 0) this.#cache.warnOnce(describeUnwatched(unwatched));
  }

  #reportError(error: Error): void {
    // ECONNREFUSED for a host with several addresses has a code and an empty message.
    const message = error.message || String((error as NodeJS.ErrnoException).code);
    this.#cache.events.emit({ type: 'error', during: 'postgres', message });
    this.#cache.warnOnce(
      `PostgreSQL's change log cannot be read (${message}). Requests read the origin until it can.`,
    );
  }
}
