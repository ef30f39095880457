import type { EntryKind } from '../cache/invalidation/events.ts';
import type { LookupCounts } from '../cache/read-through/cache-state.ts';
import type { BreakerState } from '../store/circuit-breaker.ts';
import type { Core } from './core.ts';

export interface Stats {
  /** The number of keys looked up, by entry kind and outcome. */
  readonly lookups: Readonly<Record<EntryKind, Readonly<LookupCounts>>>;
  /** The fraction of lookups that did not read the origin themselves, among those that were not live. Null if there are none. */
  readonly hitRate: number | null;
  readonly memory: { readonly entries: number; readonly bytes: number; readonly evictions: number };
  /** This instance knows every change after `horizon`, up to `head`. */
  readonly log: { readonly epoch: string; readonly head: number; readonly horizon: number };
  readonly breaker: BreakerState;
}

export function getStats({ cache, breaker }: Core): Stats {
  const { counts, memory, log, evictions } = cache;
  let total = 0;
  let missed = 0;
  for (const outcomes of Object.values(counts)) {
    total += Object.values(outcomes).reduce((sum, count) => sum + count) - outcomes.live;
    missed += outcomes.miss + outcomes.bypass;
  }
  return {
    lookups: structuredClone(counts),
    hitRate: total === 0 ? null : 1 - missed / total,
    memory: { entries: memory.size, bytes: memory.calculatedSize, evictions },
    log: { epoch: log.head.epoch, head: Math.max(log.head.seq, 0), horizon: log.lowWatermark },
    breaker,
  };
}
