import { Entry, type EntryData } from '../codec/entry.ts';
import type { EntrySubject, LookupEvent, LookupOutcome } from '../invalidation/events.ts';
import type { CacheState } from './cache-state.ts';
import type { CacheSession } from './session.ts';
import type { UncacheableReason } from './uncacheable.ts';

/** What may be done with the result that was computed for one key. */
export type ComputeOutcome<V> =
  | { readonly status: 'cacheable'; readonly entry: EntryData<V> }
  /** Waiting requests compute their own results. `entry` may be a marker, to store in place of the result. */
  | { readonly status: 'uncacheable'; readonly reason?: UncacheableReason; readonly entry?: EntryData<never> }
  /** The result is uncacheable, but the next should be cacheable. Waiting requests coalesce on that one. */
  | { readonly status: 'retry'; readonly entry?: undefined }
  /** The origin failed, so an expired entry may be served (`staleIfError`). */
  | { readonly status: 'failed'; readonly entry?: undefined };

/** An outcome, and the result for the caller that computed it. */
export type ComputeResult<V = unknown, R = unknown> = ComputeOutcome<V> & { readonly result: R };

/** Computes the entries of one batch that the cache does not have. */
export interface EntrySource<V = unknown, R = unknown> extends EntrySubject {
  /**
   * Returns one result for each index into the batch's keys. Never rejects. A `session` other than the batch's own
   * indicates background work, which may outlive the request.
   */
  compute(indexes: readonly number[], session: CacheSession): Promise<readonly ComputeResult<V, R>[]>;
  /** An additional condition for a hit, besides the entry's key and tags. */
  isAcceptable?(value: V): boolean;
  /** False for an entry that must not be refreshed or verified in the background. */
  canRebuild?(value: V): boolean;
  /** Receives the outcome of each key's lookup. */
  onLookup?: ((index: number, lookup: LookupEvent, entry: EntryData<V> | undefined) => void) | undefined;
}

/** A cached entry, or the result that this caller computed. */
export type LookupAnswer<V = unknown, R = unknown> = Entry<V> | ComputeResult<V, R>;

export type MissReason = Pick<LookupEvent, 'reason' | 'tag' | 'change'>;

/** The keys of one lookup, with their session and source. Validates entries for that session. */
export class LookupBatch {
  readonly cache: CacheState;
  readonly session: CacheSession;
  readonly keys: readonly string[];
  readonly source: EntrySource;
  readonly answers: LookupAnswer[];
  /** The indexes that were answered without waiting for the origin. */
  readonly hits: number[] = [];
  liveCount = 0;

  constructor(cache: CacheState, session: CacheSession, keys: readonly string[], source: EntrySource) {
    this.cache = cache;
    this.session = session;
    this.keys = keys;
    this.source = source;
    this.answers = new Array<LookupAnswer>(keys.length);
  }

  /**
   * Returns why `entry` is invalid for this request, ignoring its age. An entry created after the request's
   * barrier is valid even if it has been invalidated since: the request started before that write responded.
   */
  getInvalidationReason(entry: Entry): MissReason | undefined {
    const tag = this.cache.log.findInvalidatedTag(entry, this.session.partition);
    if (tag !== undefined) {
      const { barrier, partition } = this.session;
      const { epoch, seq } = entry.position;
      if (!barrier || epoch !== barrier.epoch || seq < barrier.seq) {
        return { reason: 'invalidated', tag, change: this.cache.log.findCause(entry, tag, partition) };
      }
    }
    if (entry.isMarker) return undefined;
    const isAcceptable =
      this.source.isAcceptable?.(entry.value) !== false &&
      (this.source.kind === 'statement' || !this.cache.log.hasUnkeyedSession(this.session.partition));
    return isAcceptable ? undefined : { reason: 'context' };
  }

  /** Returns why `entry` is invalid or expired for this request at the time `now`. */
  getMissReason(entry: Entry, now: number): MissReason | undefined {
    const validUntil = this.session.purpose === 'refresh' ? entry.halfLife : entry.lifetime.revalidateUntil;
    return this.getInvalidationReason(entry) ?? (now < validUntil ? undefined : { reason: 'expired' });
  }

  recordHit(index: number, entry: Entry, tier: 'memory' | 'redis', now: number): void {
    // A marker is never refreshed. That would run request-specific code for no request.
    if (!entry.isMarker) this.hits.push(index);
    this.setAnswer(index, entry, now < entry.lifetime.expires ? tier : 'stale');
  }

  setAnswer(index: number, answer: LookupAnswer, outcome: LookupOutcome, reason?: MissReason): void {
    const { cache, source } = this;
    this.answers[index] = answer;
    const isLive =
      answer instanceof Entry ? answer.isMarker : answer.status === 'uncacheable' && answer.reason;
    if (isLive) [outcome, reason] = ['live', undefined];
    if (outcome === 'live') this.liveCount++;
    // A refresh looks for old entries, so its misses are excluded from the request statistics.
    const isCounted = this.session.purpose !== 'refresh';
    if (isCounted) cache.counts[source.kind][outcome]++;
    if (!cache.events.hasListeners && !source.onLookup) return;
    const lookup: LookupEvent = { type: 'lookup', kind: source.kind, name: source.name, outcome, ...reason };
    if (isCounted) cache.events.emit(lookup);
    source.onLookup?.(index, lookup, answer instanceof Entry ? answer : answer.entry);
  }

  async compute(indexes: readonly number[], session = this.session): Promise<readonly ComputeResult[]> {
    const { cache, source } = this;
    const startedAt = performance.now();
    const results = await source.compute(indexes, session);
    if (cache.events.hasListeners) {
      const { kind, name } = source;
      const purpose = session.purpose === 'off' ? 'request' : session.purpose;
      const ms = performance.now() - startedAt;
      const failed = results.some(({ status }) => status === 'failed');
      cache.events.emit({ type: 'origin', kind, name, purpose, keys: indexes.length, ms, failed });
    }
    return results;
  }
}
