import { isPromise, noop, settlesWithin, type MaybePromise } from '../../utils/promises.ts';
import { ENTRY, type EntryData } from '../codec/entry.ts';
import type { EntrySubject } from '../invalidation/events.ts';
import type { CacheState } from './cache-state.ts';
import { LookupBatch, type EntrySource, type LookupAnswer } from './lookup-batch.ts';
import { Refresher, type RefreshOptions } from './refresher.ts';
import type { CacheSession } from './session.ts';
import { CacheMiss, MAX_WAIT_MS, SingleFlight } from './single-flight.ts';

/** Misses that wait for another miss of the same key, each with that leader. */
type Followers = Map<CacheMiss, CacheMiss>;

type EntryIdentity = Record<'name' | 'key' | 'writeId', string>;

const ABSENT = { reason: 'absent' } as const;

/**
 * The read-through path of every kind of entry:
 *
 *     barrier → memory → pending miss in this process → Redis → origin → fill
 *
 * Invalidation never deletes an entry. An entry stores a log position that was known before its inputs were read,
 * and is valid only if none of its tags has changed since. For example:
 *
 * 1. A read takes position 5, fetches the old row, and stalls.
 * 2. A write commits, logs change 6, and responds.
 * 3. The read stores its entry at position 5, so the entry is invalid from the start.
 */
export class ReadThroughCache {
  readonly cache: CacheState;

  readonly #refresher: Refresher;
  /** For each key, the miss that leads its single-flight call in this process. */
  readonly #leaders = new Map<string, CacheMiss>();

  constructor(cache: CacheState, options: RefreshOptions) {
    this.cache = cache;
    this.#refresher = new Refresher(cache, options);
  }

  /** Returns all answers together, so that hits and misses produce one batch at the next level. */
  getOrCompute<V, R>(
    session: CacheSession,
    keys: readonly string[],
    source: EntrySource<V, R>,
  ): MaybePromise<LookupAnswer<V, R>[]> {
    const batch = new LookupBatch(this.cache, session, keys, source as EntrySource);
    const started = this.cache.events.hasListeners ? performance.now() : undefined;
    const isCacheUsable = session.passBarrier();
    const work = isPromise(isCacheUsable)
      ? isCacheUsable.then((hasPassed) => this.#readMemory(batch, hasPassed))
      : this.#readMemory(batch, isCacheUsable);
    const answers = work ? work.then(() => this.#complete(batch, started)) : this.#complete(batch, started);
    return answers as MaybePromise<LookupAnswer<V, R>[]>;
  }

  /**
   * Returns true, and counts hits, if memory still holds exactly these JSON entries, each valid and not due for a
   * refresh. `session` must have passed its barrier.
   */
  confirmHits(session: CacheSession, entries: readonly EntryIdentity[]): boolean {
    const { memory, log, clock, counts, events } = this.cache;
    if (log.hasUnkeyedSession(session.partition)) return false;
    const now = clock.now();
    for (const { key, writeId } of entries) {
      const entry = memory.get(key);
      if (entry?.writeId !== writeId || log.findInvalidatedTag(entry, session.partition) !== undefined)
        return false;
      if (now >= entry.lifetime.expires || this.#refresher.isDue(entry, now)) return false;
    }
    counts.rendered.memory += entries.length;
    if (!events.hasListeners) return true;
    for (const { name } of entries)
      events.emit({ type: 'lookup', kind: 'rendered', name, outcome: 'memory' });
    return true;
  }

  /** Stores `data` under `key`, replacing any existing record. */
  async put(key: string, data: EntryData<unknown>, subject: EntrySubject): Promise<void> {
    const { cache } = this;
    const target = { key, expectedPrefix: '', writeId: cache.writeIds.next(ENTRY) };
    const { write } = cache.storeInMemory(subject, data, target);
    if (write) await cache.store.compareAndSet([write]).catch(noop);
  }

  #readMemory(batch: LookupBatch, isCacheUsable: boolean): Promise<void> | undefined {
    if (!isCacheUsable) return this.#bypassCache(batch);
    const { memory, clock } = this.cache;
    const now = clock.now();
    let misses: CacheMiss[] | undefined;
    for (let index = 0; index < batch.keys.length; index++) {
      const key = batch.keys[index]!;
      const entry = memory.get(key);
      const missReason = entry ? batch.getMissReason(entry, now) : ABSENT;
      if (missReason) (misses ??= []).push(new CacheMiss(index, key, missReason, entry));
      else batch.recordHit(index, entry!, 'memory', now);
    }
    return misses && this.#resolveMisses(batch, misses);
  }

  async #bypassCache(batch: LookupBatch): Promise<void> {
    const { purpose } = batch.session;
    const results = await batch.compute([...batch.keys.keys()]);
    results.forEach((result, index) => {
      if (purpose === 'verify') batch.answers[index] = result;
      else batch.setAnswer(index, result, 'bypass', { reason: purpose === 'off' ? 'off' : 'outage' });
    });
  }

  /** Coalesces with the pending misses of the same keys, and becomes the leader for the other keys. */
  async #resolveMisses(batch: LookupBatch, misses: CacheMiss[], mayRetry = true): Promise<void> {
    const leaders: CacheMiss[] = [];
    const followers: Followers = new Map();
    for (const miss of misses) {
      const leader = this.#leaders.get(miss.key);
      if (leader) {
        leader.hasFollowers = true;
        followers.set(miss, leader);
      } else {
        this.#leaders.set(miss.key, miss);
        leaders.push(miss);
      }
    }
    const leading = leaders.length > 0 ? this.#runAsLeader(batch, leaders) : undefined;
    if (followers.size === 0) await leading;
    else await Promise.all([leading, this.#waitForLeaders(batch, followers, mayRetry)]);
  }

  async #runAsLeader(batch: LookupBatch, misses: CacheMiss[]): Promise<void> {
    const completion = new SingleFlight(batch).run(misses).finally(() => {
      for (const miss of misses) {
        // Only a follower can have replaced the leader.
        if (!miss.hasFollowers || this.#leaders.get(miss.key) === miss) this.#leaders.delete(miss.key);
        // A Map's discarded hash tables retain their values until a major GC, and would retain this entry too.
        if (!miss.hasFollowers) miss.entry = undefined;
      }
    });
    for (const miss of misses) miss.completion = completion;
    await Promise.all(await completion);
  }

  /**
   * A leader may have started before the follower's barrier:
   *
   * 1. The leader reads the old row.
   * 2. A write commits and responds.
   * 3. The follower arrives. It must not use the leader's row, so it retries once. Any leader that it finds then
   *    has started after its barrier.
   */
  async #waitForLeaders(batch: LookupBatch, followers: Followers, mayRetry: boolean): Promise<void> {
    const flights = new Set([...followers.values()].map((leader) => leader.completion!));
    const hasSettled = await settlesWithin(Promise.allSettled(flights), MAX_WAIT_MS);
    const retries: CacheMiss[] = [];
    const repeats: CacheMiss[] = [];
    const uncoalesced: CacheMiss[] = [];
    for (const [miss, leader] of followers) {
      // A hung leader must not block later requests too.
      if (!hasSettled && this.#leaders.get(miss.key) === leader) this.#leaders.delete(miss.key);
      const { entry } = leader;
      const isStale = entry === leader.rejectedEntry;
      // The leader may have read the entry from Redis, and waited for its other keys while the entry expired.
      const missReason =
        entry &&
        (entry === miss.rejectedEntry && !isStale ? miss.missReason : batch.getInvalidationReason(entry));
      const { index, key, rejectedEntry } = miss;
      if (entry && !missReason) batch.setAnswer(index, entry, isStale ? 'stale' : 'joined');
      else if (missReason && mayRetry) retries.push(new CacheMiss(index, key, missReason, entry));
      else if (leader.shouldRetry) repeats.push(new CacheMiss(index, key, miss.missReason, rejectedEntry));
      else uncoalesced.push(miss);
    }
    await Promise.all([
      retries.length > 0 && this.#resolveMisses(batch, retries, false),
      repeats.length > 0 && this.#resolveMisses(batch, repeats, mayRetry),
      uncoalesced.length > 0 && new SingleFlight(batch).fill(uncoalesced),
    ]);
  }

  #complete(batch: LookupBatch, started: number | undefined): LookupAnswer[] {
    if (batch.session.purpose !== 'request') return batch.answers;
    if (started !== undefined) {
      const { kind, name } = batch.source;
      const keys = batch.keys.length;
      const hit = batch.hits.length === keys;
      const live = !hit && batch.hits.length + batch.liveCount === keys;
      this.cache.events.emit({ type: 'read', kind, name, keys, hit, live, ms: performance.now() - started });
    }
    if (batch.hits.length > 0) this.#refresher.onHits(batch);
    return batch.answers;
  }
}
