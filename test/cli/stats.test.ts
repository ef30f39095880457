import { expect, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createCachedServer, simulateIo, setUpRedis } from '../support/harness.ts';
import { createIdRange, createShopInstance, runCommand, runJsonCommand, toRedisArgs } from './support.ts';

const redis = setUpRedis();

test('counts every kind of entry, by name and by version', async () => {
  const shared = redis.createOptions();
  const { larder, readProducts } = createShopInstance(shared);
  const server = createCachedServer(larder, {
    typeDefs:
      'type Product { id: ID } type Query { page: Page } type Page { motto: String @cacheControl(ttl: 60) }  extend type Query { title: String @cacheControl(ttl: 60) }',
    resolvers: {
      Query: { page: () => ({}), title: () => 'Shop' },
      Page: { motto: () => simulateIo('Fresh') },
    },
  });
  await server.fetchData('{ title page { motto } }');
  await larder.remember('key', { ttl: 60 }, () => 1);
  await readProducts([1, 2]);
  await readProducts([1], 'a tenant: with {odd} text');
  await createShopInstance({ ...shared, version: 'next' }).readProducts([1]);
  await larder.invalidate('Product:9');
  await getCore(larder).cache.waitForBackgroundWork();

  const stats = await larder.withLock('job', () => runJsonCommand('stats', ...toRedisArgs(shared)));
  expect(stats).toMatchObject({ code: 0, complete: true, log: { epoch: larder.stats().log.epoch, head: 1 } });
  expect(
    Object.fromEntries(stats.subjects.map((s: any) => [`${s.kind} ${s.name}`, s.entries])),
  ).toMatchObject({
    'row product': 4,
    'rendered Query.title': 1,
    'value Page.motto': 1,
    'remembered remember': 1,
  });
  expect(stats.versions).toHaveLength(2);
  expect(stats.entries).toBe((await redis.server.createClient().keys(`${shared.namespace}:cache:*`)).length);
  expect((await runCommand('stats', ...toRedisArgs(shared))).stdout).toMatch(/^row +product +4 +\d+ B$/m);
});

test('says when it saw only a sample', async () => {
  const shared = redis.createOptions();
  await createShopInstance(shared).readProducts(createIdRange(30));
  expect(await runJsonCommand('stats', '--sample', '10', ...toRedisArgs(shared))).toMatchObject({
    entries: 10,
    complete: false,
  });
  expect(await runJsonCommand('stats', '--sample', '30', ...toRedisArgs(shared))).toMatchObject({
    entries: 30,
    complete: true,
  });
});
