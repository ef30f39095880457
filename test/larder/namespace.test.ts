import { expect, test } from 'vitest';
import { createCachedServer, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();
const app = { typeDefs: 'type Query { motto: String @cacheControl(ttl: 60) }' };

test("a job is warned if its namespace is not a server's", async () => {
  const shared = redis.createOptions();
  await createCachedServer(createTestLarder(shared), app).fetchData('{ motto }');
  const [right, wrong] = [createTestLarder(shared), createTestLarder(redis.createOptions())];
  await Promise.all([right.invalidate('home'), wrong.invalidate('home')]);
  expect(right.warnings).toEqual([]);
  expect(wrong.warnings).toEqual([expect.stringContaining('invalidate reached no server')]);
});

test('a server that is the first to use its namespace is not', async () => {
  const larder = createTestLarder(redis.createOptions());
  createCachedServer(larder, app);
  await larder.invalidate('home');
  expect(larder.warnings).toEqual([]);
});
