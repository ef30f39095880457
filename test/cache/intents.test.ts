import { expect, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

async function createWriter(options = {}) {
  const { cache } = getCore(createTestLarder({ ...redis.createOptions(), ...options }));
  await cache.log.sync();
  const client = redis.server.createClient();
  const countIntents = () => client.zcard((cache.store as any).keyspace.intents);
  return { writer: cache.writer, store: cache.store, countIntents };
}

const createProductChange = (id: number) => ({ type: 'Product', id: `${id}` });

test('writes that overlap share an intent, which lasts until the last of them is logged', async () => {
  const { writer, store, countIntents } = await createWriter();
  const intend = vi.spyOn(store, 'setIntent');
  const [first, second] = await Promise.all([writer.announceWrite(), writer.announceWrite()]);
  expect(intend).toHaveBeenCalledTimes(1);
  await writer.publishBatched([createProductChange(1)], first);
  expect(await countIntents()).toBe(1);
  await writer.publishBatched([createProductChange(2)], second);
  expect(await countIntents()).toBe(0);

  const later = await writer.announceWrite();
  expect(await countIntents()).toBe(1);
  await writer.publishBatched([], later);
  expect(await countIntents()).toBe(0);
});

test('with strictWrites each write announces itself', async () => {
  const { writer, countIntents } = await createWriter({ strictWrites: true });
  const intents = await Promise.all([writer.announceWrite(), writer.announceWrite()]);
  expect(await countIntents()).toBe(2);
  await Promise.all(intents.map((intent) => writer.publishBatched([createProductChange(1)], intent)));
  expect(await countIntents()).toBe(0);
});

test('the writes that end in one turn share a record, but never one that would widen', async () => {
  const { writer, store } = await createWriter();
  const append = vi.spyOn(store, 'append');
  await Promise.all(
    Array.from({ length: 1200 }, (_, id) => writer.publishBatched([createProductChange(id)])),
  );
  const records = append.mock.calls.map(([record]) => JSON.parse(record).slice(1));
  expect(
    records
      .flat()
      .map(({ id }) => Number(id))
      .sort((a, b) => a - b),
  ).toEqual([...Array(1200).keys()]);
  expect(records.length).toBeLessThan(1200);
});

test('an intent is not cleared ahead of a change that shared it and has not been logged', async () => {
  const { writer, store, countIntents } = await createWriter();
  const [first, second] = await Promise.all([writer.announceWrite(), writer.announceWrite()]);
  const append = store.append.bind(store);
  const failing = vi
    .spyOn(store, 'append')
    .mockImplementation((record, intents) =>
      record.includes('"1"') ? Promise.reject(new Error('Lost.')) : append(record, intents),
    );
  await writer.publishBatched([createProductChange(1)], first);
  await writer.publishBatched([createProductChange(2)], second);
  expect(await countIntents()).toBe(1);
  failing.mockRestore();
  await expect.poll(countIntents, { timeout: 10_000 }).toBe(0);
});
