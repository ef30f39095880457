import { ApolloServer } from '@apollo/server';
import { ApolloServerPluginCacheControl } from '@apollo/server/plugin/cacheControl';
import { ApolloServerPluginCacheControlDisabled } from '@apollo/server/plugin/disabled';
import { ApolloServerPluginInlineTrace } from '@apollo/server/plugin/inlineTrace';
import { withLarder } from 'graphql-larder/apollo';
import { expect, test, vi } from 'vitest';
import { createLatch, createTestLarder } from '../support/harness.ts';
import { setUpApps, RENAME, USER } from './app.ts';

const createApp = setUpApps();

const ADA = '{"data":{"user":{"name":"Ada","role":"admin"}}}';

test('a hit is sent without being parsed', async () => {
  const app = createApp();
  const { sendQuery } = await app.cached();
  await sendQuery(USER);
  const parse = vi.spyOn(JSON, 'parse');
  expect((await sendQuery(USER)).text).toBe(`${ADA}\n`);
  const parsed = parse.mock.calls.map(([text]) => text);
  parse.mockRestore();
  expect([app.calls, parsed.filter((text) => text.startsWith('{"user"'))]).toEqual([['user'], []]);
});

test('executeOperation gives plain objects, and its mutations reach other instances', async () => {
  const app = createApp();
  const [a, b] = [app.create(), app.create()];
  const sendQuery = async ({ server }: typeof a, query: string) =>
    ((await server.executeOperation({ query })).body as any).singleResult.data;
  await sendQuery(a, USER);
  expect(await sendQuery(a, USER)).toStrictEqual(JSON.parse(ADA).data);
  expect(a.hits).toHaveLength(1);
  await sendQuery(b, RENAME);
  expect((await sendQuery(a, USER)).user.name).toBe('Eve');
});

test('a batch is answered from the cache, and a mutation in one invalidates', async () => {
  const { sendQuery, hits } = await createApp().cached({ allowBatchedHttpRequests: true });
  await sendQuery(USER);
  expect((await sendQuery([{ query: USER }, { query: USER }])).text).toBe(`[${ADA}\n,${ADA}\n]`);
  expect(hits).toHaveLength(2);
  await sendQuery([{ query: '{ motto }' }, { query: RENAME }]);
  expect((await sendQuery(USER)).body.data.user.name).toBe('Eve');
});

test('a snapshot that the context function took before a mutation is not served after it', async () => {
  const app = createApp();
  const resolvers = { ...app.parts.resolvers, Query: { user: (_: any, __: any, c: any) => c.snapshot } };
  let pendingLatch: ReturnType<typeof createLatch> | undefined;
  const context = async () => {
    const [snapshot, wait] = [await app.users.get(1), pendingLatch];
    pendingLatch = undefined;
    await wait?.wait();
    return { snapshot };
  };
  const { sendQuery, hits } = await app.cached({ resolvers }, { ignore: ['snapshot'] }, context);
  for (const _ of ['first', 'miss', 'hit']) await sendQuery(USER);
  expect(hits).not.toEqual([]);
  const contextLatch = (pendingLatch = createLatch());
  const slowResponse = sendQuery(USER);
  await contextLatch.reached;
  await sendQuery(RENAME);
  await sendQuery('{ user(id: 1) { id } }');
  contextLatch.open();
  await slowResponse;
  expect((await sendQuery(USER)).body.data.user.name).toBe('Eve');
});

test('a request for an inline trace gets a whole one, and the others go on hitting', async () => {
  const app = createApp();
  const { sendQuery, hits, larder } = await app.cached({ plugins: [ApolloServerPluginInlineTrace()] });
  for (const _ of ['miss', 'hit']) {
    const { extensions } = (await sendQuery(USER, { 'apollo-federation-include-trace': 'ftv1' })).body;
    expect(Buffer.from(extensions.ftv1, 'base64').toString()).toMatch(/user.*name.*role/s);
    expect((await sendQuery(USER)).text).toBe(`${ADA}\n`);
  }
  expect([hits, app.calls.length, larder.warnings]).toEqual([['Query.user'], 3, []]);
});

test('`contextKey` leaves an app its own `loaders`', async () => {
  const app = createApp('cached');
  const { sendQuery } = await app.cached({}, { contextKey: 'cached' }, async () => ({ loaders: {} }));
  for (const _ of ['miss', 'hit']) expect((await sendQuery(USER)).text).toBe(`${ADA}\n`);
  expect(app.calls).toEqual(['user']);
});

test('warming fills the cache through `warmContext`, and runs no mutation', async () => {
  const app = createApp();
  const warmContext = vi.fn(() => ({}));
  const { sendQuery, hits, larder } = await app.cached({}, { warmContext });
  const report = await larder.warm({
    operations: [{ query: USER, headers: { Tenant: 'a' } }, { query: RENAME }],
  });
  expect(JSON.stringify(report)).toContain('Only a query can be warmed');
  expect(warmContext.mock.calls).toEqual([[{ tenant: 'a' }]]);
  expect([(await sendQuery(USER)).text, hits]).toEqual([`${ADA}\n`, ['Query.user']]);
});

test('warming without `warmContext` names that option', async () => {
  const { larder } = await createApp().cached();
  expect(JSON.stringify(await larder.warm({ operations: [{ query: USER }] }))).toContain('warmContext');
});

test('start-up rejects what cannot work, with the fix', () => {
  const { create } = createApp();
  expect(() => create({ gateway: {} })).toThrow(/subgraphs/);
  expect(() => create({ plugins: [ApolloServerPluginCacheControl()] })).toThrow(/defaultTtl/);
  expect(() => create({ plugins: [ApolloServerPluginCacheControlDisabled()] })).not.toThrow();
  expect(() => withLarder(createTestLarder() as never, {} as never)).toThrow(
    /must be the ApolloServer class; received object/,
  );
  expect(() => withLarder(ApolloServer, createTestLarder(), { sesion: 1 } as never)).toThrow(/sesion/);
});
