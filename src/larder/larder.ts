import type { EventListener } from '../cache/invalidation/events.ts';
import type { Id } from '../cache/invalidation/tags.ts';
import { withLock, type LockOptions } from '../cache/read-through/lock.ts';
import type { Definitions, Loaders } from '../loaders/definitions.ts';
import type { Awaitable } from '../utils/promises.ts';
import { createValueError, validateFunction } from '../utils/validation.ts';
import { Core } from './core.ts';
import { resolveSettings, type LarderOptions } from './options.ts';
import { remember, type RememberOptions } from './remember.ts';
import { getStats, type Stats } from './stats.ts';
import { formatScopeId, parseTarget, type Target } from './targets.ts';
import { createKeepWarm, warm } from './warm.ts';
import type { KeepWarmOptions, WarmOptions, WarmProgress, WarmTargets, WarmTargetSource } from './warm.ts';

export interface Larder<D extends Definitions = Definitions> {
  /** Loaders for use outside a request. They batch, and may be kept: every load is fresh. */
  loaders(partition?: Id): Loaders<D>;

  /** Once this resolves, no request that starts later gets data from before the change. */
  invalidate(...targets: readonly Target[]): Promise<void>;

  /** Returns the value cached under `key`, or computes it once for all instances and caches it. */
  remember<T>(key: Id, options: RememberOptions, compute: () => Awaitable<T>): Promise<T>;

  /**
   * Runs `work` while no other holder of `name` runs, on any instance. The signal aborts if the lock is lost.
   * `wait` is the timeout for acquiring it, in milliseconds.
   */
  withLock<T>(name: string, work: (signal: AbortSignal) => Awaitable<T>, options?: LockOptions): Promise<T>;

  /** Fills the cache ahead of traffic. Resolves once the entries are in Redis. */
  warm(targets: WarmTargets<D>, options?: WarmOptions): Promise<WarmProgress>;

  /**
   * Warms the targets now and every `every` seconds, rebuilding whatever is past half its life. A set
   * replaces an earlier one of the same name. Returns a function that stops it.
   */
  keepWarm(name: string, targets: WarmTargetSource<D>, options: KeepWarmOptions): () => void;

  /** Subscribes to the cache's events. Returns a function that unsubscribes. */
  on(listener: EventListener): () => void;

  /** This instance's counts since it started. */
  stats(): Stats;

  /** Finishes pending work, and closes the larder's connection. */
  close(): Promise<void>;
}

/** What `useLarder` adds to the context. `Key` is its `contextKey`. */
export type LarderContext<
  L extends Pick<Larder, 'close'> & { loaders(): unknown },
  Key extends string = 'loaders',
> = Record<Key, ReturnType<L['loaders']>>;

const cores = new WeakMap<object, Core>();

export function createLarder<D extends Definitions = Record<never, never>>(
  options: LarderOptions<D> = {},
): Larder<D> {
  const core = new Core(resolveSettings(options));
  const { cache, entities } = core;
  let closing: Promise<void> | undefined;

  const larder: Larder<D> = {
    loaders: (partition) =>
      core.createLoaders(formatScopeId('partition', partition), 'request') as Loaders<D>,
    async invalidate(...targets) {
      const changes = targets.flat().map((target) => parseTarget(entities, target));
      for (const change of changes) if ('type' in change) core.warnIfUnknownType('invalidate', change.type);
      const expanded = changes.flatMap((change) => entities.expandToRelatedTypes(change));
      await cache.trackWrite(cache.writer.publishOrThrow(expanded));
      if (cache.store.foundNoLog && core.servers.size === 0) {
        cache.warnOnce(
          `invalidate reached no server: none has used the namespace "${core.settings.namespace}" on this Redis. ` +
            "Configure this process with the server's `redis` and `namespace`.",
        );
      }
    },
    remember: (key, policy, compute) => remember(core, key, policy, compute),
    withLock: (name, work, callOptions = {}) => withLock(cache, name, work, callOptions),
    warm: (targets, callOptions = {}) => warm(core, targets, callOptions, 'request'),
    keepWarm: createKeepWarm(core),
    on(listener) {
      validateFunction('on', listener);
      return cache.events.on(listener);
    },
    stats: () => getStats(core),
    close: () => (closing ??= core.close()),
  };
  cores.set(larder, core);
  return larder;
}

/** Returns the internal state of a larder, for the rest of this package. */
export function getCore(larder: Pick<Larder, 'close'>): Core {
  const core = cores.get(larder);
  if (!core) throw createValueError('larder', 'the result of createLarder()', larder);
  return core;
}
