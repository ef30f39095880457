import { describe, expect, onTestFinished, test } from 'vitest';
import type { EntryKind } from '../../src/cache/invalidation/events.ts';
import type { ReadThroughCache } from '../../src/cache/read-through/read-through-cache.ts';
import type { Core } from '../../src/larder/core.ts';
import { getCore } from '../../src/larder/larder.ts';
import { setUpRedis } from '../support/harness.ts';
import { FreshnessChecker } from './harness/checker.ts';
import type { CheckerOptions } from './harness/checker.ts';
import { openInstance } from './harness/instance.ts';

const redis = setUpRedis();
const BUSY = { readers: 16, writers: 3, readsPerRace: 200 };

function createFourInstances(options: Partial<CheckerOptions> = {}) {
  const checker = new FreshnessChecker({ seed: 20_240, itemCount: 6, ...options });
  const shared = redis.createOptions();
  // One has no memory tier, so that entries are also validated as they are read from Redis.
  const instances = [0, 1e6, 1e6, 1e6].map((memory) => openInstance(checker.origin, { ...shared, memory }));
  checker.instances.push(...instances);
  for (const instance of instances) onTestFinished(() => instance.close());
  return { checker, larders: instances.map(({ larder }) => larder) };
}

test('four instances under concurrent reads and writes serve nothing stale', async () => {
  const { checker, larders } = createFourInstances();
  // The run lasts until every kind of lookup outcome has occurred.
  const unseen = new Set([
    ...['row', 'value', 'rendered', 'remembered'].flatMap((kind) =>
      ['memory', 'redis', 'joined', 'miss'].map((outcome) => `${kind} ${outcome}`),
    ),
    'early refresh',
    'revalidated refresh',
    'Query.renderedRevalidated refresh',
  ]);
  for (const larder of larders) {
    larder.on((event) => {
      if (event.type === 'lookup') unseen.delete(`${event.kind} ${event.outcome}`);
      if (event.type === 'origin') unseen.delete(`${event.name} ${event.purpose}`);
    });
  }

  await checker.run({ ...BUSY, done: () => checker.reads >= (unseen.size > 0 ? 30_000 : 4000) });

  expect(checker.stale).toEqual([]);
  expect(checker.failed).toEqual([]);
  expect([...unseen]).toEqual([]);
  expect(checker.origin.writes).toBeGreaterThan(20);
  expect(checker.origin.reads).toBeLessThan(checker.reads / 2);
}, 120_000);

test('the in-process store serves nothing stale either', async () => {
  const checker = new FreshnessChecker({ seed: 77, itemCount: 6 });
  const instance = openInstance(checker.origin, {});
  onTestFinished(() => instance.close());
  checker.instances.push(instance);

  await checker.run({ ...BUSY, done: () => checker.reads >= 1500 });

  expect(checker.stale).toEqual([]);
  expect(checker.failed).toEqual([]);
  expect(checker.origin.reads).toBeLessThan(checker.reads / 2);
});

describe('the checker catches', { timeout: 120_000 }, () => {
  async function findStaleReads(injectBug: (core: Core) => void, options?: Partial<CheckerOptions>) {
    const { checker, larders } = createFourInstances({ itemCount: 6, ...options });
    for (const larder of larders) injectBug(getCore(larder));
    const done = () => checker.stale.length > 0 || checker.reads >= 50_000;
    await checker.run({ readers: 2, writers: 3, readsPerRace: 0, pauseMs: 5, done });
    expect(checker.failed).toEqual([]);
    return checker.stale;
  }

  test('a build that follows the log, but has no barrier', async () => {
    const stale = await findStaleReads(({ cache: { log } }) => {
      log.passBarrier = () => (void log.sync(), true);
    });
    expect(stale).not.toEqual([]);
  });

  test.for<[EntryKind, CheckerOptions['reads']]>([
    ['row', ['row']],
    ['row', ['group']],
    ['value', ['value']],
    ['rendered', ['rendered']],
    ['rendered', ['placeholders']],
    ['rendered', ['beneathLiveParent']],
    ['remembered', ['remembered']],
  ])('a build that takes the position of a %s entry after reading the origin (%s)', async ([kind, reads]) => {
    const stale = await findStaleReads(({ readThrough: engine }) => takePositionLate(engine, kind), {
      reads,
    });
    expect(stale).not.toEqual([]);
  });
});

function takePositionLate(engine: ReadThroughCache, kind: EntryKind): void {
  const read = engine.getOrCompute.bind(engine);
  engine.getOrCompute = (reader, keys, origin) => {
    const late: typeof origin = Object.create(origin);
    late.isAcceptable = origin.isAcceptable?.bind(origin);
    late.compute = async (indexes, by) => {
      const results = await origin.compute(indexes, by);
      for (const { entry } of results) if (entry) entry.position = engine.cache.log.head;
      return results;
    };
    return read(reader, keys, origin.kind === kind ? late : origin);
  };
}
