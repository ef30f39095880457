import { setImmediate as waitForNextTurn, setTimeout as sleep } from 'node:timers/promises';
import { RETRY_INTERVAL_MS } from '../../store/circuit-breaker.ts';
import type { LogPosition, Store } from '../../store/store.ts';
import { LarderError } from '../../utils/errors.ts';
import { settlesWithin, trackPending } from '../../utils/promises.ts';
import type { ChangeLog } from './change-log.ts';
import { encodeRecord, INVALIDATE_ALL, limitChanges, MAX_CHANGES, type Change } from './changes.ts';
import { WriteIntent } from './write-intent.ts';

/** How long `invalidate` and `close` wait for a retried append, and `close` for a pending write. */
const RETRY_WAIT_TIMEOUT_MS = 1000;

/** Maximum number of changes in a batched append. It is far below the limits at which a record is widened. */
const MAX_BATCHED_CHANGES = 100;

/** The changes of one append, and the ids of the intents that it clears. */
interface Append {
  readonly changes: Change[];
  readonly intents: string[];
}

/** Appends changes to the log, and retries until it succeeds. */
export class ChangeWriter {
  /** Set while a local write is missing from the log. Until it is appended, no entry may be used. */
  pendingRetry: Promise<void> | undefined;

  readonly #store: Store;
  readonly #log: ChangeLog;
  readonly #strictWrites: boolean;
  #unlogged: Append = { changes: [], intents: [] };
  /** Writes that have been announced but not published, and appends in progress. */
  readonly #writes = new Set<Promise<unknown>>();
  readonly #appends = new Set<Promise<unknown>>();
  #newestIntent: WriteIntent | undefined;
  /** The append that the writes which end in this event-loop turn share. */
  #batch: (Append & { readonly appended: Promise<unknown> }) | undefined;
  /** An intent that is held for the life of a server that has no `version`. */
  #serverIntent: WriteIntent | undefined;
  #isClosed = false;

  constructor(store: Store, log: ChangeLog, strictWrites: boolean) {
    this.#store = store;
    this.#log = log;
    this.#strictWrites = strictWrites;
  }

  /** Called before a write. With `strictWrites`, rejects if the write could not be announced. */
  async announceWrite(): Promise<WriteIntent> {
    // An ORM may run this write's reads in the async context of a query whose barrier is older than this request.
    if (this.#log.isWatching) this.#log.requireNewBarrier();
    // With `strictWrites`, each write checks separately that Redis is reachable.
    if (this.#strictWrites || !this.#newestIntent?.addWrite()) {
      this.#newestIntent = new WriteIntent(this.#store);
      void trackPending(this.#writes, this.#newestIntent.ended.promise);
    }
    const intent = this.#newestIntent;
    try {
      await intent.announced;
    } catch (error) {
      if (!this.#strictWrites) return intent;
      // The command may still arrive, and the intent's expiry would empty the cache for a write that never ran.
      this.#scheduleRetry([], this.#releaseIntent(intent));
      throw error;
    }
    return intent;
  }

  /**
   * Invalidates everything now, and again when this instance stops: in `close`, or through an intent that expires
   * if it crashes. Without a `version`, nothing else separates the entries of consecutive builds.
   */
  invalidateAtStartAndStop(): void {
    this.#serverIntent ??= new WriteIntent(this.#store);
    this.#log.requireBarrierAfter(this.publish([INVALIDATE_ALL]));
  }

  /** One append. Resolves to its position, or to undefined if it failed and will be retried. */
  publish(changes: readonly Change[], intent?: WriteIntent): Promise<LogPosition | undefined> {
    return trackPending(this.#appends, this.#appendChanges(changes, this.#releaseIntent(intent)));
  }

  /** Like `publish`, but small mutations that end in the same event-loop turn share one record. */
  publishBatched(changes: readonly Change[], intent?: WriteIntent): Promise<unknown> {
    const fits = changes.length + (this.#batch?.changes.length ?? 0) <= MAX_BATCHED_CHANGES;
    if (!fits || changes.some((change) => 'ids' in change) || !this.#store.shared)
      return this.publish(changes, intent);
    this.#batch ??= { changes: [], intents: [], appended: trackPending(this.#appends, this.#appendBatch()) };
    this.#batch.changes.push(...changes);
    this.#releaseIntent(intent);
    return this.#batch.appended;
  }

  /** Logs the commits of the watched databases, for instances that are reusing an earlier read of them. */
  async logCommitted(): Promise<void> {
    this.#log.onLocalWrite();
    if (!(await this.#log.sync())) await this.publish([INVALIDATE_ALL]);
  }

  /** Like `publish`, but rejects unless the changes reach the log. They are still retried after a rejection. */
  async publishOrThrow(changes: readonly Change[]): Promise<void> {
    if (changes.length === 0 || (await this.publish(changes))) return;
    if ((await this.waitForRetry()) && !this.#isClosed) return;
    const message = this.#isClosed
      ? 'The invalidation did not reach Redis, because this larder is closed.'
      : 'The invalidation has not reached Redis. It is retried for as long as this process runs.';
    throw new LarderError('LARDER_UNAVAILABLE', message);
  }

  /** Resolves to whether everything was logged. */
  async close(): Promise<boolean> {
    if (this.#writes.size > 0) await settlesWithin(Promise.all(this.#writes), RETRY_WAIT_TIMEOUT_MS);
    if (this.#serverIntent) void this.publish([INVALIDATE_ALL], this.#serverIntent);
    await Promise.allSettled(this.#appends);
    const isLogged = await this.waitForRetry();
    this.#isClosed = true;
    return isLogged;
  }

  async #appendBatch(): Promise<unknown> {
    await waitForNextTurn();
    const { changes, intents } = this.#batch!;
    this.#batch = undefined;
    return this.#appendChanges(changes, intents);
  }

  /**
   * Removes a write from `intent`, and returns the intent ids that its append must clear. An intent must outlive
   * the changes of all writes that shared it, so if any of those are unsent, it is cleared with them.
   */
  #releaseIntent(intent: WriteIntent | undefined): string[] {
    if (!intent?.removeWrite()) return [];
    if (this.pendingRetry) this.#scheduleRetry([], [intent.id]);
    else if (this.#batch) this.#batch.intents.push(intent.id);
    else return [intent.id];
    return [];
  }

  async #appendChanges(changes: readonly Change[], intents: string[]): Promise<LogPosition | undefined> {
    try {
      if (changes.length > 0) return await this.#store.append(encodeRecord(changes), intents);
      for (const id of intents) await this.#store.setIntent(id, 0);
    } catch {
      this.#scheduleRetry(changes, intents);
    } finally {
      this.#log.onLocalWrite();
    }
    return undefined;
  }

  /** Resolves to whether every change was logged within `RETRY_WAIT_TIMEOUT_MS`. */
  async waitForRetry(): Promise<boolean> {
    return !this.pendingRetry || settlesWithin(this.pendingRetry, RETRY_WAIT_TIMEOUT_MS);
  }

  #scheduleRetry(changes: readonly Change[], intents: readonly string[]): void {
    this.#unlogged = {
      changes: [...limitChanges([...this.#unlogged.changes, ...changes])],
      intents: [...this.#unlogged.intents, ...intents].slice(0, MAX_CHANGES),
    };
    this.pendingRetry ??= this.#retryAppends();
  }

  async #retryAppends(): Promise<void> {
    do {
      if (!this.#store.reachable) {
        await sleep(RETRY_INTERVAL_MS / 10, undefined, { ref: false });
        continue;
      }
      const { changes, intents } = this.#unlogged;
      this.#unlogged = { changes: [], intents: [] };
      await this.#store.append(encodeRecord(changes), intents).catch(async () => {
        await sleep(RETRY_INTERVAL_MS, undefined, { ref: false });
        this.#scheduleRetry(changes, intents);
      });
    } while (!this.#isClosed && this.#unlogged.changes.length + this.#unlogged.intents.length > 0);
    this.#log.requireNewBarrier();
    this.pendingRetry = undefined;
  }
}
