import { many, one } from 'graphql-larder';
import { expect, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createCachedServer, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

test('a stream of refused mutations costs other instances only the rows that it names', async () => {
  const options = redis.createOptions();
  const loaded: string[] = [];
  const createLoad = (name: string, row: (key: string) => object) => (keys: readonly string[]) => {
    loaded.push(...keys.map((key) => `${name} ${key}`));
    return simulateIo(keys.map(row));
  };
  const loaders = {
    item: one({ type: 'Item', ttl: 600, load: createLoad('item', (id) => ({ id })) }),
    shelf: many({
      type: 'Item',
      by: 'shelf',
      ttl: 600,
      load: createLoad('shelf', (shelf) => ({ id: `on${shelf}`, shelf })),
    }),
  };
  const reader = createTestLarder({ ...options, loaders });
  const writer = createCachedServer(createTestLarder({ ...options, loaders }), {
    typeDefs: `
      type Item { id: ID! }
      type Query { item: Item }
      type Mutation { remove(ids: [ID!]!): [Item] @invalidates(tags: []) }`,
    resolvers: { Mutation: { remove: () => Promise.reject(new Error('Forbidden')) } },
  });
  const long = 'L'.repeat(180);
  async function loadAllRows() {
    const { item, shelf } = reader.loaders();
    await Promise.all([item.loadMany(['1', '2', long]), shelf.loadMany(['1', '2'])]);
    await getCore(reader).cache.getPendingWork();
    return loaded.splice(0);
  }
  const sendRejectedMutation = (ids: string[]) =>
    writer.sendQuery('mutation ($ids: [ID!]!) { remove(ids: $ids) { id } }', { variables: { ids } });
  const createUnknownIds = (length: number, round: number) =>
    Array.from({ length }, (_, i) => `${long}x${round}x${i}`);

  expect(await loadAllRows()).toHaveLength(5);
  for (let round = 0; round < 45; round++) await sendRejectedMutation(createUnknownIds(1000, round));
  await sendRejectedMutation(createUnknownIds(5000, 45));
  expect(await loadAllRows()).toEqual([]);
  const bytes = await redis.server
    .createClient()
    .memory('USAGE', `${options.namespace}:{log}:changes`, 'SAMPLES', 0);
  expect(bytes).toBeLessThan(1_000_000);

  await sendRejectedMutation([...createUnknownIds(2000, 46), '2', long]);
  expect(await loadAllRows()).toEqual(['item 2', `item ${long}`]);
});
