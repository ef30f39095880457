import { auditServer } from 'graphql-http';
import { expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { createUserFixture } from '../yoga/fixture.ts';
import { startHttpServer } from '../yoga/listen.ts';

const redis = setUpRedis();

async function runAudit({ yoga }: { yoga: any }) {
  const results = await auditServer({ url: (await startHttpServer(yoga)).url });
  return results.map(({ name, status }) => ({ name, status }));
}

test("graphql-http's audit finds what it finds without the cache", async () => {
  const userFixture = createUserFixture();
  const expected = await runAudit(userFixture.createUncachedServer());
  expect(expected.filter(({ status }) => status === 'ok').length).toBeGreaterThan(50);
  expect(await runAudit(userFixture.createCachedServer(redis.createOptions()))).toEqual(expected);
  expect(
    await runAudit(userFixture.createCachedServer(redis.createOptions(), {}, { http: { maxAge: 30 } })),
  ).toEqual(expected);
});

test('a hit goes over a socket whole, and a 304 has no body', async () => {
  const userFixture = createUserFixture();
  await userFixture.db.rename('1', 'é語🙂');
  const { yoga, hits } = userFixture.createCachedServer(redis.createOptions());
  const url = `${(await startHttpServer(yoga)).url}?query={user(id:1){name}}`;
  const expected = { data: { user: { name: 'é語🙂' } } };
  expect(await (await fetch(url)).json()).toEqual(expected);
  const hit = await fetch(url);
  expect([await hit.json(), hits]).toEqual([expected, ['Query.user']]);

  const known = await fetch(url, { headers: { 'if-none-match': hit.headers.get('etag')! } });
  expect([known.status, await known.text()]).toEqual([304, '']);
});
