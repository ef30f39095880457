import { readFile } from 'node:fs/promises';
import { parse, print } from 'graphql';
import { larderTypeDefs, one } from 'graphql-larder';
import type { LarderOptions } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { createCachedServer, createTestLarder } from '../support/harness.ts';

const TYPES = 'type User { id: ID } input Edit { id: ID }';

function startServer(typeDefs: string, options: object = {}, larderOptions: LarderOptions = {}) {
  const larder = createTestLarder(larderOptions);
  return { larder, ...createCachedServer(larder, { typeDefs: `${TYPES} ${typeDefs}` }, options) };
}

const matchConfigError = (message: RegExp) =>
  expect.objectContaining({ code: 'LARDER_CONFIG', message: expect.stringMatching(message) });
const QUERY = 'type Query { user(id: ID): User }';

test('schema/larder.graphql and larderTypeDefs agree', async () => {
  const file = await readFile(new URL('../../schema/larder.graphql', import.meta.url), 'utf8');
  expect(print(parse(file))).toBe(print(parse(larderTypeDefs)));
});

describe('start-up rejects, with the location and the fix,', () => {
  test.for([
    [
      '@cacheControl(ttl: -1)',
      /^Query\.it, ttl: must be an integer number of seconds from 0 to \d+; received -1/,
    ],
    [
      '@cacheControl(ttl: 1.5)',
      /^Query\.it, ttl: must be an integer number of seconds from 0 to 2147483647; received 1\.5/,
    ],
    [
      '@cacheControl(ttl: "60")',
      /^Query\.it, ttl: must be an integer number of seconds from 0 to 2147483647; received "60"/,
    ],
    ['@cacheControl(ttl: 5, staleIfError: -1)', /^Query\.it, staleIfError: /],
    ['@cacheControl(ttl: 5, maxAge: 6)', /^Query\.it: ttl \(5\) and maxAge \(6\) are synonyms/],
    ['@cacheControl(scope: SECRET)', /^Query\.it: scope must be PUBLIC or PRIVATE; received "SECRET"/],
    ['@cacheControl(ttl: 5, vary: ["locale"])', /^Query\.it: .*"locale", but options\.vary has no function/],
    ['@cacheTag(tags: ["Usr:{args.id}"])', /^Query\.it: the schema has no type "Usr"\. Correct the name/],
    ['@cacheTag(tags: ["User:{args.idd}"])', /^Query\.it: .*"idd", which is not among: id, edit/],
    ['@cacheTag(tags: ["User:{args.edit.idd}"])', /^Query\.it: .*"idd", which is not among: id\./],
    ['@cacheTag(tags: ["User:{args.id.id}"])', /^Query\.it: .*"id", which is a scalar/],
    ['@cacheTag(tags: ["User:{args.edit}"])', /^Query\.it: .*Name one of its fields/],
    ['@cacheTag(tags: ["User:{arg.id}"])', /^Query\.it: .*args, parent or result/],
    ['@cacheTag(tags: ["User:{args.id"])', /^Query\.it: .*unmatched brace/],
    ['@cacheTag(tags: ["User:{parent.id}"])', /^Query\.it: .*a root field has none/],
    ['@cacheTag(tags: ["User:{result}"])', /^Query\.it: .*as in \{result\.id\}/],
    ['@cacheTag(tags: [""])', /^Query\.it: .*non-empty strings/],
    ['@invalidates(tags: ["User"])', /^Query\.it: .*Did you mean @cacheTag\?/],
  ] as const)('%s', ([directive, message]) => {
    expect(() => startServer(`type Query { it(id: ID, edit: Edit): User ${directive} }`)).toThrow(
      matchConfigError(message),
    );
  });

  test('PRIVATE with no `session`', () => {
    const typeDefs = 'type Query { me: User @cacheControl(ttl: 5, scope: PRIVATE) }';
    expect(() => startServer(typeDefs, { session: undefined })).toThrow(
      matchConfigError(/^Query\.me: .*requires options\.session/),
    );
  });

  test.for<[object, RegExp]>([
    [{ sesion: () => 1 }, /^(use|with)Larder: unknown option "sesion"; expected one of: session/],
    [{ session: 'id' }, /^session: must be a function/],
    [{ enabled: false }, /^enabled: must be a function/],
    [{ explain: 'yes' }, /^explain: /],
    [{ vary: { locale: 'en' } }, /^vary\.locale: must be a function/],
    [{ vary: [() => 'en'] }, /Larder: options\.vary must be an object; received (array|function)/],
    [{ vary: () => 'en' }, /Larder: options\.vary must be an object; received (array|function)/],
    [{ services: {} }, /Larder: options\.services must be an array; received object/],
    [{ services: ['db'] }, /options\.services\[0\] .*names go in options\.ignore.*received "db"/],
    [{ services: [undefined] }, /options\.services\[0\] .*received undefined/],
    [{ ignore: [console] }, /options\.ignore\[0\] .*objects go in options\.services/],
    [{ policies: { Usr: { ttl: 5 } } }, /^Usr: the schema has no object/],
    [{ policies: { 'Query.usr': { ttl: 5 } } }, /^Query\.usr: Query has no field "usr"/],
    [{ policies: { 'Query.user': { tll: 5 } } }, /^Query\.user: unknown option "tll"/],
    [
      { policies: { 'Query.user': 60 } },
      /options\.policies\["Query\.user"\] must be an object, such as \{ ttl: 60 \}; received 60/,
    ],
    [{ policies: { User: { tags: ['a'] } } }, /^User: .*\(Type\.field\)/],
    [
      { policies: { Query: { ttl: -1 } } },
      /^Query, ttl: must be an integer number of seconds from 0 to 2147483647; received -1/,
    ],
    [{ invalidations: { 'Mutation.gone': ['User'] } }, /^Mutation\.gone: the schema has no/],
  ])('the options %o', ([options, message]) => {
    expect(() => startServer(QUERY, options)).toThrow(matchConfigError(message));
  });

  test('a loader or an alias of an unknown type', () => {
    const loaders = { user: one({ type: 'Usr', ttl: 5, load: () => [] }) };
    expect(() => startServer(QUERY, {}, { loaders })).toThrow(
      matchConfigError(/^loader "user": the schema has no type "Usr"/),
    );
    expect(() => startServer(QUERY, {}, { entityOf: { Me: 'User' } })).toThrow(
      matchConfigError(/^entityOf: .*"Me"/),
    );
  });

  test('every mistake at once', () => {
    const typeDefs = 'type Query { a: Int @cacheControl(ttl: -1), b: Int @cacheTag(tags: ["{x}"]) }';
    expect(() => startServer(typeDefs)).toThrow(matchConfigError(/^Query\.a.*\nQuery\.b/));
  });
});

test('a scope with no ttl is allowed, and reported', () => {
  const { larder } = startServer('type Query { me: User @cacheControl(scope: PRIVATE) }');
  expect(larder.warnings).toEqual([expect.stringMatching(/no ttl, so they are not cached: Query\.me/)]);
});

test('a context that has its own `loaders` is refused', async () => {
  const server = createCachedServer(createTestLarder(), {
    typeDefs: TYPES + QUERY,
    context: () => ({ loaders: {} }),
  });
  expect((await server.sendQuery('{ user { id } }')).errors![0].message).toMatch(
    /already has `loaders`.*Rename/,
  );
});

test.for([() => Promise.resolve(1), () => ({ id: 1 }), () => true])(
  'a session that would be the same for everyone is refused: %s',
  async (session) => {
    const server = startServer('type Query { me: User @cacheControl(ttl: 5, scope: PRIVATE) }', { session });
    expect((await server.sendQuery('{ me { id } }')).errors![0].message).toMatch(
      /^session: must be a string/,
    );
  },
);

describe('what would quietly go stale is warned of:', () => {
  const MUTATION = 'type Mutation { follow(id: ID): User @invalidates }';
  const follow = one({ type: 'Follow', ttl: 60, load: () => [] });

  test('a table that a loader reads and no mutation invalidates', () => {
    const options = { loaders: { follow }, idFields: { Follow: 'userId' } };
    expect(startServer(QUERY + MUTATION, {}, options).larder.warnings).toEqual([
      expect.stringMatching(/loader "follow" reads Follow, which no mutation invalidates/),
    ]);
    const declared = { invalidations: { 'Mutation.follow': ['Follow'] } };
    expect(startServer(QUERY + MUTATION, declared, options).larder.warnings).toEqual([]);
  });

  test('a misspelt type in `invalidate` or `remember`', async () => {
    const { larder } = startServer(QUERY);
    await larder.invalidate({ type: 'Usr', id: 1 }, 'Usr:2', 'User:1', 'home');
    await larder.remember('key', { ttl: 1, tags: ['Uzer:1', 'User', 'home'] }, () => 1);
    expect(larder.warnings).toEqual([
      expect.stringMatching(/invalidate names the type "Usr"/),
      expect.stringMatching(/remember names the type "Uzer"/),
    ]);
  });

  test("a loader's rows served as another type, without `entityOf`", async () => {
    const loaders = { user: one({ type: 'User', ttl: 60, load: (ids) => ids.map((id) => ({ id })) }) };
    const app = {
      typeDefs: `${TYPES} type Profile { id: ID } type Query { profile(id: ID): Profile @cacheControl(ttl: 60) }`,
      resolvers: {
        Query: { profile: (_: unknown, { id }: any, context: any) => context.loaders.user.load(id) },
      },
    };
    const larders = [
      createTestLarder({ loaders }),
      createTestLarder({ loaders, entityOf: { Profile: 'User' } }),
    ];
    for (const larder of larders)
      await createCachedServer(larder, app).fetchData('{ profile(id: 1) { id } }');
    expect(larders.map(({ warnings }) => warnings)).toEqual([
      [expect.stringContaining("entityOf: { Profile: 'User' }")],
      [],
    ]);
  });
});
