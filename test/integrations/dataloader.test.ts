import DataLoader from 'dataloader';
import { many, one } from 'graphql-larder';
import { expect, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

test("an existing batch function gives DataLoader's own answers, and only its errors are loaded again", async () => {
  const batches: number[][] = [];
  const users = (ids: readonly number[]) => {
    batches.push([...ids]);
    return simulateIo(ids.map((id) => (id === 3 ? new Error('broken') : id === 9 ? null : { id })));
  };
  const posts = (ids: readonly number[]) => simulateIo(ids.map((by) => (by === 1 ? [{ id: 5, by }] : [])));
  const options = {
    ...redis.createOptions(),
    loaders: {
      user: one({ type: 'User', ttl: 60, load: users }),
      posts: many({ type: 'Post', by: 'by', ttl: 60, load: posts }),
    },
  };
  const keys = [2, 9, 3, 1];
  const expected = [await new DataLoader(users).loadMany(keys), await new DataLoader(posts).loadMany(keys)];
  batches.length = 0;

  for (const larder of [createTestLarder(options), createTestLarder(options)]) {
    const loaders = larder.loaders();
    expect([await loaders.user.loadMany(keys), await loaders.posts.loadMany(keys)]).toEqual(expected);
    await getCore(larder).cache.waitForBackgroundWork();
  }
  expect(batches).toEqual([keys, [3]]);
});
