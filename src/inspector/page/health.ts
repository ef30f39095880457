import type { InspectorState, TimelineBucket } from '../protocol.ts';
import { sumCounter } from './chart-specs.ts';
import { formatPercent } from './format.ts';

/** The health status covers this many seconds, ending at the latest lookup. */
const RECENT_SECONDS = 10;

export interface HealthStatus {
  readonly level: 'up' | 'impaired' | 'down' | 'paused';
  readonly text: string;
}

export function getHealthStatus({ usable, stats, store, seconds }: InspectorState): HealthStatus {
  if (stats.breaker !== 'closed') return { level: 'down', text: 'Redis is unavailable: reading the origin' };
  if (!usable) return { level: 'impaired', text: 'Catching up with Redis: reading the origin meanwhile' };
  const recent = getRecentBuckets(seconds);
  const [off, outage] = [sumCounter(recent, 'off'), sumCounter(recent, 'outage')];
  if (off + outage === 0) {
    return { level: 'up', text: store === 'redis' ? 'Caching in Redis' : 'Caching in this process' };
  }
  const share = formatPercent((off + outage) / (sumCounter(recent, 'hits') + sumCounter(recent, 'misses')));
  const cause = outage >= off ? 'Redis was unavailable' : 'caching was off for them';
  return { level: 'impaired', text: `${share} of the latest lookups bypassed the cache: ${cause}` };
}

function getRecentBuckets(buckets: readonly TimelineBucket[]): TimelineBucket[] {
  const latest = buckets.findLast(({ hits, misses }) => hits + misses > 0)?.ago ?? 0;
  return buckets.filter(({ ago }) => ago < latest + RECENT_SECONDS);
}
