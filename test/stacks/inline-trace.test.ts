import { useApolloInlineTrace } from '@graphql-yoga/plugin-apollo-inline-trace';
import { defaultFieldResolver } from 'graphql';
import { useLarder } from 'graphql-larder';
import { createYoga } from 'graphql-yoga';
import { expect, test } from 'vitest';
import { createBlog, BLOG_TYPE_DEFS } from '../graphql/deployment.ts';
import { createCachedServer, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

const PAGE = '{ user(id: 1) { name role } }';
const ADA = { user: { name: 'Ada', role: 'admin' } };
const headers = { 'apollo-federation-include-trace': 'ftv1' };

function startServer(after: object[] = []) {
  const executed: string[] = [];
  const larder = createTestLarder({ ...redis.createOptions(), loaders: createBlog().loaders });
  const user = (_: any, { id }: any, { loaders }: any) => (executed.push('user'), loaders.user.load(id));
  const broken = () => Promise.reject(new Error('It broke.'));
  const typeDefs = `${BLOG_TYPE_DEFS} type Query { user(id: ID!): User @cacheControl(ttl: 60), broken: Int @cacheControl(ttl: 60) }`;
  const app = { typeDefs, resolvers: { Query: { user, broken } }, after };
  return { ...createCachedServer(larder, app, { inlineTrace: useApolloInlineTrace() }), larder, executed };
}

/** A trace is a protocol buffer, in which names and messages appear as text. */
const decodeTrace = ({ extensions }: any) => Buffer.from(extensions.ftv1, 'base64').toString();

test('a request without the trace header hits', async () => {
  const { sendQuery, larder, executed } = startServer();
  await sendQuery(PAGE);
  expect((await sendQuery(PAGE)).text).toBe(JSON.stringify({ data: ADA }));
  expect(executed).toEqual(['user']);
  expect(larder.stats().lookups.rendered.memory).toBe(1);
  expect(larder.warnings).toEqual([]);
});

test('a request with the trace header gets every field and error in it, on a warm cache too', async () => {
  const { sendQuery } = startServer();
  await sendQuery(PAGE);
  const traced = await sendQuery(PAGE, { headers });
  expect(traced.data).toEqual(ADA);
  expect(decodeTrace(traced)).toMatch(/user.*name.*role/s);
  expect(decodeTrace(await sendQuery('{ broken }', { headers }))).toContain('It broke.');
  expect((await sendQuery(PAGE)).extensions).toBeUndefined();
});

const guard = {
  onSchemaChange({ schema }: any) {
    const field = schema.getType('User').getFields().role;
    const resolve = field.resolve ?? defaultFieldResolver;
    field.resolve = (...args: any[]) => (args[2].viewer ? resolve(...args) : null);
  },
};
const addOnInit = (plugin: object) => ({ onPluginInit: ({ addPlugin }: any) => addPlugin(plugin) });

test.for([
  ['before', guard],
  ['between ours and', addOnInit(guard)],
  ['after', addOnInit(addOnInit(addOnInit(addOnInit(guard))))],
] as const)("a guard that wraps resolvers %s the tracer's is not skipped", async ([, plugin]) => {
  const { fetchData } = startServer([plugin]);
  for (const user of [1, undefined, 1, undefined]) {
    expect((await fetchData(PAGE, { user })).user.role).toBe(user ? 'admin' : null);
  }
});

test('the tracer is refused if it is also in `plugins`, or was not called', () => {
  const inlineTrace = useApolloInlineTrace();
  const plugins = [inlineTrace, useLarder(createTestLarder(), { inlineTrace })];
  expect(() => createYoga({ plugins })).toThrow(/inlineTrace.*must not also be in `plugins`/);
  expect(() => useLarder(createTestLarder(), { inlineTrace: useApolloInlineTrace })).toThrow(/inlineTrace/);
});
