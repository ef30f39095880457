import { expect, test, vi } from 'vitest';
import { createRange, createFixture } from '../cache/fixture.ts';
import { freezeClock } from '../graphql/deployment.ts';
import { createCachedServer, createLatch, simulateIo, setUpRedis } from '../support/harness.ts';

const redis = setUpRedis();

function createTwoInstances() {
  const { createInstance } = createFixture(redis.createOptions());
  return [createInstance(), createInstance()] as const;
}

test('computes once for all instances, and gives each caller a copy', async () => {
  const instances = createTwoInstances();
  const compute = vi.fn(() => simulateIo({ list: [1] }));
  const values = await Promise.all(
    createRange(20).map((i) => instances[i % 2]!.remember('key', { ttl: 60 }, compute)),
  );
  for (const value of values) expect(value.list.push(2)).toBe(2);
  expect(await instances[0].remember('key', { ttl: 60 }, compute)).toEqual({ list: [1] });
  expect(compute).toHaveBeenCalledTimes(1);
});

test.each([undefined, null, false, 0, ''])('remembers %j', async (value) => {
  const [a, b] = createTwoInstances();
  await a.remember('key', { ttl: 60 }, () => value);
  await a.cache.waitForBackgroundWork();
  expect(await b.remember<unknown>('key', { ttl: 60 }, () => 'again')).toBe(value);
});

test('throws what was thrown, and does not remember it', async () => {
  const [a] = createTwoInstances();
  await expect(a.remember('key', { ttl: 60 }, () => Promise.reject('no'))).rejects.toBe('no');
  expect(await a.remember('key', { ttl: 60 }, () => 'yes')).toBe('yes');
});

test('with no tags any change drops it, and with an empty list only `*`', async () => {
  const [a, b] = createTwoInstances();
  const rememberBoth = (value: number) =>
    Promise.all([undefined, []].map((tags) => a.remember('key', { ttl: 60, tags }, () => value)));
  await rememberBoth(1);
  await b.invalidate('Other:1');
  expect(await rememberBoth(2)).toEqual([2, 1]);
  await b.invalidate('*');
  expect(await rememberBoth(3)).toEqual([3, 3]);
});

test('a computation that a write overtakes is not trusted afterwards', async () => {
  const [a, b] = createTwoInstances();
  const options = { ttl: 60, tags: ['rates'] };
  const slow = createLatch();
  const early = a.remember('key', options, () => slow.wait().then(() => 'old'));
  await slow.reached;
  await b.invalidate('rates');
  slow.open();
  expect(await early).toBe('old');
  for (const each of [b, a]) expect(await each.remember('key', options, () => 'new')).toBe('new');
});

test('takes the same staleness options as a loader', async () => {
  const advance = freezeClock();
  const [a] = createTwoInstances();
  const options = { ttl: 60, staleWhileRevalidate: 10, staleIfError: 60 };
  await a.remember('key', options, () => 1);
  advance(61);
  expect(await a.remember('key', options, () => 2)).toBe(1);
  await a.cache.waitForBackgroundWork();
  advance(80);
  expect(await a.remember('key', options, () => Promise.reject(new Error('down')))).toBe(2);
});

test('may use loaders, and other remembered values', async () => {
  const [a] = createTwoInstances();
  const inner = () => a.remember('inner', { ttl: 60 }, () => a.loadName(1));
  expect(await a.remember('outer', { ttl: 60 }, inner)).toBe('u1');
});

test("a value made from a request's memo is no newer than that memo", async () => {
  const { createInstance, renameUser } = createFixture(redis.createOptions());
  const [a, b] = [createInstance(), createInstance()];
  const slow = createLatch();
  async function greeting(_: unknown, __: unknown, { loaders }: any) {
    await loaders.user.load(1);
    await slow.wait();
    const greet = async () => `Hello, ${(await loaders.user.load(1)).name}`;
    return a.remember('greeting', { ttl: 60, tags: ['User:1'] }, greet);
  }
  const typeDefs = 'type User { id: ID! } type Query { greeting: String }';
  const { fetchData } = createCachedServer(a, { typeDefs, resolvers: { Query: { greeting } } });
  const early = fetchData('{ greeting }');
  await slow.reached;
  renameUser(1, 'new');
  await b.invalidate('User:1');
  slow.open();
  expect(await early).toEqual({ greeting: 'Hello, u1' });
  expect(await fetchData('{ greeting }')).toEqual({ greeting: 'Hello, new' });
});
