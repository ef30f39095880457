import { expect, onTestFinished, test } from 'vitest';
import { createEmbeddedDatabase } from '../../example/database.ts';
import { startShop } from './shop.ts';

test(
  'on PGlite and with no Redis, the tour runs and a write outside GraphQL shows',
  { timeout: 120_000 },
  async () => {
    const database = await createEmbeddedDatabase();
    onTestFinished(() => database.close());
    const shop = await startShop(database, { deadline: 10_000 });
    expect([
      (await shop.runTourOperation('Product')).outcome,
      (await shop.runTourOperation('Product')).outcome,
    ]).toEqual(['miss', 'memory']);
    await shop.runTourOperation('View');
    expect((await shop.runTourOperation('Views')).data.product.popularity.views).toBe(1);

    const { price } = (await shop.runTourOperation('Product')).data.product;
    await shop.yoga.fetch('http://localhost/sale', { method: 'POST' });
    expect((await shop.runTourOperation('Product')).data.product.price).toBe(Math.floor((price * 9) / 10));
  },
);
