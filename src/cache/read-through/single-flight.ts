import { setTimeout as sleep } from 'node:timers/promises';
import { createDeletion, WRITE_ID_LENGTH, type CompareAndSet } from '../../store/store.ts';
import { noop } from '../../utils/promises.ts';
import { Entry, ENTRY, getWriteId, hasFormat, HIT_FOR_PASS, LOCK } from '../codec/entry.ts';
import type { CacheState, WriteTarget } from './cache-state.ts';
import type { ComputeResult, LookupBatch, MissReason } from './lookup-batch.ts';

/** Maximum time that a request waits for another request's origin read before it starts its own. */
export const MAX_WAIT_MS = 10_000;

/** Maximum number of rejected records and lock-holder changes before a key is computed without the lock. */
const MAX_ATTEMPTS = 4;

/** Lifetime of a hit-for-pass marker: long enough for every waiter to poll once, even on a busy instance. */
const HIT_FOR_PASS_TTL_MS = 1000;

/** A key that has no valid entry in memory. */
export class CacheMiss {
  readonly index: number;
  readonly key: string;
  missReason: MissReason;
  /** The newest rejected entry. If it has only expired, it can be served when the origin fails. */
  rejectedEntry: Entry | undefined;
  /** The write id of the record that this miss's lock may replace. */
  rejectedWriteId: string | undefined;
  /** The write id of the lock that this miss is waiting for. */
  blockingLockId: string | undefined;
  attempts = 0;
  /** True if neither memory nor the store had a record for the key, and the store is not full. */
  isNew = false;
  /** True if another miss in this process is waiting for this one. */
  hasFollowers = false;
  /** True if the result was uncacheable but a retry should be cacheable. */
  shouldRetry = false;
  /** Resolves when the single-flight call has ended. Followers then read the shareable result from `entry`. */
  completion: Promise<unknown> | undefined;
  entry: Entry | undefined;

  constructor(index: number, key: string, missReason: MissReason, rejectedEntry: Entry | undefined) {
    this.index = index;
    this.key = key;
    this.missReason = missReason;
    this.rejectedEntry = rejectedEntry;
    this.rejectedWriteId = rejectedEntry?.writeId;
  }
}

/** Misses to compute and cache, misses locked by another holder, and misses that found a hit-for-pass marker. */
type Claims = Record<'acquired' | 'blocked' | 'passed', CacheMiss[]>;

/**
 * Resolves a batch's misses from Redis and, if necessary, the origin.
 *
 * One compare-and-set reads each key or, if it is vacant, locks it. The lock is stored under the entry's own key,
 * so no fill can occur between a failed read and the lock, and the fill is also the unlock. A lock embeds the
 * record that it replaced if others still need it: a hit-for-pass marker, which releases the previous holder's
 * waiters, or an entry that is being refreshed before its expiry.
 */
export class SingleFlight {
  readonly #batch: LookupBatch;
  readonly #lease: Lease;

  constructor(batch: LookupBatch) {
    this.#batch = batch;
    this.#lease = new Lease(batch.cache);
  }

  /**
   * Resolves when every shareable result is known. Keys that found a hit-for-pass marker are still being computed
   * then, in the returned promises, so that their followers do not wait a second time.
   */
  async run(misses: readonly CacheMiss[]): Promise<Promise<void>[]> {
    const { cache, source } = this.#batch;
    const startedAt = performance.now();
    const shared: Promise<void>[] = [];
    const unshared: Promise<void>[] = [];
    let unclaimed = misses;
    let pollCount = 0;
    for (;;) {
      const claims: Claims = { acquired: [], blocked: [], passed: [] };
      while (unclaimed.length > 0) unclaimed = await this.#claimKeys(unclaimed, claims);
      // Started before any waiting: two instances may each hold a lock that the other needs.
      this.#startFill(shared, claims.acquired);
      this.#startFill(unshared, claims.passed);
      if (claims.blocked.length === 0) break;
      if (performance.now() - startedAt > MAX_WAIT_MS) {
        this.#startFill(shared, claims.blocked, true);
        break;
      }
      await sleep(getPollDelay(pollCount++));
      unclaimed = claims.blocked;
    }
    const { kind, name } = source;
    if (pollCount > 0) cache.events.emit({ type: 'wait', kind, name, ms: performance.now() - startedAt });
    await Promise.all(shared);
    return unshared;
  }

  /**
   * Computes the misses, sets their answers, and writes to the store in the background. With `overwriteLock`, the
   * write replaces the lock that each miss waited for, so that a hung holder delays no further requests.
   */
  async fill(misses: readonly CacheMiss[], overwriteLock = false): Promise<void> {
    const { cache } = this.#batch;
    const keys = misses.map(({ key }) => key);
    const results = await this.#lease.hold(keys, this.#batch.compute(misses.map(({ index }) => index)));
    const writeId = cache.writeIds.next(ENTRY);
    const writes = misses.map((miss, i) => {
      const expectedPrefix = overwriteLock ? miss.blockingLockId : this.#lease.writeId;
      return this.#commitResult(miss, results[i]!, { key: miss.key, expectedPrefix, writeId });
    });
    cache.runInBackground(cache.store.compareAndSet(writes));
  }

  #startFill(fills: Promise<void>[], misses: readonly CacheMiss[], overwriteLock = false): void {
    if (misses.length === 0) return;
    const fill = this.fill(misses, overwriteLock);
    fills.push(fill);
    // The promise is not awaited until polling ends.
    fill.catch(noop);
  }

  /** Answers the misses that Redis has, and adds the others to `claims`. Returns the misses to retry immediately. */
  async #claimKeys(misses: readonly CacheMiss[], claims: Claims): Promise<CacheMiss[]> {
    const { cache, session } = this.#batch;
    const { acquired, blocked, passed } = claims;
    const operations = misses.map((miss) =>
      this.#lease.claim(miss.key, miss.rejectedWriteId, this.#getEmbeddedRecord(miss)),
    );
    const replies = await cache.store.compareAndSet(operations).catch(noop);
    const retries: CacheMiss[] = [];
    for (let i = 0; i < misses.length; i++) {
      const miss = misses[i]!;
      const record = replies?.[i];
      if (typeof record !== 'object') {
        miss.isNew = record === 'vacant' && !miss.rejectedEntry;
        acquired.push(miss);
        continue;
      }
      const writeId = getWriteId(record);
      const isLocked = hasFormat(writeId, LOCK);
      const content = isLocked ? record.subarray(WRITE_ID_LENGTH) : record;
      const contentWriteId = isLocked ? getWriteId(content) : writeId;
      const isReleased =
        miss.blockingLockId && miss.blockingLockId !== writeId && hasFormat(contentWriteId, HIT_FOR_PASS);
      if (isReleased || writeId === this.#lease.writeId) {
        (isReleased ? passed : acquired).push(miss);
        continue;
      }
      const entry = Entry.decode(content, contentWriteId);
      // An entry that is faster to recompute than to wait for is a miss.
      if (entry && cache.log.predatesRecovery(entry.created) && entry.cost >= cache.log.recoveryDelayMs) {
        await cache.log.waitForRecovery();
      }
      if (entry && !cache.log.predatesRecovery(entry.created)) {
        if (this.#acceptEntry(miss, entry)) continue;
        // The previous lock holder restored the expired entry, which means that the origin failed.
        const hasOriginFailed = miss.blockingLockId && !isLocked;
        if (hasOriginFailed && session.purpose === 'request' && this.#serveStaleOnError(miss)) continue;
      }
      if (writeId !== miss.blockingLockId) miss.attempts++;
      miss.rejectedWriteId = isLocked ? undefined : writeId;
      if (isLocked) miss.blockingLockId = writeId;
      (miss.attempts > MAX_ATTEMPTS ? acquired : isLocked ? blocked : retries).push(miss);
    }
    return retries;
  }

  /** Returns the record that `miss` will replace, if its lock must embed that record. */
  #getEmbeddedRecord({ rejectedWriteId, rejectedEntry, missReason }: CacheMiss): Buffer | undefined {
    if (rejectedWriteId === undefined) return undefined;
    if (hasFormat(rejectedWriteId, HIT_FOR_PASS)) return Buffer.from(rejectedWriteId, 'latin1');
    const isEarlyRefresh = this.#batch.session.purpose === 'refresh' && missReason.reason === 'expired';
    const body = isEarlyRefresh && rejectedEntry?.writeId === rejectedWriteId && rejectedEntry.encode();
    return body ? Buffer.concat([Buffer.from(rejectedWriteId, 'latin1'), body]) : undefined;
  }

  #acceptEntry(miss: CacheMiss, entry: Entry): boolean {
    const { cache, session } = this.#batch;
    const now = cache.clock.now();
    const missReason = this.#batch.getMissReason(entry, now);
    if (missReason) {
      miss.missReason = missReason;
      miss.rejectedEntry = entry;
      // Requests can keep using the entry, and so do not have to wait for this refresh.
      if (session.purpose === 'refresh' && missReason.reason === 'expired') cache.memory.set(miss.key, entry);
      return false;
    }
    miss.entry = entry;
    cache.memory.set(miss.key, entry);
    if (miss.blockingLockId) this.#batch.setAnswer(miss.index, entry, 'joined');
    else this.#batch.recordHit(miss.index, entry, 'redis', now);
    return true;
  }

  /** Answers with the expired entry, if it is within its `staleIfError` period and has not been invalidated. */
  #serveStaleOnError(miss: CacheMiss): boolean {
    const { rejectedEntry } = miss;
    if (!rejectedEntry || this.#batch.cache.clock.now() >= rejectedEntry.lifetime.errorUntil) return false;
    if (this.#batch.getInvalidationReason(rejectedEntry)) return false;
    miss.entry = rejectedEntry;
    this.#batch.setAnswer(miss.index, rejectedEntry, 'stale');
    return true;
  }

  /** Answers one miss with the origin's result. Returns the write that releases its lock. */
  #commitResult(miss: CacheMiss, result: ComputeResult, target: WriteTarget): CompareAndSet {
    const { cache, source } = this.#batch;
    const { rejectedEntry } = miss;
    if (result.status === 'failed' && rejectedEntry && this.#serveStaleOnError(miss)) {
      const ttl = rejectedEntry.keepUntil - cache.clock.now();
      return { ...target, writeId: rejectedEntry.writeId, body: rejectedEntry.encode(), ttl };
    }
    const stored = result.entry && cache.storeInMemory(source, result.entry, target, miss.isNew);
    miss.entry = stored?.entry;
    this.#batch.setAnswer(miss.index, result, 'miss', miss.missReason);
    miss.shouldRetry = result.status === 'retry';
    if (miss.shouldRetry) return createDeletion(target.key, target.expectedPrefix);
    if (stored?.write) return stored.write;
    return { ...target, writeId: cache.writeIds.next(HIT_FOR_PASS), ttl: HIT_FOR_PASS_TTL_MS };
  }
}

/** Lifetime of a lock that is not renewed, and so the longest wait for a holder that has crashed. */
export const LEASE_MS = 3000;

/** A waiter polls after 1, 2, 4… milliseconds, up to this interval. */
const MAX_POLL_MS = 40;

export function getPollDelay(attempt: number): number {
  return Math.min(2 ** attempt, MAX_POLL_MS);
}

type RenewalListener = (isHeld: boolean, sentAt: number) => void;

/** One holder's locks on any number of keys. They expire unless renewed. */
export class Lease {
  readonly writeId: string;
  readonly #cache: CacheState;
  #embeddedRecords: Map<string, Uint8Array> | undefined;

  constructor(cache: CacheState) {
    this.#cache = cache;
    this.writeId = cache.writeIds.next(LOCK);
  }

  /** Locks `key` if it is vacant, or its record has `rejectedWriteId`. Others can still read the embedded `body`. */
  claim(key: string, rejectedWriteId?: string, body?: Uint8Array): CompareAndSet {
    if (body) (this.#embeddedRecords ??= new Map()).set(key, body);
    else this.#embeddedRecords?.delete(key);
    return { key, expectedPrefix: rejectedWriteId, writeId: this.writeId, body, ttl: LEASE_MS };
  }

  release(key: string): CompareAndSet {
    return createDeletion(key, this.writeId);
  }

  /**
   * Renews the locks while `work` runs. A lock that another holder has replaced is not renewed again, or a hung
   * holder would reacquire it whenever the key became vacant. `onRenewal` receives whether every lock was still held.
   */
  hold<T>(keys: readonly string[], work: Promise<T>, onRenewal?: RenewalListener): Promise<T> {
    const renewLocks = async (): Promise<void> => {
      const renewals = keys.map((key) => this.claim(key, this.writeId, this.#embeddedRecords?.get(key)));
      const sentAt = performance.now();
      const results = await this.#cache.store.compareAndSet(renewals);
      keys = renewals.filter((_, i) => typeof results[i] === 'string').map(({ key }) => key);
      if (keys.length === 0) clearInterval(renewalTimer);
      const isHeld = results.every((result) => result === 'replaced');
      onRenewal?.(isHeld, sentAt);
    };
    const renewalTimer = setInterval(() => void renewLocks().catch(noop), LEASE_MS / 3).unref();
    return work.finally(() => clearInterval(renewalTimer));
  }
}
