import { expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { createUserFixture, sendPost, warmAndExpectHit } from './fixture.ts';

const redis = setUpRedis();
const app = { yoga: { batching: true } };
const createBatch = (...queries: string[]) => queries.map((query) => ({ query }));

const USER = '{ user(id: 1) { name } }';

test('each operation of a batch gets its own answer, cold and warm', async () => {
  const [userFixture, store] = [createUserFixture(), redis.createOptions()];
  const [a, b, uncached] = [
    userFixture.createCachedServer(store, app),
    userFixture.createCachedServer(store, app),
    userFixture.createUncachedServer(app),
  ];
  const batch = createBatch(USER, '{ me { name } }', '{ user(id: 2) { isMe } }', '{ nothing }', USER);
  for (const server of [a, a, b]) {
    for (const headers of [{ user: '1' }, { user: '2' }, {}]) {
      const expected = await (await sendPost(uncached.yoga, batch, headers)).text();
      expect(await (await sendPost(server.yoga, batch, headers)).text()).toBe(expected);
    }
    await server.waitForBackgroundWork();
  }
  expect(userFixture.db.reads.join().split(',').sort()).toEqual(['1', '2']);
  expect(new Set(b.hits)).toEqual(new Set(['Query.user', 'Query.me']));
});

test.for([
  ['{ users { name } }', 'public, max-age=30'],
  ['{ me { name } }', 'private, no-cache'],
  ['{ visits }', 'private, no-cache'],
  ['{ nothing', 'private, no-cache'],
  ['mutation { rename(id: 2, name: "dos") { id } }', 'no-store'],
] as const)('beside %s, a public query is sent as %s', async ([other, expected]) => {
  const { yoga } = createUserFixture().createCachedServer(redis.createOptions(), app, {
    http: { maxAge: 30 },
  });
  for (const batch of [createBatch(USER, other), createBatch(other, USER)]) {
    expect((await sendPost(yoga, batch)).headers.get('cache-control')).toBe(expected);
  }
});

test('every mutation of a batch has invalidated by the time the batch is answered', async () => {
  const [userFixture, store] = [createUserFixture(), redis.createOptions()];
  const [a, b] = [userFixture.createCachedServer(store, app), userFixture.createCachedServer(store, app)];
  const both = '{ a: user(id: 1) { name } b: user(id: 2) { name } }';
  await warmAndExpectHit(b, both);
  await sendPost(
    a.yoga,
    createBatch(...[1, 2].map((id) => `mutation { rename(id: ${id}, name: "new") { id } }`)),
  );
  expect(await b.fetchData(both)).toEqual({ a: { name: 'new' }, b: { name: 'new' } });
});
