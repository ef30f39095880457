import { AsyncResource } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import { LarderError, toError } from '../utils/errors.ts';
import type { RowAddress, RowPatch } from './format.ts';
import { BATCH_SIZE } from './queue.ts';
import type { RowMapper } from './row-mapper.ts';

/** Stores `writes` in order. Resolves to one error, or undefined, per write. */
export type WriteSink = (
  writes: readonly (readonly [RowAddress, RowPatch])[],
) => Promise<(Error | undefined)[]>;

interface BufferedWrite {
  readonly key: unknown;
  readonly partition: string | undefined;
  readonly patch: RowPatch;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

/** Submits an instance's writes to the sink in call order. Writes made during one submission form the next batch. */
export class WriteBatcher {
  readonly #rows: RowMapper;
  readonly #sink: WriteSink;
  /** A batch combines many callers' writes, so it runs in the start-up async context and not in any caller's. */
  readonly #startupResource = new AsyncResource('LarderWriteBehind');
  readonly #buffer: BufferedWrite[] = [];
  #draining: Promise<void> | undefined;
  #closed = false;

  constructor(rows: RowMapper, sink: WriteSink) {
    this.#rows = rows;
    this.#sink = sink;
  }

  async add(key: unknown, partition: string | undefined, patch: RowPatch): Promise<void> {
    if (this.#closed)
      throw new LarderError('LARDER_UNAVAILABLE', 'The write was rejected: this larder is closed.');
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    this.#buffer.push({ key, partition, patch, resolve, reject });
    this.#draining ??= this.#startupResource.runInAsyncScope(() => this.#drainBuffer());
    return promise;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#draining;
  }

  async #drainBuffer(): Promise<void> {
    await setImmediate();
    while (this.#buffer.length > 0) {
      const batch = this.#buffer.splice(0, BATCH_SIZE);
      await this.#submitBatch(batch).catch((error: unknown) =>
        batch.forEach((write) => write.reject(toError(error))),
      );
    }
    this.#draining = undefined;
  }

  async #submitBatch(batch: readonly BufferedWrite[]): Promise<void> {
    const addressed = (await this.#rows.resolveAddresses(batch)).flatMap((result, i) => {
      if (result.status === 'fulfilled') return { ...batch[i]!, address: result.value };
      batch[i]!.reject(result.reason);
      return [];
    });
    const errors = await this.#sink(addressed.map(({ address, patch }) => [address, patch]));
    addressed.forEach(({ resolve, reject }, i) => (errors[i] ? reject(errors[i]) : resolve()));
  }
}
