import type { Core } from '../larder/core.ts';
import { createConfigError, LarderError, toError } from '../utils/errors.ts';
import { writeBatch } from './flusher.ts';
import { toWrite } from './format.ts';
import type { WriteBehindSettings } from './options.ts';
import type { EnqueueOutcome, WriteQueue } from './queue.ts';
import type { RowMapper } from './row-mapper.ts';
import { MAX_PARTS } from './scripts.ts';
import type { WriteSink } from './write-batcher.ts';

/**
 * Enqueues the writes, then appends their changes to the log. No write intent is needed: a write whose instance
 * crashes in between was never acknowledged, and its change is appended when it reaches the origin.
 */
export function createQueueSink(
  core: Core,
  settings: WriteBehindSettings,
  rows: RowMapper,
  queue: WriteQueue,
): WriteSink {
  return async (writes) => {
    const outcomes = await queue.enqueue(writes);
    const accepted = writes.filter((_, i) => outcomes[i] === 'accepted').map(([address]) => address);
    await core.cache.writer.publish(rows.createChanges(accepted));
    return outcomes.map((outcome) => getEnqueueError(outcome, settings));
  };
}

/** Without Redis a queue would not survive the process, so a write resolves only once the origin has it. */
export function createOriginSink(core: Core, settings: WriteBehindSettings, rows: RowMapper): WriteSink {
  let sequence = 0;
  return async (writes) => {
    const errors: (Error | undefined)[] = [];
    for (const [address, patch] of writes) {
      sequence = Math.max(sequence + 1, Date.now() * 1000);
      errors.push(
        await writeBatch(settings, [toWrite(address, sequence, patch)]).then(() => undefined, toError),
      );
    }
    await core.cache.writer.publish(rows.createChanges(writes.map(([address]) => address)));
    return errors;
  };
}

function getEnqueueError(
  outcome: EnqueueOutcome,
  { location, maxPending }: WriteBehindSettings,
): Error | undefined {
  switch (outcome) {
    case 'accepted':
      return undefined;
    case 'backlog':
      return new LarderError(
        'LARDER_OVERLOADED',
        `${location}: the write was rejected: ${maxPending} rows have pending writes (options.maxPending).`,
      );
    case 'parts':
      return new LarderError(
        'LARDER_OVERLOADED',
        `${location}: the write was rejected: this row has ${MAX_PARTS} pending writes that cannot be merged, which is the limit. See \`failed()\`.`,
      );
    default:
      return createConfigError(
        location,
        'the increment was rejected: the column has a pending non-numeric value, or the sum exceeds Number.MAX_SAFE_INTEGER.',
      );
  }
}
