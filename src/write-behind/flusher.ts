import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Core } from '../larder/core.ts';
import { LarderError, toError } from '../utils/errors.ts';
import { noop, settlesWithin } from '../utils/promises.ts';
import type { Write } from './format.ts';
import type { WriteBehindSettings } from './options.ts';
import { BATCH_SIZE } from './queue.ts';
import type { WriteQueue } from './queue.ts';
import type { RowMapper } from './row-mapper.ts';

/**
 * Exceeds the failures needed to bisect a batch down to a few bad rows, so reaching it means that the origin is
 * down.
 */
const MAX_CONSECUTIVE_FAILURES = 16;

/** Calls the user's `write` with a copy of `batch`, because the original may be needed for a retry. */
export async function writeBatch(
  { write, timeout }: WriteBehindSettings,
  batch: readonly Write[],
): Promise<void> {
  const pendingWrite = (async () => write(structuredClone(batch)))();
  if (!(await settlesWithin(pendingWrite, timeout)))
    throw new Error(`\`write\` timed out after ${timeout} ms (options.timeout).`);
  await pendingWrite;
}

/** Moves writes from the queue to the origin. Every instance runs one, and any can complete another's batch. */
export class Flusher {
  readonly #core: Core;
  readonly #settings: WriteBehindSettings;
  readonly #rows: RowMapper;
  readonly #queue: WriteQueue;
  /** A batch combines many callers' writes, so it runs in the start-up async context and not in any caller's. */
  readonly #startupResource = new AsyncResource('LarderWriteBehind');
  readonly #runExclusive = pLimit(1);
  readonly #closeController = new AbortController();

  constructor(core: Core, settings: WriteBehindSettings, rows: RowMapper, queue: WriteQueue) {
    this.#core = core;
    this.#settings = settings;
    this.#rows = rows;
    this.#queue = queue;
    void this.#flushPeriodically();
  }

  /** Writes every row that is due. Rejects with the first error, after the other rows have been attempted. */
  flush(): Promise<void> {
    return this.#startupResource.runInAsyncScope(() =>
      this.#runExclusive(async () => {
        const { backlog } = await this.#queue.read([], undefined);
        // Two batches per row: a retry, and the write queued behind it. Bounded, as other instances keep
        // enqueuing.
        let remainingBatches = 2 * Math.ceil(backlog / BATCH_SIZE);
        await this.#flushDueRows(() => remainingBatches-- > 0, 1);
      }),
    );
  }

  async close(): Promise<void> {
    this.#closeController.abort();
    await this.flush().catch((error: unknown) =>
      this.#warn(`closed before it had drained (${toError(error).message}). Pending writes stay in Redis.`),
    );
  }

  async #flushPeriodically(): Promise<void> {
    const { signal } = this.#closeController;
    while (await sleep(this.#settings.interval, true, { signal, ref: false }).catch(noop)) {
      if (this.#queue.wasRecentlyEmpty) continue;
      // Origin errors are logged where they occur, and Redis errors by the circuit breaker.
      await this.#runExclusive(() => this.#flushDueRows(() => !signal.aborted, BATCH_SIZE)).catch(noop);
    }
  }

  /** Writes batches while `shouldContinue()`, until one has fewer than `minBatchSize` rows and no further parts. */
  async #flushDueRows(shouldContinue: () => boolean, minBatchSize: number): Promise<void> {
    const leaseMs = this.#settings.timeout + this.#core.settings.replicaLag;
    const errors: Error[] = [];
    for (let hasMore = false; hasMore || shouldContinue();) {
      const claimed = await this.#queue.claimBatch(leaseMs);
      const allAttempted = await this.#deliverBatch(claimed.writes, errors);
      ({ hasMore } = claimed);
      if (!allAttempted || (!hasMore && claimed.writes.length < minBatchSize)) break;
    }
    if (errors[0]) throw errors[0];
  }

  /**
   * Bisects a batch that fails, so that a bad row blocks no other. Only the failure of a single-row batch counts
   * as an attempt for that row, and is added to `errors`. Resolves to whether every row was attempted.
   */
  async #deliverBatch(batch: readonly Write[], errors: Error[]): Promise<boolean> {
    const parts = batch.length > 0 ? [batch] : [];
    const deadline = performance.now() + this.#settings.timeout;
    let failureCount = 0;
    for (let part; (part = parts.pop());) {
      const error = await writeBatch(this.#settings, part).then(noop, toError);
      if (!error) {
        failureCount = 0;
        await this.#acknowledgeWrites(part);
        continue;
      }
      this.#warn(`a write to the origin failed (${error.name}). It will be retried.`);
      if (part.length > 1) {
        const half = Math.ceil(part.length / 2);
        parts.push(part.slice(half), part.slice(0, half));
      } else {
        errors.push(error);
        if (await this.#queue.recordFailure(part[0]!, error))
          this.#warn(
            `a row was parked after ${this.#settings.attempts} failed attempts (options.attempts). See \`failed()\`.`,
          );
      }
      if (
        ++failureCount >= MAX_CONSECUTIVE_FAILURES ||
        (this.#closeController.signal.aborted && performance.now() > deadline)
      ) {
        errors.push(error);
        await this.#queue.release(parts.flat());
        return false;
      }
    }
    return true;
  }

  /** The change invalidates entries that read the origin without a loader. It is first, so a crash cannot skip it. */
  async #acknowledgeWrites(writes: readonly Write[]): Promise<void> {
    const { cache, settings } = this.#core;
    if (!(await cache.writer.publish(this.#rows.createChanges(writes)))) {
      throw new LarderError('LARDER_UNAVAILABLE', 'Redis is unavailable, so the batch will be retried.');
    }
    // Until the replicas have the writes, loaders can read them only from the queue.
    if (settings.replicaLag > 0) await sleep(settings.replicaLag);
    await this.#queue.acknowledgeWrites(writes);
  }

  #warn(message: string): void {
    this.#core.cache.warnOnce(`${this.#settings.location}: ${message}`);
  }
}
