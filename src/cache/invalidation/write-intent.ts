import { randomUUID } from 'node:crypto';
import type { Store } from '../../store/store.ts';
import { noop } from '../../utils/promises.ts';

/** Lifetime of an intent, and so the maximum staleness after an instance crashes between a write and its append. */
const INTENT_TTL_MS = 6000;
const RENEWAL_MS = INTENT_TTL_MS / 4;

/** For this long after its creation, an intent is known to be in Redis, and further writes may share it. */
const MAX_SHARING_AGE_MS = 250;

/**
 * A record in Redis that writes are in progress. If it expires, everything is invalidated. Overlapping writes
 * share one intent, which saves all but the first a round trip. It is never kept after they have ended, since a
 * serverless platform may suspend the process then.
 */
export class WriteIntent {
  readonly id: string = randomUUID();
  readonly announced: Promise<void>;
  /** Resolves when its last write has been removed. */
  readonly ended = Promise.withResolvers<void>();

  readonly #createdAt = performance.now();
  readonly #renewalTimer: NodeJS.Timeout;
  #writeCount = 1;

  constructor(store: Store) {
    const announce = (): Promise<void> => store.setIntent(this.id, INTENT_TTL_MS);
    this.announced = announce();
    this.announced.catch(noop);
    this.#renewalTimer = setInterval(() => void announce().catch(noop), RENEWAL_MS).unref();
  }

  /** Adds a write. Returns false if the intent has ended, or is older than `MAX_SHARING_AGE_MS`. */
  addWrite(): boolean {
    if (this.#writeCount === 0 || performance.now() - this.#createdAt > MAX_SHARING_AGE_MS) return false;
    this.#writeCount++;
    return true;
  }

  /** Removes a write. Returns true for the last one, whose append must clear the intent. */
  removeWrite(): boolean {
    if (--this.#writeCount > 0) return false;
    clearInterval(this.#renewalTimer);
    this.ended.resolve();
    return true;
  }
}
