import { writeBehind } from 'graphql-larder/write-behind';
import { expect, test } from 'vitest';
import { createCachedServer, setUpRedis } from '../support/harness.ts';
import { CounterTable, createCounterLarder, createInstance } from './counters.ts';

const redis = setUpRedis();
const VALID_OPTIONS = { sequence: 'sequence', write() {} } as const;

test.each([
  ['missing', VALID_OPTIONS, 'loads by id'],
  ['team', VALID_OPTIONS, 'loads by id'],
  ['counter', undefined, 'must be an object with `sequence` and `write`'],
  ['counter', { write() {} }, 'options.sequence must name the column'],
  ['counter', { sequence: 'sequence' }, 'must be a function'],
  ['counter', { ...VALID_OPTIONS, interval: 0 }, 'integer number of milliseconds'],
  ['counter', { ...VALID_OPTIONS, retries: 3 }, 'unknown option "retries"'],
])('loader %s with %o is refused', async (loader, options, message) => {
  const larder = createCounterLarder(new CounterTable(), {});
  await expect(writeBehind(larder, loader as 'counter', options as never)).rejects.toThrow(message);
});

test('a type has one write-behind, which starts before the server', async () => {
  const larder = createCounterLarder(new CounterTable(), redis.createOptions());
  await writeBehind(larder, 'counter', VALID_OPTIONS);
  await expect(writeBehind(larder, 'counter', VALID_OPTIONS)).rejects.toThrow('already has');
  createCachedServer(larder, { typeDefs: 'type Counter { id: ID } type Query { counter: Counter }' });
  await expect(writeBehind(larder, 'counter', VALID_OPTIONS)).rejects.toThrow('before creating the server');
});

test('a bad write is refused whole, and spares those made with it', async () => {
  const a = await createInstance(new CounterTable(), redis.createOptions());
  await a.set(2, { note: 'text' });
  await a.increment(3, { views: Number.MAX_SAFE_INTEGER });
  const results = await Promise.allSettled([
    a.increment(1, { views: 1 }),
    a.increment(1, { views: 0.5 }),
    a.increment(1, {}),
    a.increment(2, { views: 1, note: 1 }),
    a.increment(3, { views: 1 }),
    // @ts-expect-error -- no such key
    a.increment(null, { views: 1 }),
    // @ts-expect-error -- not a number
    a.increment(1, { views: '1' }),
    ...[{ id: '2' }, { team: 'blue' }, { sequence: 1 }].map((values) => a.set(1, values)),
    ...[undefined, NaN, new Map(), { at: new Date() }, 'x'.repeat(70_000)].map((note) => a.set(1, { note })),
  ]);
  expect(results.flatMap(({ status }, i) => (status === 'fulfilled' ? [i] : []))).toEqual([0]);
  expect([await a.views(1), await a.views(2), await a.views(3)]).toEqual([1, 0, Number.MAX_SAFE_INTEGER]);
});

test('rows without the sequence column are an error, not a wrong count', async () => {
  const a = await createInstance(new CounterTable(), redis.createOptions(), {
    sequence: 'revision' as never,
  });
  await expect(a.load(1)).rejects.toThrow('must select "revision"');
});
