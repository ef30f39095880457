import { AsyncLocalStorage } from 'node:async_hooks';
import type { Lifetime } from '../cache/codec/entry.ts';
import type { Dependent } from '../cache/invalidation/change-log.ts';
import type { LookupEvent, LookupOutcome } from '../cache/invalidation/events.ts';
import type { CacheState } from '../cache/read-through/cache-state.ts';
import type { CacheSession } from '../cache/read-through/session.ts';
import type { UncacheableReason } from '../cache/read-through/uncacheable.ts';
import type { Awaitable } from '../utils/promises.ts';
import type { TurnGroup } from './turns.ts';

/** The operation or job that code runs for. This is all that the layers below GraphQL see of an `ExecutionContext`. */
export interface Requester {
  readonly cache: CacheState;
  readonly session: CacheSession;
  /** True in a mutation or a subscription, whose reads bypass the cache. */
  readonly readsOrigin: boolean;
  /** The loaders whose `load` functions are awaiting this code, outermost first. */
  readonly loaderStack?: readonly string[] | undefined;
  /** True if resolvers receive copies of the context, whose reads cannot be tracked. */
  readonly isContextCopied?: boolean | undefined;
  /** Starts reporting reads of the real context object to the tracker that makes them. */
  readonly watchContext?: (() => void) | undefined;
  /** Returns the group of the operation's tracked runs whose entries are shared by the same requests. */
  readonly getTurnGroup?: ((variantKey: string) => TurnGroup) | undefined;
  /** Whether this request would read the same values as the request that computed an entry. */
  readonly matchesReads?: ((reads: RequestReads) => boolean) | undefined;
  /** Replaces a loader's write-through while a mutation runs. */
  readonly saveRow?: ((loaderName: string, input: unknown) => Promise<unknown>) | undefined;
  readonly observeLookup?: ((lookup: ObservedLookup) => void) | undefined;
  readonly observeStatement?: ((statement: ExplainedStatement) => void) | undefined;
}

/** The lookup of a loader's key, or of a `remember`. */
export interface ObservedLookup extends LookupEvent {
  /** Why the result was not stored. */
  readonly liveReason?: string | undefined;
}

/** How one SQL statement to a watched database was answered. */
export interface ExplainedStatement {
  /** Its text, without its parameters' values. */
  readonly sql: string;
  /** The watched tables that it reads, including those behind views. */
  readonly tables: readonly string[];
  readonly outcome: LookupOutcome;
  /** Why it is not cached. */
  readonly reason?: string | undefined;
}

/**
 * What an entry's code read from its request beyond the key, each with a fingerprint of the value. For example, a
 * PRIVATE field that read `context.viewer` is a miss after the viewer's role has changed.
 */
export type RequestReads = readonly (readonly [name: string, fingerprint: string])[];

/** A row or another entry that a result was computed from. */
export interface EntryInput extends Dependent {
  readonly cost: number;
  /** Set if the result must not outlive this input. */
  readonly maxLifetime?: Lifetime;
  readonly reads?: RequestReads;
}

/**
 * Identifies the running code. Loaders, `remember`, SQL statements and the context view all report to the current one.
 *
 * This base class is for live code, whose results are not cached, so it discards the reports. Code whose result may
 * be cached runs in a `DependencyTracker`.
 */
export class TrackingContext {
  readonly requester: Requester;
  /** The ttl of the running field, which is how long its SQL may be cached. Otherwise 0. */
  ttl: number;
  /** True for the calls of one field, which receive one copy of each row between them. */
  readonly sharesRows: boolean = false;
  /** Whether the code's result may be cached. */
  readonly isTracked: boolean = false;
  /** The group in whose turns the code starts and resumes, if it has one. */
  readonly turnGroup: TurnGroup | undefined;

  constructor(requester: Requester, ttl = 0) {
    this.requester = requester;
    this.ttl = ttl;
  }

  run<T>(callback: () => T): T {
    return frames.run({ context: this }, callback);
  }

  /** Calls user code. A lazy query that it returns also starts in this context, and not where it is awaited. */
  call<T>(callback: () => Awaitable<T>): Promise<T> {
    return this.run(async () => await callback());
  }

  /** The code called a loader or `remember`, and received `promise`. */
  onLoadStart(_promise: Promise<unknown>): void {}

  /** That promise is about to settle. `wasFetched` is whether it waited for Redis or the origin. */
  onLoadEnd(_wasFetched: boolean): void {}

  /** The code sent a statement to a watched database. */
  onStatement(): void {
    this.onServiceUse();
  }

  /** The code used a service, or a synchronous database driver. */
  onServiceUse(): void {}

  addInput(_input: EntryInput): void {}

  /** The result must not be cached. Without a `reason`, that holds for this run only, and classifies nothing. */
  markUncacheable(_reason?: UncacheableReason): void {}

  /** A load failed, so whatever the code returns substitutes for an error. */
  markFailed(): void {}
}

export interface TrackingFrame {
  readonly context?: TrackingContext | undefined;
  /** The application's storages that have been entered inside `context`. */
  readonly enteredStorages?: readonly object[] | undefined;
  /** The number of the latest request-specific read that the running code follows from. */
  readonly taint?: number | undefined;
}

/** The library's only AsyncLocalStorage. */
export const frames = new AsyncLocalStorage<TrackingFrame | undefined>();

export function getTrackingContext(): TrackingContext | undefined {
  return frames.getStore()?.context;
}

/** Runs the library's own code, so that what its listeners and clients do is not attributed to a resolver. */
export function runUntracked<T>(callback: () => T): T {
  return frames.getStore() ? frames.run(undefined, callback) : callback();
}
