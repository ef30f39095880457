import { createHistogram } from 'node:perf_hooks';
import { WINDOW_SECONDS } from './protocol.ts';
import type { TimelineBucket, TimelineCounter } from './protocol.ts';

type MutableBucket = Record<TimelineCounter | 'at', number> & Pick<TimelineBucket, 'latency'>;

const MICROS_PER_MS = 1000;

/** Per-second counts for the charts. Only the current second needs a histogram, and no timer runs. */
export class Timeline {
  readonly #latencyMicros = createHistogram({ figures: 2 });
  #pastBuckets: MutableBucket[] = [];
  #currentBucket = createBucket(0);

  increment(counter: TimelineCounter, amount = 1): void {
    this.#advanceBucket()[counter] += amount;
  }

  recordLatency(latencyMs: number): void {
    this.#advanceBucket();
    this.#latencyMicros.record(Math.max(Math.round(latencyMs * MICROS_PER_MS), 1));
  }

  /** Oldest first. */
  listBuckets(): TimelineBucket[] {
    const now = this.#advanceBucket().at;
    return [...this.#pastBuckets, this.#summarizeBucket()]
      .filter(({ at: _, ...values }) => Object.values(values).some(Boolean))
      .map(({ at, ...counts }) => ({ ago: now - at, ...counts }));
  }

  #advanceBucket(): MutableBucket {
    const now = Math.floor(Date.now() / 1000);
    if (now !== this.#currentBucket.at) {
      // Also drops buckets in the future, which remain after the clock is set back.
      this.#pastBuckets = [...this.#pastBuckets, this.#summarizeBucket()].filter(
        ({ at }) => at < now && now - at < WINDOW_SECONDS,
      );
      this.#currentBucket = createBucket(now);
      this.#latencyMicros.reset();
    }
    return this.#currentBucket;
  }

  #summarizeBucket(): MutableBucket {
    if (this.#latencyMicros.count === 0) return this.#currentBucket;
    const getPercentileMs = (percentile: number): number =>
      this.#latencyMicros.percentile(percentile) / MICROS_PER_MS;
    return { ...this.#currentBucket, latency: { p50: getPercentileMs(50), p99: getPercentileMs(99) } };
  }
}

function createBucket(at: number): MutableBucket {
  return { at, hits: 0, misses: 0, off: 0, outage: 0, loads: 0, renders: 0, computes: 0 };
}
