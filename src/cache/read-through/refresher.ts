import { setTimeout as sleep } from 'node:timers/promises';
import { createDeletion } from '../../store/store.ts';
import { noop } from '../../utils/promises.ts';
import { Entry, ENTRY, getWriteId, hasFormat, LOCK } from '../codec/entry.ts';
import { getRefreshKey, serializeCanonical } from '../codec/keys.ts';
import type { CacheState } from './cache-state.ts';
import type { LookupBatch } from './lookup-batch.ts';
import { Lease } from './single-flight.ts';

/** A refresh starts at least this multiple of the entry's cost before its expiry, so that it completes in time. */
const MIN_LEAD_FACTOR = 2;

/** Upper bound of the random lead factor. A larger value has a probability of 1 in 20,000, and is not sampled. */
const MAX_RANDOM_LEAD_FACTOR = 10;

/** Lower bound of the cost, which covers the refresh's own Redis round trips and event-loop delay. */
const MIN_COST_MS = 5;

/** Delays before rechecking an entry that another instance is refreshing, or whose refresh failed. */
const RECHECK_MS = 50;
const RETRY_MS = 1000;

/** Time allowed between a write's commit and its append, before a difference is reported as a mismatch. */
const APPEND_GRACE_MS = 500;

export interface RefreshOptions {
  /** The fraction of hits to check against the origin. */
  readonly verify: number;
  /** Maximum number of background batches started per second. */
  readonly maxRebuilds: number;
}

interface Hit {
  readonly index: number;
  readonly key: string;
  readonly entry: Entry;
}

/** Recomputes hits in the background: hot entries before they expire, once across all instances, and a sample. */
export class Refresher {
  readonly #cache: CacheState;
  readonly #options: RefreshOptions;
  #rebuilds = { second: 0, started: 0 };

  constructor(cache: CacheState, options: RefreshOptions) {
    this.#cache = cache;
    this.#options = options;
  }

  onHits(batch: LookupBatch): void {
    const cache = this.#cache;
    const sampleRate = this.#options.verify;
    const now = cache.clock.now();
    let due: Hit[] | undefined;
    let sampled: Hit[] | undefined;
    for (const index of batch.hits) {
      const entry = batch.answers[index] as Entry;
      const isDue = this.isDue(entry, now);
      if (!isDue && !(sampleRate > 0 && cache.clock.random() < sampleRate)) continue;
      if (batch.source.canRebuild?.(entry.value) === false) continue;
      (isDue ? (due ??= []) : (sampled ??= [])).push({ index, key: batch.keys[index]!, entry });
    }
    if (due && this.#tryStartRebuild(now)) cache.runInBackground(refreshHits(batch, due));
    if (sampled && this.#tryStartRebuild(now)) cache.runInBackground(verifyHits(batch, sampled));
  }

  /**
   * XFetch (Vattani, Chierichetti and Lowenstein, 2015): each hit samples a lead time in proportion to the entry's
   * cost, so the more often an entry is read, the more likely it is to be refreshed early.
   */
  isDue(entry: Entry, now: number): boolean {
    const remainingMs = entry.lifetime.expires - now;
    const cost = Math.max(entry.cost, MIN_COST_MS);
    if (remainingMs > cost * (MIN_LEAD_FACTOR + MAX_RANDOM_LEAD_FACTOR)) return false;
    if (now < entry.refreshFrom || now < entry.halfLife) return false;
    return remainingMs <= cost * (MIN_LEAD_FACTOR - Math.log(this.#cache.clock.random()));
  }

  /** Rejected work is not queued: the entry is still served, and its next hit tries again. */
  #tryStartRebuild(now: number): boolean {
    const second = Math.floor(now / 1000);
    if (second !== this.#rebuilds.second) this.#rebuilds = { second, started: 0 };
    return this.#rebuilds.started++ < this.#options.maxRebuilds;
  }
}

async function refreshHits(batch: LookupBatch, due: readonly Hit[]): Promise<void> {
  const { cache, source, session } = batch;
  const lease = new Lease(cache);
  const getLockKey = ({ key, entry }: Hit): string => getRefreshKey(key, entry.writeId);
  const deferRefresh = (hits: readonly Hit[], ms: number): void => {
    for (const { entry } of hits) entry.refreshFrom = cache.clock.now() + ms;
  };
  deferRefresh(due, Infinity);

  // The entry's key is read but not locked, so the entry is still served.
  const claims = due.flatMap((hit) => [createDeletion(hit.key), lease.claim(getLockKey(hit))]);
  const replies = await cache.store.compareAndSet(claims).catch(noop);
  const acquired: (Hit & { expectedPrefix: string | undefined })[] = [];
  for (const [i, hit] of due.entries()) {
    const [record, claim] = replies?.slice(2 * i, 2 * i + 2) ?? [];
    if (typeof record === 'object' && acceptNewerEntry(batch, hit, record)) continue;
    const writeId = typeof record === 'object' ? getWriteId(record) : undefined;
    const isLocked = writeId !== undefined && hasFormat(writeId, LOCK);
    if (!isLocked && typeof claim === 'string') acquired.push({ ...hit, expectedPrefix: writeId });
    else deferRefresh([hit], RECHECK_MS);
  }
  if (acquired.length === 0) return;

  const indexes = acquired.map(({ index }) => index);
  const results = await lease.hold(acquired.map(getLockKey), batch.compute(indexes, session.fork('refresh')));
  const writeId = cache.writeIds.next(ENTRY);
  deferRefresh(acquired, RETRY_MS);
  if (results.some((result) => result.status === 'failed')) {
    cache.events.emit({ type: 'error', during: 'refresh', message: `${source.name} failed` });
  }
  // After a success the lock is left to expire, which stops instances that still hold the old entry.
  const writes = acquired.map((hit, i) => {
    const data = results[i]!.entry;
    const stored = data && cache.storeInMemory(source, data, { ...hit, writeId });
    return stored?.write ?? lease.release(getLockKey(hit));
  });
  await cache.store.compareAndSet(writes);
}

/** Stores `record` in memory and returns true, if it is a valid entry that another instance has already refreshed. */
function acceptNewerEntry(batch: LookupBatch, { key, entry }: Hit, record: Buffer): boolean {
  const newer = Entry.decode(record, getWriteId(record));
  if (!newer || newer.lifetime.expires <= entry.lifetime.expires) return false;
  if (batch.getInvalidationReason(newer)) return false;
  batch.cache.memory.set(key, newer);
  return true;
}

/** Recomputes hits from the origin, and reports those that differ although no change to their tags was logged. */
async function verifyHits(batch: LookupBatch, hits: readonly Hit[]): Promise<void> {
  const { cache, source, session } = batch;
  const indexes = hits.map(({ index }) => index);
  const results = await batch.compute(indexes, session.fork('verify'));
  const differing = hits.filter(({ entry }, i) => {
    const data = results[i]!.entry;
    return data && serializeCanonical(data.value) !== serializeCanonical(entry.value);
  });
  if (differing.length === 0) return;
  await sleep(APPEND_GRACE_MS);
  if (!(await cache.log.sync()) || cache.writer.pendingRetry) return;
  for (const { entry } of differing) {
    if (cache.log.findInvalidatedTag(entry, session.partition) !== undefined) continue;
    cache.events.emit({ type: 'mismatch', kind: source.kind, name: source.name, tags: entry.tags });
    cache.warnAboutSubject(
      source,
      'has a cached value that differs from the origin, and no change to its tags was logged. ' +
        'Find the write. Add what it changes to those tags, or have it call larder.invalidate.',
    );
  }
}
