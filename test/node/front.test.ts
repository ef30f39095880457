import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { request as send } from 'node:http';
import type { IncomingMessage } from 'node:http';
import { useLarder } from 'graphql-larder';
import type { LarderOptions, PluginOptions } from 'graphql-larder';
import { front } from 'graphql-larder/node';
import { createSchema, createYoga } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import { describe, expect, test, vi } from 'vitest';
import { freezeClock } from '../graphql/deployment.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';
import type { App } from '../support/harness.ts';
import { createUserFixture } from '../yoga/fixture.ts';
import { startHttpServer } from '../yoga/listen.ts';

const redis = setUpRedis();

const USER = '{ user(id: 1) { name } }';
const RENAME = 'mutation { rename(id: 1, name: "uno") { id } }';
const isGuest = ({ headers }: IncomingMessage) => headers.user === undefined;

interface RequestOptions {
  headers?: Record<string, string>;
  method?: 'GET' | 'POST';
}

/** An instance behind its front, and one without a front that shares its Redis and its database. */
async function deployFront(
  app: App = {},
  options: PluginOptions<any> = {},
  allow: any = isGuest,
  overrides?: LarderOptions,
) {
  const [userFixture, store] = [createUserFixture(), { ...redis.createOptions(), ...overrides }];
  let contexts = 0;
  const server = userFixture.createCachedServer(store, { context: () => (contexts++, {}), ...app }, options);
  const { url } = await startHttpServer(front(server.larder, server.yoga, { allow }) as never);

  async function sendQuery(query: string, { headers, method = 'POST' }: RequestOptions = {}) {
    const before = contexts;
    const response = await (method === 'GET'
      ? fetch(`${url}?query=${encodeURIComponent(query)}`, { headers })
      : fetch(url, {
          method,
          headers: { 'content-type': 'application/json', ...headers },
          body: JSON.stringify({ query }),
        }));
    // Yoga 6 gives each response an id, which the front must not repeat.
    const { date: _, 'x-request-id': __, ...shown } = Object.fromEntries(response.headers);
    const text = await response.text();
    return { status: response.status, text, headers: shown, by: contexts === before ? 'front' : 'yoga' };
  }
  /** A miss, and the two hits after which the front stores the response. */
  async function warmFront(query: string, requestOptions?: RequestOptions) {
    for (let i = 0; i < 2; i++) await sendQuery(query, requestOptions);
    return sendQuery(query, requestOptions);
  }
  return {
    url,
    sendQuery,
    warmFront,
    server,
    other: userFixture.createCachedServer(store, app, options),
    plain: userFixture.createUncachedServer(app),
  };
}

test.for([
  ['a POST', USER, {}],
  ['a GET', USER, { method: 'GET' }],
  ['several root fields', '{ a: user(id: 1) { name } users { id } }', {}],
  ['another media type', USER, { headers: { accept: 'application/graphql-response+json' } }],
] as const)('answers %s as Yoga did, without it', async ([, query, requestOptions]) => {
  const app = await deployFront();
  const last = await app.warmFront(query, requestOptions);
  expect([last.by, last.text]).toEqual(['yoga', (await app.plain.sendQuery(query)).text]);
  const hits = app.server.hits.length;
  expect(await app.sendQuery(query, requestOptions)).toEqual({ ...last, by: 'front' });
  expect(app.server.hits.length).toBeGreaterThan(hits);
});

test("sees another instance's mutation at once, and then answers again", async () => {
  const app = await deployFront();
  await app.warmFront(USER);
  await app.other.fetchData(RENAME);
  expect(await app.sendQuery(USER)).toMatchObject({ by: 'yoga', text: expect.stringContaining('uno') });
  await app.sendQuery(USER);
  expect(await app.sendQuery(USER)).toMatchObject({ by: 'front', text: expect.stringContaining('uno') });
});

test('does not send old bytes for an entry that another request has rebuilt', async () => {
  const app = await deployFront();
  await app.warmFront(USER);
  await app.other.fetchData(RENAME);
  await app.server.fetchData(USER);
  expect((await app.sendQuery(USER)).text).toContain('uno');
});

test.for([
  ['a placeholder', '{ user(id: 1) { name isMe } }', {}],
  ['an uncached field', '{ user(id: 1) { name } visits }', {}],
  ['a PRIVATE field', '{ me { name } }', { headers: { user: '1' } }],
  ['a mutation', RENAME, {}],
  ['a stream', USER, { headers: { accept: 'text/event-stream' } }],
  ['a revalidation', USER, { method: 'GET', headers: { 'if-none-match': '"other"' } }],
  ['a long request', `${USER} #${'-'.repeat(40_000)}`, {}],
] as const)('leaves %s to Yoga', async ([, query, requestOptions]) => {
  const app = await deployFront({}, {}, () => true);
  await app.warmFront(query, requestOptions);
  expect(await app.sendQuery(query, requestOptions)).toMatchObject({ status: 200, by: 'yoga' });
});

test.for([
  ['refuses', isGuest],
  ['throws for', (request: IncomingMessage) => isGuest(request) || JSON.parse('?')],
  ['answers with a promise for', (request: IncomingMessage) => isGuest(request) || Promise.resolve(false)],
] as const)('leaves to Yoga a request that `allow` %s', async ([, allow]) => {
  const app = await deployFront({}, {}, allow);
  await app.warmFront(USER);
  expect([
    (await app.sendQuery(USER)).by,
    (await app.sendQuery(USER, { headers: { user: '1' } })).by,
  ]).toEqual(['front', 'yoga']);
});

test('gives each origin its own CORS headers', async () => {
  const app = await deployFront();
  const createOriginOptions = (origin: string) => ({ headers: { origin } });
  for (const origin of ['http://a.test', 'http://b.test'])
    await app.warmFront(USER, createOriginOptions(origin));
  for (const origin of ['http://a.test', 'http://b.test']) {
    expect(await app.sendQuery(USER, createOriginOptions(origin))).toMatchObject({
      by: 'front',
      headers: { 'access-control-allow-origin': origin },
    });
  }
});

test("repeats a plugin's constant header, but not one that changes, and stores nothing with a cookie", async () => {
  let count = 0;
  const plugin: Plugin = {
    onResponse({ request, response }) {
      response.headers.set('x-frame-options', 'DENY');
      response.headers.set('x-request-id', `${count++}`);
      if (request.method === 'GET') response.headers.set('set-cookie', 'seen=1');
    },
  };
  const app = await deployFront({ before: [plugin] });
  await app.warmFront(USER);
  const { by, headers } = await app.sendQuery(USER);
  expect([by, headers['x-frame-options'], headers['x-request-id']]).toEqual(['front', 'DENY', undefined]);
  await app.warmFront(USER, { method: 'GET' });
  expect((await app.sendQuery(USER, { method: 'GET' })).by).toBe('yoga');
});

test('promises no max-age beyond the life of its entries, and none to a request with a cookie', async () => {
  const wait = freezeClock();
  const app = await deployFront({}, { http: { maxAge: 30 } });
  await app.warmFront(USER);
  expect(await app.sendQuery(USER)).toMatchObject({
    by: 'front',
    headers: { 'cache-control': 'public, max-age=30' },
  });
  expect((await app.sendQuery(USER, { headers: { cookie: 'a=b' } })).headers['cache-control']).toMatch(
    /^private/,
  );
  wait(40);
  expect((await app.sendQuery(USER)).headers['cache-control']).toMatch(/^public, max-age=(1\d|20)$/);
});

test('lets an entry expire', async () => {
  const wait = freezeClock();
  const app = await deployFront();
  await app.warmFront(USER);
  wait(61);
  expect((await app.sendQuery(USER)).by).toBe('yoga');
});

test('takes a body that arrives in pieces', async () => {
  const app = await deployFront();
  const body = JSON.stringify({ query: USER });
  const headers = { 'content-type': 'application/json', 'content-length': body.length };
  const response = await new Promise<IncomingMessage>((resolve) => {
    const request = send(app.url, { method: 'POST', headers }, resolve);
    request.write(
      body.slice(0, 9),
      () => void app.server.fetchData(USER).then(() => request.end(body.slice(9))),
    );
  });
  expect((await response.toArray()).join('')).toBe('{"data":{"user":{"name":"one"}}}');
});

describe('with a shop for each request', () => {
  const databases = { north: { name: 'north' }, south: { name: 'south' } };
  const storage = new AsyncLocalStorage<string>();

  async function deployShops({ context = (_) => ({}), services = [], plugins = [], vary }: any = {}) {
    const larder = createTestLarder(redis.createOptions());
    const createContext = vi.fn(context);
    const schema = createSchema<any>({
      typeDefs: 'type Query { name: String, current: String }',
      resolvers: {
        Query: {
          name: (_, __, shop) => (services.length > 0 ? shop.db.name : 'any'),
          current: () => storage.getStore(),
        },
      },
    });
    const cache = useLarder(larder, { services, policies: { 'Query.name': { ttl: 60 } } });
    const yoga = createYoga({ schema, context: createContext, plugins: [cache, ...plugins] });
    const listener = front(larder, yoga, { allow: isGuest });
    const { server, url } = await startHttpServer(((request, response) => {
      if (vary) response.setHeader('vary', vary);
      storage.run(request.headers.shop, listener, request, response);
    }) as never);

    /** Sends the request four times, and reports the last response. */
    async function queryName(headers: Record<string, string>) {
      const responses = [];
      for (let count = 0; count < 4; count++) {
        createContext.mockClear();
        const [response] = await once(send(`${url}?query={name}`, { headers }).end(), 'response');
        const { name } = JSON.parse((await response.toArray()).join('')).data;
        responses.push(`${name} by ${createContext.mock.calls.length > 0 ? 'yoga' : 'front'}`);
      }
      return [responses[0], responses.at(-1)];
    }
    return { server, url, queryName };
  }
  const createVaryPlugin = (vary: string): Plugin => ({
    onResponse: ({ response }) => response.headers.set('vary', vary),
  });

  test.for([
    ['`Host`', 'host', {}],
    ["a plugin's `Vary`", 'shop', { plugins: [createVaryPlugin('Origin,  Shop')] }],
    ["middleware's `Vary`", 'shop', { vary: ['Accept', 'Shop'] }],
  ] as const)('keeps a response for each value of %s', async ([, header, options]) => {
    const { queryName } = await deployShops(options);
    for (const shop of ['north', 'south'])
      expect(await queryName({ [header]: shop })).toEqual(['any by yoga', 'any by front']);
    expect(await queryName({ [header]: 'north' })).toEqual(['any by front', 'any by front']);
  });

  test('leaves a response with `Vary: *` to Yoga', async () => {
    const { queryName } = await deployShops({ plugins: [createVaryPlugin('*')] });
    expect(await queryName({})).toEqual(['any by yoga', 'any by yoga']);
  });

  test('leaves to Yoga an entry that used one of several services', async () => {
    const { queryName } = await deployShops({
      context: ({ request }) => ({ db: databases[request.headers.get('shop')] }),
      services: Object.values(databases),
    });
    for (const shop of ['north', 'south'])
      expect(await queryName({ shop })).toEqual([`${shop} by yoga`, `${shop} by yoga`]);
  });

  test('answers from an entry that used the only service', async () => {
    const db = databases.north;
    const { queryName } = await deployShops({ context: () => ({ db }), services: [db] });
    expect(await queryName({})).toEqual(['north by yoga', 'north by front']);
  });

  test("keeps middleware's async context when the body arrives after the headers", async () => {
    const { server, url } = await deployShops();
    const body = JSON.stringify({ query: '{ current }' });
    const headers = { shop: 'north', 'content-type': 'application/json', 'content-length': body.length };
    const request = send(url, { method: 'POST', headers });
    request.flushHeaders();
    await once(server, 'request');
    const [response] = await once(request.end(body), 'response');
    expect((await response.toArray()).join('')).toBe('{"data":{"current":"north"}}');
  });
});

test("forwards a body to a Yoga that uses Node's own Request", async () => {
  const app = await deployFront({
    yoga: { fetchAPI: { Request, Response, Headers, ReadableStream, TransformStream } },
  });
  expect((await app.sendQuery(USER)).text).toBe('{"data":{"user":{"name":"one"}}}');
});

test('forwards a long body in a form whose keys Yoga can list quickly', async () => {
  const onRequest = vi.fn();
  const app = await deployFront({ before: [{ onRequest }] });
  expect((await app.sendQuery(`${USER} #${'é'.repeat(15_000)}`)).text).toContain('one');
  expect(Object.keys(onRequest.mock.calls[0][0].serverContext.req.body).length).toBeLessThan(100);
});

test('stops answering from a schema that has been replaced', async () => {
  let replace!: (schema: unknown) => void;
  const app = await deployFront({
    before: [{ onPluginInit: ({ setSchema }) => void (replace ??= setSchema) }],
  });
  await app.warmFront(USER);
  replace(createSchema({ typeDefs: 'type User { name: ID } type Query { user(id: ID): User }' }));
  expect((await app.sendQuery(USER)).text).toBe('{"data":{"user":null}}');
});

describe('refuses at start-up', () => {
  const schema = createSchema({ typeDefs: 'type Query { n: Int }' });
  const allow = () => true;

  test.for([
    ['`partition`', { partition: () => 'a' }, schema],
    ['`vary`', { vary: { locale: () => 'en' } }, schema],
    ['`enabled`', { enabled: () => true }, schema],
    ['a schema that is a function', {}, () => schema],
  ] as const)('a server that has %s', ([named, options, given]) => {
    const larder = createTestLarder();
    const yoga = createYoga({ schema: given, plugins: [useLarder(larder, options)] });
    expect(() => front(larder, yoga, { allow })).toThrow(`a server that has ${named}`);
  });

  test("another larder's server, and a missing `allow`", () => {
    const larder = createTestLarder();
    const yoga = createYoga({ schema, plugins: [useLarder(larder)] });
    expect(() => front(createTestLarder(), yoga, { allow })).toThrow('useLarder for the same `larder`');
    expect(() => front(larder, yoga, {} as never)).toThrow('front, allow');
  });
});
