import { readFileSync } from 'node:fs';
import { one } from 'graphql-larder';
import { registerMetrics } from 'graphql-larder/prometheus';
import { register, Registry } from 'prom-client';
import { expect, onTestFinished, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { MAX_NAMES } from '../../src/prometheus/subject-counters.ts';
import {
  createCachedServer,
  createLatch,
  simulateIo,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';
import { startRedis, waitUntil } from '../support/servers/index.ts';

const redis = setUpRedis();

type Load = (ids: readonly number[]) => Promise<{ id: number }[]>;
const loadRows: Load = (ids) => simulateIo(ids.map((id) => ({ id })));

function createMeasuredLarder(options: object, load = loadRows) {
  // Wrapped, because instances share entries only if their loaders' source is the same.
  const larder = createTestLarder({
    ...options,
    loaders: { product: one({ type: 'Product', ttl: 600, load: (ids: readonly number[]) => load(ids) }) },
  });
  const registry = new Registry();
  registerMetrics(larder, { registry });

  /** Scrapes the registry, and returns the value of each series. */
  async function scrapeMetrics() {
    const lines = (await registry.metrics()).matchAll(/^(larder.*) (\S+)$/gm);
    return Object.fromEntries([...lines].map(([, series, value]) => [series!, Number(value)]));
  }
  async function readProducts(...ids: number[]) {
    await larder.loaders().product.loadMany(ids);
    await getCore(larder).cache.waitForBackgroundWork();
  }
  return { larder, registry, scrapeMetrics, readProducts };
}

const PRODUCT = 'kind="row",name="product"';

test('counts hits by tier and misses by reason, the same at every scrape', async () => {
  const shared = redis.createOptions();
  const [a, b] = [createMeasuredLarder(shared), createMeasuredLarder(shared)];
  await a.readProducts(1, 2, 3);
  await b.readProducts(1, 2);
  await a.larder.invalidate('Product:2');
  await b.readProducts(1);
  await b.readProducts(2, 4);
  expect(await b.scrapeMetrics()).toMatchObject({
    [`larder_lookups_total{${PRODUCT},outcome="redis"}`]: 2,
    [`larder_lookups_total{${PRODUCT},outcome="memory"}`]: 1,
    [`larder_lookups_total{${PRODUCT},outcome="miss"}`]: 2,
    [`larder_misses_total{${PRODUCT},reason="invalidated"}`]: 1,
    [`larder_misses_total{${PRODUCT},reason="absent"}`]: 1,
    [`larder_origin_duration_seconds_count{${PRODUCT},purpose="request"}`]: 1,
    [`larder_mismatches_total{${PRODUCT}}`]: 0,
    'larder_read_duration_seconds_count{kind="row",result="hit"}': 2,
    'larder_read_duration_seconds_count{kind="row",result="miss"}': 1,
    larder_memory_entries: 3,
    larder_log_head: 1,
    larder_log_horizon: 0,
    larder_log_resets_total: 0,
  });
  expect(await b.scrapeMetrics()).toEqual(await b.scrapeMetrics());
});

test('counts each call of a live field as neither a hit nor a miss', async () => {
  const { larder, scrapeMetrics } = createMeasuredLarder(redis.createOptions());
  const server = createCachedServer(larder, {
    typeDefs: 'type Query { me: ID @cacheControl(ttl: 60) } type Product { id: ID! }',
    resolvers: { Query: { me: (_: unknown, __: unknown, { viewer }: any) => viewer.id } },
  });
  for (let user = 1; user <= 5; user++) await server.fetchData('{ me }', { user });
  const counts = Object.entries(await scrapeMetrics()).filter(
    ([series, count]) => count > 0 && /^larder_(lookups|misses)_total|^larder_read.*_count/.test(series),
  );
  expect(counts).toContainEqual(['larder_lookups_total{kind="rendered",name="Query.me",outcome="live"}', 5]);
  expect(counts.filter(([series]) => !series.includes('="live"'))).toEqual([]);
});

test("waiting for another instance's slow origin is never timed as a hit", async () => {
  const shared = redis.createOptions();
  const slow = createLatch();
  const a = createMeasuredLarder(shared, (ids) => slow.wait().then(() => loadRows(ids)));
  const b = createMeasuredLarder(shared);
  const leading = a.readProducts(1);
  await slow.reached;
  const { store } = getCore(b.larder).cache;
  const compareAndSet = store.compareAndSet.bind(store);
  store.compareAndSet = (swaps) => compareAndSet(swaps).finally(slow.open);
  await Promise.all([leading, b.readProducts(1)]);

  const metrics = await b.scrapeMetrics();
  expect(metrics).toMatchObject({
    [`larder_lookups_total{${PRODUCT},outcome="joined"}`]: 1,
    'larder_lock_wait_seconds_count{kind="row"}': 1,
  });
  expect(Object.keys(metrics).join()).not.toContain('result="hit"');
});

test('shows evictions, a failing origin, a lost log and an outage', async () => {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  const app = createMeasuredLarder({ redis: server.url, deadline: 10_000, memory: 2000 }, (ids) =>
    ids.includes(0) ? Promise.reject(new Error('down')) : loadRows(ids),
  );
  await app.readProducts(1, 2, 3, 4, 5, 6, 7, 8);
  await app.readProducts(8);
  await server.createClient().flushall();
  await app.readProducts(0);
  await server.kill();
  await waitUntil('the breaker opens', () => app.larder.stats().breaker === 'open');
  await app.readProducts(1);
  const metrics = await app.scrapeMetrics();
  expect(metrics.larder_evictions_total).toBeGreaterThan(0);
  expect(metrics).toMatchObject({
    [`larder_origin_failures_total{${PRODUCT}}`]: 1,
    [`larder_misses_total{${PRODUCT},reason="outage"}`]: 1,
    larder_log_resets_total: 1,
    'larder_errors_total{during="redis"}': 1,
    'larder_breaker_state{state="open"}': 1,
    'larder_breaker_state{state="closed"}': 0,
  });
});

test('counts a write that nobody declared', async () => {
  let price = 1;
  const app = createMeasuredLarder({ verify: 1 }, async (ids) => ids.map((id) => ({ id, price })));
  await app.readProducts(1);
  price = 2;
  await app.readProducts(1);
  expect(await app.scrapeMetrics()).toMatchObject({ [`larder_mismatches_total{${PRODUCT}}`]: 1 });
});

test('nothing that a client sends becomes a label, and a huge schema has a bounded number', async () => {
  const { larder, scrapeMetrics } = createMeasuredLarder({});
  const fields = Array.from({ length: MAX_NAMES + 50 }, (_, i) => `f${i}`);
  const server = createCachedServer(larder, {
    typeDefs: `type Product { id: ID } type Query { ${fields.map((name) => `${name}(x: String): Int @cacheControl(ttl: 60)`).join(' ')} }`,
  });
  await server.fetchData('query Secret { secret: f0(x: "secret") }', { user: 'secret' });
  await server.fetchData(`{ ${fields.join(' ')} }`);
  await larder.remember('secret', { ttl: 60, tags: ['secret'] }, () => 1);
  const metrics = await scrapeMetrics();
  expect(Object.keys(metrics).join()).not.toMatch(/secret/i);
  const misses = Object.keys(metrics).filter((series) => /lookups.*"rendered".*"miss"/.test(series));
  expect(misses).toHaveLength(MAX_NAMES + 1);
  expect(metrics['larder_lookups_total{kind="rendered",name="(other)",outcome="miss"}']).toBe(50);
});

test('uses the global registry, for one larder at a time, and leaves nothing behind', () => {
  const larder = createTestLarder();
  const remove = registerMetrics(larder);
  expect(() => registerMetrics(createTestLarder())).toThrow('Use a separate registry for each larder');
  remove();
  expect(register.getMetricsAsArray()).toEqual([]);
  expect(getCore(larder).cache.events.hasListeners).toBe(false);
});

test('the dashboard, the alerts and the docs name only metrics, labels and values that exist', async () => {
  const { larder, registry, scrapeMetrics, readProducts } = createMeasuredLarder(redis.createOptions());
  await readProducts(1);
  await readProducts(1);
  getCore(larder).cache.events.emit({ type: 'wait', kind: 'row', name: 'product', ms: 1 });
  getCore(larder).cache.countLive({ kind: 'value', name: 'Query.me' }, 1);
  const series = Object.keys(await scrapeMetrics());
  const getLabelNames = (metric: string) =>
    series
      .filter((each) => each.split('{')[0] === metric)
      .map((each) => Object.fromEntries([...each.matchAll(/(\w+)="([^"]*)"/g)].map(([, ...pair]) => pair)));
  const isLarderMetric = (label: string) => label !== 'job' && label !== 'instance';

  const { panels, templating } = JSON.parse(readFileSync('monitoring/dashboard.json', 'utf8'));
  const queries: string[] = [
    ...panels.flatMap(({ targets }: any) => targets.map((each: any) => `${each.expr} ${each.legendFormat}`)),
    ...templating.list.slice(1).map(({ query }: any) => query),
    ...readFileSync('monitoring/alerts.yml', 'utf8')
      .split('- alert:')
      .slice(1)
      .map((rule) => rule.split('labels:')[0]),
  ];
  for (const query of queries) {
    const selectors = [...query.matchAll(/(larder_\w+)(?:\{(.*?)\})?/g)];
    expect(selectors, query).not.toEqual([]);
    for (const [, metric, matchers = ''] of selectors) {
      expect(getLabelNames(metric!), metric).not.toEqual([]);
      for (const [, label, values] of matchers.matchAll(/(\w+)[=!~]+"(.*?)"/g)) {
        if (!isLarderMetric(label!)) continue;
        const real = getLabelNames(metric!).map((labels) => labels[label!]);
        expect(real, query).toEqual(expect.arrayContaining(values!.split('|')));
      }
    }
    const known = selectors.flatMap(([, metric]) => getLabelNames(metric!).flatMap(Object.keys));
    const used = [...query.matchAll(/by \((.*?)\)|\{\{(\w+)\}\}/g)].flatMap(([, by, legend]) =>
      (by ?? legend!).split(', '),
    );
    expect(known, query).toEqual(expect.arrayContaining(used.filter(isLarderMetric)));
  }
  expect(getLabelNames('larder_read_duration_seconds_bucket').map(({ le }) => le)).toContain('0.01');

  const documented = readFileSync('docs/monitoring.md', 'utf8').match(/\blarder_\w+/g);
  expect(new Set(documented)).toEqual(new Set(registry.getMetricsAsArray().map(({ name }) => name)));
});
