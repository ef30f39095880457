import { LRUCache } from 'lru-cache';
import type { CompareAndSet, Store } from '../../store/store.ts';
import { createConfigError } from '../../utils/errors.ts';
import { trackPending } from '../../utils/promises.ts';
import { truncateText } from '../../utils/text.ts';
import {
  createLifetime,
  Entry,
  ENTRY_BYTES,
  EntrySizeEstimator,
  MARKER,
  MAX_ENTRY_BYTES,
  WriteIdGenerator,
} from '../codec/entry.ts';
import type { EntryData, Freshness, Lifetime, MemoryTier } from '../codec/entry.ts';
import type { ValueCodec } from '../codec/value-codec.ts';
import { ChangeLog, type ChangeLogOptions } from '../invalidation/change-log.ts';
import { ChangeWriter } from '../invalidation/change-writer.ts';
import type { EntryKind, EntrySubject, EventBus, LookupOutcome } from '../invalidation/events.ts';
import { limitTags } from '../invalidation/tags.ts';
import { Profiles } from './uncacheable.ts';

/** Maximum number of warnings retained for deduplication. */
const MAX_WARNINGS = 1000;

const MAX_MARKER_TTL_SECONDS = 30;

const NO_VERSION_WARNING =
  '`version` is not set, so the cache is emptied whenever a server starts or stops. ' +
  'To avoid that, pass createLarder a `version` that changes with each build, such as the commit hash.';

const UNLOGGED_CHANGES_WARNING =
  'closed with changes that were not appended to the log. When Redis is available, invalidate "*".';

export interface Logger {
  warn(message: string): void;
}

export interface Clock {
  now(): number;
  random(): number;
}

interface CacheOptions extends Omit<ChangeLogOptions, 'clearMemory'> {
  readonly codec: ValueCodec;
  readonly logger: Logger;
  readonly clock: Clock;
  readonly version: string;
  readonly memory: number;
  readonly strictWrites: boolean;
  readonly disabledReason?: string | undefined;
  readonly ignoreStore?: (value: unknown) => boolean;
}

export type WriteTarget = Pick<CompareAndSet, 'key' | 'expectedPrefix' | 'writeId'>;

export type LookupCounts = Record<LookupOutcome, number>;

/** The state that all requests of one instance share. */
export class CacheState {
  readonly store: Store;
  readonly events: EventBus;
  readonly codec: ValueCodec;
  readonly clock: Clock;
  readonly log: ChangeLog;
  readonly writer: ChangeWriter;
  readonly writeIds = new WriteIdGenerator();
  readonly profiles = new Profiles(() => this.clock.now());
  /** Invalid entries stay until evicted: their write ids let one compare-and-set replace them in Redis. */
  readonly memory: MemoryTier;
  readonly counts: Record<EntryKind, LookupCounts> = {
    row: createCounts(),
    value: createCounts(),
    rendered: createCounts(),
    remembered: createCounts(),
    statement: createCounts(),
  };
  /** Returns true for an AsyncLocalStorage value that affects no result. */
  readonly ignoreStore: ((value: unknown) => boolean) | undefined;
  /** If set, every session bypasses the cache, for this reason. */
  readonly disabledReason: string | undefined;
  evictions = 0;

  readonly #options: CacheOptions;
  readonly #sizeEstimator = new EntrySizeEstimator();
  readonly #warnedTopics = new LRUCache<string, true>({ max: MAX_WARNINGS });
  readonly #pending = new Set<Promise<unknown>>();
  readonly #writes = new Set<Promise<unknown>>();
  /** Settles when the work in `#pending` has. Shared by all callers until more work is added. */
  #pendingSettled: Promise<unknown> | undefined;
  #isClosing = false;

  constructor(options: CacheOptions) {
    this.store = options.store;
    this.events = options.events;
    this.codec = options.codec;
    this.clock = options.clock;
    this.ignoreStore = options.ignoreStore;
    this.disabledReason = options.disabledReason;
    this.#options = options;
    if (this.disabledReason) this.warnOnce(`nothing is cached: ${this.disabledReason}`);
    this.log = new ChangeLog({ ...options, clearMemory: () => this.memory.clear() });
    this.writer = new ChangeWriter(options.store, this.log, options.strictWrites);
    this.memory = new LRUCache({
      // The least that lru-cache takes. No entry fits in it.
      maxSize: Math.max(options.memory, 1),
      sizeCalculation: (entry, key) => this.#sizeEstimator.estimateSize(entry, key),
      dispose: (_entry, _key, reason) => {
        if (reason !== 'evict') return;
        this.evictions++;
        if (this.events.hasListeners) this.events.emit({ type: 'eviction' });
      },
    });
  }

  /** Whether a request that starts now may read and write entries. */
  get isUsable(): boolean {
    return this.store.trusted && !this.writer.pendingRetry && !this.#isClosing;
  }

  /** Called by a server at start-up. A job or script does not call it, and so never invalidates the whole cache. */
  onServerStart(): void {
    if (this.#isClosing) return;
    if (this.store.shared && this.#options.version === '') {
      this.writer.invalidateAtStartAndStop();
      this.warnOnce(NO_VERSION_WARNING);
    }
    // Reads the log now, so that the first request does not have to catch up.
    this.runInBackground(this.log.sync());
  }

  /** Throws for an `operation` that has no meaning while the cache is disabled. */
  assertEnabled(operation: string): void {
    if (this.disabledReason) throw createConfigError(operation, this.disabledReason);
  }

  createLifetime(freshness: Freshness): Lifetime {
    return createLifetime(freshness, this.clock.now(), this.clock.random());
  }

  /**
   * Creates the entry to store for a root field that has proved uncacheable, so that later requests run it at once and
   * wait for no lock. It applies to one key: one unusual argument does not disable caching for the field.
   */
  createMarker(message: string, { ttl }: Freshness): EntryData<never> {
    const lifetime = this.createLifetime({ ttl: Math.min(ttl, MAX_MARKER_TTL_SECONDS) });
    return { value: message as never, tags: [], position: this.log.head, lifetime, cost: 0, isMarker: true };
  }

  /**
   * Creates an entry from `data` and stores it in memory. Returns no `write` if it exceeds `MAX_ENTRY_BYTES`.
   *
   * An entry whose key is new to the store (`isNew`) evicts nothing: it is admitted on its second read. A
   * crawler's requests, which never repeat, therefore do not evict popular entries.
   */
  storeInMemory<V>(
    subject: EntrySubject,
    data: EntryData<V>,
    { key, expectedPrefix, writeId }: WriteTarget,
    isNew = false,
  ): { entry: Entry<V>; write?: CompareAndSet } {
    const now = this.clock.now();
    const tags = limitTags(data.tags);
    if (data.isMarker) writeId = this.writeIds.next(MARKER);
    const entry = new Entry(tags === data.tags ? data : { ...data, tags }, now, writeId);
    const body = entry.encode();
    if (!body) {
      this.reportUncached(subject, `a value exceeds the limit of ${MAX_ENTRY_BYTES} bytes for one entry`);
      return { entry };
    }
    const { memory } = this;
    const freeBytes = isNew ? memory.maxSize - memory.calculatedSize : Infinity;
    // The encoded length is a lower bound of the heap size, so a full tier can skip the estimate.
    const mayFit = body.length + ENTRY_BYTES <= freeBytes;
    const size = mayFit ? this.#sizeEstimator.estimateSize(entry, key) : Infinity;
    if (size <= freeBytes) {
      entry.detach();
      memory.set(key, entry, { size });
    }
    return { entry, write: { key, expectedPrefix, writeId, body, ttl: Math.max(entry.keepUntil - now, 1) } };
  }

  /** Tracks work that only `close` waits for. */
  runInBackground(work: Promise<unknown>): void {
    void trackPending(this.#pending, work);
    this.#pendingSettled = undefined;
  }

  /**
   * Returns a promise for the pending fills, unlocks and append retries, if any. A platform that suspends a
   * function after its response must wait for it, or other instances block on this instance's locks.
   */
  getPendingWork(): Promise<unknown> | undefined {
    const work = this.#pending.size > 0 ? (this.#pendingSettled ??= this.waitForBackgroundWork()) : undefined;
    return this.writer.pendingRetry ? Promise.all([work, this.writer.waitForRetry()]) : work;
  }

  /** Tracks work that ends in an append, which `close` must not interrupt. */
  trackWrite<T>(work: Promise<T>): Promise<T> {
    void trackPending(this.#writes, work);
    // Returns a derived promise, so that a rejection that the caller ignores is still reported as unhandled.
    return work.then();
  }

  warnOnce(message: string, topic = message): void {
    if (this.#warnedTopics.has(topic)) return;
    this.#warnedTopics.set(topic, true);
    this.#options.logger.warn(`graphql-larder: ${message}`);
  }

  /** Keys that start with the same word, as `user:1` and `user:2` do, share one warning. */
  warnAboutSubject({ kind, name, key }: EntrySubject, problem: string): void {
    if (key === undefined) return this.warnOnce(`${kind === 'row' ? `loader "${name}"` : name} ${problem}`);
    const label = truncateText(key);
    this.warnOnce(`${name}(${JSON.stringify(label)}) ${problem}`, label.split(/[^a-z]/i, 1)[0]! + problem);
  }

  /** Counts calls of a field that has a ttl, but runs live without a lookup. */
  countLive({ kind, name }: EntrySubject, callCount: number): void {
    this.counts[kind].live += callCount;
    if (this.events.hasListeners)
      for (let i = 0; i < callCount; i++) this.events.emit({ type: 'lookup', kind, name, outcome: 'live' });
  }

  /** Reports why a result that has a ttl was not cached. */
  reportUncached(subject: EntrySubject, reason: string): void {
    const { kind, name } = subject;
    if (this.events.hasListeners) this.events.emit({ type: 'uncached', kind, name, reason });
    this.warnAboutSubject(subject, `is not cached: ${reason}.`);
  }

  /** Resolves when the background work started so far has settled. */
  async waitForBackgroundWork(): Promise<void> {
    await Promise.allSettled(this.#pending);
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    while (this.#pending.size + this.#writes.size > 0) {
      await Promise.allSettled([...this.#pending, ...this.#writes]);
    }
    if (!(await this.writer.close())) this.warnOnce(UNLOGGED_CHANGES_WARNING);
    await this.store.close();
    this.memory.clear();
  }
}

function createCounts(): LookupCounts {
  return { memory: 0, redis: 0, joined: 0, stale: 0, miss: 0, bypass: 0, live: 0 };
}
