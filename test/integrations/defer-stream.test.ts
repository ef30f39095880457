import { useDeferStream } from '@graphql-yoga/plugin-defer-stream';
import { describe, expect, test } from 'vitest';
import { createLatch, simulateIo, setUpRedis } from '../support/harness.ts';
import {
  createUserFixture,
  readEvents,
  sendPost,
  PLUGIN_POSITIONS,
  SSE,
  warmAndExpectHit,
} from '../yoga/fixture.ts';

const redis = setUpRedis();

const openStream = async ({ yoga }: { yoga: any }, query: string, headers = {}) =>
  readEvents(await sendPost(yoga, { query }, { ...SSE, ...headers }));

/** The data that a client has once every payload has come. How it is split among them depends on timing. */
async function assembleData(payloads: AsyncIterable<any>) {
  const paths = new Map<string, (string | number)[]>();
  let data: any;
  for await (const payload of payloads) {
    expect(payload.errors).toBeUndefined();
    data ??= payload.data;
    for (const { id, path } of payload.pending ?? []) paths.set(id, path);
    for (const part of payload.incremental ?? []) {
      const path =
        part.path?.slice(0, part.items ? -1 : undefined) ?? paths.get(part.id)!.concat(part.subPath ?? []);
      const target = path.reduce((value: any, key: string) => value[key], data);
      if (part.items) target.push(...part.items);
      else Object.assign(target, part.data);
    }
  }
  return data;
}

describe.for(PLUGIN_POSITIONS)('with incremental delivery listed %s the cache', (position) => {
  const createApp = (overrides = {}) => ({ [position]: [useDeferStream()], ...overrides });

  test.for([
    ['{ user(id: 1) { id ... @defer { name isMe } } }', '1'],
    ['{ __typename ... @defer { users { name isMe } } }', 'all'],
    ['{ users { id ...rest @defer } } fragment rest on User { name isMe }', 'all'],
  ] as const)('%s is answered from values and rows', async ([query, read]) => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const uncached = userFixture.createUncachedServer(createApp());
    const expected = [];
    for (const user of ['1', '2'])
      expected.push(await assembleData(await openStream(uncached, query, { user })));
    userFixture.db.reads.length = 0;

    for (const server of [
      userFixture.createCachedServer(store, createApp()),
      userFixture.createCachedServer(store, createApp()),
    ]) {
      for (const [i, user] of ['1', '2'].entries()) {
        expect(await assembleData(await openStream(server, query, { user }))).toEqual(expected[i]);
      }
      await server.waitForBackgroundWork();
    }
    expect(userFixture.db.reads).toEqual([read]);
  });

  function createNotesServer() {
    const executed: string[] = [];
    const note = () => ({ id: 1, title: 'One' });
    const setup = createApp({
      typeDefs: `type Note {
          id: ID
          title: String
          shout: String @cacheControl(ttl: 600)
          size: Int @cacheControl(ttl: 600)
        }
        extend type Query {
          note: Note
          notes: [Note]
          last(of: [Int]): Int @cacheControl(ttl: 600)
          first(of: [Int]): Int
        }`,
      resolvers: {
        Query: {
          note: () => simulateIo(note()),
          notes: () => simulateIo([note(), note()]),
          last: (_, { of }) => of.reverse()[0],
          first: (_, { of }) => of[0],
        },
        Note: {
          shout: (note) => (note.title = note.title.toUpperCase()),
          size: ({ title }) => (executed.push('size'), simulateIo(title.length)),
        },
      },
    });
    return { executed, server: createUserFixture().createCachedServer(redis.createOptions(), setup) };
  }

  const shouted = { shout: 'ONE', title: 'ONE' };

  test.for([
    ['{ note { shout title ... @defer { id } } }', { note: { ...shouted, id: '1' } }],
    ['{ note { id ... @defer { shout title } } }', { note: { ...shouted, id: '1' } }],
    ['{ __typename ... @defer { note { shout title } } }', { __typename: 'Query', note: shouted }],
    [
      '{ note { id ...a @defer } } fragment a on Note { ...b } fragment b on Note { shout title }',
      { note: { ...shouted, id: '1' } },
    ],
    ['{ notes @stream { shout title } }', { notes: [shouted, shouted] }],
    [
      'query ($of: [Int] = [1, 2]) { __typename ... @defer { last(of: $of) first(of: $of) } }',
      { __typename: 'Query', last: 2, first: 2 },
    ],
  ] as const)("in %s, a hinted resolver's edit reaches its siblings", async ([query, expected]) => {
    expect(await assembleData(await openStream(createNotesServer().server, query))).toEqual(expected);
  });

  test('a nested field of the first payload has a resolver result entry', async () => {
    const { server, executed } = createNotesServer();
    for (let i = 0; i < 2; i++) {
      const payloads = await openStream(server, '{ note { size ... @defer { id } } }');
      expect(await assembleData(payloads)).toEqual({ note: { size: 3, id: '1' } });
    }
    expect(executed).toEqual(['size']);
  });

  test('a streamed list sends its first items before its last is known', async () => {
    const last = createLatch();
    const feed = async function* () {
      yield { id: '1' };
      await last.wait();
      yield { id: '2' };
    };
    const server = createUserFixture().createCachedServer(
      redis.createOptions(),
      createApp({ typeDefs: 'extend type Query { feed: [User] }', resolvers: { Query: { feed } } }),
    );
    const query = '{ feed @stream(initialCount: 1) { id } }';
    const payloads = await openStream(server, query);
    expect((await payloads.next()).value.data).toEqual({ feed: [{ id: '1' }] });
    last.open();
    expect((await payloads.next()).value.incremental[0].items).toEqual([{ id: '2' }]);
    expect(await assembleData(await openStream(server, query))).toEqual({ feed: [{ id: '1' }, { id: '2' }] });
  });

  test('a mutation with a deferred payload has invalidated by its first part', async () => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const rest = createLatch();
    const slow = {
      typeDefs: 'extend type User { slow: Int }',
      resolvers: { User: { slow: () => rest.wait() } },
    };
    const [a, b] = [
      userFixture.createCachedServer(store, createApp(slow)),
      userFixture.createCachedServer(store, createApp(slow)),
    ];
    await warmAndExpectHit(b, '{ user(id: 1) { name } }');

    const payloads = await openStream(
      a,
      'mutation { rename(id: 1, name: "uno") { ... @defer { id name slow } } }',
    );
    expect((await payloads.next()).value).toMatchObject({ hasNext: true });
    expect(await b.fetchData('{ user(id: 1) { name } }')).toEqual({ user: { name: 'uno' } });
    rest.open();
    expect((await payloads.next()).value.incremental[0].data.name).toBe('uno');
  });

  test('a write under @defer has invalidated by the end of the response', async () => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const write = createLatch();
    const grouped = {
      typeDefs: 'type Edits { rename(id: ID!): User @invalidates } extend type Mutation { edits: Edits }',
      resolvers: {
        Mutation: { edits: () => simulateIo({}) },
        Edits: {
          rename: (_: unknown, { id }: any) => write.wait().then(() => userFixture.db.rename(id, 'uno')),
        },
      },
    };
    const [a, b] = [
      userFixture.createCachedServer(store, createApp(grouped)),
      userFixture.createCachedServer(store, createApp(grouped)),
    ];

    const response = openStream(a, 'mutation { edits { ... @defer { rename(id: 1) { name } } } }').then(
      assembleData,
    );
    await write.reached;
    expect(await warmAndExpectHit(b, '{ user(id: 1) { name } }')).toEqual({ user: { name: 'one' } });
    write.open();
    expect(await response).toEqual({ edits: { rename: { name: 'uno' } } });
    expect(await b.fetchData('{ user(id: 1) { name } }')).toEqual({ user: { name: 'uno' } });
  });
});
