import type { LarderOptions, Target } from 'graphql-larder';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createRange, createFixture } from '../cache/fixture.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

const TAGS = ['User', 'User:1', 'User:12', 'User:2', 'Post:1', 'page:eu:home', 'page:us:home', 'menu', '*'];
const USERS = ['User', 'User:1', 'User:12', 'User:2', '*'];

/** Caches one value under each tag, has another instance invalidate, and lists those computed again. */
async function findInvalidatedTags(
  targets: Target[],
  options: LarderOptions = {},
  partitions = [undefined as string | undefined],
) {
  const shared = { ...redis.createOptions(), ...options };
  const [reader, writer] = [createTestLarder(shared), createTestLarder(shared)];
  const read = async (invalidated: string[]) => {
    for (const partition of partitions) {
      for (const tag of TAGS) {
        const label = partition ? `${partition}/${tag}` : tag;
        await reader.remember('key', { ttl: 60, tags: [tag], partition }, () => invalidated.push(label));
      }
    }
    return invalidated;
  };
  await read([]);
  await writer.invalidate(...targets);
  const invalidated = await read([]);
  expect(reader.stats().log.head, 'appends').toBe(Math.min(targets.length, 1));
  return invalidated;
}

test.each<[Target[], string[]]>([
  [[], []],
  [['User:1'], ['User', 'User:1', '*']],
  [[{ tag: 'User:1' }], ['User', 'User:1', '*']],
  [[{ type: 'User', id: 1n }], ['User', 'User:1', '*']],
  [[{ type: 'User', row: { id: 1 } }], ['User', 'User:1', '*']],
  [['User'], USERS],
  [['User:*'], USERS],
  [[{ type: 'User' }], USERS],
  [[{ type: 'User', id: undefined }], USERS],
  [[{ type: 'User', row: { name: 'no id' } }], USERS],
  [
    ['menu', 'Post:1'],
    ['Post:1', 'menu', '*'],
  ],
  [[{ prefix: 'page:eu:' }], ['page:eu:home', '*']],
  [[{ prefix: 'pa' }], ['page:eu:home', 'page:us:home', '*']],
  [[{ prefix: 'User:1' }], ['User', 'User:1', 'User:12', '*']],
  [['*'], TAGS],
  [createRange(1500, 100).map((id) => `User:${id}`), USERS],
])('case %#: one append drops what it names, and nothing else', async (targets, invalidated) => {
  expect(await findInvalidatedTags(targets)).toEqual(invalidated);
});

test.each<[Target, string[]]>([
  ['Me:2', ['User', 'User:2', '*']],
  [{ type: 'Me', id: 2 }, ['User', 'User:2', '*']],
  [{ prefix: 'Me:2' }, ['User', 'User:2', '*']],
  [{ prefix: 'M' }, TAGS],
])('%j reaches the entity that the type shows', async (target, invalidated) => {
  expect(await findInvalidatedTags([target], { entityOf: { Me: 'User' } })).toEqual(invalidated);
});

test('a global id is decoded', async () => {
  const decodeId = (global: string) => {
    const [type, id] = atob(global).split(':');
    return { type, id: id! };
  };
  expect(await findInvalidatedTags([{ type: 'User', id: btoa('User:2') }], { decodeId })).toEqual([
    'User',
    'User:2',
    '*',
  ]);
});

test.each<[Target, string[]]>([
  [{ partition: 'a' }, TAGS.map((tag) => `a/${tag}`)],
  [{ tag: 'menu', partition: 'b' }, ['b/menu', 'b/*']],
  ['menu', ['a/menu', 'a/*', 'b/menu', 'b/*']],
])('%j applies in its partition, or in all', async (target, invalidated) => {
  expect(await findInvalidatedTags([target], {}, ['a', 'b'])).toEqual(invalidated);
});

test.each<unknown>([
  undefined,
  '',
  7,
  {},
  { id: 7 },
  { prefix: '' },
  { partition: undefined },
  { partition: 'a', tag: undefined },
  { type: 'User', ids: [1] },
  { tag: 'menu', type: 'User' },
  { tag: 'User', id: 1 },
])('%j is refused, with nothing logged', async (target) => {
  const a = createTestLarder();
  await expect(a.invalidate('menu', target as Target)).rejects.toMatchObject({ code: 'LARDER_CONFIG' });
  await a.remember('key', { ttl: 1 }, () => 1);
  expect(a.stats().log.head).toBe(0);
});

test('a tag on 20,000 entries is one append, and touches no entry', async () => {
  const { createInstance, reads } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  await a.loaders().user.loadMany(createRange(20_000));
  await a.cache.waitForBackgroundWork();
  const append = vi.spyOn(b.cache.store, 'append');
  await b.invalidate('User');
  expect([append.mock.calls.length, b.compareAndSetSpy.mock.calls.length]).toEqual([1, 0]);
  await a.loaders().user.loadMany(createRange(20_000));
  expect(reads.map((keys) => keys.length)).toEqual([20_000, 20_000]);
});

test('versions keep their entries apart and invalidate each other; namespaces share nothing', async () => {
  const { createInstance, reads, renameUser } = createFixture(redis.createOptions());
  const all = [
    createInstance({ version: '1' }),
    createInstance({ version: '2' }),
    createInstance(redis.createOptions()),
  ];
  for (const each of all) await each.loadName(1).then(() => each.cache.waitForBackgroundWork());
  expect(reads).toHaveLength(3);
  renameUser(1, 'new');
  await all[1]!.invalidate('User:1');
  expect(await Promise.all(all.map((each) => each.loadName(1)))).toEqual(['new', 'new', 'u1']);
});

/** Returns a function that advances the monotonic clock by some milliseconds. */
function mockMonotonicClock() {
  const now = performance.now.bind(performance);
  let skipped = 0;
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => now() + skipped);
  onTestFinished(() => spy.mockRestore());
  return (ms: number) => void (skipped += ms);
}

describe('maxStaleness', () => {
  test("saves the trip to Redis, and misses another instance's write for that long", async () => {
    const skip = mockMonotonicClock();
    const { createInstance, renameUser } = createFixture(redis.createOptions());
    const [a, b] = [createInstance({ maxStaleness: 60_000 }), createInstance()];
    await a.loadName(1);
    renameUser(1, 'new');
    await b.invalidate('User:1');
    expect([await a.loadName(1), a.getEvents('barrier').length]).toEqual(['u1', 1]);
    skip(60_000);
    expect(await a.loadName(1)).toBe('new');
  });

  test("never misses the instance's own write", async () => {
    const { createInstance, renameUser } = createFixture(redis.createOptions());
    const a = createInstance({ maxStaleness: 60_000 });
    await a.loadName(1);
    renameUser(1, 'new');
    await a.invalidate('User:1');
    expect(await a.loadName(1)).toBe('new');
  });
});

test('with replicaLag, a row read before the replica caught up is not trusted', async () => {
  const skip = mockMonotonicClock();
  const { createInstance, reads, renameUser } = createFixture({
    ...redis.createOptions(),
    replicaLag: 60_000,
  });
  const [a, b] = [createInstance(), createInstance()];
  await Promise.all([a.cache.log.sync(), b.cache.log.sync()]);
  skip(60_000);
  await a.loadName(2);
  await b.invalidate('User:1');
  expect(await a.loadName(1)).toBe('u1');
  await a.cache.waitForBackgroundWork();
  renameUser(1, 'new');
  expect([await b.loadName(1), await a.loadName(1)]).toEqual(['new', 'new']);

  skip(60_000);
  await a.loadName(1);
  reads.length = 0;
  expect([await a.loadName(1), await a.loadName(2), reads]).toEqual(['new', 'u2', []]);
});
