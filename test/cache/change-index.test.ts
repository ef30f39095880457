import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ChangeIndex } from '../../src/cache/invalidation/change-index.ts';
import { packFailedChanges, decodeRecord, encodeRecord } from '../../src/cache/invalidation/changes.ts';
import type { Change } from '../../src/cache/invalidation/changes.ts';
import { getEntityTag } from '../../src/cache/invalidation/tags.ts';

const [IN_7, IN_8] = ['Review:[productId]7', 'Review:[productId]8'];
const TAGS = ['*', 'Review', 'Review:1', 'Review:2', IN_7, IN_8, 'Brand:1'];

const createIndex = () => new ChangeIndex(new Map([['Review', [['productId']]]]), 0);

test.for<[Change, string[]]>([
  [{ type: 'Review', id: '1', columns: { productId: '7' } }, ['*', 'Review', 'Review:1', IN_7]],
  [{ type: 'Review', id: '001', columns: { productId: null } }, ['*', 'Review', 'Review:1']],
  [{ type: 'Review', id: '1' }, ['*', 'Review', 'Review:1', IN_7, IN_8]],
  [{ type: 'Review', ids: ['001', 'none'] }, ['*', 'Review', 'Review:1']],
  [{ type: 'Review' }, TAGS.slice(0, -1)],
  [{ prefix: 'Review:2' }, ['*', 'Review', 'Review:2', IN_7, IN_8]],
  [{ prefix: '' }, TAGS],
  [{ type: '$session', id: '1' }, []],
])('%j invalidates %j, and nothing made after it', ([change, expected]) => {
  const index = createIndex();
  index.add(change, 1);
  expect(TAGS.filter((tag) => index.findChangedTag(0, [tag], undefined))).toEqual(expected);
  expect(index.findChangedTag(1, TAGS, undefined)).toBeUndefined();
});

test.for<Change>([{ type: 'Brand', id: '1' }, { prefix: 'Brand' }])(
  '%j in one partition does not invalidate the others',
  (change) => {
    const index = createIndex();
    const listInvalidPartitions = (seq: number) =>
      ['a', 'b', undefined].filter((partition) => index.findChangedTag(seq, ['Brand:1'], partition));
    index.add({ ...change, partition: 'a' }, 1);
    expect(listInvalidPartitions(0)).toEqual(['a', undefined]);
    index.add(change, 2);
    expect(listInvalidPartitions(1)).toEqual(['a', 'b', undefined]);
  },
);

test.for<[string, number, (seq: number) => Change]>([
  ['types', 120_000, (seq) => ({ type: `Brand${seq}`, id: '1' })],
  ['prefixes', 1100, (seq) => ({ prefix: `Brand:${seq}` })],
])('evicting old %s raises the horizon past them', ([, count, change]) => {
  const index = createIndex();
  for (let seq = 1; seq <= count; seq++) index.add(change(seq), seq);
  const { lowWatermark: horizon } = index;
  expect(horizon).toBeGreaterThan(0);
  expect(index.findChangedTag(horizon - 1, ['Other'], undefined)).toBe('*');
  expect(index.findChangedTag(horizon, ['Other'], undefined)).toBeUndefined();
  expect(
    index.findChangedTag(horizon, [`Brand:${horizon + 1}`, `Brand${horizon + 1}`], undefined),
  ).toBeDefined();
});

test.for([undefined, 'a:b'])(
  "a flood of one type's ids, in partition %s, costs no other type",
  (partition) => {
    const index = createIndex();
    index.add({ type: 'Review', id: '1', columns: { productId: '7' }, partition }, 1);
    for (let seq = 2; seq <= 150; seq++) {
      index.add(
        { type: 'Brand', ids: Array.from({ length: 1000 }, (_, i) => `${seq}x${i}`), partition },
        seq,
      );
    }
    expect(index.findChangedTag(0, ['Page:1'], partition)).toBeUndefined();
    expect(index.findChangedTag(1, ['Review:1', IN_7], partition)).toBeUndefined();
    expect(index.findChangedTag(0, ['Review:1'], partition)).toBe('Review:1');
    expect(index.findChangedTag(1, ['Brand:2x0'], partition)).toBe('Brand:2x0');
  },
);

test('an id of any length that a failed mutation names is invalidated, alone or among many tags', async () => {
  const others = Array.from({ length: 40 }, (_, i) => `Page:${i}`);
  const ids = fc.string({
    unit: fc.constantFrom('a', 'B', '0', '-', ':', 'é', 'ß', '#'),
    maxLength: 300,
    size: 'max',
  });
  const property = fc.property(ids, (id) => {
    const index = createIndex();
    index.add({ type: 'Other', id: '1' }, 1);
    const record = encodeRecord(packFailedChanges([{ type: 'Brand', id }]));
    for (const change of decodeRecord(record)) index.add(change, 2);
    const tag = getEntityTag('Brand', id);
    expect(index.findChangedTag(1, [tag], undefined)).toBe(tag);
    expect(index.findChangedTag(1, [...others, tag], undefined)).toBe(tag);
    expect(index.findChangedTag(1, [getEntityTag('Brand', `x${id}`)], undefined)).toBeUndefined();
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('an entry with many tags is validated as each of its tags would be', async () => {
  const partition = fc.constantFrom(undefined, 'a', 'b');
  const change = fc.record({ type: fc.constant('Product'), id: fc.nat(3000).map(String), partition });
  const changes = fc.array(change, { minLength: 1, maxLength: 500, size: 'max' });
  const tags = Array.from({ length: 200 }, (_, id) => `Product:${id}`);
  const property = fc.property(changes, fc.nat(40), partition, (all, back, reader) => {
    const index = new ChangeIndex(new Map(), 0);
    all.forEach((each, i) => index.add(each, i + 1));
    const seq = Math.max(all.length - back, 0);
    const changed = tags.filter((tag) => index.findChangedTag(seq, [tag], reader));
    expect(changed.length > 0 ? changed : [undefined]).toContain(index.findChangedTag(seq, tags, reader));
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
