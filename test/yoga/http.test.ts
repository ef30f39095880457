import { useLarder } from 'graphql-larder';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { setUpRedis, createTestLarder } from '../support/harness.ts';
import { createUserFixture, readEvents, sendGet, sendPost } from './fixture.ts';

const redis = setUpRedis();
afterEach(() => void vi.useRealTimers());

const USER = '{ user(id: 1) { name } }';
const RENAME = 'mutation { rename(id: 1, name: "uno") { name } }';
const REVALIDATE = 'private, no-cache';

const getCacheControl = (response: Response) => response.headers.get('cache-control');

describe('ETag', () => {
  test('is the same on a miss, a hit and another instance, and earns a 304 until the data changes', async () => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const [a, b] = [userFixture.createCachedServer(store), userFixture.createCachedServer(store)];
    const miss = await sendGet(a.yoga, USER);
    const etag = miss.headers.get('etag');
    expect(etag).toMatch(/^W\/"[\w-]+"$/);
    expect(await miss.json()).toEqual({ data: { user: { name: 'one' } } });

    for (const { yoga } of [a, b]) {
      const again = await sendGet(yoga, USER, { 'if-none-match': `"other", ${etag}` });
      expect([again.status, await again.text()]).toEqual([304, '']);
      expect([again.headers.get('etag'), getCacheControl(again)]).toEqual([etag, REVALIDATE]);
    }
    expect(userFixture.db.reads).toEqual(['1']);

    await b.fetchData(RENAME);
    const changed = await sendGet(a.yoga, USER, { 'if-none-match': etag });
    expect(await changed.json()).toEqual({ data: { user: { name: 'uno' } } });
  });

  test("of one user's answer does not match another's", async () => {
    const { yoga } = createUserFixture().createCachedServer(redis.createOptions());
    const first = await sendGet(yoga, '{ me { name } }', { user: '1' });
    const second = await sendGet(yoga, '{ me { name } }', {
      user: '2',
      'if-none-match': first.headers.get('etag'),
    });
    expect(await second.json()).toEqual({ data: { me: { name: 'two' } } });
  });

  test('is left off a POST and off a refusal', async () => {
    const { yoga } = createUserFixture().createCachedServer(redis.createOptions());
    const any = { 'if-none-match': '*' };
    const responses = [await sendPost(yoga, { query: USER }, any), await sendGet(yoga, RENAME, any)];
    expect(responses.map(({ status, headers }) => [status, headers.get('etag')])).toEqual([
      [200, null],
      [405, null],
    ]);
  });
});

describe('Cache-Control', () => {
  test('by default lets no one reuse a response unasked', async () => {
    const { yoga } = createUserFixture().createCachedServer(redis.createOptions());
    expect(getCacheControl(await sendGet(yoga, USER))).toBe(REVALIDATE);
    expect(getCacheControl(await sendGet(yoga, USER))).toBe(REVALIDATE);
    expect(getCacheControl(await sendGet(yoga, '{ me { name } }', { user: '1' }))).toBe(REVALIDATE);
    expect(getCacheControl(await sendGet(yoga, USER, { accept: 'multipart/mixed' }))).toBe(REVALIDATE);
    expect(getCacheControl(await sendPost(yoga, { query: RENAME }))).toBe('no-store');
  });

  test('with maxAge, is public for no longer than the option or the entry allows', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const { yoga } = createUserFixture().createCachedServer(
      redis.createOptions(),
      {},
      { http: { maxAge: 30 } },
    );
    const miss = await sendGet(yoga, USER);
    expect(getCacheControl(miss)).toBe('public, max-age=30');
    expect(miss.headers.get('vary')).toContain('Accept');

    vi.setSystemTime(Date.now() + 40_000);
    const left = Number(/^public, max-age=(\d+)$/.exec(getCacheControl(await sendGet(yoga, USER))!)?.[1]);
    expect(left).toBeGreaterThan(0);
    expect(left).toBeLessThanOrEqual(20);
  });

  test.for([
    ['a private field', '{ me { name } }', { user: '1' }, {}],
    ['a private field with no session', '{ me { name } }', {}, {}],
    ['a session', USER, { user: '1' }, {}],
    ['an Authorization header', USER, { authorization: 'Bearer key' }, {}],
    ['a cookie', USER, { cookie: 'id=1' }, {}],
    ['a placeholder', '{ user(id: 1) { isMe } }', {}, {}],
    ['an uncached field', '{ user(id: 1) { name } visits }', {}, {}],
    ['an error', '{ nothing }', {}, {}],
    ['a variant', USER, {}, { vary: { locale: () => 'en' } }],
    ['a partition', USER, {}, { partition: () => 'a' }],
    ['caching off', USER, {}, { enabled: () => false }],
    ['an explanation', USER, {}, { explain: true }],
  ] as const)('with maxAge, stays private for %s', async ([, query, headers, options]) => {
    const http = { maxAge: 30, surrogateKeys: true };
    const { yoga } = createUserFixture().createCachedServer(redis.createOptions(), {}, { ...options, http });
    for (const _ of ['cold', 'warm']) {
      const response = await sendGet(yoga, query, headers);
      expect([getCacheControl(response), response.headers.get('surrogate-key')]).toEqual([REVALIDATE, null]);
    }
  });

  test.for([
    ['set-cookie', 'id=1', REVALIDATE],
    ['cache-control', 'no-store', 'no-store'],
  ] as const)('is overridden by a plugin that sets %s', async ([name, value, expected]) => {
    const after = [{ onResponse: ({ response }: any) => response.headers.set(name, value) }];
    const { yoga } = createUserFixture().createCachedServer(
      redis.createOptions(),
      { after },
      { http: { maxAge: 30 } },
    );
    expect(getCacheControl(await sendGet(yoga, USER))).toBe(expected);
  });
});

test('surrogate keys name what a response depends on', async () => {
  const { yoga } = createUserFixture().createCachedServer(
    redis.createOptions(),
    {},
    { http: { maxAge: 30, surrogateKeys: true } },
  );
  const fetchSurrogateKeys = async (query: string) =>
    (await sendGet(yoga, query)).headers.get('surrogate-key');
  expect(await fetchSurrogateKeys(USER)).toBe('User:1');
  expect(await fetchSurrogateKeys(USER)).toBe('User:1');
  expect(await fetchSurrogateKeys('{ users { name } }')).toBe('*');
  // The database may match text by its collation, so finding nothing for it depends on the whole type.
  expect(await fetchSurrogateKeys('{ user(id: "語\\r\\nx: y") { name } }')).toBe('User:%E8%AA%9Ex%3Ay User');
});

test.for([
  [{ maxAge: -1 }, /http\.maxAge/],
  [{ maxage: 1 }, /maxage/],
  [{ surrogateKeys: true }, /http\.maxAge/],
] as const)('refuses the options %j', ([http, message]) => {
  expect(() => useLarder(createTestLarder(), { http: http as never })).toThrow(message);
});

test.for([
  '*/*',
  'application/*',
  'application/json',
  'application/graphql-response+json',
  'application/json, multipart/mixed',
  'multipart/mixed',
  'multipart/*',
  'text/event-stream',
  'TEXT/EVENT-STREAM',
  'text/*',
  'image/png',
])('a hit has the body and the type that the uncached server gives for %s', async (accept) => {
  const userFixture = createUserFixture();
  await userFixture.db.rename('1', 'é語🙂');
  const server = userFixture.createCachedServer(redis.createOptions());
  const fetchSummary = async ({ yoga }: { yoga: typeof server.yoga }) => {
    const response = await sendPost(yoga, { query: USER }, { accept });
    const { status, headers } = response;
    const body = /event-stream/.test(headers.get('content-type') ?? '')
      ? (await readEvents(response).next()).value
      : await response.text();
    return [status, headers.get('content-type'), body];
  };
  const expected = await fetchSummary(userFixture.createUncachedServer());
  expect(await fetchSummary(server)).toEqual(expected);
  expect(await fetchSummary(server)).toEqual(expected);
  expect(server.hits).toEqual(['Query.user']);
});
