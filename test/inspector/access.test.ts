import { useInspector } from 'graphql-larder/inspector';
import { describe, expect, test } from 'vitest';
import { createLatch, createTestLarder } from '../support/harness.ts';
import { createInspectedShop, PRODUCT } from './shop.ts';

const PAGE = 'http://localhost/larder';
const RENAME = { query: 'mutation { rename(id: 1, name: "Tin") { id } }' };

describe('authorize', () => {
  test.each<[string, () => any]>([
    ['returns false', () => false],
    ['resolves to false', async () => false],
    ['returns something that is only truthy', () => 'no'],
    ['returns nothing', () => {}],
    ['rejects', () => Promise.reject(new Error('secret'))],
  ])('lets nothing through when it %s', async (_, authorize) => {
    const shop = createInspectedShop({}, { authorize });
    const responses = [
      await shop.yoga.fetch(PAGE),
      await shop.sendAction('state'),
      await shop.sendAction('purge', { tag: '*' }),
      await shop.sendAction('explain', RENAME),
    ];
    for (const response of responses) {
      expect(response.status).toBe(403);
      expect(await response.json()).toEqual({
        errors: [{ message: 'You are not authorised to use the inspector.' }],
      });
    }
    expect(await shop.fetchData(PRODUCT)).toEqual({ product: { name: 'Jar 1' } });
    expect(shop.larder.stats().log.head).toBe(0);
  });

  test('has what it throws logged once', async () => {
    const shop = createInspectedShop({}, { authorize: () => Promise.reject(new Error('No directory.')) });
    await shop.sendAction('state');
    await shop.sendAction('state');
    expect(shop.larder.warnings).toEqual([expect.stringContaining('`authorize` threw: No directory.')]);
  });

  test('is asked about every request of the inspector, and no other', async () => {
    const authorizeCalls: (string | null)[] = [];
    const authorize = (request: Request) => authorizeCalls.push(request.headers.get('key')) > 0;
    const shop = createInspectedShop({}, { authorize });
    await shop.yoga.fetch(PAGE, { headers: { key: 'page' } });
    await shop.sendAction('state', {}, { key: 'state' });
    await shop.sendQuery(PRODUCT, { headers: { key: 'ordinary' } });
    await shop.yoga.fetch('http://localhost/graphql?query={count}&from=/larder');
    expect(authorizeCalls).toEqual(['page', 'state']);
  });
});

describe('a query from the inspector', () => {
  test('is explained, while one that runs beside it and one that follows are not', async () => {
    const held = createLatch();
    const context = async ({ request }: any) =>
      request.headers.has('hold') ? held.wait().then(() => ({})) : {};
    const shop = createInspectedShop({}, {}, { context });
    const inspected = shop.sendAction('explain', { query: PRODUCT }, { hold: 'yes' });
    await held.reached;
    expect((await shop.sendQuery(PRODUCT)).extensions).toBeUndefined();
    held.open();

    const response = await inspected;
    expect(response.headers.get('cache-control')).toBe('no-store');
    expect((await response.json()).extensions.larder.fields).toMatchObject([
      { path: ['product'], outcome: 'memory', tags: ['Product:1'] },
    ]);
    expect((await shop.sendQuery(PRODUCT)).extensions).toBeUndefined();
    expect(shop.loads).toHaveLength(1);
  });

  test("is still subject to the server's own plugins", async () => {
    const authPlugin = {
      onRequest: ({ endResponse, fetchAPI }: any) =>
        endResponse(new fetchAPI.Response(null, { status: 401 })),
    };
    const shop = createInspectedShop({}, {}, { after: [authPlugin] });
    expect((await shop.sendAction('explain', { query: PRODUCT })).status).toBe(401);
    expect(shop.loads).toEqual([]);
  });
});

describe("another origin's page", () => {
  test.each<Record<string, string>>([
    { 'sec-fetch-site': 'cross-site', origin: 'http://other.test' },
    { 'sec-fetch-site': 'same-site', origin: 'http://localhost' },
    { origin: 'http://other.test' },
    { origin: 'http://localhost:81' },
    { origin: 'null' },
  ])('is refused: %j', async (headers) => {
    const shop = createInspectedShop({});
    for (const response of [
      await shop.sendAction('state', {}, headers),
      await shop.sendAction('purge', { tag: '*' }, headers),
      await shop.sendAction('explain', RENAME, headers),
    ]) {
      expect(response.status).toBe(403);
      expect(response.headers.has('access-control-allow-origin')).toBe(false);
    }
    expect(shop.products[0]!.name).toBe('Jar 1');
    expect((await shop.getState()).changes).toEqual([]);
  });

  test('cannot purge with a form or a link', async () => {
    const shop = createInspectedShop({});
    expect((await shop.yoga.fetch(PAGE, { method: 'POST', body: '{"tag":"*"}' })).status).toBe(400);
    expect((await shop.yoga.fetch(PAGE, { headers: { 'larder-inspector': 'purge' } })).status).toBe(405);
    expect((await shop.getState()).changes).toEqual([]);
  });

  test('still gets CORS from the GraphQL endpoint', async () => {
    const { headers } = await createInspectedShop({}).sendQuery(PRODUCT, {
      headers: { origin: 'http://other.test' },
    });
    expect(headers.get('access-control-allow-origin')).toBe('http://other.test');
  });

  test.each<Record<string, string>>([
    { origin: 'http://localhost' },
    { origin: 'https://shop.test', host: 'shop.test' },
    { origin: 'https://shop.test', host: 'backend:4000', 'sec-fetch-site': 'same-origin' },
  ])('is not mistaken for its own: %j', async (headers) => {
    expect((await createInspectedShop({}).sendAction('state', {}, headers)).status).toBe(200);
  });
});

describe('the page', () => {
  test('is at its path only, under a policy that allows no other source', async () => {
    const { yoga } = createInspectedShop({}, { path: '/admin/cache' });
    const status = async (path: string) => (await yoga.fetch(`http://localhost${path}`)).status;
    expect(
      await Promise.all(['/admin/cache/', '/admin/cache?a', '/admin/caches', '/larder'].map(status)),
    ).toEqual([200, 200, 404, 404]);
    const policy = (await yoga.fetch('http://localhost/admin/cache')).headers.get('content-security-policy');
    expect(policy).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
    expect(policy).not.toMatch(/unsafe|http|\*/);
  });

  test.each<[any, RegExp]>([
    [undefined, /options.authorize is required/],
    [{}, /options.authorize is required/],
    [{ authorize: true }, /must be a function/],
    [{ authorize: () => true, route: '/a' }, /unknown option "route"/],
    ...['larder', '/', '/larder/', '/a b', '/../a', 7].map((path): [any, RegExp] => [
      { authorize: () => true, path },
      /plain path/,
    ]),
  ])('refuses the options %j', (options, message) => {
    expect(() => useInspector(createTestLarder(), options)).toThrow(message);
  });

  test('refuses to hide the GraphQL endpoint', () => {
    expect(() => createInspectedShop({}, { path: '/graphql' })).toThrow(/is the GraphQL endpoint/);
  });
});
