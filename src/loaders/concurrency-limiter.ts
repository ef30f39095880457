import pLimit, { type LimitFunction } from 'p-limit';
import type { EventBus } from '../cache/invalidation/events.ts';
import { LarderError } from '../utils/errors.ts';

const QUEUE_TIMEOUT_MS = 10_000;

/** Loads nested this deep are assumed to follow a reference cycle between rows. */
export const MAX_NESTING = 100;

type LimiterOptions = Readonly<Record<'maxLoads' | 'maxQueuedLoads', number>>;

/**
 * Limits the concurrent loads that a cold or unavailable cache sends to the origin. Each loader has its own limit
 * and queue, so a stalled backend blocks no other loader.
 */
export class ConcurrencyLimiter {
  readonly #limits = new Map<string, LimitFunction>();
  /** For each loader, the loaders that its `load` has been seen to call. */
  readonly #callees = new Map<string, Set<string>>();
  readonly #options: LimiterOptions;
  readonly #events: EventBus;

  constructor(options: LimiterOptions, events: EventBus) {
    this.#options = options;
    this.#events = events;
  }

  /**
   * Records that the last of `callers` calls `name`, and returns whether that call is recursive. A recursive call
   * must wait neither in the queue nor for another read, since either could deadlock:
   *
   * 1. `load` holds the last slot, and is the leader for categories 1 and 2.
   * 2. It calls its own loader for the parent of 2, which is 1.
   */
  isRecursive(callers: readonly string[], name: string): boolean {
    if (callers.length >= MAX_NESTING) {
      const message = `Loader "${name}" is called from ${MAX_NESTING} nested loads. Look for rows that refer to each other.`;
      throw new LarderError('LARDER_BAD_ROWS', message);
    }
    const caller = callers.at(-1)!;
    this.#callees.getOrInsertComputed(caller, () => new Set()).add(name);
    const reachable = new Set([name]);
    for (const each of reachable) for (const callee of this.#callees.get(each) ?? []) reachable.add(callee);
    return reachable.has(caller);
  }

  run<T>(name: string, load: () => T | PromiseLike<T>): Promise<T> {
    const { maxLoads, maxQueuedLoads } = this.#options;
    const limit = this.#limits.getOrInsertComputed(name, () => pLimit(maxLoads));
    if (limit.activeCount < limit.concurrency) return limit(load);
    return new Promise((resolve, reject) => {
      let isQueued = true;
      const rejectLoad = (problem: string): void => {
        const message = `Loader "${name}" ${problem}.`;
        isQueued = false;
        this.#events.emit({ type: 'error', during: 'overload', message });
        reject(new LarderError('LARDER_OVERLOADED', message));
      };
      if (limit.pendingCount >= maxQueuedLoads) {
        const limits = `maxQueuedLoads: ${maxQueuedLoads}, maxLoads: ${maxLoads}`;
        return rejectLoad(`rejected the batch: ${limit.pendingCount} batches are queued (${limits})`);
      }
      const timeoutProblem = `timed out after ${QUEUE_TIMEOUT_MS} ms in the queue (maxLoads: ${maxLoads})`;
      const timer = setTimeout(rejectLoad, QUEUE_TIMEOUT_MS, timeoutProblem);
      limit(async () => {
        clearTimeout(timer);
        if (isQueued) resolve(await load());
      }).catch(reject);
    });
  }
}
