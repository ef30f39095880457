import { makeExecutableSchema } from '@graphql-tools/schema';
import { GraphQLError } from 'graphql';
import { describe, expect, test, vi } from 'vitest';
import { createLatch, simulateIo } from '../support/harness.ts';
import { setUpApps, RENAME, USER } from './app.ts';

const createApp = setUpApps();

const ADMIN = { user: 'admin' };
const createPlugin = (listener: object) => ({ requestDidStart: async () => listener });
const createFieldHookPlugin = (willResolveField: (call: any) => unknown) =>
  createPlugin({
    executionDidStart: async () => ({ willResolveField: (call: any) => void willResolveField(call) }),
  });

function requireAdmin({ contextValue }: any) {
  if (contextValue.viewer !== 'admin')
    throw new GraphQLError('Sign in.', { extensions: { http: { status: 401 } } });
}

/** Serves one configuration with the cache and without it. Each user sends `query` twice, and must get the same bytes. */
async function expectSameAsUncached(config: object, query = USER) {
  const app = createApp();
  const [cached, uncached] = [await app.cached(config), await app.plain(config)];
  const responses = [];
  for (const headers of [ADMIN, ADMIN, {}, {}]) {
    responses.push(await cached.sendQuery(query, headers));
    expect(responses.at(-1)).toEqual(await uncached.sendQuery(query, headers));
  }
  return { ...cached, admin: responses[1]!, guest: responses[3]! };
}

describe('a guard', () => {
  test.for(['didResolveOperation', 'executionDidStart'])('in %s denies what would be a hit', async (hook) => {
    const { hits, guest } = await expectSameAsUncached({
      plugins: [createPlugin({ [hook]: async (context: any) => requireAdmin(context) })],
    });
    expect([hits, guest.body.data]).toEqual([['Query.user'], undefined]);
  });

  test('in responseForOperation responds in place of a hit', async () => {
    const denial = { http: { status: 403 }, body: { kind: 'single', singleResult: { data: null } } };
    const responseForOperation = async ({ contextValue }: any) => (contextValue.viewer ? null : denial);
    const { hits, guest } = await expectSameAsUncached({ plugins: [createPlugin({ responseForOperation })] });
    expect([hits, guest.status]).toEqual([['Query.user'], 403]);
  });

  test('in willResolveField sees every field of every request, and the cache warns that it is bypassed', async () => {
    const plugins = [createFieldHookPlugin((call) => call.info.fieldName === 'role' && requireAdmin(call))];
    const { guest, admin, larder } = await expectSameAsUncached({ plugins });
    expect([admin.body.data.user.role, guest.body.data.user.role]).toEqual(['admin', null]);
    expect(larder.warnings).toEqual([expect.stringContaining('willResolveField')]);
    expect(larder.stats().lookups.row.memory).toBeGreaterThan(0);
  });

  test("in willResolveField may edit a field's arguments", async () => {
    const plugins = [
      createFieldHookPlugin(({ args, contextValue }) => void (args.id = contextValue.viewer ? args.id : 2)),
    ];
    const { guest, admin } = await expectSameAsUncached({ plugins });
    expect([admin.body.data.user.name, guest.body.data.user.name]).toEqual(['Ada', 'Bo']);
  });

  test('that hooks only some requests, and was added late, guards those and leaves the others cached', async () => {
    const { server, hits } = createApp().create();
    const executionDidStart = async ({ contextValue }: any) =>
      contextValue.viewer ? undefined : { willResolveField: requireAdmin };
    server.addPlugin(createPlugin({ executionDidStart }));
    const executeQuery = async (query: string, viewer?: string) =>
      ((await server.executeOperation({ query }, { contextValue: { viewer } })).body as any).singleResult
        .data;
    for (const query of [USER, '{ user(id: 2) { id } }']) {
      for (const _ of ['miss', 'hit']) expect((await executeQuery(query, 'admin')).user).not.toBeNull();
      expect(await executeQuery(query)).toEqual({ user: null });
    }
    expect(hits).toEqual(['Query.user', 'Query.user']);
  });

  test('that wraps resolvers as the server starts runs on every request', async () => {
    const serverWillStart = async ({ schema }: any) => {
      const field = schema.getQueryType().getFields().user;
      const { resolve } = field;
      field.resolve = (parent: any, args: any, context: any, info: any) =>
        resolve(parent, context.viewer ? args : { id: 2 }, context, info);
    };
    const { guest, larder } = await expectSameAsUncached({ plugins: [{ serverWillStart }] });
    expect(guest.body.data.user.name).toBe('Bo');
    expect(larder.warnings).toEqual([expect.stringContaining('Wrap them before')]);
  });

  test('in `fieldResolver` still applies after a request with hooks has run', async () => {
    const executionDidStart = async ({ contextValue }: any) =>
      contextValue.viewer ? { willResolveField() {} } : undefined;
    const fieldResolver = (parent: any, _: any, context: any, { fieldName }: any) =>
      fieldName === 'motto' ? `For ${context.viewer}` : context.viewer && parent[fieldName];
    const config = { fieldResolver, plugins: [createPlugin({ executionDidStart })] };
    expect((await expectSameAsUncached(config)).guest.body.data.user.name).toBeNull();
    expect((await expectSameAsUncached(config, '{ motto }')).guest.body.data.motto).toBe('For undefined');
  });
});

describe('willSendResponse', () => {
  test.for<[string, (result: any) => unknown]>([
    ['edits a nested field', ({ data }) => (data.user.role = null)],
    ['replaces a root field', ({ data }) => (data.user = null)],
    ['deletes a root field', ({ data }) => delete data.user],
    ['deletes one and puts it back', ({ data }) => delete data.user && (data.user = null)],
    ['adds a root field', ({ data }) => (data.more = 1)],
    ['replaces the data with a clone', (result) => (result.data = { copy: structuredClone(result.data) })],
    ['adds extensions', (result) => (result.extensions = { cost: 1 })],
    ['adds errors', (result) => (result.errors = [{ message: 'Mind.' }])],
  ])('that %s takes effect on a hit, and does not modify the entry', async ([, edit]) => {
    const willSendResponse = async ({ contextValue, response }: any) => {
      if (contextValue.viewer) edit((await simulateIo(response)).body.singleResult);
    };
    const { hits, larder, admin, guest } = await expectSameAsUncached({
      plugins: [createPlugin({ willSendResponse })],
    });
    expect([hits.length, larder.warnings]).toEqual([3, []]);
    expect(admin.text).not.toBe(guest.text);
  });

  test("may commit a mutation's transaction, and the changes are logged after that", async () => {
    const app = createApp();
    const commit = createLatch();
    const willSendResponse = async ({ operation }: any) => {
      if (operation.operation === 'mutation')
        await commit.wait().then(() => app.users.put({ id: 1, name: 'Eve' }));
    };
    const uncommitted = async () => ({ write: (row: object) => row });
    const writer = await app.cached({ plugins: [createPlugin({ willSendResponse })] }, {}, uncommitted);
    const reader = await app.cached();
    const mutation = writer.sendQuery(RENAME);
    await commit.reached;
    for (const _ of ['miss', 'hit']) await reader.sendQuery(USER);
    expect(reader.hits).toHaveLength(1);
    commit.open();
    await mutation;
    expect((await reader.sendQuery(USER)).body.data.user.name).toBe('Eve');
  });
});

test("an error in a hit's uncacheable field reaches didEncounterErrors and formatError", async () => {
  const didEncounterErrors = vi.fn(async (_: any) => {});
  const formatError = ({ path }: any, error: any) => ({
    message: `Masked: ${error.originalError.message}`,
    path,
  });
  const config = { formatError, plugins: [createPlugin({ didEncounterErrors })] };
  const { guest, hits } = await expectSameAsUncached(config, '{ user(id: 1) { name secret } }');
  expect(guest.body.errors).toEqual([{ message: 'Masked: Not for undefined.', path: ['user', 'secret'] }]);
  expect(hits).not.toEqual([]);
  expect(didEncounterErrors).toHaveBeenCalledTimes(8);
});

test.for<[string, object, string]>([
  ['stringifyResult', { stringifyResult: (result: object) => JSON.stringify(result, null, 1) }, USER],
  ['rootValue', { rootValue: () => ({ motto: 'Fresh' }) }, '{ motto user(id: 1) { name } }'],
])('the option %s is applied', async ([, config, query]) => {
  expect((await expectSameAsUncached(config, query)).guest.text).toMatch(/\n "data"|Fresh/);
});

test('two servers may share a schema, though only one has a field hook', async () => {
  const app = createApp();
  const shared = { typeDefs: undefined, resolvers: undefined, schema: makeExecutableSchema(app.parts) };
  const [unguarded, guarded] = [
    await app.cached(shared),
    await app.cached({ ...shared, plugins: [createFieldHookPlugin(requireAdmin)] }),
  ];
  for (const _ of ['miss', 'hit']) {
    expect((await guarded.sendQuery(USER)).body.data.user).toBeNull();
    expect((await unguarded.sendQuery(USER)).body.data.user.name).toBe('Ada');
  }
  expect(unguarded.hits).toEqual(['Query.user']);
});
