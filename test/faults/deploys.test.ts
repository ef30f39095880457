import type { LarderOptions } from 'graphql-larder';
import { expect, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import {
  createCachedServer,
  simulateIo,
  createUncachedServer,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';
import { waitUntil } from '../support/servers/index.ts';

const redis = setUpRedis();

/** A build that caches `name` under the same key as every other build. */
function startBuild(name: string, options: LarderOptions, { isServer = true } = {}) {
  const larder = createTestLarder(options);
  const { cache } = getCore(larder);
  if (isServer) cache.onServerStart();
  async function read() {
    const value = await larder.remember('key', { ttl: 600, tags: ['unchanged'] }, () => name);
    await cache.getPendingWork();
    return value;
  }
  return { larder, cache, read };
}

const createUnversionedOptions = () => ({ ...redis.createOptions(), version: undefined });

test("with no version, a server's first request gets nothing that was made before it started", async () => {
  const options = createUnversionedOptions();
  await startBuild('old', options).read();
  const next = startBuild('new', options);
  expect(await next.read()).toBe('new');
  expect(await startBuild('job', options, { isServer: false }).read()).toBe('new');
  expect(next.larder.warnings).toEqual([expect.stringContaining('pass createLarder a `version`')]);
});

test('with no version, what a build made goes when it closes', async () => {
  const options = createUnversionedOptions();
  const [old, next] = [startBuild('old', options), startBuild('new', options)];
  await next.cache.getPendingWork();
  await old.read();
  expect(await next.read()).toBe('old');
  await old.larder.close();
  expect(await next.read()).toBe('new');
  expect(await redis.server.createClient().zcard(`${options.namespace}:{log}:intents`)).toBe(1);
});

test('with no version, what a build made goes when it dies, and not while it lives', async () => {
  const options = createUnversionedOptions();
  const [old, next] = [startBuild('old', options), startBuild('new', options)];
  await next.cache.getPendingWork();
  await old.read();
  const { seq } = old.cache.log.head;
  vi.spyOn(old.cache.store, 'setIntent').mockResolvedValue();
  await waitUntil('its intent expires', async () => (await next.read()) === 'new');
  expect(next.cache.log.head.seq).toBe(seq + 1);
});

test('with a version, or without Redis, starting and stopping cost nothing', async () => {
  const options = redis.createOptions();
  const first = startBuild('first', options);
  await first.read();
  await first.larder.close();
  const [second, alone] = [startBuild('second', options), startBuild('alone', { version: undefined })];
  expect(await second.read()).toBe('first');
  expect([...second.larder.warnings, ...alone.larder.warnings]).toEqual([]);
});

test('with no version, a deploy that adds an access check is not answered from the old build', async () => {
  const options = createUnversionedOptions();
  const createApp = (email: (user: { email: string }, args: unknown, context: any) => string | null) => ({
    typeDefs: 'type User { id: ID! email: String } type Query { user: User @cacheControl(ttl: 600) }',
    resolvers: { Query: { user: () => simulateIo({ id: 1, email: 'a@example.com' }) }, User: { email } },
  });
  const old = createTestLarder(options);
  await createCachedServer(
    old,
    createApp((user) => user.email),
  ).fetchData('{ user { email } }');
  await old.close();

  const guarded = createApp((user, _, context) => (context.viewer ? user.email : null));
  expect(
    await createCachedServer(createTestLarder(options), guarded).fetchData('{ user { email } }'),
  ).toEqual(await createUncachedServer(guarded).fetchData('{ user { email } }'));
});
