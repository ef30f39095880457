import { AsyncLocalStorage } from 'node:async_hooks';
import DataLoader from 'dataloader';
import { many, one } from 'graphql-larder';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createRange, createFixture } from '../cache/fixture.ts';
import {
  createCachedServer,
  createLatch,
  simulateIo,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';

const redis = setUpRedis();

/** Runs `work` in a resolver, with that request's loaders. */
function createRequestRunner<L extends Parameters<typeof createCachedServer>[0] & { loaders(): unknown }>(
  larder: L,
) {
  let current: (loaders: ReturnType<L['loaders']>) => Promise<unknown>;
  const run = (_: unknown, __: unknown, { loaders }: any) => current(loaders).then(() => true);
  const { fetchData } = createCachedServer(larder, {
    typeDefs:
      'type User { id: ID! } type Query { run: Boolean } type Mutation { run: Boolean @invalidates(tags: []) }',
    resolvers: { Query: { run }, Mutation: { run } },
  });
  return (work: typeof current, operation = 'query') => ((current = work), fetchData(`${operation} { run }`));
}

describe('in a request', () => {
  test('loaders are DataLoaders that batch and memoise', async () => {
    const { createInstance, reads } = createFixture(redis.createOptions());
    const a = createInstance();
    await createRequestRunner(a)(async (loaders) => {
      expect(loaders.user).toBeInstanceOf(DataLoader);
      expect(loaders.user.name).toBe('user');
      await Promise.all([loaders.user.load(1), loaders.user.loadMany([2, 1])]);
      await loaders.user.load(2);
    });
    expect([reads, a.getEvents('lookup').length]).toEqual([[[1, 2]], 2]);
  });

  test('clear and clearAll empty the memo, and leave the shared entry', async () => {
    const { createInstance, reads } = createFixture(redis.createOptions());
    const a = createInstance();
    await createRequestRunner(a)(async ({ user }) => {
      await user.loadMany([1, 2]);
      await user.clear('1').loadMany([1, 2]);
      await user.clearAll().loadMany([1, 2]);
    });
    expect([reads.length, a.stats().lookups.row.memory]).toEqual([1, 3]);
  });

  test('a primed value, promise or error stays in its request', async () => {
    const { createInstance, reads } = createFixture(redis.createOptions());
    const request = createRequestRunner(createInstance());
    const primed = { id: 1, name: 'primed', role: 'admin' };
    await request(async ({ user }) => {
      user.prime(1, primed).prime('1', null).prime(2, Promise.resolve(null)).prime(3, new Error('no'));
      user.prime(4, Promise.reject(new Error('never loaded')));
      expect(await user.loadMany([1, 2, 3])).toEqual([primed, null, new Error('no')]);
    });
    expect(reads).toEqual([]);
    await request(async ({ user }) => expect(await user.load(1)).toMatchObject({ name: 'u1' }));
  });

  test('a key that is still being read holds up no other in a later batch', async () => {
    const slow = createLatch();
    const load = async (ids: readonly number[]) => {
      if (ids.includes(1)) await slow.wait();
      return ids.map((id) => ({ id }));
    };
    const a = createTestLarder({ loaders: { user: one({ type: 'User', ttl: 60, load }) } });
    await createRequestRunner(a)(async ({ user }) => {
      const first = user.load(1);
      await slow.reached;
      const [again, other] = [user.loadMany([1, 2]), user.load(2)];
      expect(await other).toEqual({ id: 2 });
      slow.open();
      expect([await first, await again]).toEqual([{ id: 1 }, [{ id: 1 }, { id: 2 }]]);
    });
  });

  test('every load gets its own copy', async () => {
    const request = createRequestRunner(createFixture(redis.createOptions()).createInstance());
    for (const _ of ['cold', 'warm']) {
      await request(async ({ withRole }) => {
        const [mine, yours] = await Promise.all([withRole.load('admin'), withRole.load('admin')]);
        mine.pop()!.name = mine[0]!.name = 'edited';
        for (const list of [yours, await withRole.load('admin')]) {
          expect(list.map((user) => user.name)).toEqual(['u2', 'u1']);
        }
      });
    }
  });

  test('a mutation reads the origin, with no memo and no fill', async () => {
    const { createInstance, reads, renameUser } = createFixture(redis.createOptions());
    const a = createInstance();
    await createRequestRunner(a)(async ({ user }) => {
      user.prime(1, await user.load(1));
      renameUser(1, 'new');
      expect(await user.load(1)).toMatchObject({ name: 'new' });
    }, 'mutation');
    expect([reads.length, a.stats().memory.entries]).toEqual([2, 0]);
  });
});

describe('outside GraphQL', () => {
  test('loaders may be kept: every load is fresh', async () => {
    const { createInstance, renameUser } = createFixture(redis.createOptions());
    const [a, b] = [createInstance(), createInstance()];
    const { user } = a.loaders();
    user.prime(1, await user.load(1));
    renameUser(1, 'new');
    await b.invalidate('User:1');
    expect(await user.load(1)).toMatchObject({ name: 'new' });
  });

  test('a primed value answers the next batch, and no later one', async () => {
    const { user } = createFixture(redis.createOptions()).createInstance().loaders();
    user.prime(1, { id: 1, name: 'primed', role: 'admin' });
    expect(await user.load(1)).toMatchObject({ name: 'primed' });
    expect(await user.load(1)).toMatchObject({ name: 'u1' });
  });

  test('partitions keep their rows apart, and `load` receives the partition that it reads', async () => {
    const load = (ids: readonly number[], tenant?: string) => ids.map((id) => ({ id, tenant }));
    const a = createTestLarder({ loaders: { user: one({ type: 'User', ttl: 60, load }) } });
    const tenants = [undefined, 'a', 'a:b', 7, '7'];
    for (const _ of ['cold', 'warm']) {
      const rows = await Promise.all(tenants.map((tenant) => a.loaders(tenant).user.load(1)));
      expect(rows.map((row) => row!.tenant)).toEqual([undefined, 'a', 'a:b', '7', '7']);
    }
    expect(a.stats().lookups.row.miss).toBe(4);
  });
});

describe("a caller's AsyncLocalStorage", () => {
  const storage = new AsyncLocalStorage<string>();
  const createViewerRows = () => [{ id: 1, viewer: storage.getStore() }];
  /** Like a query builder, which runs when it is awaited. */
  const lazy = () =>
    // oxlint-disable-next-line unicorn/no-thenable -- that is the case under test
    ({ then: (done: any) => done(createViewerRows()) }) as PromiseLike<ReturnType<typeof createViewerRows>>;

  test.each([createViewerRows, () => simulateIo().then(createViewerRows), lazy])(
    'keeps whatever reads it from being shared',
    async (load) => {
      const a = createTestLarder({
        ...redis.createOptions(),
        loaders: { user: one({ type: 'User', ttl: 60, load }) },
      });
      const { user } = a.loaders();
      const read = (viewer: string) =>
        storage.run(viewer, () => Promise.all([user.load(1), a.remember<unknown>('key', { ttl: 60 }, load)]));
      const viewers = ['alice', 'bob', 'carol'];
      const own = viewers.map((viewer) => [{ id: 1, viewer }, [{ id: 1, viewer }]]);
      for (const _ of ['in one batch', 'once that is known']) {
        expect(await Promise.all(viewers.map(read))).toEqual(own);
      }
      expect(a.warnings).toEqual(Array(2).fill(expect.stringContaining('read an AsyncLocalStorage')));
    },
  );

  test('is not passed from one computation to the next by enterWith', async () => {
    const a = createTestLarder();
    await a.remember('first', { ttl: 60 }, () => storage.enterWith('alice'));
    expect(await a.remember('second', { ttl: 60 }, () => storage.getStore())).toBeUndefined();
  });

  test('is seen by `load` in a mutation, which may hold a transaction there', async () => {
    const request = createRequestRunner(
      createTestLarder({ loaders: { user: one({ type: 'User', ttl: 60, load: createViewerRows }) } }),
    );
    await request(async ({ user }) => {
      expect(await storage.run('transaction', () => user.load(1))).toMatchObject({ viewer: 'transaction' });
    }, 'mutation');
  });
});

describe('the load gate', () => {
  test('runs maxLoads at once, queues maxQueuedLoads, and turns the rest away', async () => {
    const slow = createLatch();
    const running: unknown[] = [];
    const load = (ids: readonly number[]) => (running.push(...ids), slow.wait().then(() => []));
    const loaders = { items: many({ type: 'Item', by: 'list', ttl: 60, load }) };
    const a = createTestLarder({ loaders, maxLoads: 2, maxQueuedLoads: 1 });
    const during: unknown[] = [];
    a.on((event) => event.type === 'error' && during.push(event.during));
    const admitted = Promise.all(createRange(3).map((id) => a.loaders().items.load(id)));
    await expect(a.loaders().items.load(3)).rejects.toMatchObject({
      code: 'LARDER_OVERLOADED',
      message: expect.stringContaining('"items"'),
    });
    expect([running, during]).toEqual([[0, 1], ['overload']]);
    slow.open();
    expect(await admitted).toEqual([[], [], []]);
    expect(await a.loaders().items.load(3)).toEqual([]);
  });

  test('lets one loader through while another is stalled, with its queue full', async () => {
    const slow = createLatch();
    const loaders = {
      stalled: many({ type: 'Item', by: 'list', ttl: 60, load: () => slow.wait().then(() => []) }),
      healthy: many({ type: 'Item', by: 'owner', ttl: 60, load: () => [] }),
    };
    const a = createTestLarder({ loaders, maxLoads: 1, maxQueuedLoads: 1 });
    const stalled = Promise.all(createRange(2).map((id) => a.loaders().stalled.load(id)));
    await expect(a.loaders().stalled.load(2)).rejects.toMatchObject({ code: 'LARDER_OVERLOADED' });
    expect(await a.loaders().healthy.load(1)).toEqual([]);
    slow.open();
    await stalled;
  });

  test('turns away a load that has waited ten seconds, and never runs it', async () => {
    const { createInstance, reads, holdNextRead } = createFixture({ maxLoads: 1 });
    const a = createInstance();
    const slow = holdNextRead();
    const first = a.loadName(1);
    await slow.reached;
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const queued = a.loadName(2);
    await a.waitForBarrier();
    vi.advanceTimersByTime(10_000);
    await expect(queued).rejects.toMatchObject({ code: 'LARDER_OVERLOADED' });
    slow.open();
    expect([await first, await a.loadName(3), reads]).toEqual(['u1', 'u3', [[1], [3]]]);
  });

  test('frees the turn of a load that throws', async () => {
    const { createInstance, origin } = createFixture({ maxLoads: 1 });
    const a = createInstance();
    origin.down = true;
    const results = await Promise.allSettled(createRange(4, 1).map((id) => a.loadName(id)));
    expect(results).toEqual(
      createRange(4).map(() => ({ status: 'rejected', reason: new Error('The origin is down.') })),
    );
    origin.down = false;
    expect(await a.loadName(1)).toBe('u1');
  });
});
