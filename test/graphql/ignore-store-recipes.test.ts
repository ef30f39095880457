import { AsyncLocalStorage } from 'node:async_hooks';
import { runInThisContext } from 'node:vm';
import { describe, expect, test } from 'vitest';
import { setUpDeployments, useStorage } from './deployment.ts';

const deploy = setUpDeployments();

type Store = { requestId: string; userId?: string };

/** Each recipe of the docs returns its `ignoreStore`, and the function whose reads that exempts. */
const RECIPES = {
  'request id'(storage: AsyncLocalStorage<Store | undefined>) {
    let isReadingRequestId = false;
    function readExempt() {
      isReadingRequestId = true;
      try {
        return storage.getStore()?.requestId;
      } finally {
        isReadingRequestId = false;
      }
    }
    return { readExempt, ignoreStore: () => isReadingRequestId };
  },
  'Next.js'(storage: AsyncLocalStorage<Store | undefined>) {
    const filename = 'next/dist/server/node-environment-extensions/io-utils.js';
    const readStore = runInThisContext('(storage) => void storage.getStore()', { filename });
    return {
      readExempt: () => readStore(storage),
      ignoreStore: () => /node-environment-extensions.io-utils/.test(new Error().stack ?? ''),
    };
  },
};

describe.for(Object.entries(RECIPES))('the %s recipe', ([, createRecipe]) => {
  test.for<[string, Store | undefined]>([
    ['a store without a user', { requestId: 'guest' }],
    ['no store', undefined],
  ])('does not exempt a `userId` that is added later, where a guest has %s', async ([, guestStore]) => {
    const storage = new AsyncLocalStorage<Store | undefined>();
    const { readExempt, ignoreStore } = createRecipe(storage);
    const app = deploy({
      typeDefs:
        'type Query { motto: String @cacheControl(ttl: 600), userId: String @cacheControl(ttl: 600) }',
      resolvers: {
        Query: { motto: () => (readExempt(), 'Fresh'), userId: () => storage.getStore()?.userId },
      },
      before: [useStorage(storage, (userId) => (userId ? { requestId: 'user', userId } : guestStore))],
      larder: { ignoreStore },
    });
    await app.warmAndExpectHit('{ motto }', { user: 1 });
    await app.expectSameAsUncached('{ userId }', { instanceIndex: 0 });
    expect(await app.expectSameForAllUsers('{ userId }')).toEqual(['Query.userId']);
  });
});
