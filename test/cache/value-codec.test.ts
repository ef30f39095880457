import { Decimal } from 'decimal.js';
import * as fc from 'fast-check';
import { one } from 'graphql-larder';
import type { LarderOptions } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { Entry, ENTRY, WriteIdGenerator } from '../../src/cache/codec/entry.ts';
import { serializeCanonical as textOf } from '../../src/cache/codec/keys.ts';
import { ValueCodec, EncodeFailure } from '../../src/cache/codec/value-codec.ts';
import type { EncodedValue } from '../../src/cache/codec/value-codec.ts';
import { getCore } from '../../src/larder/larder.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';
import { createRange } from './fixture.ts';

class Point {
  x: unknown;
  constructor(x: unknown) {
    this.x = x;
  }
  get twice() {
    return Number(this.x) * 2;
  }
}

class Money {
  readonly #cents: number;
  constructor(cents: number) {
    this.#cents = cents;
  }
  get cents() {
    return this.#cents;
  }
}

const valueCodec = new ValueCodec([Point, Decimal]);

/** The encoded value as another instance would read it from Redis. */
function roundTripThroughEntry(value: EncodedValue): EncodedValue {
  const lifetime = { expires: 1, revalidateUntil: 1, errorUntil: 1 };
  const writeId = new WriteIdGenerator().next(ENTRY);
  const entry = new Entry(
    { value, tags: [], position: { epoch: '1', seq: 0 }, lifetime: lifetime, cost: 0 },
    0,
    writeId,
  );
  return Entry.decode<EncodedValue>(Buffer.concat([Buffer.from(writeId), entry.encode()!]), writeId)!.value;
}

/** Every distinction that a resolver could draw between two values. */
function describeValue(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  const prototype: unknown = Object.getPrototypeOf(value);
  const content =
    value instanceof Date
      ? [value.getTime()]
      : Symbol.iterator in value
        ? [...(value as Iterable<unknown>)]
        : Object.entries(value);
  const kinds = [Object, Array, Date, Map, Set, Buffer, Uint8Array, Point, Decimal];
  return [kinds.findIndex((kind) => kind.prototype === prototype), ...content.map(describeValue)];
}

describe('a value comes back from Redis as it went in', () => {
  const edgeCaseNames = ['constructor', 'toJSON', 'hasOwnProperty', 'length', 'then', 'data', '0', '-1', ''];
  const text = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom(...edgeCaseNames),
    fc.string({ unit: 'binary', minLength: 70, maxLength: 300 }).map((rest) => `a\ufeff${rest}`),
  );
  const { value } = fc.letrec<{ value: unknown; fields: object }>((tie) => ({
    fields: fc.dictionary(text, tie('value'), { maxKeys: 4, noNullPrototype: true }),
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(null, undefined, true, false),
      text,
      fc.double(),
      fc.constant(-0),
      fc.maxSafeInteger(),
      fc.bigInt(),
      fc.bigInt({ min: -(2n ** 65n), max: 2n ** 65n }),
      fc.date(),
      fc.uint8Array(),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
      fc.double({ min: 0.001, max: 1e30 }).map((number) => new Decimal(number)),
      fc.array(tie('value'), { maxLength: 4 }),
      fc.array(tie('value'), { maxLength: 4 }).map((items) => new Set(items)),
      fc.array(fc.tuple(tie('value'), tie('value')), { maxLength: 3 }).map((pairs) => new Map(pairs)),
      tie('value').map((x) => new Point(x)),
      tie('fields'),
      tie('fields').map((fields) => Object.assign(Object.create(null) as object, fields)),
    ),
  }));

  test('whatever it is made of', async () => {
    const property = fc.property(value, (original) => {
      const encoded = valueCodec.encodeValue(original);
      // Random text can be a value that the codec rejects.
      fc.pre(!(encoded instanceof EncodeFailure && /reserved|order mark/.test(encoded.reason)));
      expect(encoded).not.toBeInstanceOf(EncodeFailure);
      const stored = roundTripThroughEntry(encoded as EncodedValue);
      expect(describeValue(valueCodec.decodeValue(encoded as EncodedValue))).toEqual(describeValue(original));
      expect(describeValue(valueCodec.decodeValue(stored))).toEqual(describeValue(original));
      expect(textOf(stored)).toBe(textOf(encoded));
    });
    await fc.assert(property, { seed: 20_240_229, numRuns: 3000 });
  });

  test('with more properties than fit in 16 bits', () => {
    const wide = Object.fromEntries(createRange(70_000).map((i) => [`k${i}`, i]));
    expect(Object.keys(roundTripThroughEntry(valueCodec.encodeValue(wide) as EncodedValue))).toHaveLength(
      70_000,
    );
  });
});

test('no two copies share an object', () => {
  const createValue = () => ({
    list: [{ n: 1 }],
    at: new Date(5),
    bytes: Buffer.of(1),
    point: new Point({ n: 1 }),
  });
  const original = createValue();
  const encoded = valueCodec.encodeValue(original) as EncodedValue;
  for (const copy of [original, valueCodec.decodeValue(encoded) as typeof original]) {
    copy.list[0]!.n++;
    copy.at.setTime(6);
    copy.bytes[0] = 2;
    (copy.point.x as { n: number }).n++;
  }
  expect(valueCodec.decodeValue(encoded)).toStrictEqual(createValue());
});

describe('an object that a value holds more than once', () => {
  const decodeCopies = (value: unknown) => {
    const encoded = valueCodec.encodeValue(value) as EncodedValue;
    return [encoded, roundTripThroughEntry(encoded)].map((each): any => valueCodec.decodeValue(each));
  };

  test('is still one object, of any kind, and the copy’s own', () => {
    const inner = { at: new Date(5) };
    const shared = [inner, [inner], new Point(inner), new Map([[inner, inner]]), new Decimal(2)];
    const value = { first: shared, 2: [...shared], last: new Set(shared) };
    for (const copy of decodeCopies(value)) {
      expect(describeValue(copy)).toEqual(describeValue(value));
      copy.first.forEach((item: unknown, i: number) => {
        expect([item === copy[2][i], copy.last.has(item), item === shared[i]]).toEqual([true, true, false]);
      });
      expect(copy.first[2].x).toBe(copy.first[0]);
    }
  });

  test('is copied once, where a tree would have 2^60 leaves', () => {
    const top = createRange(60).reduce<object>((below) => ({ left: below, right: below }), {});
    expect(textOf(valueCodec.encodeValue(top)).length).toBeLessThan(3000);
    for (const copy of decodeCopies(top)) expect(copy.left.left === copy.right.right).toBe(true);
  });

  test('is read once by 4,000 children that point at it', () => {
    let reads = 0;
    const order = {
      get lines() {
        return (reads++, createRange(4000));
      },
    };
    const [lines] = decodeCopies(createRange(4000).map((id) => ({ id, order })));
    expect([reads, lines[3999].order.lines.length]).toEqual([1, 4000]);
  });

  test('is refused at the first pointer back to it, if it holds itself', () => {
    let reads = 0;
    const order = { lines: [] as object[] };
    order.lines = createRange(4000).map(() => ({
      get order() {
        return (reads++, order);
      },
    }));
    expect([valueCodec.encodeValue(order), reads]).toEqual([
      new EncodeFailure('the value refers to itself'),
      1,
    ]);
  });
});

const cycle: Record<string, unknown> = {};
cycle.self = cycle;

test.each<[string, unknown]>([
  ['function', { greet: () => 'hello' }],
  ['symbol', [Symbol('s')]],
  ['surrogate', 'a\ud800'],
  ['byte order mark', '\ufeffid,name'],
  ['byte order mark', { '\ufeffid': 1 }],
  ['reserved', JSON.parse('{"__proto__":1}')],
  ['reserved', { '\0': 'Map#1', data: [] }],
  ['refers to itself', cycle],
  ['refers to itself', new Point([new Set([cycle])])],
  ['nested more than', createRange(200).reduce<object>((inner) => [inner], {})],
  ['exceeds the limit', new Array(1000).fill('x'.repeat(500_000))],
  ['exceeds the limit', new Array(1000).fill(Buffer.alloc(500_000))],
  ['gaps or named', new Array(2 ** 30)],
  ['gaps or named', Object.assign(new Array(1), { count: 1 })],
  ['gaps or named', Object.assign([1], { count: 1 })],
  ['hidden', Object.defineProperty({}, 'secret', { value: 1 })],
  ['hidden', { [Symbol('s')]: 1 }],
  ['Money is not in `classes`', new Money(1)],
  ['Promise is not in `classes`', { later: Promise.resolve() }],
  ['Point3 is not in `classes`', new (class Point3 extends Point {})(1)],
  ['function', new (Decimal.clone({ precision: 2 }))(1)],
])('a value that would change is refused: %s', (reason, value) => {
  expect(valueCodec.encodeValue(value)).toMatchObject({ reason: expect.stringContaining(reason) });
});

describe('classes', () => {
  const redis = setUpRedis();
  const money = { class: Money, encode: (m: Money) => m.cents, decode: (cents: number) => new Money(cents) };

  function createShop(options: Omit<LarderOptions, 'loaders'>) {
    const load = () => [{ id: 1, price: new Decimal('0.1'), at: new Point(4), cost: new Money(250) }];
    return createTestLarder({ ...options, loaders: { product: one({ type: 'Product', ttl: 60, load }) } });
  }

  test('keep their methods on a miss, and on a hit in either tier', async () => {
    const options = { ...redis.createOptions(), classes: [Decimal, Point, money] };
    const [a, b] = [createShop(options), createShop(options)];
    for (const larder of [a, a, b]) {
      const { price, at, cost } = (await larder.loaders().product.load(1))!;
      expect([price.plus('0.2').toString(), at.twice, cost.cents]).toEqual(['0.3', 8, 250]);
      await getCore(larder).cache.waitForBackgroundWork();
    }
    expect([a.stats().lookups.row.memory, b.stats().lookups.row.redis, a.warnings]).toEqual([1, 1, []]);
  });

  test('that are not listed are served, not stored, and reported once', async () => {
    const a = createShop(redis.createOptions());
    for (const _ of createRange(2))
      expect((await a.loaders().product.load(1))!.price).toBeInstanceOf(Decimal);
    expect(a.stats().lookups.row).toMatchObject({ live: 2, miss: 0, memory: 0 });
    expect(a.warnings).toEqual([
      'graphql-larder: loader "product" is not cached: Decimal is not in `classes`.',
    ]);
  });

  test("do not read what another build's codec wrote", async () => {
    const shared = redis.createOptions();
    const euros = {
      class: Money,
      encode: (m: Money) => m.cents / 100,
      decode: (n: number) => new Money(n * 100),
    };
    for (const codec of [money, euros]) {
      const larder = createShop({ ...shared, classes: [Decimal, Point, codec] });
      expect((await larder.loaders().product.load(1))!.cost.cents).toBe(250);
      await getCore(larder).cache.waitForBackgroundWork();
    }
  });

  test.each([Money, class Tip extends Money {}, class Registry extends Map {}, Map, RegExp, URL])(
    'whose state cannot be copied are refused at start-up: %o',
    (listed) => {
      expect(() => new ValueCodec([listed])).toThrow('List it as { class, encode, decode }');
    },
  );
});
