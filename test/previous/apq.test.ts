import { useAPQ } from '@graphql-yoga/plugin-apq';
import { describe, expect, test } from 'vitest';
import { createHashRequest, FIRST, createUserResult, SECOND } from '../integrations/hashes.ts';
import { setUpRedis } from '../support/harness.ts';
import { createUserFixture, sendPost, PLUGIN_POSITIONS } from '../yoga/fixture.ts';

const redis = setUpRedis();

describe.for(PLUGIN_POSITIONS)('listed %s the cache', (position) => {
  test('APQ goes from an unknown hash to hits, and no one keeps the miss', async () => {
    const userFixture = createUserFixture();
    const server = userFixture.createCachedServer(
      redis.createOptions(),
      { [position]: [useAPQ()] },
      { http: { maxAge: 30 } },
    );
    const sendBody = async (body: object) => (await sendPost(server.yoga, body)).json();

    for (const [query, name] of [
      [FIRST, 'one'],
      [SECOND, 'two'],
    ] as const) {
      const unknown = await sendPost(server.yoga, createHashRequest(query));
      expect((await unknown.json()).errors[0].message).toBe('PersistedQueryNotFound');
      expect(unknown.headers.get('cache-control')).toBe('private, no-cache');
      expect(await sendBody({ query, ...createHashRequest(query) })).toEqual(createUserResult(name));
      expect(await sendBody(createHashRequest(query))).toEqual(createUserResult(name));
    }
    expect(await sendBody(createHashRequest(FIRST))).toEqual(createUserResult('one'));
    expect([server.hits.length, userFixture.db.reads]).toEqual([3, ['1', '2']]);
  });
});
