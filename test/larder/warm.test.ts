import { describe, expect, test, vi } from 'vitest';
import { createRange, createFixture } from '../cache/fixture.ts';
import { freezeClock } from '../graphql/deployment.ts';
import { createCachedServer, setUpRedis } from '../support/harness.ts';
import type { App } from '../support/harness.ts';
import { reservePort, waitUntil } from '../support/servers/index.ts';

const redis = setUpRedis();

const app: App = {
  typeDefs: `
    type User { id: ID!  name: String }
    type Query { user(id: ID!): User @cacheControl(ttl: 60) }
    type Mutation { touch: User }`,
  resolvers: { Query: { user: (_: unknown, { id }: any, { loaders }: any) => loaders.user.load(id) } },
};
const query = 'query ($id: ID!) { user(id: $id) { name } }';

describe('warm', () => {
  test('fills Redis with keys, in bounded batches, and reports progress', async () => {
    const { createInstance, reads, holdNextRead } = createFixture(redis.createOptions());
    const [a, b] = [createInstance(), createInstance()];
    const [first, second] = [holdNextRead(), holdNextRead()];
    const done: number[] = [];
    const warming = a.warm(
      { loaders: { user: createRange(1200), withRole: new Set(['admin']) } },
      { concurrency: 2, onProgress: (progress) => done.push(progress.done) },
    );
    await Promise.all([first.reached, second.reached]);
    await a.waitForBarrier();
    expect(reads).toHaveLength(2);
    first.open();
    second.open();
    expect(await warming).toEqual({ total: 1201, done: 1201, failed: 0, errors: [] });
    expect([done.length, done.at(-1)]).toEqual([4, 1201]);
    await Promise.all([b.loaders().user.loadMany(createRange(1200)), b.loaders().withRole.load('admin')]);
    expect(reads.map((keys) => keys.length).toSorted((x, y) => x - y)).toEqual([1, 200, 500, 500]);
  });

  test('fills only the partition and the version that it is for', async () => {
    const { createInstance, reads } = createFixture(redis.createOptions());
    const [next, current] = [createInstance({ version: '2' }), createInstance({ version: '1' })];
    await next.warm({ loaders: { user: [1] }, partition: 'a' });
    await next.loaders('a').user.load(1);
    expect(reads).toHaveLength(1);
    await Promise.all([next.loaders('b').user.load(1), current.loaders('a').user.load(1)]);
    expect(reads).toHaveLength(3);
  });

  test('runs queries through the server, counts failures, and runs no mutation', async () => {
    const { createInstance, reads } = createFixture(redis.createOptions());
    const [a, b] = [createInstance(), createInstance()];
    const [, server] = [createCachedServer(a, app), createCachedServer(b, app)];
    const operations = [
      { query, variables: { id: 1 } },
      { query: '{ nothing }' },
      { query: 'mutation { touch { id } }' },
    ];
    const progress = await a.warm({ operations });
    expect(progress).toMatchObject({ total: 3, done: 3, failed: 2 });
    expect(progress.errors.join()).toContain('Only a query can be warmed');
    expect(await server.fetchData(query, { variables: { id: 1 } })).toEqual({ user: { name: 'u1' } });
    expect([reads.length, b.stats().lookups.rendered.redis]).toEqual([1, 1]);
  });

  test("counts the origin's failures", async () => {
    const { createInstance, origin } = createFixture(redis.createOptions());
    origin.down = true;
    expect(await createInstance().warm({ loaders: { user: [1, 2] } })).toMatchObject({
      failed: 2,
      errors: ['The origin is down.'],
    });
  });

  test('stops when aborted', async () => {
    const { createInstance, reads } = createFixture(redis.createOptions());
    const controller = new AbortController();
    const options = { concurrency: 1, signal: controller.signal, onProgress: () => controller.abort() };
    await expect(createInstance().warm({ loaders: { user: createRange(2000) } }, options)).rejects.toThrow(
      'aborted',
    );
    expect(reads).toHaveLength(1);
  });

  test('does not read the origin when Redis is unavailable', async () => {
    const { port, release } = await reservePort();
    const { createInstance, reads } = createFixture({ redis: `redis://127.0.0.1:${port}` });
    const warming = createInstance()
      .warm({ loaders: { user: [1] } })
      .finally(release);
    await expect(warming).rejects.toMatchObject({ code: 'LARDER_UNAVAILABLE' });
    expect(reads).toEqual([]);
  });
});

describe('keepWarm', () => {
  /** Options for quick rounds, and a function that waits for one that starts after it is called. */
  function trackRounds() {
    const onProgress = vi.fn();
    const waitForNextRound = () => {
      const count = onProgress.mock.calls.length;
      return waitUntil('a round has run', () => onProgress.mock.calls.length > count + 1);
    };
    return { options: { every: 0.01, onProgress }, waitForNextRound, onProgress };
  }

  test('rebuilds what is past half its life or invalidated, once across instances', async () => {
    const advance = freezeClock();
    const { createInstance, reads, renameUser } = createFixture(redis.createOptions());
    const [a, b] = [createInstance(), createInstance()];
    const [ours, theirs] = [trackRounds(), trackRounds()];
    const waitForNextRound = () => Promise.all([ours.waitForNextRound(), theirs.waitForNextRound()]);
    a.keepWarm('top', { loaders: { user: new Set([1]).values() } }, ours.options);
    b.keepWarm('top', () => ({ loaders: { user: [1] } }), theirs.options);
    await waitForNextRound();
    advance(26);
    await waitForNextRound();
    expect(reads).toHaveLength(1);
    advance(5);
    await waitForNextRound();
    expect(reads).toHaveLength(2);
    renameUser(1, 'new');
    await a.invalidate('User:1');
    await waitForNextRound();
    expect([await a.loadName(1), await b.loadName(1), reads.length]).toEqual(['new', 'new', 3]);
    expect([a.stats().hitRate, b.stats().hitRate]).toEqual([1, 1]);
  });

  test('keeps no request waiting while it rebuilds, even on an instance with nothing in memory', async () => {
    const advance = freezeClock();
    const { createInstance, reads, holdNextRead } = createFixture(redis.createOptions());
    const [a, b, c] = [createInstance(), createInstance(), createInstance()];
    await c.warm({ loaders: { user: [1] } });
    advance(31);
    const rebuild = holdNextRead();
    a.keepWarm('top', { loaders: { user: [1] } }, { every: 60 });
    await rebuild.reached;
    expect([await a.loadName(1), await b.loadName(1), reads.length]).toEqual(['u1', 'u1', 2]);

    await c.invalidate('User:1');
    const afterWrite = b.loadName(1);
    await b.waitForLockPoll();
    rebuild.open();
    await afterWrite;
    expect(reads).toHaveLength(3);
  });

  test('keeps operations warm, down to their rows', async () => {
    const advance = freezeClock();
    const { createInstance, reads, renameUser } = createFixture(redis.createOptions());
    const a = createInstance();
    const server = createCachedServer(a, app);
    const { options, waitForNextRound } = trackRounds();
    a.keepWarm('home', { operations: [{ query, variables: { id: 1 } }] }, options);
    await waitForNextRound();
    renameUser(1, 'new');
    advance(31);
    await waitForNextRound();
    advance(25);
    expect(await server.fetchData(query, { variables: { id: 1 } })).toEqual({ user: { name: 'new' } });
    expect([reads.length, a.stats().hitRate]).toEqual([2, 1]);
  });

  test('goes on after a failure, and warns once', async () => {
    const { createInstance, origin, reads } = createFixture(redis.createOptions());
    const a = createInstance();
    const { options, waitForNextRound } = trackRounds();
    origin.down = true;
    a.keepWarm('top', { loaders: { user: [1] } }, options);
    await waitForNextRound();
    origin.down = false;
    await waitForNextRound();
    reads.length = 0;
    expect([await a.loadName(1), reads]).toEqual(['u1', []]);
    expect(a.warnings).toEqual([
      expect.stringContaining('"top" could not be kept warm: The origin is down.'),
    ]);
  });

  test('ends when it is stopped, or replaced by a set of the same name', async () => {
    const a = createFixture({}).createInstance();
    const [replaced, stopped] = [vi.fn(() => ({})), vi.fn(() => ({}))];
    const { options, waitForNextRound } = trackRounds();
    const stopReplaced = a.keepWarm('top', replaced, options);
    a.keepWarm('top', { loaders: { user: [1] } }, options);
    a.keepWarm('other', stopped, options)();
    stopReplaced();
    await waitForNextRound();
    expect(replaced.mock.calls.length + stopped.mock.calls.length).toBe(0);
  });
});
