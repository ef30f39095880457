import type { BreakerState } from '../../store/circuit-breaker.ts';
import type { Change } from './changes.ts';
import type { Tag } from './tags.ts';

export type EntryKind = 'row' | 'value' | 'rendered' | 'remembered' | 'statement';

/**
 * `memory` and `redis` are hits. `joined` was coalesced with a pending miss, and `stale` served an expired entry
 * that its policy still allows. `bypass` did not use the cache.
 * `live` has a ttl, but runs for every request because its result cannot be shared. It is neither a hit nor a miss.
 */
export type LookupOutcome = 'memory' | 'redis' | 'joined' | 'stale' | 'miss' | 'bypass' | 'live';

/** The subject of an event: a loader's name, a field's coordinate, `remember`, or a statement's first table. */
export interface EntrySubject {
  readonly kind: EntryKind;
  readonly name: string;
  /** The key of a `remember`, for log messages. Events omit it. */
  readonly key?: string;
}

/** One key was looked up. */
export interface LookupEvent extends EntrySubject {
  readonly type: 'lookup';
  readonly outcome: LookupOutcome;
  /** Why it was a miss or a bypass. */
  readonly reason?: 'absent' | 'expired' | 'invalidated' | 'context' | 'off' | 'outage';
  /** With `invalidated`: the tag that changed. */
  readonly tag?: Tag;
  /** With `invalidated`: the change that caused it, such as `Product:7`, if it is still in the change index. */
  readonly change?: string | undefined;
}

export type EngineEvent = Readonly<
  | LookupEvent
  /** A batch of keys was answered, by any tier. With `live`, some keys were live and the rest were hits. */
  | (EntrySubject & { type: 'read'; keys: number; ms: number; hit: boolean; live: boolean })
  /** A batch of keys was read from the origin. */
  | (EntrySubject & { type: 'origin'; purpose: OriginPurpose; keys: number; ms: number; failed: boolean })
  /** A miss waited for another instance's lock. */
  | (EntrySubject & { type: 'wait'; ms: number })
  /** A result was served but not cached, or a field that has a hint ran live. */
  | (EntrySubject & { type: 'uncached'; reason: string })
  /** A hit differed from the origin, and no logged change explains it. */
  | (EntrySubject & { type: 'mismatch'; tags: readonly Tag[] })
  | { type: 'barrier'; ms: number }
  /** A record was read from the log, whichever instance wrote it. */
  | { type: 'change'; seq: number; changes: readonly Change[] }
  | { type: 'epoch'; epoch: string }
  | { type: 'eviction' }
  | { type: 'breaker'; state: BreakerState; reason?: string }
  | { type: 'error'; during: 'redis' | 'postgres' | 'refresh' | 'overload'; message: string }
>;

type OriginPurpose = 'request' | 'refresh' | 'verify';

export type EventListener = (event: EngineEvent) => void;

/** Hot paths check `hasListeners` before they create an event or read a clock. */
export class EventBus {
  hasListeners = false;
  #listeners: readonly EventListener[] = [];

  /** Returns a function that removes the listener. */
  on(listener: EventListener): () => void {
    this.#setListeners([...this.#listeners, listener]);
    return () => this.#setListeners(this.#listeners.filter((each) => each !== listener));
  }

  emit(event: EngineEvent): void {
    for (const listener of this.#listeners) {
      try {
        listener(event);
      } catch {
        // A faulty listener must not fail a request, nor keep a change from being applied.
      }
    }
  }

  #setListeners(listeners: readonly EventListener[]): void {
    this.#listeners = listeners;
    this.hasListeners = listeners.length > 0;
  }
}
