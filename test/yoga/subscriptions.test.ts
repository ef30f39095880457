import { createPubSub } from 'graphql-yoga';
import { describe, expect, test } from 'vitest';
import { createLatch, setUpRedis } from '../support/harness.ts';
import { createUserFixture, readEvents, sendPost, SSE, warmAndExpectHit } from './fixture.ts';
import { connectWebSocket } from './listen.ts';

const redis = setUpRedis();

const TRANSPORTS = {
  'server-sent events': async (yoga: any, query: string) => readEvents(await sendPost(yoga, { query }, SSE)),
  'graphql-ws': async (yoga: any, query: string) => (await connectWebSocket(yoga)).client.iterate({ query }),
};

test.for(Object.entries(TRANSPORTS))('each event over %s reads the origin afresh', async ([, subscribe]) => {
  const [userFixture, store] = [createUserFixture(), redis.createOptions()];
  const pubSub = createPubSub<{ seen: [string] }>();
  const listening = createLatch();
  const server = userFixture.createCachedServer(store, {
    typeDefs: `
      type Subscription { seen: User }
      extend type User { others: [User!]! @cacheControl(ttl: 60) }`,
    resolvers: {
      Subscription: {
        seen: {
          async *subscribe() {
            const events = pubSub.subscribe('seen');
            const first = events.next();
            void listening.wait();
            yield (await first).value;
            yield* events;
          },
          resolve: (id: string, _: unknown, { loaders }: any) => loaders.user.load(id),
        },
      },
      User: { others: () => userFixture.db.select(['1']) },
    },
  });
  await warmAndExpectHit(server, '{ user(id: 2) { name others { name } } }');

  const events = await subscribe(server.yoga, 'subscription { seen { name others { name } } }');
  const first = events.next();
  await listening.reached;
  pubSub.publish('seen', '2');
  expect((await first).value).toEqual({ data: { seen: { name: 'two', others: [{ name: 'one' }] } } });

  // An event may come before its mutation's changes are logged, so one of these is never logged at all.
  await userFixture.createCachedServer(store).fetchData('mutation { rename(id: 2, name: "dos") { id } }');
  await userFixture.db.rename('1', 'uno');
  pubSub.publish('seen', '2');
  expect((await events.next()).value).toEqual({ data: { seen: { name: 'dos', others: [{ name: 'uno' }] } } });
  void events.return?.();
});

describe('over one WebSocket', () => {
  const USER = '{ user(id: 1) { name } }';
  const createRenameMutation = (name: string) => `mutation { rename(id: 1, name: "${name}") { id } }`;

  test('queries hit, and see the mutations of other instances', async () => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const server = userFixture.createCachedServer(store);
    const { sendQuery } = await connectWebSocket(server.yoga);
    await sendQuery(USER);
    expect(await sendQuery(USER)).toEqual({ data: { user: { name: 'one' } } });
    expect([server.hits, userFixture.db.reads]).toEqual([['Query.user'], ['1']]);

    await userFixture.createCachedServer(store).fetchData(createRenameMutation('uno'));
    expect(await sendQuery(USER)).toEqual({ data: { user: { name: 'uno' } } });
  });

  test('a mutation has invalidated by the time it is answered', async () => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const other = userFixture.createCachedServer(store);
    const { sendQuery } = await connectWebSocket(userFixture.createCachedServer(store).yoga);
    for (const name of ['uno', 'un']) {
      await warmAndExpectHit(other, USER);
      await sendQuery(createRenameMutation(name));
      expect(await other.fetchData(USER)).toEqual({ user: { name } });
    }
  });
});
