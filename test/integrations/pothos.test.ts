import SchemaBuilder from '@pothos/core';
import RelayPlugin, { decodeGlobalID, encodeGlobalID, resolveArrayConnection } from '@pothos/plugin-relay';
import { one } from 'graphql-larder';
import { expect, test } from 'vitest';
import {
  createCachedServer,
  simulateIo,
  createUncachedServer,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';
import { trackHits } from '../yoga/fixture.ts';

const redis = setUpRedis();

interface User {
  id: string;
  name: string;
}

const createExtensions = (all: object) => ({ directives: all });
const cached = createExtensions({ cacheControl: { ttl: 60 } });

function setUp() {
  const rows = new Map(['1', '2'].map((id) => [id, { id, name: `user ${id}` }]));
  const reads: string[] = [];
  const select = (ids?: readonly unknown[]) => {
    reads.push(ids?.join() ?? 'all');
    return simulateIo(structuredClone([...rows.values()].filter(({ id }) => ids?.includes(id) ?? true)));
  };
  const save = (row: User) => (rows.set(row.id, row), simulateIo(row));

  function buildSchema() {
    // The scope-auth plugin, which another file imports, makes its options required for the compiler.
    const builder = new SchemaBuilder<{ Context: any }>({ plugins: [RelayPlugin] } as never);
    const user = builder.node(builder.objectRef<User>('User'), {
      extensions: cached,
      id: { resolve: ({ id }) => id },
      loadOne: (id, { loaders }) => loaders.user.load(id),
      fields: (t) => ({
        name: t.exposeString('name'),
        isMe: t.boolean({ resolve: ({ id }, _, { viewer }) => id === viewer?.id }),
      }),
    });
    const profile = builder.objectRef<User>('Profile').implement({
      fields: (t) => ({ id: t.exposeID('id'), name: t.exposeString('name') }),
    });
    builder.queryType({
      fields: (t) => ({
        user: t.field({
          type: user,
          args: { id: t.arg.globalID({ required: true }) },
          resolve: (_, { id }, { loaders }) => loaders.user.load(id.id),
        }),
        profile: t.field({
          type: profile,
          extensions: createExtensions({
            cacheControl: { ttl: 60 },
            cacheTag: { tags: ['Profile:{args.id}'] },
          }),
          args: { id: t.arg.id({ required: true }) },
          resolve: async (_, { id }) => (await select([id]))[0],
        }),
        users: t.connection({
          type: user,
          extensions: cached,
          resolve: async (_, args) => resolveArrayConnection({ args }, await select()),
        }),
      }),
    });
    builder.mutationType({
      extensions: createExtensions({ invalidates: {} }),
      fields: (t) => {
        const args = { id: t.arg.globalID({ required: true }), name: t.arg.string({ required: true }) };
        return {
          save: t.field({ type: user, args, resolve: (_, { id, name }) => save({ id: id.id, name }) }),
          saveProfile: t.field({
            type: profile,
            args,
            resolve: (_, { id, name }) => save({ id: id.id, name }),
          }),
          remove: t.boolean({
            args: { id: args.id },
            extensions: createExtensions({ invalidates: { tags: ['User:{args.id}'] } }),
            resolve: (_, { id }) => rows.delete(id.id),
          }),
        };
      },
    });
    return builder.toSchema();
  }

  const options = {
    ...redis.createOptions(),
    decodeId: decodeGlobalID,
    entityOf: { Profile: 'User' },
    loaders: { user: one({ type: 'User', ttl: 60, load: select }) },
  };
  const [a, b] = [1, 2].map(() => {
    const larder = createTestLarder(options);
    return { ...createCachedServer(larder, { schema: buildSchema() }), ...trackHits(larder) };
  });
  const load = async (id: string) => rows.get(id) ?? null;
  const uncached = createUncachedServer({
    schema: buildSchema(),
    context: () => ({ loaders: { user: { load } } }),
  });

  /** Compares both instances with the uncached server, and returns what they read from the origin. */
  async function expectSameAndListReads(query: string, user?: string) {
    const expected = await uncached.sendQuery(query, { user });
    expect(expected.errors).toBeUndefined();
    reads.length = 0;
    for (const server of [a!, a!, b!]) {
      expect((await server.sendQuery(query, { user })).text).toBe(expected.text);
      await server.waitForBackgroundWork();
    }
    return [...reads];
  }
  return { a: a!, b: b!, expectSameAndListReads };
}

const printGlobalId = (id: number) => JSON.stringify(encodeGlobalID('User', id));
const createUserQuery = (id: number) => `{ user(id: ${printGlobalId(id)}) { id name } }`;
const createSaveMutation = (id: number, field = 'save') =>
  `mutation { ${field}(id: ${printGlobalId(id)}, name: "new") { name } }`;

test('hints in extensions cache a field, and a mutation drops only the entity that it returns', async () => {
  const { a, b, expectSameAndListReads } = setUp();
  expect([
    await expectSameAndListReads(createUserQuery(1)),
    await expectSameAndListReads(createUserQuery(2)),
  ]).toEqual([['1'], ['2']]);
  expect(b.hits).toEqual(['Query.user', 'Query.user']);
  await a.fetchData(createSaveMutation(1));
  expect([
    await expectSameAndListReads(createUserQuery(1)),
    await expectSameAndListReads(createUserQuery(2)),
  ]).toEqual([['1'], []]);
});

test('a global id in a tag names the row', async () => {
  const { a, expectSameAndListReads } = setUp();
  await expectSameAndListReads(createUserQuery(1));
  await expectSameAndListReads(createUserQuery(2));
  await a.fetchData(`mutation { remove(id: ${printGlobalId(1)}) }`);
  expect([
    await expectSameAndListReads(createUserQuery(1)),
    await expectSameAndListReads(createUserQuery(2)),
  ]).toEqual([['1'], []]);
});

test('a connection is cached page by page, with placeholders, and notices a new node', async () => {
  const { a, expectSameAndListReads } = setUp();
  const createPageQuery = (args: string) =>
    `{ users(${args}) { edges { cursor node { id name isMe } } pageInfo { hasNextPage } } }`;
  expect(await expectSameAndListReads(createPageQuery('first: 1'), '1')).toEqual(['all']);
  expect(await expectSameAndListReads(createPageQuery('first: 2'), '1')).toEqual(['all']);
  expect(await expectSameAndListReads(createPageQuery('first: 2'), '2')).toEqual([]);
  await a.fetchData(createSaveMutation(3));
  expect(await expectSameAndListReads(createPageQuery('first: 2'), '2')).toEqual(['all']);
});

test('node and nodes answer from rows', async () => {
  const { a, expectSameAndListReads } = setUp();
  const query = `{
    node(id: ${printGlobalId(1)}) { __typename ... on User { name } }
    nodes(ids: [${printGlobalId(1)}, ${printGlobalId(9)}]) { id }
  }`;
  expect((await expectSameAndListReads(query)).join().split(',').sort()).toEqual(['1', '9']);
  await a.fetchData(createSaveMutation(1));
  await a.fetchData(createSaveMutation(9));
  expect((await expectSameAndListReads(query)).join().split(',').sort()).toEqual(['1', '9']);
});

test.for(['save', 'saveProfile'])('%s invalidates both types over the entity', async (field) => {
  const { a, expectSameAndListReads } = setUp();
  const queries = [createUserQuery(1), '{ profile(id: 1) { name } }', '{ profile(id: 2) { name } }'];
  for (const query of queries) await expectSameAndListReads(query);
  await a.fetchData(createSaveMutation(1, field));
  const reads = [];
  for (const query of queries) reads.push(await expectSameAndListReads(query));
  expect(reads).toEqual([['1'], ['1'], []]);
});
