import * as fc from 'fast-check';
import { many, one } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { MAX_CALLS } from '../../src/loaders/match-rows.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';

interface Person {
  id: number;
  name: string;
}

type Equality = (key: string, name: string) => boolean;

const collator = new Intl.Collator('en', { sensitivity: 'base' });
const EQUALITIES = {
  binary: (key, name) => key === name,
  'accent-insensitive': (key, name) => collator.compare(key, name) === 0,
  numeric: (key, name) => key === name || Number(key) === Number(name),
} satisfies Record<string, Equality>;

/** The common forms of `load`. */
const STYLES = {
  aligned: (people, keys, isEqual) =>
    keys.map((key) => people.find(({ name }) => isEqual(key, name)) ?? null),
  'in the table’s order': (people, keys, isEqual) =>
    people.filter(({ name }) => keys.some((key) => isEqual(key, name))),
  'a join, in the table’s order': (people, keys, isEqual) =>
    people.flatMap((person) => keys.filter((key) => isEqual(key, person.name)).map(() => person)),
  'in reverse order of the keys': (people, keys, isEqual) =>
    [...new Set(keys.flatMap((key) => people.filter(({ name }) => isEqual(key, name))))].toReversed(),
} satisfies Record<string, (people: Person[], keys: readonly string[], isEqual: Equality) => unknown[]>;

function createLoaders(reply: (keys: readonly string[]) => any) {
  const calls: string[][] = [];
  const load = (keys: readonly string[]) => (calls.push([...keys]), reply(keys));
  const definition = { type: 'Person', by: 'name', ttl: 60, load };
  const larder = createTestLarder({ loaders: { person: one(definition), people: many(definition) } });
  const { person, people } = larder.loaders();
  return { person, people, calls };
}

const createRows = (names: readonly string[]) => names.map((name, id) => ({ id, name }));

describe.each(Object.entries(EQUALITIES))('under a comparison that is %s', (_, isEqual) => {
  const variants = [
    'Søren',
    'Soren',
    'SOREN',
    'Łukasz',
    'Lukasz',
    'Ann',
    'ann',
    '7',
    '7.0',
    '1.5',
    '1.50',
    '1e3',
    '1000',
  ];
  const namesArbitrary = fc.shuffledSubarray(variants, { minLength: 1, maxLength: 6 });
  const deduplicateNames = (names: string[]) =>
    names.filter((name, i) => !names.slice(0, i).some((other) => isEqual(name, other)));

  test('an aligned function is trusted, in at most two calls', async () => {
    const property = fc.property(namesArbitrary, namesArbitrary, async (names, keys) => {
      const loadAligned = (requested: readonly string[]) =>
        STYLES.aligned(createRows(deduplicateNames(names)), requested, isEqual);
      const { person, calls } = createLoaders(loadAligned);
      expect(await person.loadMany(keys)).toEqual(loadAligned(keys));
      expect(calls.length).toBeLessThanOrEqual(2);
    });
    await fc.assert(property, { seed: 3, numRuns: 150 });
  });

  test('aligned lists are trusted, in one call', async () => {
    const property = fc.property(namesArbitrary, namesArbitrary, async (names, keys) => {
      const loadAligned = (requested: readonly string[]) =>
        requested.map((key) => createRows(names).filter(({ name }) => isEqual(key, name)));
      const { people, calls } = createLoaders(loadAligned);
      expect([await people.loadMany(keys), calls.length]).toEqual([loadAligned(keys), 1]);
    });
    await fc.assert(property, { seed: 3, numRuns: 100 });
  });

  test.each(Object.entries(STYLES).slice(1))(
    'rows that come %s reach their own keys',
    async (_name, style) => {
      const property = fc.property(namesArbitrary, namesArbitrary, async (names, requested) => {
        const [people, keys] = [createRows(deduplicateNames(names)), deduplicateNames(requested)];
        const { person } = createLoaders((batch) => style(people, batch, isEqual));
        expect(await person.loadMany(keys)).toEqual(STYLES.aligned(people, keys, isEqual));
      });
      await fc.assert(property, { seed: 3, numRuns: 100 });
    },
  );
});

describe('calls of load', () => {
  const createRange = (length: number) => Array.from({ length }, (_, i) => i);
  const colliding = createRange(3000).map(
    (i) => `x${i.toString(2).replaceAll('0', '-').replaceAll('1', '+')}`,
  );
  const createFlatLoad = (names: string[]) => (keys: readonly string[]) => {
    const requestedKeys = new Set(keys);
    return createRows(names)
      .filter(({ name }) => requestedKeys.has(name))
      .toReversed();
  };

  test.each([
    ['none has a row', [], 1],
    ['one has a row', colliding.slice(7, 8), 2],
    ['all have rows', colliding, 1],
  ])('are few for thousands of keys that normalize to one value, when %s', async (_, names, count) => {
    const { person, calls } = createLoaders(createFlatLoad(names));
    const found = await person.loadMany(colliding);
    expect(found.map((row: any) => row?.name)).toEqual(
      colliding.map((key) => (names.includes(key) ? key : undefined)),
    );
    expect(calls).toHaveLength(count);
  });

  test('are one for long keys with a common start', async () => {
    const urls = createRange(100).map((i) => `https://cdn.example/${'a'.repeat(300)}/${i}`);
    const { people, calls } = createLoaders(createFlatLoad(urls));
    expect([await people.loadMany(urls), calls.length]).toEqual([createRows(urls).map((row) => [row]), 1]);
  });

  test('are two for an aligned function that returns a variant of every key', async () => {
    const { person, calls } = createLoaders((keys) => keys.map((key) => ({ id: key, name: `${key}.00` })));
    const keys = createRange(1000).map(String);
    expect(await person.loadMany(keys)).toMatchObject(keys.map((id) => ({ id })));
    expect(calls).toHaveLength(2);
  });

  test('stop at the limit, where only the keys that are still ambiguous fail', async () => {
    const people = createRows(['7', '8']);
    const { person, calls } = createLoaders((keys) =>
      STYLES['in the table’s order'](people, keys, EQUALITIES.numeric),
    );
    const padded = createRange(200).map((i) => `${' '.repeat(i + 1)}7`);
    const [seven, eight, absent, ...rest] = await person.loadMany(['7', '8', '9', ...padded]);
    expect([seven, eight, absent, calls.length]).toEqual([...people, null, MAX_CALLS]);
    for (const error of rest) expect(error).toMatchObject({ code: 'LARDER_BAD_ROWS' });
  });
});

test('a row of a flat list that looks like no key fails only the key that brought it', async () => {
  const people = createRows(['Søren', ...Array.from({ length: 500 }, (_, i) => `n${i}`)]);
  const { people: byName } = createLoaders((keys) => {
    const requestedKeys = new Set(keys.map((key) => (key === 'Soren' ? 'Søren' : key)));
    return people.filter(({ name }) => requestedKeys.has(name));
  });
  const [odd, ...others] = await byName.loadMany(['Soren', ...people.slice(1).map(({ name }) => name)]);
  expect(odd).toMatchObject({
    code: 'LARDER_BAD_ROWS',
    message: expect.stringContaining('one result for each key'),
  });
  expect(others).toEqual(people.slice(1).map((row) => [row]));
});

test('a column that is not unique gives no key another’s row', async () => {
  const people = createRows(['Ann', 'Ann']);
  const { person } = createLoaders((keys) => people.filter(({ name }) => keys.includes(name)));
  expect(await person.loadMany(['Ann', 'Bob'])).toMatchObject([{ code: 'LARDER_BAD_ROWS' }, null]);
});

describe('on two instances', () => {
  const redis = setUpRedis();

  /** People whose id is their name, so that a lookup by id and one by a column can be tried alike. */
  function createDirectory(isEqual: Equality) {
    const people = new Map<string, { id: string; name: string; age: number }>();
    const findAll = (key: string) => [...people.values()].filter(({ name }) => isEqual(key, name));
    const reads: string[] = [];
    const lists = (keys: readonly string[]) => (reads.push(...keys), structuredClone(keys.map(findAll)));
    const rows = (keys: readonly string[]) => lists(keys).map(([first]) => first);
    const definition = { type: 'Person', ttl: 60 };
    const options = {
      ...redis.createOptions(),
      loaders: {
        byId: one({ ...definition, load: rows }),
        byName: one({ ...definition, by: 'name', load: rows }),
        allByName: many({ ...definition, by: 'name', load: lists }),
      },
    };
    const [reader, writer] = [createTestLarder(options), createTestLarder(options)];
    return {
      reads,
      reader,
      write: async (name: string, age: number) => {
        people.set(name, { id: name, name, age });
        await writer.invalidate({ type: 'Person', row: people.get(name)! });
      },
      check: async (key: string) => {
        const { byId, byName, allByName } = reader.loaders();
        const found = [await byId.load(key), await byName.load(key), await allByName.load(key)];
        expect(found).toEqual([findAll(key)[0] ?? null, findAll(key)[0] ?? null, findAll(key)]);
        await getCore(reader).cache.waitForBackgroundWork();
      },
    };
  }

  test.each([
    ['Bjorn', 'Bjørn'],
    ['Bjørn', 'Bjorn'],
    ['Baer', 'Bär'],
    ['Łukasz', 'Lukasz'],
    ['a_b', 'ab'],
    ['ab', 'a_b'],
    ['7', '7.00'],
    ['1.50', '1.5'],
    ['2020-01-05', '2020-01-05T00:00:00.000Z'],
  ])('%j follows the row that the database stores as %j, from its creation on', async (key, variant) => {
    const { check, write, reads } = createDirectory(
      (requested, name) => requested === key && name === variant,
    );
    await check(key);
    for (const age of [1, 2]) {
      await write(variant, age);
      await check(key);
    }
    const { length } = reads;
    await check(key);
    expect(reads).toHaveLength(length);
  });

  test('a list gains a row with a variant of its key', async () => {
    const { check, write } = createDirectory(EQUALITIES['accent-insensitive']);
    await write('Bjorn', 1);
    await check('Bjorn');
    await write('Bjørn', 2);
    await check('Bjorn');
  });

  test('"none" for a text key goes whatever is made', async () => {
    const { reader, write } = createDirectory((key, name) => Number.parseInt(key) === Number(name));
    expect(await reader.loaders().byId.load('7up')).toBeNull();
    await write('7', 1);
    expect(await reader.loaders().byId.load('7up')).toMatchObject({ id: '7' });
  });

  test('an unrelated row does not invalidate found rows, plain lists, and "none" for a number or a UUID', async () => {
    const { check, write, reads } = createDirectory(EQUALITIES.binary);
    const keys = ['Ann', '7', '0a1b2c3d-0000-4e5f-8a9b-abcdefabcdef'];
    await write('Ann', 1);
    for (const key of keys) await check(key);
    await write('Bob', 1);
    reads.length = 0;
    for (const key of keys) await check(key);
    expect(reads).toEqual([]);
  });
});
