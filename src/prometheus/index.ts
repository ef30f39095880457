import { register } from 'prom-client';
import type { Registry, RegistryContentType } from 'prom-client';
import type { EventListener } from '../cache/invalidation/events.ts';
import type { Larder } from '../larder/larder.ts';
import type { Stats } from '../larder/stats.ts';
import { createConfigError } from '../utils/errors.ts';
import { validateOptionNames } from '../utils/validation.ts';
import { MetricFactory } from './metric-factory.ts';
import type { MetricSample } from './metric-factory.ts';
import { SubjectCounters } from './subject-counters.ts';
import type { SubjectCounts } from './subject-counters.ts';

export interface MetricsOptions {
  /** Defaults to prom-client's global registry. */
  readonly registry?: Registry<RegistryContentType>;
}

/** In seconds. One boundary is 10 ms, so the alert on that threshold needs no interpolation. */
const CACHE_BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5];
const ORIGIN_BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10];

/** Adds a larder's metrics to a prom-client registry. Returns a function that removes them. */
export function registerMetrics(
  larder: Pick<Larder, 'on' | 'stats'>,
  options: MetricsOptions = {},
): () => void {
  validateOptionNames('registerMetrics', options, ['registry']);
  const { registry = register } = options;
  if (registry.getSingleMetric('larder_read_duration_seconds')) {
    throw createConfigError(
      'registerMetrics',
      'options.registry already has the metrics of a larder. Use a separate registry for each larder.',
    );
  }
  const metrics = new MetricFactory(registry);
  const counters = new SubjectCounters();
  registerStateMetrics(metrics, () => larder.stats());
  registerSubjectMetrics(metrics, counters);
  const unsubscribe = larder.on(createEventListener(metrics, counters, larder.stats().log.epoch));
  return () => {
    unsubscribe();
    metrics.removeAll();
  };
}

function registerStateMetrics(metrics: MetricFactory, getStats: () => Stats): void {
  const addGauge = (name: string, help: string, read: (stats: Stats) => number): void =>
    metrics.addGauge(name, help, [], () => read(getStats()));
  addGauge('larder_memory_entries', 'Entries in the memory tier.', ({ memory }) => memory.entries);
  addGauge('larder_memory_bytes', 'Estimated size of the memory tier.', ({ memory }) => memory.bytes);
  addGauge(
    'larder_log_head',
    'Sequence number of the newest change that this instance has read.',
    ({ log }) => log.head,
  );
  addGauge(
    'larder_log_horizon',
    'Low watermark of the log. Entries older than this sequence number are invalid.',
    ({ log }) => log.horizon,
  );
  metrics.addCounter(
    'larder_evictions_total',
    'Entries evicted from the memory tier.',
    [],
    () => getStats().memory.evictions,
  );
  metrics.addGauge(
    'larder_breaker_state',
    '1 for the current state of the circuit breaker.',
    ['state'],
    () => {
      const { breaker } = getStats();
      return ['closed', 'open', 'recovering'].map((state) => [{ state }, Number(state === breaker)]);
    },
  );
}

function registerSubjectMetrics(metrics: MetricFactory, counters: SubjectCounters): void {
  const addLabelledCounter = (
    name: string,
    help: string,
    label: string,
    read: (counts: SubjectCounts) => CountsByLabel,
  ): void =>
    metrics.addCounter(name, help, ['kind', 'name', label], () =>
      counters.listCounts().flatMap((counts) => toSamples(label, read(counts), counts.labels)),
    );
  const addCounter = (name: string, help: string, read: (counts: SubjectCounts) => number): void =>
    metrics.addCounter(name, help, ['kind', 'name'], () =>
      counters.listCounts().map((counts) => [counts.labels, read(counts)]),
    );
  addLabelledCounter(
    'larder_lookups_total',
    'Keys looked up, and calls of fields that have a ttl but ran live, by outcome.',
    'outcome',
    (counts) => counts.outcomes,
  );
  addLabelledCounter(
    'larder_misses_total',
    'Keys that missed or bypassed the cache, by reason.',
    'reason',
    (counts) => counts.reasons,
  );
  addCounter('larder_origin_failures_total', 'Reads of the origin that failed.', (counts) => counts.failures);
  addCounter(
    'larder_uncached_total',
    'Times that a result with a ttl was found to be uncacheable. Later calls are live lookups.',
    (counts) => counts.uncached,
  );
  addCounter(
    'larder_mismatches_total',
    'Verified hits that differed from the origin.',
    (counts) => counts.mismatches,
  );
}

function createEventListener(
  metrics: MetricFactory,
  counters: SubjectCounters,
  firstEpoch: string,
): EventListener {
  const reads = metrics.addHistogram(
    'larder_read_duration_seconds',
    'Duration of a read of a batch of keys. A hit includes its read barrier, and never waits for the origin.',
    ['kind', 'result'],
    CACHE_BUCKETS,
  );
  const origins = metrics.addHistogram(
    'larder_origin_duration_seconds',
    'Duration of an origin call for a batch of keys.',
    ['kind', 'name', 'purpose'],
    ORIGIN_BUCKETS,
  );
  const barriers = metrics.addHistogram(
    'larder_barrier_duration_seconds',
    'Time to read the tail of the log.',
    [],
    CACHE_BUCKETS,
  );
  const waits = metrics.addHistogram(
    'larder_lock_wait_seconds',
    "Time that a miss waited for another instance's lock.",
    ['kind'],
    ORIGIN_BUCKETS,
  );
  const errors = { redis: 0, postgres: 0, refresh: 0, overload: 0 };
  metrics.addCounter('larder_errors_total', 'Errors, by source.', ['during'], () =>
    toSamples('during', errors),
  );
  let hasEpoch = firstEpoch !== '';
  let resets = 0;
  metrics.addCounter('larder_log_resets_total', 'New epochs. Each empties the cache.', [], () => resets);

  return (event) => {
    switch (event.type) {
      case 'lookup': {
        const { outcomes, reasons } = counters.getCounts(event);
        outcomes[event.outcome]++;
        if (event.reason) reasons[event.reason] = (reasons[event.reason] ?? 0) + 1;
        break;
      }
      case 'read': {
        const result = event.hit ? 'hit' : event.live ? 'live' : 'miss';
        reads.observe({ kind: event.kind, result }, event.ms / 1000);
        break;
      }
      case 'origin': {
        const counts = counters.getCounts(event);
        origins.observe({ ...counts.labels, purpose: event.purpose }, event.ms / 1000);
        if (event.failed) counts.failures++;
        break;
      }
      case 'barrier':
        barriers.observe(event.ms / 1000);
        break;
      case 'wait':
        waits.observe({ kind: event.kind }, event.ms / 1000);
        break;
      case 'uncached':
        counters.getCounts(event).uncached++;
        break;
      case 'mismatch':
        counters.getCounts(event).mismatches++;
        break;
      case 'error':
        errors[event.during]++;
        break;
      case 'epoch':
        if (hasEpoch) resets++;
        hasEpoch = true;
        break;
      default:
    }
  };
}

type CountsByLabel = Readonly<Record<string, number>>;

function toSamples(label: string, counts: CountsByLabel, baseLabels: MetricSample[0] = {}): MetricSample[] {
  return Object.entries(counts).map(([value, count]) => [{ ...baseLabels, [label]: value }, count]);
}
