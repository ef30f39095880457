import { expect, onTestFinished, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { startProxy } from '../support/servers/index.ts';
import { createInspectedShop, PRODUCT } from './shop.ts';

const redis = setUpRedis();

test('a purge on one instance drops that tag on another, and no other tag', async () => {
  const shared = redis.createOptions();
  const [a, b] = [createInspectedShop(shared), createInspectedShop(shared)];
  const query = '{ one: product(id: 1) { name } two: product(id: 2) { name } }';
  await b.fetchData(query);
  b.products[0]!.name = 'Tin';
  expect((await a.sendAction('purge', { tag: ' Product:1 ' })).status).toBe(200);
  expect(await b.fetchData(query)).toEqual({ one: { name: 'Tin' }, two: { name: 'Jar 2' } });
  expect(b.loads.flat()).toEqual([1, 2, 1]);
});

test.each([
  '{ shelf { name } }',
  '{ count }',
  '{ echo(text: "Team:A-007 b") }',
  '{ echo(text: "team:a,team:b") }',
  '{ echo(text: "star*") }',
])('each tag in the explanation of %s purges it', async (query) => {
  const shop = createInspectedShop(redis.createOptions());
  const explain = async () =>
    (await (await shop.sendAction('explain', { query })).json()).extensions.larder.fields[0];
  const { tags } = await explain();
  expect(tags).not.toEqual([]);
  for (const tag of tags) {
    expect((await explain()).outcome).toBe('memory');
    const { warnings } = await (await shop.sendAction('purge', { tag })).json();
    if (!tag.includes(',')) expect(warnings).toEqual([]);
    expect((await explain()).outcome, tag).toBe('miss');
  }
});

test.each([
  ['Product:1,Product:2', [1, 2]],
  ['Product:1; Product:12 ', [1, 12]],
  ['Product:1 Product:2', [1, 2]],
  ['Product:2,', [2]],
  ['Product:1*', [1, 12]],
  ['Product*', [1, 2, 12]],
])('%s is purged as it was meant', async (tag, reloaded) => {
  const shop = createInspectedShop(redis.createOptions());
  const query = '{ a: product(id: 1) { name } b: product(id: 2) { name } c: product(id: 12) { name } }';
  await shop.fetchData(query);
  shop.loads.length = 0;
  expect(await (await shop.sendAction('purge', { tag })).json()).toMatchObject({ warnings: [] });
  await shop.fetchData(query);
  expect(new Set(shop.loads.flat())).toEqual(new Set(reloaded));
});

test.each([
  ['Prodcut:1', ' Did you mean "Product:1"?'],
  ['product:1', ' Did you mean "Product:1"?'],
  ['product*', ' Did you mean "Product*"?'],
  ['all', ' To purge everything, use *.'],
  ['Product:2', ''],
])('a purge of %s says that no entry has it', async (tag, advice) => {
  const shop = createInspectedShop(redis.createOptions());
  await shop.fetchData(PRODUCT);
  const { warnings } = await (await shop.sendAction('purge', { tag })).json();
  expect(warnings).toEqual([`No entry in this instance's memory has the tag "${tag}".${advice}`]);
});

test.each([{}, null, 'Product', { tag: ' ' }, { tag: 7 }, { tag: { prefix: 'P' } }])(
  '%j purges nothing',
  async (body) => {
    const shop = createInspectedShop(redis.createOptions());
    expect((await shop.sendAction('purge', body)).status).toBe(400);
    expect((await shop.getState()).changes).toEqual([]);
  },
);

test('with Redis away, a purge fails and the state says why', async () => {
  const proxy = await startProxy(redis.server.port);
  onTestFinished(() => proxy.stop());
  const shop = createInspectedShop({
    ...redis.createOptions(),
    redis: proxy.getProxiedUrl(redis.server.url),
    deadline: 1000,
  });
  await shop.fetchData(PRODUCT);
  proxy.disconnect();
  expect((await shop.sendAction('purge', { tag: 'Product:1' })).status).toBe(503);
  expect(await shop.getState()).toMatchObject({ store: 'redis', usable: false });
  proxy.clearFaults();
});
