import { usePersistedOperations } from '@graphql-yoga/plugin-persisted-operations';
import { parse } from 'graphql';
import { describe, expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { createUserFixture, sendPost, PLUGIN_POSITIONS } from '../yoga/fixture.ts';
import { createHashRequest, FIRST, hashQuery, createUserResult, RENAME, SECOND } from './hashes.ts';

const redis = setUpRedis();

describe.for(PLUGIN_POSITIONS)('listed %s the cache', (position) => {
  test.for([
    ['text', (query: string) => query],
    ['parsed documents', (query: string) => parse(query)],
  ] as const)(
    'operations persisted as %s hit and invalidate, and others stay refused',
    async ([, stored]) => {
      const userFixture = createUserFixture();
      const operations = new Map([FIRST, SECOND, RENAME].map((query) => [hashQuery(query), stored(query)]));
      const plugin = usePersistedOperations({ getPersistedOperation: (key) => operations.get(key) ?? null });
      const server = userFixture.createCachedServer(redis.createOptions(), { [position]: [plugin] });
      const sendByHash = async (query: string) =>
        (await sendPost(server.yoga, createHashRequest(query))).json();

      expect([await sendByHash(FIRST), await sendByHash(SECOND), await sendByHash(FIRST)]).toEqual(
        ['one', 'two', 'one'].map(createUserResult),
      );
      expect([server.hits.length, userFixture.db.reads]).toEqual([1, ['1', '2']]);
      expect((await server.sendQuery(FIRST)).errors?.[0].message).toBe('PersistedQueryOnly');
      await sendByHash(RENAME);
      expect(await sendByHash(FIRST)).toEqual(createUserResult('uno'));
    },
  );
});
