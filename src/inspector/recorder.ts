import { formatChange } from '../cache/invalidation/changes.ts';
import type { EngineEvent } from '../cache/invalidation/events.ts';
import { isMiss, MissTracker } from './miss-tracker.ts';
import type { InspectorState, LoggedChange } from './protocol.ts';
import { Timeline } from './timeline.ts';

const MAX_CHANGES = 50;
const MAX_TAGS = 12;

/** Aggregates the cache's events for the page, in bounded memory. */
export class EventRecorder {
  readonly #timeline = new Timeline();
  readonly #misses = new MissTracker();
  readonly #changes: LoggedChange[] = [];
  #hasEpoch: boolean;

  constructor(hasEpoch: boolean) {
    this.#hasEpoch = hasEpoch;
  }

  record(event: EngineEvent): void {
    switch (event.type) {
      case 'lookup':
        if (event.outcome !== 'live') this.#timeline.increment(isMiss(event) ? 'misses' : 'hits');
        if (event.outcome === 'bypass') this.#timeline.increment(event.reason === 'off' ? 'off' : 'outage');
        return this.#misses.recordLookup(event);
      case 'read':
        return this.#timeline.recordLatency(event.ms);
      case 'origin':
        if (event.purpose !== 'request') return;
        if (event.kind === 'row' || event.kind === 'statement') return this.#timeline.increment('loads');
        return this.#timeline.increment(event.kind === 'rendered' ? 'renders' : 'computes', event.keys);
      case 'uncached':
        return this.#misses.recordUncached(event, event.reason);
      case 'change': {
        const { seq, changes } = event;
        return this.#recordChange({
          seq,
          tags: changes.slice(0, MAX_TAGS).map(formatChange),
          count: changes.length,
        });
      }
      case 'epoch':
        if (this.#hasEpoch) this.#recordChange({ tags: [], count: 0 });
        this.#hasEpoch = true;
        return;
      default:
    }
  }

  getReport(): Pick<InspectorState, 'seconds' | 'missers' | 'changes'> {
    return {
      seconds: this.#timeline.listBuckets(),
      missers: this.#misses.listTopMisses(),
      changes: this.#changes.toReversed(),
    };
  }

  #recordChange(change: Omit<LoggedChange, 'seenAt'>): void {
    if (this.#changes.push({ ...change, seenAt: Date.now() }) > MAX_CHANGES) this.#changes.shift();
  }
}
