import { AsyncLocalStorage } from 'node:async_hooks';
import DataLoader from 'dataloader';
import { describe, expect, test } from 'vitest';
import { createLatch, simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments, useStorage } from './deployment.ts';
import type { DeploymentOptions, Resolver } from './deployment.ts';

const deploy = setUpDeployments();

const viewers = new AsyncLocalStorage<string | null>();
/** Bound before any larder exists, as in a module that the application imports first. */
const getViewer = viewers.getStore.bind(viewers);
const viewerStorage = useStorage(viewers, (user) => user);

const deployGreeting = (greeting: Resolver, overrides?: DeploymentOptions) =>
  deploy({
    ...createBlog(),
    before: [viewerStorage],
    typeDefs: `${BLOG_TYPE_DEFS} type Query { greeting(id: ID): String @cacheControl(ttl: 600) }`,
    resolvers: { Query: { greeting } },
    ...overrides,
  });

describe('an AsyncLocalStorage', () => {
  test('is request-specific through a bound getStore, and such a field is counted as live', async () => {
    const app = deployGreeting(getViewer);
    expect(await app.expectSameForAllUsers('{ greeting }')).toEqual(['Query.greeting']);
    for (const larder of app.larders) {
      const { hitRate, lookups } = larder.stats();
      expect(hitRate).toBeFalsy();
      expect(lookups.rendered).toMatchObject({ memory: 0, redis: 0 });
      expect(lookups.rendered.live).toBeGreaterThan(1);
    }
  });

  test("is not request-specific inside the resolver's own withScope", async () => {
    const app = deployGreeting(() => {
      using _scope = viewers.withScope('everyone');
      return viewers.getStore();
    });
    expect(await app.expectSameForAllUsers('{ greeting }')).toEqual([]);
  });

  test('is request-specific again after that scope is disposed', async () => {
    const app = deployGreeting(() => {
      viewers.withScope('everyone')[Symbol.dispose]();
      return viewers.getStore();
    });
    expect(await app.expectSameForAllUsers('{ greeting }')).toEqual(['Query.greeting']);
  });
});

describe("a batch of the app's own", () => {
  const createFirstKeyLoader = (read: (context: any) => string) =>
    new DataLoader(async (contexts: readonly any[]) => Array(contexts.length).fill(read(contexts[0])), {
      cache: false,
    });

  test.for<[string, Resolver]>([
    ['at once', () => undefined],
    ['after a load', (_, __, { loaders }) => loaders.user.load(1)],
  ])(
    "that reads its first key's context is request-specific for all fields that join it %s",
    async ([, prepare]) => {
      const loader = createFirstKeyLoader(({ viewer }) => `Hello ${viewer?.id}`);
      const app = deployGreeting((...args) => {
        const joinBatch = () => loader.load(args[2]);
        return (prepare(...args) as Promise<unknown> | undefined)?.then(joinBatch) ?? joinBatch();
      });
      const query = '{ a: greeting(id: 1) b: greeting(id: 2) }';
      expect(await app.expectSameForAllUsers(query)).toEqual(['Query.greeting']);
    },
  );

  test('that a plugin opens is request-specific for the field that joins it', async () => {
    let joined = createLatch();
    const loader = new DataLoader(async (ids) => ids.map(() => `Hello ${viewers.getStore()}`), {
      cache: false,
      batchScheduleFn: (dispatch) => void joined.reached.then(dispatch),
    });
    const openBatch = (run: () => any) => ((joined = createLatch()), void loader.load('prefetch'), run());
    const app = deployGreeting(() => (void joined.wait(), loader.load('greeting')), {
      before: [
        {
          instrumentation: {
            request: ({ request }, run) => viewers.run(request.headers.get('user'), openBatch, run),
          },
        },
      ],
    });
    expect(await app.expectSameForAllUsers('{ greeting }')).toEqual(['Query.greeting']);
  });

  test.for(['scope: PRIVATE', 'vary: ["viewer"]'])(
    'that a field with %s opens is request-specific for a public field that joins it later',
    async (hint) => {
      const [opened, joined] = [createLatch(), createLatch()];
      const loader = new DataLoader(
        async (contexts: readonly any[]) => Array(contexts.length).fill(contexts[0].viewer.id),
        {
          cache: false,
          batchScheduleFn: (dispatch) => void joined.reached.then(simulateIo).then(dispatch),
        },
      );
      const app = deploy({
        plugin: { vary: { viewer: ({ viewer }: any) => viewer.id } },
        typeDefs: `type Query { leader: ID @cacheControl(ttl: 600, ${hint}), follower: ID @cacheControl(ttl: 600) }`,
        resolvers: {
          Query: {
            leader: (_, __, context) => (void opened.wait(), loader.load(context)),
            follower: (_, __, context) =>
              opened.reached.then(() => (void joined.wait(), loader.load(context))),
          },
        },
      });
      await app.sendQuery('{ leader follower }', { user: 'Ada' });
      expect(await app.servers[1]!.fetchData('{ follower }', { user: 'Bo' })).toEqual({ follower: 'Bo' });
    },
  );

  test('is shared by 20 aliases', async () => {
    const batchSizes: number[] = [];
    const loader = new DataLoader((ids) => (batchSizes.push(ids.length), simulateIo(ids)), { cache: false });
    const app = deployGreeting((_, { id }) => loader.load(id));
    const query = `{ ${Array.from({ length: 20 }, (_, i) => `a${i}: greeting(id: ${i})`).join(' ')} }`;
    await app.sendQuery(query);
    expect(batchSizes).toEqual([20]);
    expect((await app.expectSameAsUncached(query)).executed).toEqual([]);
  });

  test("that two PRIVATE fields share is run again for both when the viewer's role changes", async () => {
    const loader = createFirstKeyLoader(({ role }) => role);
    const joinBatch: Resolver = (_, __, context) => loader.load(context);
    const hint = '@cacheControl(ttl: 600, scope: PRIVATE)';
    const app = deploy({
      context: ({ request }) => ({ role: request.headers.get('role') }),
      typeDefs: `type Query { a: String ${hint}, b: String ${hint} }`,
      resolvers: { Query: { a: joinBatch, b: joinBatch } },
    });
    await app.warmAndExpectHit('{ a b }', { user: 1, headers: { role: 'admin' } });
    for (const name of ['b', 'a']) {
      const { data } = await app.expectSameAsUncached(`{ ${name} }`, { user: 1, headers: { role: 'guest' } });
      expect(data).toEqual({ [name]: 'guest' });
    }
  });
});

test('a field is cached though it receives a pooled connection from a field that has read the viewer', async () => {
  let lastRelease = Promise.resolve();
  /** A FIFO pool of one connection. Each holder settles the promise that the next one awaits. */
  async function withConnection<T>(callback: () => Promise<T>) {
    const previousRelease = lastRelease;
    const { promise, resolve } = Promise.withResolvers<void>();
    lastRelease = promise;
    await previousRelease;
    return callback().finally(resolve);
  }
  const [holder, waiter] = [createLatch(), createLatch()];
  const app = deploy({
    instances: 1,
    before: [viewerStorage],
    typeDefs: 'type Query { me: String, motto: String @cacheControl(ttl: 600) }',
    resolvers: {
      Query: {
        me: () => (viewers.getStore() ? withConnection(holder.wait) : null),
        motto: () => (void waiter.wait(), withConnection(() => simulateIo('Fresh'))),
      },
    },
  });
  const holding = app.sendQuery('{ me }', { user: 1 });
  await holder.reached;
  const waiting = app.sendQuery('{ motto }', { user: 2 });
  await waiter.reached;
  holder.open();
  await Promise.all([holding, waiting]);
  expect((await app.expectSameAsUncached('{ motto }', { user: 1 })).executed).toEqual([]);
});

test('resolvers inside a render can compare their parent by identity', async () => {
  const sizes = [{ name: 'small' }, { name: 'large' }];
  const app = deploy({
    plugin: { defaultTtl: 600 },
    typeDefs: 'type Size { index: Int } type Query { sizes: [Size] }',
    resolvers: { Query: { sizes: () => sizes }, Size: { index: (size) => sizes.indexOf(size) } },
  });
  expect(await app.expectSameForAllUsers('{ sizes { index } }')).toEqual([]);
});

test('a resolver can pass a value to its own children through the context', async () => {
  const app = deploy({
    typeDefs: `type Price { currency: String } type Shop { price: Price }
      type Query { shops: [Shop] @cacheControl(ttl: 600) }`,
    resolvers: {
      Query: { shops: () => simulateIo([{ currency: 'EUR' }, { currency: 'JPY' }]) },
      Shop: { price: ({ currency }, _, context) => ((context.currency = currency), {}) },
      Price: { currency: (_, __, { currency }) => currency },
    },
  });
  const query = '{ shops { price { currency } } }';
  await app.expectSameForAllUsers(query);
  expect((await app.sendQuery(query)).data.shops.map(({ price }: any) => price.currency)).toEqual([
    'EUR',
    'JPY',
  ]);
});
