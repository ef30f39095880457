import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { connectDatabase } from '../../example/database.ts';
import type { Settings } from '../../example/larder.ts';
import { setUpRedis } from '../support/harness.ts';
import { startPostgres, waitUntil } from '../support/servers/index.ts';
import type { PostgresServer } from '../support/servers/index.ts';
import { startShop } from './shop.ts';

const redis = setUpRedis();
let postgres: PostgresServer;
/** A connection that does not belong to the app. */
let psql: pg.Client;

beforeAll(async () => {
  postgres = await startPostgres();
  psql = new pg.Client(postgres.url);
  await psql.connect();
});
afterAll(async () => {
  await psql.end();
  await postgres.stop();
});

function openDatabase() {
  const database = connectDatabase(postgres.url);
  onTestFinished(() => database.close());
  return database;
}

const openShopInstance = (settings: Settings = redis.createOptions(), host?: string) =>
  startShop(openDatabase(), settings, host);
const HIT = { outcome: 'memory', statements: 0 };

describe('the tour', () => {
  test('shows a miss, a hit, and an invalidation from another instance', async () => {
    const shared = redis.createOptions();
    const [a, b] = [await openShopInstance(shared), await openShopInstance(shared)];
    expect(await a.runTourOperation('Product')).toMatchObject({ outcome: 'miss', statements: 2 });
    expect(await a.runTourOperation('Product')).toMatchObject(HIT);
    await b.runTourOperation('SetPrice');
    expect(await a.runTourOperation('Product')).toMatchObject({
      data: { product: { price: 1234 } },
      outcome: 'miss',
      statements: 1,
    });
    expect(await a.runTourOperation('Product')).toMatchObject(HIT);
  });

  test('notices a new review, and serves the request-specific page from the cache', async () => {
    const shop = await openShopInstance();
    const before = (await shop.runTourOperation('Reviews')).data.product.reviews;
    await shop.runTourOperation('AddReview');
    expect((await shop.runTourOperation('Reviews')).data.product.reviews).toMatchObject([
      { text: 'Keeps the biscuits crisp.' },
      ...before,
    ]);
    const { data } = await shop.runTourOperation('PersonalPage');
    expect(await shop.runTourOperation('PersonalPage')).toMatchObject({ data, statements: 0 });
  });

  test('shares the guarded page between two users, and denies an unregistered one', async () => {
    const shop = await openShopInstance();
    const { data, outcomes } = await shop.runTourOperation('GuardedPage', 1);
    expect(outcomes.slice(0, 2)).toEqual(['live', 'miss']);
    expect(data.department.products).toHaveLength(50);
    // The one statement is the guard's, for the second user.
    expect(await shop.runTourOperation('GuardedPage', 2)).toMatchObject({
      data,
      outcomes: ['live', 'memory'],
      statements: 1,
    });
    await expect(shop.runTourOperation('GuardedPage', 1001)).rejects.toThrow('FORBIDDEN');
  });

  test('leaves a renamed product cached', async () => {
    const shop = await openShopInstance();
    await shop.runTourOperation('Product');
    await shop.runTourOperation('Rename');
    expect(await shop.runTourOperation('Product')).toMatchObject({
      data: { product: { name: 'Biscuit barrel' } },
      statements: 0,
    });
  });

  test.each([
    ['with Redis', () => redis.createOptions()],
    ['without', () => ({})],
  ])(
    'counts views at once, does not invalidate other pages, and has stored them on closing, %s',
    async (_, settings) => {
      const shop = await openShopInstance(settings());
      const fetchViews = async () => (await shop.runTourOperation('Views')).data.product.popularity.views;
      const before = await fetchViews();
      // Its brand is awaited indirectly, so the page depends on any change until it is made from warm rows.
      await shop.runTourOperation('Product');
      await shop.runTourOperation('SetPrice');
      await shop.runTourOperation('Product');
      await Promise.all([
        shop.runTourOperation('View'),
        shop.runTourOperation('View'),
        shop.sendQuery('mutation { viewProduct(id: 99999) }'),
      ]);
      expect(await fetchViews()).toBe(before + 2);
      // A page that was made on a cold cache is put together once more, from its rows.
      expect(await shop.runTourOperation('Product')).toMatchObject({ statements: 0 });
      await shop.runTourOperation('View');
      expect(await shop.runTourOperation('Product')).toMatchObject({ outcome: 'memory' });
      await shop.close();
      expect((await psql.query('select id, views from shop.popularity')).rows).toEqual([
        { id: 1, views: before + 3 },
      ]);
    },
  );

  test('starts with the best rated warm, and serves them stale in step 7 after the steps before it', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const shop = await openShopInstance();
    expect(await shop.runTourOperation('BestRated')).toMatchObject(HIT);
    for (const step of ['SetPrice', 'AddReview', 'Rename']) await shop.runTourOperation(step);
    const { data } = await shop.runTourOperation('BestRated');
    expect(await shop.runTourOperation('BestRated')).toMatchObject(HIT);
    vi.setSystemTime(Date.now() + 10_000);
    expect(await shop.runTourOperation('BestRated')).toMatchObject({ data, outcome: 'stale' });
    await waitUntil(
      'it is rebuilt',
      async () => (await shop.runTourOperation('BestRated')).outcome === 'memory',
    );
  });
});

test('the price report is remembered until a product changes', async () => {
  const shop = await openShopInstance();
  const fetchReport = async () => (await shop.yoga.fetch('http://localhost/prices.json')).json();
  const first = await fetchReport();
  const statements = shop.statements.length;
  expect([await fetchReport(), shop.statements.length]).toEqual([first, statements]);
  await shop.sendQuery('mutation { setPrice(id: 9, price: 1) { id } }');
  expect(await fetchReport()).toMatchObject({ lowest: 1 });
});

test('the inspector is served only on loopback, and under a name for it', async () => {
  const [local, exposed] = [await openShopInstance(), await openShopInstance({}, '0.0.0.0')];
  expect((await local.yoga.fetch('http://localhost/larder')).status).toBe(200);
  expect((await local.yoga.fetch('http://shop.test/larder')).status).toBe(403);
  expect((await exposed.yoga.fetch('http://localhost/larder')).status).toBe(403);
});

describe('a write typed in psql', () => {
  const PRICE = '{ product(id: 3) { price } }';
  const setPrice = (price: number) => psql.query('update shop.products set price = $1 where id = 3', [price]);
  type Shop = Awaited<ReturnType<typeof openShopInstance>>;
  const expectData = async (shop: Shop, query: string, data: object) =>
    expect((await shop.sendQuery(query)).data).toMatchObject(data);
  const waitUntilCached = (shop: Shop, query: string) =>
    waitUntil('it is cached', async () => (await shop.sendQuery(query)).outcome === 'memory');

  test('is visible, and does not invalidate other rows and groups', async () => {
    const shop = await openShopInstance();
    const other = '{ category(id: 9) { products { price } } }';
    await Promise.all([shop.sendQuery(PRICE), shop.sendQuery(other)]);
    await setPrice(11);
    await expectData(shop, PRICE, { product: { price: 11 } });
    expect(await shop.sendQuery(other)).toMatchObject(HIT);
  });

  test.each([
    [
      'update shop.products set category_id = 21 where id = 951',
      '{ from: category(id: 20) { products { id } } to: category(id: 21) { products { id } } }',
      { from: { products: { length: 49 } }, to: { products: { length: 51 } } },
    ],
    [
      "insert into shop.reviews values (default, 5, 1, 1, 'No.')",
      '{ product(id: 5) { reviews { id } } }',
      { product: { reviews: { length: 4 } } },
    ],
    [
      'delete from shop.reviews where product_id = 6',
      '{ product(id: 6) { reviews { id } } }',
      { product: { reviews: [] } },
    ],
    [
      "update shop.products set description = 'Sold out.' where id > 8000",
      '{ product(id: 9999) { description } }',
      { product: { description: 'Sold out.' } },
    ],
    ['truncate shop.wishes', '{ wishlist { products { id } } }', { wishlist: { products: [] } }],
  ])('shows for: %s', async (sql, query, data) => {
    const shop = await openShopInstance();
    await waitUntilCached(shop, query);
    await psql.query(sql);
    await expectData(shop, query, data);
  });

  test('shows if it was made while no instance ran', async () => {
    const shared = redis.createOptions();
    const first = await openShopInstance(shared);
    await waitUntilCached(first, PRICE);
    await first.close();
    await setPrice(15);
    expect((await (await openShopInstance(shared)).sendQuery(PRICE)).data.product.price).toBe(15);
  });
});
