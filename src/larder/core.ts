import { ENTRY_FORMAT } from '../cache/codec/entry.ts';
import { computeHash, serializeCanonical } from '../cache/codec/keys.ts';
import { ValueCodec } from '../cache/codec/value-codec.ts';
import type { RequestStartPosition, UpstreamLog } from '../cache/invalidation/change-log.ts';
import { EventBus } from '../cache/invalidation/events.ts';
import { CacheState } from '../cache/read-through/cache-state.ts';
import { ReadThroughCache } from '../cache/read-through/read-through-cache.ts';
import { CacheSession, type SessionPurpose } from '../cache/read-through/session.ts';
import { ConcurrencyLimiter } from '../loaders/concurrency-limiter.ts';
import type { Definition } from '../loaders/definitions.ts';
import { EntityRegistry } from '../loaders/entities.ts';
import { defineLoaders, type LoaderSetClass } from '../loaders/loader.ts';
import { RowSource, type LoadWatcher } from '../loaders/row-source.ts';
import { StandaloneLoader } from '../loaders/standalone-loader.ts';
import type { BreakerState } from '../store/circuit-breaker.ts';
import { MemoryStore } from '../store/memory-store.ts';
import { RedisStore } from '../store/redis-store.ts';
import type { Store } from '../store/store.ts';
import { watchSqlite } from '../tracking/run-tracked.ts';
import type { Requester } from '../tracking/tracking-context.ts';
import { getDisabledReason, type Settings } from './options.ts';
import { getCommonWarning, type RegisteredServer } from './server.ts';

/** Without Redis, the in-process store uses this fraction of `memory`, and the memory tier the rest. */
const STORE_MEMORY_FRACTION = 0.25;

/** The in-process store also holds locks, so it has a minimum size regardless of `memory`. */
const MIN_STORE_BYTES = 16 * 1024 * 1024;

const OUTAGE_WARNING_INTERVAL_MS = 60_000;

type Partition = CacheSession['partition'];

/** Constructs and connects the components of a larder, for the GraphQL layer and the add-ons. */
export class Core {
  readonly settings: Settings;
  readonly cache: CacheState;
  readonly readThrough: ReadThroughCache;
  readonly entities: EntityRegistry;
  readonly limiter: ConcurrencyLimiter;
  readonly sources: readonly RowSource[];
  readonly LoaderSet: LoaderSetClass;
  readonly servers = new Set<RegisteredServer>();
  breaker: BreakerState = 'closed';
  /** Work that must end before the store closes. */
  readonly closers = new Set<() => Promise<unknown>>();

  #version: string;
  readonly #redefined: string[] = [];
  #lastOutageWarningAt = -Infinity;

  constructor(settings: Settings) {
    const events = new EventBus();
    const codec = new ValueCodec(settings.classes);
    this.settings = settings;
    this.entities = new EntityRegistry(settings, settings.loaders, (message) => this.cache.warnOnce(message));
    const store = this.#openStore();
    this.cache = new CacheState({
      ...settings,
      store,
      events,
      codec,
      memory: store.shared ? settings.memory : Math.floor(settings.memory * (1 - STORE_MEMORY_FRACTION)),
      disabledReason: getDisabledReason(settings),
      groupings: this.entities.groupings,
      clock: { now: () => Date.now(), random: () => Math.random() },
      // An in-process log has no other writers, so a barrier stays valid until the next local write.
      maxStaleness: store.shared ? settings.maxStaleness : Infinity,
    });
    this.readThrough = new ReadThroughCache(this.cache, settings);
    this.limiter = new ConcurrencyLimiter(settings, events);
    this.sources = Object.entries(settings.loaders).map(([name, each]) => new RowSource(name, each, this));
    this.LoaderSet = defineLoaders(this.sources);
    this.#version = this.#hashSettings();
    watchSqlite();
  }

  /** Replaces the definitions of the loaders of `type`, and changes the key version accordingly. */
  redefine(type: string, getDefinition: (source: RowSource) => Definition): void {
    for (const source of this.sources) if (source.type === type) source.definition = getDefinition(source);
    this.#redefined.push(type);
    this.#version = this.#hashSettings();
  }

  /** Uses a subgraph's `@key`s as ids. Entries created without them, for example by a job, have other cache keys. */
  adoptKeys(keys: readonly (readonly [type: string, columns: readonly string[]])[]): void {
    for (const [type, columns] of keys) this.entities.adoptKey(type, columns);
    this.#version = this.#hashSettings();
  }

  /** Includes a database's changes in every barrier. Entries created without it have other cache keys. */
  watch(database: string, upstream: UpstreamLog, loadWatcher: LoadWatcher): void {
    this.cache.log.addUpstream(upstream);
    for (const source of this.sources) source.watcher = loadWatcher;
    this.#redefined.push(database);
    this.#version = this.#hashSettings();
  }

  createSession(partition: Partition, purpose: SessionPurpose, start?: RequestStartPosition): CacheSession {
    const startPosition = start ?? this.cache.log.getStartPosition();
    return new CacheSession(this.cache, { version: this.#version, partition, purpose, startPosition });
  }

  /** Creates loaders that belong to no request. They may be long-lived, so each batch passes its own barrier. */
  createLoaders(partition: Partition, purpose: SessionPurpose): object {
    return new this.LoaderSet(
      (source) => new StandaloneLoader(source, (caller) => this.createRequester(caller, partition, purpose)),
    );
  }

  /** Creates the requester of a read that has its own barrier. In a mutation it reads the origin. */
  createRequester(caller: Requester | undefined, partition: Partition, purpose: SessionPurpose): Requester {
    const readsOrigin = caller?.readsOrigin ?? false;
    const session = this.createSession(partition, readsOrigin ? 'off' : purpose);
    return { cache: this.cache, session, readsOrigin, loaderStack: caller?.loaderStack };
  }

  /** Only a warning: the type may belong to another version of the app, which shares the log. */
  warnIfUnknownType(caller: string, type: string): void {
    const warning = getCommonWarning(Array.from(this.servers, (server) => server.getTagWarning(type)));
    if (warning) this.cache.warnOnce(`${caller} names ${warning}`);
  }

  async close(): Promise<void> {
    try {
      await Promise.all([...this.closers].map((close) => close()));
    } finally {
      await this.cache.close();
    }
  }

  /** Hashes the user's `version` and every setting that affects the content of an entry. */
  #hashSettings(): string {
    const { version, loaders, idFields, entityOf, decodeId, ignoreStore } = this.settings;
    const keys = [...this.entities.keys];
    const rules = JSON.stringify(
      [loaders, idFields, keys, entityOf, decodeId, ignoreStore],
      (_, value: unknown) => (typeof value === 'function' ? value.toString() : value),
    );
    const parts = [ENTRY_FORMAT, version, rules, this.#redefined.toSorted(), this.cache.codec.signature];
    return computeHash(serializeCanonical(parts)).slice(0, 12);
  }

  #openStore(): Store {
    const { redis, namespace, deadline, maxStaleness, memory } = this.settings;
    if (redis === undefined)
      return new MemoryStore(Math.max(Math.ceil(memory * STORE_MEMORY_FRACTION), MIN_STORE_BYTES));
    const onStateChange = this.#onBreakerStateChange.bind(this);
    return new RedisStore({ redis, namespace, commandTimeoutMs: deadline, maxStaleness, onStateChange });
  }

  #onBreakerStateChange(state: BreakerState, cause: Error | undefined): void {
    const { events } = this.cache;
    // A refused connection to a name with several addresses has a code and no message.
    const reason = cause && (cause.message || (cause as NodeJS.ErrnoException).code);
    this.breaker = state;
    events.emit({ type: 'breaker', state, reason });
    if (!reason) return;
    events.emit({ type: 'error', during: 'redis', message: reason });
    if (performance.now() - this.#lastOutageWarningAt < OUTAGE_WARNING_INTERVAL_MS) return;
    this.#lastOutageWarningAt = performance.now();
    const { logger } = this.settings;
    logger.warn(`graphql-larder: Redis is unavailable (${reason}). Reading the origin until it recovers.`);
  }
}
