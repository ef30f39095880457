import { AsyncLocalStorage } from 'node:async_hooks';
import { createRequire } from 'node:module';
import { dirname, sep } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createCachedServer, createTestLarder } from '../support/harness.ts';
import { setUpDeployments, useStorage } from './deployment.ts';

const deploy = setUpDeployments();

/** Evaluates the package's modules again, as a second installation or a bundle would. */
async function createLarderFromNewCopy() {
  vi.resetModules();
  const copy = await import('graphql-larder');
  const larder = copy.createLarder({ logger: { warn() {} } });
  onTestFinished(() => larder.close());
  return larder;
}

test('a second copy of the package does not wrap AsyncLocalStorage again', async () => {
  createTestLarder();
  const methods = Object.getOwnPropertyDescriptors(AsyncLocalStorage.prototype);
  await createLarderFromNewCopy();
  expect(Object.getOwnPropertyDescriptors(AsyncLocalStorage.prototype)).toEqual(methods);
});

test("each copy tracks the application's storage, and not the other copy's", async () => {
  const otherLarder = await createLarderFromNewCopy();
  const viewers = new AsyncLocalStorage<string | null>();
  let callCount = 0;
  const app = deploy({
    typeDefs: `type Query {
      motto: String @cacheControl(ttl: 600)
      viewer: String @cacheControl(ttl: 600)
      rememberedViewer: String @cacheControl(ttl: 600)
    }`,
    resolvers: {
      Query: {
        motto: () => otherLarder.remember('motto', { ttl: 600 }, () => `Fresh ${++callCount}`),
        viewer: () => viewers.getStore(),
        rememberedViewer: () => otherLarder.remember('viewer', { ttl: 600 }, () => viewers.getStore()),
      },
    },
    before: [useStorage(viewers, (user) => user)],
  });
  await app.warmAndExpectHit('{ motto }');
  expect(callCount).toBe(1);
  for (const user of ['1', '2', '1', '2']) {
    expect((await app.expectSameAsUncached('{ viewer }', { user })).data).toEqual({ viewer: user });
    expect((await app.expectSameAsUncached('{ rememberedViewer }', { user })).data).toEqual({
      rememberedViewer: user,
    });
  }
});

test('a schema from another copy of graphql is a configuration error', () => {
  const require = createRequire(import.meta.url);
  const directory = dirname(require.resolve('graphql')) + sep;
  for (const path of Object.keys(require.cache)) if (path.startsWith(directory)) delete require.cache[path];
  const schema = require(`${directory}index.js`).buildSchema('type Query { name: String }');
  expect(() => createCachedServer(createTestLarder(), { schema })).toThrow(
    expect.objectContaining({
      code: 'LARDER_CONFIG',
      message: expect.stringContaining('another copy of the graphql package'),
    }),
  );
});
