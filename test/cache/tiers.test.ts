import { randomBytes } from 'node:crypto';
import { many } from 'graphql-larder';
import { expect, onTestFinished, test } from 'vitest';
import { MAX_ENTRY_BYTES, createLifetime } from '../../src/cache/codec/entry.ts';
import { limitTags, MAX_TAGS } from '../../src/cache/invalidation/tags.ts';
import { getCore } from '../../src/larder/larder.ts';
import { freezeClock } from '../graphql/deployment.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';
import { startRedis } from '../support/servers/index.ts';
import { createRange, createFixture } from './fixture.ts';

const redis = setUpRedis();

async function listKeys({ namespace }: { namespace: string }) {
  const client = redis.server.createClient();
  return { client, keys: await client.keys(`${namespace}:cache:*`) };
}

test('a batch costs one read and one fill when cold, one read from Redis, and none from memory', async () => {
  const { createInstance, reads } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  const ids = createRange(500, 1);
  const rows = await a.loaders().user.loadMany(ids);
  await a.cache.waitForBackgroundWork();
  expect(a.compareAndSetSpy).toHaveBeenCalledTimes(2);
  expect(await b.loaders().user.loadMany(ids)).toEqual(rows);
  expect(await b.loaders().user.loadMany(ids)).toEqual(rows);
  expect(b.compareAndSetSpy).toHaveBeenCalledTimes(1);
  expect(b.getEvents('barrier')).toHaveLength(2);
  expect(reads).toEqual([ids]);
});

test('a batch of hits and misses loads only the misses from the origin', async () => {
  const { createInstance, reads } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  await Promise.all([a.loadName(1), b.loadName(2)]);
  await b.cache.waitForBackgroundWork();
  expect(await a.loaders().user.loadMany([3, 2, 1, 4])).toMatchObject([3, 2, 1, 4].map((id) => ({ id })));
  expect(reads.slice(2)).toEqual([[3, 4]]);
  expect(a.stats().lookups.row).toMatchObject({ memory: 1, redis: 1, miss: 3 });
});

test('"none" is cached until that row is created', async () => {
  const { createInstance, reads, users } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  expect(await a.loaders().user.load(9)).toBeNull();
  await a.cache.waitForBackgroundWork();
  await a.invalidate('User:8');
  expect(await b.loaders().user.load(9)).toBeNull();
  expect(reads).toHaveLength(1);
  users.set(9, { id: 9, name: 'u9', role: 'guest' });
  await a.invalidate('User:9');
  expect(await b.loadName(9)).toBe('u9');
});

test('the memory tier stays within its bytes, and Redis has what it dropped', async () => {
  const { createInstance, reads } = createFixture(redis.createOptions());
  const a = createInstance({ memory: 20_000 });
  await a.loaders().user.loadMany(createRange(1000));
  await a.loaders().user.loadMany(createRange(1000));
  const { bytes, entries, evictions } = a.stats().memory;
  expect(bytes).toBeLessThanOrEqual(20_000);
  expect(entries).toBeGreaterThan(10);
  expect([entries + evictions, a.getEvents('eviction').length]).toEqual([1000, evictions]);
  expect(await a.loadName(1)).toBe('u1');
  expect(reads).toHaveLength(1);
});

test('keys that are read once push nothing out of memory, and one that is read again gets in', async () => {
  const { createInstance, reads } = createFixture(redis.createOptions());
  const a = createInstance({ memory: 20_000 });
  await a.loadName(1);
  await a.loaders().user.loadMany(createRange(1000).slice(2));
  for (const id of [1, 900, 900]) await a.loadName(id);

  const outcomes = a.getEvents('lookup').map(({ outcome }) => outcome);
  expect(outcomes.slice(-3)).toEqual(['memory', 'redis', 'memory']);
  expect(reads).toHaveLength(2);
});

test('a full memory tier takes the new version of a row at once', async () => {
  const { createInstance, renameUser } = createFixture(redis.createOptions());
  const a = createInstance({ memory: 20_000 });
  await a.loaders().user.loadMany(createRange(1000));
  renameUser(1, 'a name that takes more room than the last. '.repeat(20));
  await a.invalidate('User:1');
  await a.loadName(1);
  await a.loadName(1);
  expect(a.getEvents('lookup').slice(-2)).toMatchObject([{ outcome: 'miss' }, { outcome: 'memory' }]);
});

test('a full memory tier takes a new row at once if Redis has no room for it', async () => {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  const { createInstance, reads } = createFixture({ redis: server.url, deadline: 10_000 });
  const a = createInstance({ memory: 20_000 });
  await a.loaders().user.loadMany(createRange(500, 100));
  await a.cache.waitForBackgroundWork();
  await server.createClient().config('SET', 'maxmemory', '1');

  expect([await a.loadName(1), await a.loadName(1)]).toEqual(['u1', 'u1']);
  expect(reads).toHaveLength(2);
});

test.each(['Redis', 'the in-process store'])('with no memory tier, hits come from %s', async (store) => {
  const { createInstance, reads } = createFixture(store === 'Redis' ? redis.createOptions() : {});
  const a = createInstance({ memory: 0 });
  expect([await a.loadName(1), await a.loadName(1)]).toEqual(['u1', 'u1']);
  expect([a.stats().memory.entries, reads.length]).toEqual([0, 1]);
});

test('an entry expires within the last tenth of its ttl, in both tiers', async () => {
  const advance = freezeClock();
  const { createInstance, renameUser } = createFixture(redis.createOptions());
  const [a, b] = [createInstance({ maxRebuilds: 0 }), createInstance()];
  await a.loaders().user.loadMany([1, 2]);
  await a.cache.waitForBackgroundWork();
  renameUser(1, 'new');
  renameUser(2, 'new');
  advance(53.9);
  expect(await a.loadName(1)).toBe('u1');
  advance(6.1);
  expect([await a.loadName(1), await b.loadName(2)]).toEqual(['new', 'new']);
  expect(b.getEvents('lookup')).toMatchObject([{ outcome: 'miss', reason: 'expired' }]);
});

test('keys filled together get different TTLs, none above the configured one', async () => {
  const shared = redis.createOptions();
  const a = createFixture(shared, { ttl: 10_000 }).createInstance();
  await a.loaders().user.loadMany(createRange(200));
  await a.cache.waitForBackgroundWork();
  const { client, keys } = await listKeys(shared);
  const ttls = await Promise.all(keys.map((key) => client.ttl(key)));
  expect(Math.max(...ttls)).toBeLessThanOrEqual(10_000);
  expect(Math.min(...ttls)).toBeGreaterThan(8900);
  expect(new Set(ttls).size).toBeGreaterThan(100);
  expect([0, 1].map((random) => createLifetime({ ttl: 10 }, 0, random).expires)).toEqual([10_000, 9000]);
});

test('a ttl of 0 batches, and neither reads nor fills', async () => {
  const { createInstance, reads } = createFixture(redis.createOptions(), { ttl: 0 });
  const a = createInstance();
  await a.loaders().user.loadMany([1, 2]);
  await a.loadName(1);
  expect(reads).toEqual([[1, 2], [1]]);
  expect(a.compareAndSetSpy).not.toHaveBeenCalled();
});

test('a large value is compressed, and comes back whole', async () => {
  const shared = redis.createOptions();
  const [a, b] = [createTestLarder(shared), createTestLarder(shared)];
  const text = 'compress me '.repeat(100_000);
  await a.remember('text', { ttl: 60 }, () => text);
  await getCore(a).cache.waitForBackgroundWork();
  const { client, keys } = await listKeys(shared);
  expect(await client.strlen(keys[0]!)).toBeLessThan(text.length / 20);
  expect((await b.remember('text', { ttl: 60 }, () => '')) === text).toBe(true);
  expect(b.stats().memory.bytes).toBeGreaterThan(text.length);
});

test('a value past the size limit is served, reported and not stored', async () => {
  const a = createTestLarder(redis.createOptions());
  let reads = 0;
  const read = () => a.remember('big', { ttl: 60 }, () => (reads++, Buffer.alloc(MAX_ENTRY_BYTES)));
  expect([(await read()).length, (await read()).length]).toEqual([MAX_ENTRY_BYTES, MAX_ENTRY_BYTES]);
  expect([reads, a.stats().memory.entries]).toEqual([2, 0]);
  expect(a.warnings).toEqual([expect.stringContaining('exceeds the limit')]);
});

test('an entry with too many tags depends on their type instead', async () => {
  let reads = 0;
  const load = () => (reads++, createRange(MAX_TAGS + 1).map((id) => ({ id, list: 'all' })));
  const a = createTestLarder({ loaders: { items: many({ type: 'Item', by: 'list', ttl: 60, load }) } });
  const countReadsAfter = async (tag: string) => {
    await a.invalidate(tag);
    await a.loaders().items.load('all');
    return reads;
  };
  expect([
    await countReadsAfter('Other'),
    await countReadsAfter('Other:1'),
    await countReadsAfter('Item:7'),
  ]).toEqual([1, 1, 2]);
  expect([...getCore(a).cache.memory.values()].map((entry) => entry.tags)).toEqual([['Item']]);
});

test("widening keeps a session's tag, which no other tag covers", () => {
  const types = createRange(MAX_TAGS + 1).map((i) => `T${i}:1`);
  expect(limitTags([...types, '$session:a'])).toEqual(['$session:a', '*']);
});

test('a truncated or foreign value under our key is a miss, and is replaced', async () => {
  const shared = redis.createOptions();
  const { createInstance, reads } = createFixture(shared);
  const a = createInstance({ memory: 0 });
  await a.loadName(1);
  await a.cache.waitForBackgroundWork();
  const { client, keys } = await listKeys(shared);
  const key = keys[0]!;
  const record = (await client.getBuffer(key))!;
  const values = [
    ...createRange(record.length).map((length) => record.subarray(0, length)),
    Buffer.concat([record, Buffer.of(0)]),
    Buffer.concat([record.subarray(0, 16), Buffer.of(1), randomBytes(64)]),
    '{"id":1,"name":"foreign"}',
    'Lorem ipsum dolo',
    'Pass the parcel!',
  ];
  const corruptions = [
    ...values.map((value) => () => client.set(key, value)),
    () => client.multi().del(key).lpush(key, 'a list').exec(),
  ];
  for (const corrupt of corruptions) {
    await corrupt();
    expect(await a.loadName(1)).toBe('u1');
    await a.cache.waitForBackgroundWork();
    expect(await a.loadName(1)).toBe('u1');
  }
  expect(reads).toHaveLength(1 + corruptions.length);
  expect(a.getEvents('wait')).toEqual([]);
  expect(await client.pttl(key)).toBeGreaterThan(0);
});

test('a value of many small objects is charged for them, not only for its bytes', async () => {
  const a = createTestLarder();
  await a.remember('days', { ttl: 60 }, () => createRange(1000).map((day) => new Date(day * 86_400_000)));
  expect(a.stats().memory.bytes).toBeGreaterThan(1000 * 96);
});
