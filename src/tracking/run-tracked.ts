import { subscribe } from 'node:diagnostics_channel';
import { Entry, getShorterLifetime, INFINITE_LIFETIME } from '../cache/codec/entry.ts';
import type { EntryData, Freshness, Lifetime } from '../cache/codec/entry.ts';
import { EncodeFailure, type EncodedValue } from '../cache/codec/value-codec.ts';
import { getEarlierPosition } from '../cache/invalidation/change-log.ts';
import type { Tag } from '../cache/invalidation/tags.ts';
import type { CacheState } from '../cache/read-through/cache-state.ts';
import type { ComputeOutcome, ComputeResult, LookupAnswer } from '../cache/read-through/lookup-batch.ts';
import { isAllowedInPrivateEntry, isRequestSpecificRead } from '../cache/read-through/uncacheable.ts';
import type { UncacheableReason } from '../cache/read-through/uncacheable.ts';
import type { LogPosition } from '../store/store.ts';
import { markRejectionsHandled, type Awaitable } from '../utils/promises.ts';
import { runWithTaintTracking } from './promise-taint-tracking.ts';
import { getTrackingContext, TrackingContext } from './tracking-context.ts';
import type { EntryInput, Requester, RequestReads } from './tracking-context.ts';
import type { TurnGroup } from './turns.ts';
import './async-local-storage-patch.ts';

/** The outcome of a run, and its result for the request that ran it. */
export type TrackedRun<V, R> = ComputeResult<V, Promise<R>>;

/**
 * The only way in which user code runs for the cache: a render, a field value, a `load` or a `remember`.
 * `encodeResult` converts the callback's result to the entry's value.
 *
 * The outcome resolves as soon as the run has a reason to be uncacheable, even if `result` is still pending. Requests
 * that wait for the same entry are thus released at the first request-specific read.
 */
export function runTracked<V, R>(
  tracker: DependencyTracker,
  callback: () => Awaitable<R>,
  encodeResult: (result: R) => V | EncodeFailure,
): Promise<TrackedRun<V, R>> {
  const { promise, resolve } = Promise.withResolvers<TrackedRun<V, R>>();
  tracker.onUncacheable = (reason) =>
    queueMicrotask(() => resolve({ status: 'uncacheable', reason, result }));
  const { turnGroup } = tracker;
  const startRun = (): Promise<R> => {
    if (turnGroup) turnGroup.runningCount++;
    return runWithTaintTracking(tracker, callback);
  };
  const result = turnGroup?.waitForTurn()?.then(startRun) ?? startRun();
  const finishRun = (outcome: ComputeOutcome<V>): void => {
    if (turnGroup) turnGroup.runningCount--;
    resolve({ ...outcome, result });
  };
  result
    .then((value) => finishRun(getOutcome(tracker, value, encodeResult)))
    .catch(() => {
      tracker.markFailed();
      finishRun({ status: 'failed' });
    });
  return promise;
}

function getOutcome<V, R>(
  tracker: DependencyTracker,
  result: R,
  encodeResult: (result: R) => V | EncodeFailure,
): ComputeOutcome<V> {
  tracker.addSiblingReads();
  // Encoding runs the result's getters, which can still change the tracker's status.
  const value = encodeResult(result);
  const entry = tracker.dependencies.createEntryData(value as V);
  tracker.parent?.addInput(toEntryInput(entry, tracker.dependencies.reads));
  if (value instanceof EncodeFailure) markRejectionsHandled(result);
  const { status, reason } = tracker;
  if (reason) return { status: 'uncacheable', reason };
  if (status === 'failed') return { status };
  if (value instanceof EncodeFailure)
    return { status: 'uncacheable', reason: { code: 'unencodable', detail: value.reason } };
  return status === 'cacheable' ? { status, entry } : { status };
}

/** The tracking context of code whose result may be cached. */
export class DependencyTracker extends TrackingContext {
  override readonly isTracked = true;
  override readonly turnGroup: TurnGroup | undefined;
  readonly dependencies: Dependencies;
  /** The tracker that awaits this one's result. Whatever makes this one uncacheable propagates to it at once. */
  readonly parent: DependencyTracker | undefined;
  /** Whether the entry belongs to one session. */
  readonly isPrivate: boolean;
  status: 'cacheable' | 'uncacheable' | 'failed' = 'cacheable';
  /** The first reason that was found not to cache the result. */
  reason: UncacheableReason | undefined;
  /** Called when `reason` is set. */
  onUncacheable: ((reason: UncacheableReason) => void) | undefined;

  #hasAwaitedOtherPromise = false;
  /** The group's count of request-specific reads when this tracker was created. */
  readonly #initialReadCount: number | undefined;

  /** `variantKey` identifies the requests that will share the entry. Without it, this is a part of its parent's run. */
  constructor(
    requester: Requester,
    dependencies: Dependencies,
    parent?: TrackingContext,
    variantKey?: string,
  ) {
    super(requester);
    this.dependencies = dependencies;
    this.parent = parent instanceof DependencyTracker ? parent : undefined;
    this.isPrivate = variantKey?.startsWith(PRIVATE_PREFIX) ?? this.parent?.isPrivate ?? false;
    this.turnGroup = variantKey === undefined ? this.parent?.turnGroup : requester.getTurnGroup?.(variantKey);
    this.#initialReadCount = this.turnGroup?.requestSpecificReadCount;
  }

  /**
   * The runs of one group may share work, which only one of them is observed to do:
   *
   * 1. Two resolvers await one batch of the application's own DataLoader.
   * 2. That batch runs in the context of the first, and reads the viewer.
   *
   * So a run that awaited anything but our own loads counts as having made its siblings' reads too.
   */
  addSiblingReads(): void {
    const group = this.turnGroup;
    if (!group || !this.#hasAwaitedOtherPromise) return;
    if (group.requestSpecificReadCount !== this.#initialReadCount) this.markUncacheable();
    for (const [name, fingerprint] of group.privateReads) this.recordRead(name, fingerprint);
  }

  /** Whether this tracker's entry, or an ancestor's, belongs to one session. */
  get isWithinPrivateEntry(): boolean {
    return this.isPrivate || (this.parent?.isWithinPrivateEntry ?? false);
  }

  isWithin(ancestor: DependencyTracker): boolean {
    return this === ancestor || (this.parent?.isWithin(ancestor) ?? false);
  }

  /** The code is awaiting a promise that is not a load. Live code or a plugin may settle it, using the real context. */
  onOtherPromise(): void {
    if (this.#hasAwaitedOtherPromise) return;
    this.#hasAwaitedOtherPromise = true;
    if (this.parent) this.parent.onOtherPromise();
    else this.requester.watchContext?.();
  }

  /** Other code has read something request-specific, and the promises of this run were not being followed. */
  onUnobservedRead(): void {
    if (this.#hasAwaitedOtherPromise) this.markUncacheable();
  }

  override addInput(input: EntryInput): void {
    this.dependencies.addInput(input);
  }

  /** The code read a value from its request, which a hit must find unchanged. */
  recordRead(name: string, fingerprint: string): void {
    this.dependencies.addRead(name, fingerprint);
    if (this.isPrivate && name !== NEEDS_REQUEST) this.turnGroup?.privateReads.getOrInsert(name, fingerprint);
    this.parent?.recordRead(name, fingerprint);
  }

  override markUncacheable(reason?: UncacheableReason): void {
    if (!(reason && this.isPrivate && isAllowedInPrivateEntry(reason))) {
      if (this.status === 'cacheable') this.status = 'uncacheable';
      if (reason && isRequestSpecificRead(reason) && this.turnGroup)
        this.turnGroup.requestSpecificReadCount++;
      if (reason && !this.reason) {
        this.reason = reason;
        this.onUncacheable?.(reason);
      }
    }
    this.parent?.markUncacheable(reason);
  }

  override markFailed(): void {
    this.status = 'failed';
    this.parent?.markFailed();
  }
}

/** The first character of the variant key of an entry that belongs to one session. */
export const PRIVATE_PREFIX = '@';

/** A statement of node:sqlite is a read of a database that completes without any waiting. */
export function watchSqlite(): void {
  if (!isWatchingSqlite) subscribe('sqlite.db.query', () => getTrackingContext()?.onServiceUse());
  isWatchingSqlite = true;
}

let isWatchingSqlite = false;

/** The name of a read which says that the entry needs something that lives only as long as a request. */
export const NEEDS_REQUEST = '(request)';

/** Whether an entry with these reads may be recomputed after its request has ended. */
export function canRebuildInBackground({ reads }: { readonly reads: RequestReads }): boolean {
  return !reads.some(([name]) => name === NEEDS_REQUEST);
}

/** Everything that one entry is computed from. It must be created before any of that is read. */
export class Dependencies {
  readonly cache: CacheState;
  readonly tags = new Set<Tag>();
  readonly startTime = performance.now();
  position: LogPosition;

  #reads: Map<string, string> | undefined;
  #freshness: Set<Freshness> | undefined;
  #lifetime: Lifetime = INFINITE_LIFETIME;
  #cost = 0;

  constructor(cache: CacheState) {
    this.cache = cache;
    this.position = cache.log.readPosition;
  }

  get reads(): RequestReads {
    return this.#reads ? [...this.#reads].sort(([a], [b]) => (a < b ? -1 : 1)) : [];
  }

  addInput({ tags, position, cost, maxLifetime, reads }: EntryInput): void {
    for (const tag of tags) this.tags.add(tag);
    this.position = getEarlierPosition(this.position, position);
    if (cost > this.#cost) this.#cost = cost;
    if (maxLifetime) this.#lifetime = getShorterLifetime(this.#lifetime, maxLifetime);
    if (reads) for (const [name, fingerprint] of reads) this.addRead(name, fingerprint);
  }

  /** The first fingerprint is kept, so a value that changes during the run leaves an entry that fails its check. */
  addRead(name: string, fingerprint: string): void {
    (this.#reads ??= new Map<string, string>()).getOrInsert(name, fingerprint);
  }

  hasRead(name: string): boolean {
    return this.#reads?.has(name) ?? false;
  }

  limitFreshness(freshness: Freshness): void {
    (this.#freshness ??= new Set()).add(freshness);
  }

  createEntryData<V>(value: V): EntryData<V> {
    let lifetime = this.#lifetime;
    for (const freshness of this.#freshness ?? [])
      lifetime = getShorterLifetime(lifetime, this.cache.createLifetime(freshness));
    // It cannot be rebuilt in the background, so stale-while-revalidate does not apply.
    if (this.hasRead(NEEDS_REQUEST)) lifetime = { ...lifetime, revalidateUntil: lifetime.expires };
    const cost = Math.max(this.#cost, Math.ceil(performance.now() - this.startTime));
    return { value, tags: [...this.tags], position: this.position, lifetime, cost };
  }
}

/** The value of the entry of a `remember`, or of a field value. */
export interface StoredResult {
  readonly encoded: EncodedValue;
  readonly reads: RequestReads;
}

export function encodeStoredResult(inputs: Dependencies, result: unknown): StoredResult | EncodeFailure {
  const encoded = inputs.cache.codec.encodeValue(result);
  return encoded instanceof EncodeFailure ? encoded : { encoded, reads: inputs.reads };
}

/** Returns the caller's own result, or a copy of an entry's value, on which `caller` then depends. */
export function decodeStoredResult(
  cache: CacheState,
  answer: LookupAnswer<StoredResult, Promise<unknown>>,
  caller: TrackingContext | undefined,
): unknown {
  if (!(answer instanceof Entry)) return answer.result;
  caller?.addInput(toEntryInput(answer, answer.value.reads));
  return cache.codec.decodeValue(answer.value.encoded);
}

function toEntryInput(entry: EntryData<unknown>, reads: RequestReads): EntryInput {
  return { tags: entry.tags, position: entry.position, cost: entry.cost, maxLifetime: entry.lifetime, reads };
}
