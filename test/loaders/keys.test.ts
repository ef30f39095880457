import * as fc from 'fast-check';
import { many, one } from 'graphql-larder';
import type { LarderOptions } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { truncateId, normalizeId, normalizePrefix } from '../../src/cache/invalidation/tags.ts';
import { getCore } from '../../src/larder/larder.ts';
import { createFixture } from '../cache/fixture.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

/** Two instances with no memory tier, so that every key and tag round-trips through Redis. */
function createRowCache(
  define: (load: (keys: readonly any[]) => any[]) => any,
  find: (key: any) => any,
  options: LarderOptions = {},
) {
  const reads: unknown[][] = [];
  const load = (keys: readonly any[]) => (reads.push([...keys]), [...new Set(keys.map(find))]);
  const shared = { ...redis.createOptions(), ...options, memory: 0, loaders: { rows: define(load) } };
  const [reader, writer] = [createTestLarder(shared), createTestLarder(shared)];
  async function read(...keys: unknown[]) {
    const rows: any[] = await (reader.loaders().rows as any).loadMany(keys);
    await getCore(reader).cache.waitForBackgroundWork();
    return rows;
  }
  return { read, reads, invalidate: writer.invalidate };
}

const byId = (load: any) => one({ type: 'Row', ttl: 60, load });

describe('ids', () => {
  test('7, "7" and 7n are one', async () => {
    const { read, reads, invalidate } = createRowCache(byId, () => ({ id: 7n }));
    expect([...(await read(7, '7', 7n)), ...(await read('7'))]).toEqual([1, 2, 3, 4].map(() => ({ id: 7n })));
    expect(reads).toEqual([[7]]);
    for (const id of [7, '7', 7n]) {
      await invalidate({ type: 'Row', id });
      await read(7);
    }
    expect(reads).toHaveLength(4);
  });

  test.each([
    ['7', 7],
    [7, '7'],
    [7, 7n],
    ['0a', Buffer.of(10)],
    [Buffer.of(10), Uint8Array.of(10)],
  ])('a database that has nothing for %o is still queried for %o', async (absent, id) => {
    const findRow = (key: unknown) =>
      Object.getPrototypeOf(key) === Object.getPrototypeOf(id) ? { id } : undefined;
    const inTurn = createRowCache(byId, findRow);
    const responses = [await inTurn.read(absent), await inTurn.read(absent), await inTurn.read(id)];
    expect(responses).toEqual([[null], [null], [{ id }]]);
    expect(inTurn.reads).toEqual([[absent], [id]]);

    expect(await createRowCache(byId, findRow).read(absent, id)).toEqual([null, { id }]);
  });

  test('"none" is read once for each type, however they alternate or race', async () => {
    const { read, reads } = createRowCache(byId, () => undefined);
    const keys = [7, '7', 7n, '7', 7, 7n];
    await Promise.all(keys.map((key) => read(key)));
    for (const key of keys) expect(await read(key)).toEqual([null]);
    expect(reads).toEqual([[7], ['7'], [7n]]);
  });

  test('an empty group does not answer for a composite key of other types', async () => {
    const row = { id: 1, a: 7, b: 8 };
    const groups = createRowCache(
      (load) => many({ type: 'Row', by: ['a', 'b'], ttl: 60, load }),
      ([a, b]) => (a === 7 && b === 8 ? row : undefined),
    );
    expect([await groups.read([7, '8']), await groups.read([7, 8])]).toEqual([[[]], [[row]]]);
  });

  const uuid = '0a1b2c3d-0000-4e5f-8a9b-abcdefabcdef';

  test.each([
    ['007', 7],
    [' 7', 7],
    ['+7', 7],
    [uuid.toUpperCase(), uuid],
    [`{${uuid}}`, uuid],
    [uuid.replaceAll('-', ''), uuid],
    ['JOSE', 'josé'],
    ['strasse', 'Straße'],
    ['ab', 'ab   '],
  ])('%j, which the database answers with the row of %j, follows that row', async (variant, id) => {
    let row: object | undefined;
    const { read, reads, invalidate } = createRowCache(byId, () => row);
    expect(await read(variant)).toEqual([null]);
    for (const version of [1, 2]) {
      row = { id, version };
      await invalidate({ type: 'Row', id });
      expect(await read(variant, id)).toEqual([row, row]);
    }
    const count = reads.length;
    expect([await read(id, variant), reads.length]).toEqual([[row, row], count]);
  });

  test('that only look alike keep their own rows', async () => {
    const ids = ['7', '007', '-7', 'a', 'A', 'a-b', 'ab', `${'x'.repeat(300)}1`, `${'x'.repeat(300)}2`];
    const { read } = createRowCache(byId, (id) => (id === 'A' ? null : { id }));
    for (const _ of ['cold', 'warm']) {
      expect(await read(...ids)).toEqual(ids.map((id) => (id === 'A' ? null : { id })));
    }
  });

  test.each([
    'a:b',
    '{a}',
    'a b',
    '名前',
    'x\0y',
    '#',
    '0',
    '',
    '__proto__',
    '[role]x',
    `a${'😀'.repeat(150)}`,
  ])('may be any text: %j', async (id) => {
    const { read, reads, invalidate } = createRowCache(byId, (key) => ({ id: key }));
    expect(await read(id, 'other')).toEqual([{ id }, { id: 'other' }]);
    await read(id, 'other');
    await invalidate({ type: 'Row', id });
    await read(id, 'other');
    expect(reads).toEqual([[id, 'other'], [id]]);
  });

  test('normalize to the same value whether or not the log clipped them, and keep their prefixes', async () => {
    const unit = fc.oneof(
      fc.constantFrom(...'00:: -ßẞΣİ😀a'.match(/./gu)!),
      fc.string({ unit: 'binary', maxLength: 1 }),
    );
    const text = fc.string({ unit, maxLength: 300, size: 'max' });
    const property = fc.property(text, text, (head, tail) => {
      expect(normalizeId(truncateId(head + tail))).toBe(normalizeId(head + tail));
      expect(normalizeId(head + tail).startsWith(normalizePrefix(head))).toBe(true);
    });
    await fc.assert(property, { seed: 7, numRuns: 500 });
  });

  test.each([
    ['_id', {}],
    ['product_id', { idFields: { Row: 'product_id' } }],
  ])('may be in the column %s', async (column, options) => {
    const { read, reads, invalidate } = createRowCache(byId, (id) => ({ [column]: id }), options);
    expect(await read(1, 2)).toEqual([{ [column]: 1 }, { [column]: 2 }]);
    await invalidate({ type: 'Row', row: { [column]: 2 } });
    await read(1, 2);
    expect(reads).toEqual([[1, 2], [2]]);
  });

  test('may be objects that know their text', async () => {
    class ObjectId {
      hex = 'abc123';
      toString() {
        return this.hex;
      }
    }
    const { read, reads, invalidate } = createRowCache(byId, () => ({ _id: new ObjectId() }), {
      classes: [ObjectId],
    });
    expect([...(await read(new ObjectId())), ...(await read('abc123'))]).toStrictEqual(
      [1, 2].map(() => ({ _id: new ObjectId() })),
    );
    await invalidate({ type: 'Row', id: new ObjectId() });
    await read('abc123');
    expect(reads).toHaveLength(2);
  });

  test('may be composite, with parts that hold the separator', async () => {
    const { read, reads, invalidate } = createRowCache(byId, ([shop, sku]) => ({ shop, sku }), {
      idFields: { Row: ['shop', 'sku'] },
    });
    const keys = [
      ['a:b', 'c'],
      ['a', 'b:c'],
      [1, 2],
    ];
    expect(await read(...keys)).toEqual(keys.map(([shop, sku]) => ({ shop, sku })));
    reads.length = 0;
    await invalidate({ type: 'Row', id: ['1', 2n] });
    await read(...keys);
    expect(reads).toEqual([[[1, 2]]]);
    await expect(read('a')).rejects.toThrow('an array of 2 values');
  });
});

describe('a unique column', () => {
  test('follows its row from one value to another', async () => {
    const row = { id: 1, email: 'old' };
    const { read, reads, invalidate } = createRowCache(
      (load) => one({ type: 'Row', by: 'email', ttl: 60, load }),
      (email) => (email === row.email ? row : null),
    );
    expect(await read('old', 'new', 'other')).toEqual([{ id: 1, email: 'old' }, null, null]);
    row.email = 'new';
    await invalidate({ type: 'Row', row });
    expect(await read('old', 'new', 'other')).toEqual([null, row, null]);
    expect(reads[1]).toEqual(['old', 'new', 'other']);
  });

  test('may be several columns', async () => {
    let row: object | undefined = undefined;
    const { read, reads, invalidate } = createRowCache(
      (load) => one({ type: 'Row', by: ['shop', 'slug'], ttl: 60, load }),
      ([shop]) => (shop === 1 ? row : null),
    );
    expect(await read([1, 'Tea'], [2, 'Tea'])).toEqual([null, null]);
    row = { id: 5, shop: 1, slug: 'tea' };
    await invalidate({ type: 'Row', row });
    expect(await read([1, 'Tea'], [2, 'Tea'])).toEqual([row, null]);
    expect(reads[1]).toEqual([
      [1, 'Tea'],
      [2, 'Tea'],
    ]);
  });
});

describe('a group', () => {
  test('is read again when a row joins or leaves it, and the others are not', async () => {
    const { createInstance, reads, users } = createFixture(redis.createOptions());
    const a = createInstance();
    const getListSizes = async () =>
      (await a.loaders().withRole.loadMany(['admin', 'guest', 'owner'])).map((list) => (list as []).length);
    expect(await getListSizes()).toEqual([2, 3, 0]);
    users.get(1)!.role = 'owner';
    await a.invalidate({ type: 'User', row: users.get(1)! });
    expect(await getListSizes()).toEqual([1, 3, 1]);
    users.set(6, { id: 6, name: 'u6', role: 'guest' });
    await a.invalidate({ type: 'User', id: 6 });
    expect(await getListSizes()).toEqual([1, 4, 1]);
    expect(reads.slice(1)).toEqual([
      ['admin', 'owner'],
      ['admin', 'guest', 'owner'],
    ]);
  });

  test('notices a new row whose column lists several groups', async () => {
    const rows: { id: number; labels: string[] }[] = [];
    const { read, invalidate } = createRowCache(
      (load) => many({ type: 'Row', by: 'labels', ttl: 60, load }),
      (label) => rows.filter((row) => row.labels.includes(label)),
    );
    expect(await read('red', 'big')).toEqual([[], []]);
    rows.push({ id: 1, labels: ['red', 'big'] });
    await invalidate({ type: 'Row', row: rows[0]! });
    expect(await read('red', 'big')).toEqual([rows, rows]);
  });
});

test("a loader's `tags` invalidate its rows too", async () => {
  const { read, reads, invalidate } = createRowCache(
    (load) => one({ type: 'Row', tags: ['Brand'], ttl: 60, load }),
    (id) => ({ id }),
  );
  for (const tag of ['Other', 'Other:1', 'Brand:3']) {
    await invalidate(tag);
    await read(1);
  }
  expect(reads).toHaveLength(2);
});
