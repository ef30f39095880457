import type { TimelineBucket, TimelineCounter } from '../protocol.ts';
import type { ChartSeries, ChartSpec } from './chart.ts';
import { formatMilliseconds, formatNumber, formatPercent } from './format.ts';

export const CHARTS: readonly ChartSpec[] = [
  {
    title: 'Hit rate',
    caption: 'last 2 minutes',
    series: [
      {
        name: 'of lookups',
        getValue: (bucket) => bucket && computeHitRate([bucket]),
        aggregate: computeHitRate,
      },
    ],
    format: formatPercent,
    fixedMax: 1,
  },
  {
    title: 'Read latency',
    caption: 'latest active second',
    series: [createLatencySeries('p50'), createLatencySeries('p99')],
    format: formatMilliseconds,
    minScale: 1,
  },
  {
    title: 'Work on misses',
    caption: 'last 2 minutes',
    series: [
      createCounterSeries('loads', 'loads'),
      createCounterSeries('renders', 'renders'),
      createCounterSeries('values', 'computes'),
    ],
    format: formatNumber,
    minScale: 5,
  },
];

function computeHitRate(buckets: readonly TimelineBucket[]): number | undefined {
  const hits = sumCounter(buckets, 'hits');
  const lookups = hits + sumCounter(buckets, 'misses');
  return lookups > 0 ? hits / lookups : undefined;
}

function createLatencySeries(name: 'p50' | 'p99'): ChartSeries {
  return {
    name,
    getValue: (bucket) => bucket?.latency?.[name],
    aggregate: (buckets) => buckets.findLast((bucket) => bucket.latency)?.latency![name],
  };
}

function createCounterSeries(name: string, counter: TimelineCounter): ChartSeries {
  return {
    name,
    getValue: (bucket) => bucket?.[counter] ?? 0,
    aggregate: (buckets) => sumCounter(buckets, counter),
  };
}

export function sumCounter(buckets: readonly TimelineBucket[], counter: TimelineCounter): number {
  return buckets.reduce((total, bucket) => total + bucket[counter], 0);
}
