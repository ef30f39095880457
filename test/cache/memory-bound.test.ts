import { randomInt, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { one } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createCachedServer, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';
import { createRange } from './fixture.ts';

const MEMORY = 6 * 1024 * 1024;

const redis = setUpRedis();

// V8 would flush unused bytecode at some collection, and the freed bytes would be attributed to entries.
setFlagsFromString('--no-flush-bytecode');
setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;

/** Some memory is freed only by a later collection, or on another thread, so this waits for a stable measurement. */
async function measureHeap() {
  for (let last = Infinity; ;) {
    collectGarbage();
    await sleep(10);
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    if (heapUsed + arrayBuffers > last - 20_000) return heapUsed + arrayBuffers;
    last = heapUsed + arrayBuffers;
  }
}

const createArticle = (start: string) => Buffer.from(`${start} `.repeat(500)).toString();
const createColumns = (count: number, createEntry: (i: number) => [string, unknown]) =>
  Object.fromEntries(createRange(count).map(createEntry));

const ROWS: Record<string, (id: string) => object> = {
  'only an id': () => ({}),
  'a product': (id) => ({
    name: `Product ${id}`,
    price: 9.99,
    stock: 3,
    sku: randomUUID(),
    made: new Date(),
    sold: true,
  }),
  'an excerpt of a long text': (id) => ({ excerpt: createArticle(id).slice(0, 140) }),
  'a plain excerpt of a text that is not plain': (id) => ({
    excerpt: `${createArticle(id)}€`.slice(0, 2000),
  }),
  'text beyond Latin-1': (id) => ({ text: `${id}名前`.repeat(50) }),
  '15 columns': (id) => createColumns(15, (i) => [`column${i}`, i % 2 ? i : `${id}${i}`]),
  '60 columns': (id) => createColumns(60, (i) => [`column${i}`, i % 2 ? i : `${id}${i}`]),
  '40 columns parsed from JSON': (id) =>
    JSON.parse(
      `{"id":"${id}",${createRange(40)
        .map((i) => `"c${i}":${i}`)
        .join()}}`,
    ),
  '200 columns': () => createColumns(200, (i) => [`wide${i}`, i]),
  'small objects': () => ({ points: createRange(50).map((x) => ({ x, y: x + 0.5 })) }),
  'whole numbers': () => ({ list: createRange(200) }),
  bigints: () => ({ list: createRange(200).map(BigInt) }),
  'dates and buffers': () => ({
    days: createRange(10).map((i) => new Date(i * 1e11)),
    hash: Buffer.from(randomUUID()),
  }),
  'a small map with keys of its own': () => ({ votes: createColumns(5, (i) => [randomUUID(), i]) }),
  'a large map with keys of its own': () => ({ votes: createColumns(100, (i) => [randomUUID(), i]) }),
  'a map with numbers for keys': () => ({ votes: createColumns(3, (i) => [`${300 * (i + 1)}`, i]) }),
  'a map with large numbers for keys': () => ({ votes: createColumns(20, () => [`${randomInt(1e8)}`, 1]) }),
};

/** The heap that a full memory tier holds, as a fraction of `memory`. */
async function measureHeapRatio(larder: ReturnType<typeof createTestLarder>, fill: () => Promise<unknown>) {
  const { cache } = getCore(larder);
  while (larder.stats().memory.evictions <= larder.stats().memory.entries / 10) {
    await fill();
    await cache.waitForBackgroundWork();
  }
  const full = await measureHeap();
  cache.memory.clear();
  return (full - (await measureHeap())) / MEMORY;
}

// Each id is a slice too, as one that is written in a query's text is.
const createIds = () => createRange(200).map(() => createArticle(randomUUID()).slice(0, 36));

function createInstance(shared: object, createRow: (id: string) => object) {
  const load = (ids: readonly string[]) => ids.map((id) => Object.assign(createRow(id), { id }));
  return createTestLarder({
    ...shared,
    memory: MEMORY,
    loaders: { row: one({ type: 'Row', ttl: 300, load }) },
  });
}

async function loadTwice(larder: ReturnType<typeof createInstance>) {
  const ids = createIds();
  await larder.loaders().row.loadMany(ids);
  await getCore(larder).cache.waitForBackgroundWork();
  await larder.loaders().row.loadMany(ids);
}

describe('a full memory tier holds `memory` of heap, to within a quarter', () => {
  test.each(Object.entries(ROWS))('in rows with %s', async (_, createRow) => {
    const larder = createInstance(redis.createOptions(), createRow);
    const ratio = await measureHeapRatio(larder, () => loadTwice(larder));
    expect(Math.abs(ratio - 1)).toBeLessThan(0.25);
  });

  // V8 keeps a list of fractions boxed or unboxed, as it sees fit. The estimate is for the larger form.
  test('or less, in lists of fractions', async () => {
    const larder = createInstance(redis.createOptions(), () => ({
      list: createRange(200).map((i) => i + 0.5),
    }));
    expect(await measureHeapRatio(larder, () => loadTwice(larder))).toBeLessThan(1.25);
  });

  test.each([
    ['pages that are hit', '{ id title }'],
    ['pages with a placeholder in each row', '{ id liked }'],
  ])('in %s', async (_, selection) => {
    const larder = createTestLarder({ ...redis.createOptions(), memory: MEMORY });
    const server = createCachedServer(larder, {
      typeDefs: `
        type Post { id: ID! title: String liked: Boolean @cacheControl(ttl: 0) }
        type Query { page(n: Int): [Post] @cacheControl(ttl: 300) }`,
      resolvers: {
        Query: {
          page: (_root: unknown, { n }: any) =>
            simulateIo(createRange(300).map((id) => ({ id, title: `Post ${n} `.repeat(10) }))),
        },
        Post: { liked: ({ id }: any, _args: unknown, { viewer }: any) => viewer?.id === id },
      },
    });
    let n = 0;
    const ratio = await measureHeapRatio(larder, async () => {
      const variables = { n: n++ };
      for (const _time of createRange(2))
        await server.fetchData(`query ($n: Int) { page(n: $n) ${selection} }`, { variables });
    });
    expect(larder.stats().lookups.rendered.memory).toBeGreaterThan(n / 2);
    expect(Math.abs(ratio - 1)).toBeLessThan(0.25);
  });

  test('in rows that another instance has loaded', async () => {
    const shared = redis.createOptions();
    const [a, b] = [createInstance(shared, ROWS['a product']!), createInstance(shared, ROWS['a product']!)];
    const ratio = await measureHeapRatio(b, async () => {
      const ids = createIds();
      await a.loaders().row.loadMany(ids);
      await getCore(a).cache.waitForBackgroundWork();
      await b.loaders().row.loadMany(ids);
    });
    expect(Math.abs(ratio - 1)).toBeLessThan(0.25);
  });
});
