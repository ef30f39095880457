import { buildSchema, parse, validate } from 'graphql';
import { afterEach, describe, expect, test, vi } from 'vitest';
import type { TimelineCounter } from '../../src/inspector/protocol.ts';
import { EventRecorder } from '../../src/inspector/recorder.ts';
import { createStarterQuery } from '../../src/inspector/starter-query.ts';
import { setUpRedis } from '../support/harness.ts';
import { createInspectedShop, PRODUCT } from './shop.ts';

const redis = setUpRedis();
const NOON = Date.UTC(2030, 0, 1, 12);

afterEach(() => void vi.useRealTimers());

describe('the charts', () => {
  test('count each second apart, and forget it after two minutes', async () => {
    vi.useFakeTimers({ toFake: ['Date'], now: NOON });
    const shop = createInspectedShop(redis.createOptions());
    await shop.fetchData(PRODUCT);
    vi.setSystemTime(NOON + 3000);
    await shop.fetchData(PRODUCT);
    await shop.fetchData(PRODUCT);
    // The cold query looks up its rendered field, its field value and its row.
    expect((await shop.getState()).seconds).toMatchObject([
      { ago: 3, hits: 0, misses: 3, loads: 1, renders: 1 },
      { ago: 0, hits: 2, misses: 0, loads: 0, renders: 0 },
    ]);
    vi.setSystemTime(NOON + 120_000);
    expect((await shop.getState()).seconds).toMatchObject([{ ago: 117 }]);
    vi.setSystemTime(NOON);
    expect((await shop.getState()).seconds).toEqual([]);
  });

  test('count every cold run of a hinted field, though its value has no entry of its own', async () => {
    const shop = createInspectedShop(redis.createOptions());
    for (let id = 1; id <= 10; id++) await shop.fetchData(`{ product(id: ${id}) { name } }`);
    await shop.larder.remember('total', { ttl: 60 }, () => 253);
    const { seconds } = await shop.getState();
    const total = (counter: TimelineCounter) => seconds.reduce((sum, second) => sum + second[counter], 0);
    expect([total('renders'), total('loads')]).toEqual([10, 10]);
    expect(total('computes')).toBeGreaterThan(0);
  });

  test('count a statement as a load, and no background work', () => {
    const recorder = new EventRecorder(false);
    for (const purpose of ['request', 'refresh', 'verify'] as const)
      recorder.record({
        type: 'origin',
        kind: 'statement',
        name: 'a',
        purpose,
        keys: 1,
        ms: 1,
        failed: false,
      });
    expect(recorder.getReport().seconds).toMatchObject([{ loads: 1, computes: 0 }]);
  });

  test('give percentiles to within 1%', () => {
    vi.useFakeTimers({ toFake: ['Date'], now: NOON });
    const recorder = new EventRecorder(false);
    for (let ms = 0; ms < 1000; ms++)
      recorder.record({ type: 'read', kind: 'row', name: 'a', keys: 1, hit: true, live: false, ms });
    const { p50, p99 } = recorder.getReport().seconds[0]!.latency!;
    expect(Math.abs(p50 / 499 - 1)).toBeLessThan(0.01);
    expect(Math.abs(p99 / 989 - 1)).toBeLessThan(0.01);
  });
});

describe('the misses', () => {
  test('are ranked, with their reasons', async () => {
    const shop = createInspectedShop(redis.createOptions());
    const query = '{ a: product(id: 1) { name } b: product(id: 2) { name } }';
    await shop.fetchData('{ count }');
    await shop.fetchData(query);
    await shop.fetchData(query);
    await shop.larder.invalidate('Product:1');
    await shop.fetchData(query);
    const product = async () => (await shop.getState()).missers.find(({ name }) => name === 'Query.product');
    expect(await product()).toEqual({
      kind: 'rendered',
      name: 'Query.product',
      lookups: 6,
      misses: 3,
      live: 0,
      reasons: [
        { text: 'not in the cache', count: 2 },
        { text: 'invalidated by Product:1', count: 1 },
      ],
    });
    await shop.larder.invalidate('Product:1', 'Product:2');
    await shop.fetchData(query);
    expect((await product())!.reasons[0]).toEqual({ text: 'invalidated by Product changes', count: 3 });
    expect((await shop.getState()).missers.at(-1)).toMatchObject({ name: 'Query.count', misses: 1 });
  });

  test('count a live field as neither a hit nor a miss', async () => {
    const shop = createInspectedShop(redis.createOptions());
    for (let user = 1; user <= 5; user++) await shop.fetchData('{ viewerId }', { user });
    const { seconds, missers } = await shop.getState();
    expect(seconds.filter(({ hits, misses }) => hits + misses > 0)).toEqual([]);
    expect(missers[0]).toMatchObject({ kind: 'rendered', name: 'Query.viewerId', misses: 0, live: 5 });
  });

  test('say why a hinted field is not cached', async () => {
    const shop = createInspectedShop(redis.createOptions());
    await shop.fetchData('{ viewerId }', { user: 1 });
    expect((await shop.getState()).missers).toContainEqual(
      expect.objectContaining({
        name: 'Query.viewerId',
        uncached: expect.stringContaining('context.viewer'),
      }),
    );
  });
});

describe('the changes', () => {
  test("include another instance's, on one that has had no request", async () => {
    const shared = redis.createOptions();
    const [idle, busy] = [createInspectedShop(shared), createInspectedShop(shared)];
    await idle.getState();
    await busy.fetchData('mutation { rename(id: 2, name: "Tin") { id } }');
    await busy.larder.invalidate({ prefix: 'team:' }, { type: 'Product', partition: 'acme' }, '*');
    expect((await idle.getState()).changes).toMatchObject([
      { seq: 2, tags: ['team:*', 'Product in acme', '*'] },
      { seq: 1, tags: ['Product:2'] },
    ]);
  });

  test('show that the log was lost', async () => {
    const shop = createInspectedShop(redis.createOptions());
    expect((await shop.getState()).changes).toEqual([]);
    await redis.server.createClient().flushall();
    expect((await shop.getState()).changes).toEqual([{ tags: [], count: 0, seenAt: expect.any(Number) }]);
  });

  test('never name a session', async () => {
    const shop = createInspectedShop(redis.createOptions());
    const user = 'secrettoken';
    await shop.fetchData('{ me }', { user });
    await shop.fetchData('mutation { rename(id: 2, name: "Tin") { id } }', { user });
    await shop.fetchData('{ me }', { user });
    const state = await shop.getState();
    expect(state.changes[0]!.tags).toContain('(a session)');
    expect(JSON.stringify(state)).toContain("its session's own mutation");
    expect(JSON.stringify(state)).not.toMatch(/secrettoken|\$session/);
  });
});

test('what is kept is bounded, however many names, tags and seconds go by', () => {
  vi.useFakeTimers({ toFake: ['Date'], now: NOON });
  const recorder = new EventRecorder(false);
  const miss = (name: string, tag: string) =>
    recorder.record({
      type: 'lookup',
      kind: 'row',
      name,
      outcome: 'miss',
      reason: 'invalidated',
      tag,
      change: tag,
    });
  for (let i = 0; i < 5; i++) miss('forgotten', 'a');
  for (let seq = 1; seq <= 2000; seq++) {
    vi.setSystemTime(NOON + seq * 1000);
    const tag = `${seq}`.padEnd(1000, 'x');
    miss(`loader${seq}`, tag);
    miss('busy', tag);
    recorder.record({ type: 'change', seq, changes: Array.from({ length: 30 }, () => ({ type: tag })) });
  }
  const { seconds, missers, changes } = recorder.getReport();
  expect([seconds.length, missers.length, changes.length]).toEqual([120, 12, 50]);
  expect(missers.map(({ name }) => name)).not.toContain('forgotten');
  expect(missers[0]).toMatchObject({ name: 'busy', misses: 2000, reasons: { length: 3 } });
  expect(changes[0]).toMatchObject({
    seq: 2000,
    count: 30,
    tags: Array(12).fill(expect.stringMatching(/^.{200}…$/)),
  });
});

test.each([
  'type Query { a(id: ID!): Int }',
  'type Query { a(id: ID!): Int, b(n: Int! = 1): [Int] }',
  'type Query { a: [A!] } type A { self: A, b(id: ID!): Int, c: Int }',
  'type Query { a: U } union U = A type A { c: Int }',
])('the starter query is valid for %s', (sdl) => {
  const schema = buildSchema(sdl);
  expect(validate(schema, parse(createStarterQuery(schema)))).toEqual([]);
});
