import { Decimal } from 'decimal.js';
import { GraphQLScalarType, print } from 'graphql';
import type { GraphQLResolveInfo } from 'graphql';
import type { LarderOptions } from 'graphql-larder';
import { expect, test } from 'vitest';
import {
  createCachedServer,
  simulateIo,
  createUncachedServer,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';
import type { RequestOptions } from '../support/harness.ts';
import { trackHits } from '../yoga/fixture.ts';

const redis = setUpRedis();

class Product {
  id: number;
  price: Decimal;

  constructor(id: number, price: string) {
    this.id = id;
    this.price = new Decimal(price);
  }

  get doubled() {
    return this.price.times(2);
  }

  priceFor(_: unknown, { viewer }: any) {
    return this.price.minus(viewer?.id ?? 0);
  }
}

/** As in several ORMs, a query runs when it is awaited, and each time that it is. */
const createThenable = <T>(run: () => Promise<T>): PromiseLike<T> => ({
  // oxlint-disable-next-line unicorn/no-thenable -- that is what is being tested
  then: (resolve, reject) => run().then(resolve, reject),
});

function setUp(classes: LarderOptions['classes'] = []) {
  const state = { reads: 0, price: '0.10000000000000000001', broken: false };
  const read = (id: number) => (state.reads++, simulateIo(new Product(id, state.price)));
  const app = {
    typeDefs: /* GraphQL */ `
      scalar Money
      type Product {
        id: ID!
        price: Money
        doubled: Money
        priceFor: Money
      }
      type Query {
        product: Product @cacheControl(ttl: 60)
        promised: [Product] @cacheControl(ttl: 60)
        selected(limit: Int): Selected @cacheControl(ttl: 60)
      }
      type Selected {
        text: String
        other: String
        live: String @cacheControl(ttl: 0)
      }
      type Mutation {
        reprice: [Product]
      }
    `,
    resolvers: {
      Money: new GraphQLScalarType({ name: 'Money', serialize: (value) => (value as Decimal).toFixed(20) }),
      Query: {
        product: () => createThenable(() => read(1)),
        promised: () => [
          read(1),
          state.broken ? Promise.reject(new Error('lost')) : createThenable(() => read(2)),
        ],
        selected: (_: unknown, __: unknown, ___: unknown, info: GraphQLResolveInfo) =>
          simulateIo({ text: info.fieldNodes.map((node) => print(node)).join() }),
      },
      Selected: {
        live: (_: unknown, __: unknown, ___: unknown, info: GraphQLResolveInfo) =>
          JSON.stringify([print(info.operation), Object.keys(info.fragments), info.path]),
      },
      Mutation: {
        reprice: () => ((state.price = '5'), [createThenable(() => simulateIo(new Product(1, '5')))]),
      },
    },
  };
  const options = { ...redis.createOptions(), classes };
  const servers = [createTestLarder(options), createTestLarder(options)].map((larder) => ({
    ...createCachedServer(larder, app),
    ...trackHits(larder),
    larder,
  }));
  const uncached = createUncachedServer(app);

  /** Compares both instances with the uncached server, and returns how often they read the origin. */
  async function expectSameAndCountReads(query: string, requestOptions?: RequestOptions) {
    const expected = await uncached.sendQuery(query, requestOptions);
    expect(expected.data, expected.text).toBeDefined();
    state.reads = 0;
    for (const server of [...servers, ...servers]) {
      const { data, errors } = await server.sendQuery(query, requestOptions);
      expect([JSON.stringify(data), errors]).toEqual([JSON.stringify(expected.data), expected.errors]);
      await server.waitForBackgroundWork();
    }
    return state.reads;
  }
  return { state, expectSameAndCountReads, server: servers[0]! };
}

const REQUEST_SPECIFIC = '{ product { price doubled priceFor } }';

test('instances of listed classes come back with their getters, methods and precision', async () => {
  const { expectSameAndCountReads } = setUp([Product, Decimal]);
  expect([
    await expectSameAndCountReads(REQUEST_SPECIFIC, { user: 1 }),
    await expectSameAndCountReads(REQUEST_SPECIFIC, { user: 2 }),
  ]).toEqual([1, 0]);
});

test('a codec does the same for a class whose state is hidden', async () => {
  const codec = { class: Decimal, encode: String, decode: (text: string) => new Decimal(text) };
  const { expectSameAndCountReads } = setUp([Product, codec]);
  expect([
    await expectSameAndCountReads(REQUEST_SPECIFIC, { user: 1 }),
    await expectSameAndCountReads(REQUEST_SPECIFIC, { user: 2 }),
  ]).toEqual([1, 0]);
});

test('an instance of a class that is not listed is served and reported, and its JSON is still cached', async () => {
  const { expectSameAndCountReads, server } = setUp([Product]);
  expect(await expectSameAndCountReads(REQUEST_SPECIFIC, { user: 1 })).toBe(4);
  expect(await expectSameAndCountReads('{ product { price doubled } }')).toBe(1);
  expect(server.larder.warnings.join()).toMatch(/Decimal is not in `classes`/);
});

test('an array of promises is cached, unless one of them fails', async () => {
  const { state, expectSameAndCountReads, server } = setUp([Product, Decimal]);
  const query = '{ promised { id price } }';
  state.broken = true;
  expect(await expectSameAndCountReads(query)).toBe(4);
  state.broken = false;
  expect(await expectSameAndCountReads(query)).toBe(2);
  await server.fetchData('mutation { reprice { id } }');
  expect(await expectSameAndCountReads(query)).toBe(2);
});

test("a resolver that reads `info` sees its client's own document", async () => {
  const { expectSameAndCountReads, server } = setUp();
  for (const query of [
    '{ selected { text } }',
    '{ selected { text other } }',
    '{ renamed: selected { t: text } }',
    'query A { selected { text live } product { id } }',
    'query B { selected { text live } ...more } fragment more on Query { __typename }',
    'query ($n: Int = 2) { selected(limit: $n) { ...all } } fragment all on Selected { text live }',
  ]) {
    await expectSameAndCountReads(query);
  }
  expect(server.hits).toContain('Query.selected');
});
