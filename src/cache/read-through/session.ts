import type { LogPosition } from '../../store/store.ts';
import { andThen, type MaybePromise } from '../../utils/promises.ts';
import { KeyBuilder } from '../codec/keys.ts';
import type { RequestStartPosition } from '../invalidation/change-log.ts';
import type { CacheState } from './cache-state.ts';

/**
 * `refresh` recomputes entries that are past their half-life. `verify` and `off` read only the origin: `verify` to
 * check a hit, `off` because the request disabled the cache.
 */
export type SessionPurpose = 'request' | 'refresh' | 'verify' | 'off';

type CacheSessionOptions = Pick<CacheSession, 'version' | 'partition' | 'purpose' | 'startPosition'>;

/** One request's view of the cache. */
export class CacheSession {
  readonly version: string;
  readonly partition: string | undefined;
  readonly purpose: SessionPurpose;
  readonly startPosition: RequestStartPosition;
  /** The log head when the barrier was passed. An entry at or after this position is fresh for this request. */
  barrier: LogPosition | undefined;

  readonly #cache: CacheState;
  #keys: KeyBuilder | undefined;
  #barrierResult: MaybePromise<boolean> | undefined;
  /** The barrier must be a read of the log that was sent after this. */
  #barrierStart: RequestStartPosition;

  constructor(cache: CacheState, { version, partition, purpose, startPosition }: CacheSessionOptions) {
    this.#cache = cache;
    this.version = version;
    this.partition = partition;
    this.purpose = cache.disabledReason ? 'off' : purpose;
    this.startPosition = this.#barrierStart = startPosition;
  }

  get keys(): KeyBuilder {
    return (this.#keys ??= new KeyBuilder(this.version, this.partition));
  }

  /** Passes the barrier, once. Returns false if this request must bypass the cache. */
  passBarrier(): MaybePromise<boolean> {
    return (this.#barrierResult ??= this.#waitForBarrier());
  }

  /** Makes the next read pass a new barrier, so that a request sees its own write. */
  resetBarrier(): void {
    this.#barrierStart = this.#cache.log.getStartPosition();
    this.#barrierResult = undefined;
  }

  /** Creates a session with the same keys, for work that starts now. */
  fork(purpose: SessionPurpose): CacheSession {
    const { version, partition } = this;
    const startPosition = this.#cache.log.getStartPosition();
    return new CacheSession(this.#cache, { version, partition, purpose, startPosition });
  }

  #waitForBarrier(): MaybePromise<boolean> {
    const cache = this.#cache;
    if (this.purpose === 'verify' || this.purpose === 'off' || !cache.isUsable) return false;
    const barrierStart = this.#barrierStart;
    return andThen(cache.log.passBarrier(barrierStart), (passed) => {
      if (barrierStart !== this.#barrierStart) return this.passBarrier();
      // During recovery, a change that was acknowledged before this request may still be logged after the head.
      this.barrier = cache.log.isRecovering ? undefined : cache.log.head;
      return (this.#barrierResult = passed && cache.isUsable);
    });
  }
}
