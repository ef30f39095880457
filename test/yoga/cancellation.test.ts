import { useExecutionCancellation } from 'graphql-yoga';
import { describe, expect, test, vi } from 'vitest';
import { createLatch, simulateIo, setUpRedis } from '../support/harness.ts';
import { createUserFixture, sendPost, PLUGIN_POSITIONS, warmAndExpectHit } from './fixture.ts';

const redis = setUpRedis();

describe.for(PLUGIN_POSITIONS)('with cancellation listed %s the cache', (position) => {
  const createApp = () => ({ [position]: [useExecutionCancellation()] });

  test.for([
    ['a row', '{ user(id: 1) { name } }', { user: { name: 'one' } }],
    ['a resolver result entry', '{ users { id } }', { users: [{ id: '1' }, { id: '2' }] }],
    ['a resolver that obeys the signal', '{ patient }', { patient: 'done' }],
  ] as const)('aborting the request that reads %s fails no one who waits', async ([, query, expected]) => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const read = createLatch();
    userFixture.db.afterRead = read.wait;
    let executions = 0;
    const [a, b] = [1, 2].map(() =>
      userFixture.createCachedServer(store, {
        ...createApp(),
        context: () => (executions++, {}),
        typeDefs: 'extend type Query { patient: String @cacheControl(ttl: 60) }',
        resolvers: {
          Query: {
            async patient(_: unknown, __: unknown, ___: unknown, info: any) {
              const signal = info.signal ?? info.getAbortSignal?.();
              await read.wait();
              signal.throwIfAborted();
              return 'done';
            },
          },
        },
      }),
    );
    const client = new AbortController();
    const leader = sendPost(a!.yoga, { query }, {}, client.signal);
    await read.reached;
    const waiters = [a!.fetchData(query), b!.fetchData(query)];
    await vi.waitFor(() => expect(executions).toBe(3), 10_000);
    client.abort();
    await expect(leader).rejects.toThrow(/abort/i);
    read.open();

    expect(await Promise.all(waiters)).toEqual([expected, expected]);
    expect(await warmAndExpectHit(a!, query)).toEqual(expected);
  });

  test('an aborted query stops executing', async () => {
    const userFixture = createUserFixture();
    const read = createLatch();
    userFixture.db.afterRead = read.wait;
    const later = vi.fn(() => 'ran');
    const server = userFixture.createCachedServer(redis.createOptions(), {
      ...createApp(),
      typeDefs: 'extend type User { later: String }',
      resolvers: { User: { later } },
    });
    const client = new AbortController();
    const requested = sendPost(server.yoga, { query: '{ user(id: 1) { later } }' }, {}, client.signal);
    await read.reached;
    client.abort();
    await expect(requested).rejects.toThrow(/abort/i);
    read.open();
    await server.fetchData('{ user(id: 1) { name } }');
    expect(later).not.toHaveBeenCalled();
  });

  test('a write that outlives its aborted mutation still invalidates', async () => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const [a, b] = [
      userFixture.createCachedServer(store, createApp()),
      userFixture.createCachedServer(store, createApp()),
    ];
    const write = createLatch();
    const { rename } = userFixture.db;
    userFixture.db.rename = (id, name) => write.wait().then(() => rename(id, name));
    const client = new AbortController();
    const requested = sendPost(
      a.yoga,
      { query: 'mutation { rename(id: 1, name: "uno") { id } }' },
      {},
      client.signal,
    );
    await write.reached;
    client.abort();
    await expect(requested).rejects.toThrow(/abort/i);
    await simulateIo();

    const fetchNameFromB = async () => (await b.fetchData('{ user(id: 1) { name } }')).user.name;
    expect(await warmAndExpectHit(b, '{ user(id: 1) { name } }')).toEqual({ user: { name: 'one' } });
    write.open();
    await vi.waitFor(async () => expect(await fetchNameFromB()).toBe('uno'), 5000);
  });
});
