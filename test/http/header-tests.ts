import { randomUUID } from 'node:crypto';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { getNginxBinary, startNginx } from '../support/servers/nginx.ts';
import { ORIGIN } from './frameworks.ts';
import type { FRAMEWORKS, SiteOptions } from './frameworks.ts';

export const ITEM = '{ item(id: 1) { id } }';
const REVALIDATE = 'private, no-cache';
const PUBLIC = 'public, max-age=30';
export const http = { maxAge: 30, surrogateKeys: true };

const createItemsQuery = (ids: string[]) => `{ items(ids: ${JSON.stringify(ids)}) { id } }`;
const createUuids = (count: number) => Array.from({ length: count }, () => randomUUID());
export const getLocalUrl = (port: number) => `http://127.0.0.1:${port}`;

export function sendGet(base: string, query: string, headers = {}) {
  return fetch(`${base}/graphql?query=${encodeURIComponent(query)}`, {
    headers: { origin: ORIGIN, ...headers },
  });
}

function sendPost(base: string, query: string) {
  const headers = { 'content-type': 'application/json' };
  return fetch(`${base}/graphql`, { method: 'POST', headers, body: JSON.stringify({ query }) });
}

/** Registers the tests of caching headers that every framework must pass. */
export function defineHeaderTests(startServer: (typeof FRAMEWORKS)['Yoga in Express']) {
  // This may have to install nginx.
  beforeAll(async () => {
    await getNginxBinary();
  }, 300_000);

  /** The named headers of a miss, which must be those of the hits that follow too. The front stores the second hit. */
  async function expectStableHeaders(site: SiteOptions, names: string[], query = ITEM) {
    const { port, larder } = await startServer(site);
    const fetchHeaders = async () => {
      const response = await sendGet(getLocalUrl(port), query);
      expect(await response.json()).not.toHaveProperty('errors');
      return names.map((name) => response.headers.get(name));
    };
    const miss = await fetchHeaders();
    for (let i = 0; i < 3; i++) expect(await fetchHeaders()).toEqual(miss);
    expect(larder.stats().lookups.rendered.memory).toBe(3);
    return miss;
  }

  test.for([
    ['by default', {}, ITEM, REVALIDATE],
    ['with maxAge', { http }, ITEM, PUBLIC],
    ['with maxAge and an uncached field', { http }, '{ item(id: 1) { id } visits }', REVALIDATE],
  ] as const)('sets Cache-Control %s', async ([, site, query, expected]) => {
    expect(await expectStableHeaders(site, ['cache-control'], query)).toEqual([expected]);
  });

  test('answers 304 until the body differs, and keeps a mutation out of every cache', async () => {
    const base = getLocalUrl((await startServer({})).port);
    const known = { 'if-none-match': (await sendGet(base, ITEM)).headers.get('etag') };
    const responses = [await sendGet(base, ITEM, known), await sendGet(base, '{ visits }', known)];
    expect(responses.map(({ status }) => status)).toEqual([304, 200]);
    expect((await sendPost(base, 'mutation { ping }')).headers.get('cache-control')).toBe('no-store');
  });

  test.for([{}, { http }])("keeps middleware's Cache-Control and ETag, with the options %j", async (site) => {
    const headers = { 'cache-control': 'no-store', etag: '"theirs"' };
    const found = await expectStableHeaders({ ...site, headers }, ['cache-control', 'etag', 'surrogate-key']);
    expect(found).toEqual(['no-store', '"theirs"', null]);
  });

  test.for(['headers', 'lateHeaders'])('is not public with a cookie among the %s', async (when) => {
    const site = { http, [when]: { 'set-cookie': 'id=1' } };
    expect(await expectStableHeaders(site, ['cache-control', 'set-cookie'])).toEqual([REVALIDATE, 'id=1']);
  });

  test.for([
    ['set-cookie', 'id=1', REVALIDATE],
    ['cache-control', 'no-store', 'no-store'],
  ] as const)('is overridden by a %s that comes after public responses', async ([name, value, expected]) => {
    const site: SiteOptions = { http };
    const base = getLocalUrl((await startServer(site)).port);
    for (let i = 0; i < 4; i++) expect((await sendGet(base, ITEM)).headers.get('cache-control')).toBe(PUBLIC);
    site.headers = { [name]: value };
    expect((await sendGet(base, ITEM)).headers.get('cache-control')).toBe(expected);
  });

  test("adds to middleware's Vary and surrogate keys", async () => {
    const site = { http, cors: true, headers: { 'surrogate-key': 'api' } };
    const found = await expectStableHeaders(site, ['cache-control', 'vary', 'surrogate-key']);
    expect(found).toEqual([PUBLIC, 'Origin, Accept', 'api Item:1']);
  });

  test('sends no key that is over a kilobyte', async () => {
    const query = createItemsQuery(['1', '語'.repeat(120), 'x'.repeat(1100)]);
    const [keys] = await expectStableHeaders({ http }, ['surrogate-key'], query);
    expect(keys!.split(' ')).toContain('Item:1');
    expect(keys!.split(' ')).toContain('Item');
    expect(Math.max(...keys!.split(' ').map((key) => key.length))).toBeLessThanOrEqual(1024);
  });

  test.for([
    ['names 20 rows', 20, 0, 20],
    ['names only the type of 100 rows', 100, 0, 1],
    ['names only the type of 60 rows, beside 2 KB of other headers', 60, 2000, 1],
  ] as const)('behind a default nginx, %s', async ([, rows, padding, count]) => {
    const { port } = await startServer({ http, headers: { 'content-security-policy': 'x'.repeat(padding) } });
    const nginx = await startNginx(port);
    onTestFinished(() => nginx.stop());
    const { status, headers } = await sendPost(nginx.url, createItemsQuery(createUuids(rows)));
    expect([status, headers.get('cache-control')]).toEqual([200, PUBLIC]);
    const keys = headers.get('surrogate-key')!.split(' ');
    expect(keys).toEqual(Array(count).fill(expect.stringMatching(count === 1 ? /^Item$/ : /^Item:\w+$/)));
  });
}
