import { cacheControlFromInfo } from '@apollo/cache-control-types';
import { getNamedType } from 'graphql';
import { larderTypeDefs } from 'graphql-larder';
import type { PluginOptions } from 'graphql-larder';
import { createSchema } from 'graphql-yoga';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { createCachedServer, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();
beforeEach(() => void vi.useFakeTimers({ toFake: ['Date'] }));
afterEach(() => void vi.useRealTimers());

const SCOPE = 'enum CacheControlScope { PUBLIC PRIVATE }';
const APOLLO = `${SCOPE}
  directive @cacheControl(maxAge: Int, scope: CacheControlScope, inheritMaxAge: Boolean)
    on FIELD_DEFINITION | OBJECT | INTERFACE | UNION`;
const YOGA = `${SCOPE}
  directive @cacheControl(maxAge: Int, scope: CacheControlScope) on FIELD_DEFINITION | OBJECT`;

/** Every field named `item` or `inner` returns the number of its read, so a response shows its age. */
function createServer(
  typeDefs: string[],
  { hint, options }: { hint?: (info: any) => void; options?: PluginOptions<any> } = {},
) {
  let reads = 0;
  const read = (_: unknown, __: unknown, ___: unknown, info: any) => {
    hint?.(info);
    return simulateIo({ __typename: 'Post', read: ++reads });
  };
  const hasInner = typeDefs.some((text) => text.includes('inner'));
  const schema = createSchema({
    typeDefs,
    resolvers: { Query: { item: read }, ...(hasInner && { Post: { inner: read } }) },
  });
  const server = createCachedServer(createTestLarder(redis.createOptions()), { schema }, options);

  /** Whether a response is still served from the cache `seconds` after it was computed. */
  async function isCachedAfter(seconds: number, users: (number | undefined)[] = [], inside = 'read') {
    const query = `{ item { ... on Post { ${inside} } } }`;
    vi.setSystemTime(Date.now() + 3_600_000);
    const first = await server.fetchData(query, { user: users[0] });
    vi.setSystemTime(Date.now() + seconds * 1000);
    return JSON.stringify(await server.fetchData(query, { user: users[1] })) === JSON.stringify(first);
  }
  const hasLifetime = async (seconds: number, inside?: string) =>
    (await isCachedAfter(seconds / 2, [], inside)) && !(await isCachedAfter(seconds + 1, [], inside));
  return { isCachedAfter, hasLifetime };
}

test.for([
  ["Apollo's definition", [APOLLO]],
  ["Apollo's definition before ours", [APOLLO, larderTypeDefs]],
  ["Apollo's definition after ours", [larderTypeDefs, APOLLO]],
  ["the response cache's definition", [YOGA]],
  ["the response cache's definition before ours", [YOGA, larderTypeDefs]],
  ["the response cache's definition after ours", [larderTypeDefs, YOGA]],
] as const)('maxAge works with %s', async ([, definitions]) => {
  const { hasLifetime } = createServer([
    ...definitions,
    'type Post { read: Int } type Query { item: Post @cacheControl(maxAge: 100) }',
  ]);
  expect(await hasLifetime(100)).toBe(true);
});

test('the two definitions together allow our arguments', async () => {
  const { hasLifetime } = createServer([
    YOGA,
    larderTypeDefs,
    'type Post { read: Int } type Query { item: Post @cacheControl(ttl: 100) }',
  ]);
  expect(await hasLifetime(100)).toBe(true);
});

const printMaxAge = (seconds: number) => `@cacheControl(maxAge: ${seconds})`;

test.for([
  ['a type', `type Post ${printMaxAge(100)} { read: Int } type Query { item: Post }`],
  [
    'a type extension',
    `type Post { read: Int } extend type Post ${printMaxAge(100)} type Query { item: Post }`,
  ],
  [
    'a field, over its type',
    `type Post ${printMaxAge(10)} { read: Int } type Query { item: Post ${printMaxAge(100)} }`,
  ],
  [
    'a scalar inside',
    `type Post { read: Int ${printMaxAge(100)} } type Query { item: Post ${printMaxAge(1000)} }`,
  ],
  [
    'an interface',
    `interface Item ${printMaxAge(100)} { read: Int } type Post implements Item { read: Int } type Query { item: Item }`,
  ],
  [
    "an interface's field",
    `interface Item { read: Int ${printMaxAge(100)} } type Post implements Item { read: Int }
     type Query { item: Item ${printMaxAge(1000)} }`,
  ],
  ['a union', `union Item ${printMaxAge(100)} = Post type Post { read: Int } type Query { item: Item }`],
  [
    "a union's member, over the union",
    `union Item ${printMaxAge(1000)} = Post type Post ${printMaxAge(100)} { read: Int } type Query { item: Item }`,
  ],
] as const)('a hint on %s sets the lifetime', async ([, typeDefs]) => {
  expect(await createServer([APOLLO, typeDefs]).hasLifetime(100)).toBe(true);
});

test('maxAge 0 on a plain property has the resolver that made it run for each request that selects it', async () => {
  const { isCachedAfter } = createServer([
    APOLLO,
    `type Post { read: Int ${printMaxAge(0)} } type Query { item: Post ${printMaxAge(100)} }`,
  ]);
  expect(await isCachedAfter(0)).toBe(false);
});

test('so it does under inheritMaxAge, and leaves the rest cached', async () => {
  const { isCachedAfter } = createServer([
    APOLLO,
    `type Inner { read: Int ${printMaxAge(0)} } type Post { read: Int, inner: Inner @cacheControl(inheritMaxAge: true) }
     type Query { item: Post ${printMaxAge(100)} }`,
  ]);
  expect([await isCachedAfter(0, [], 'inner { read }'), await isCachedAfter(0)]).toEqual([false, true]);
});

describe('a nested field that reads the origin', () => {
  const createNestedServer = (hint: string) =>
    createServer([
      APOLLO,
      `type Inner { read: Int } type Post { read: Int, inner: Inner ${hint} }
       type Query { item: Post ${printMaxAge(100)} }`,
    ]);

  test('is uncached without a hint, while its parent is cached', async () => {
    const { isCachedAfter, hasLifetime } = createNestedServer('');
    expect([await isCachedAfter(0, [], 'inner { read }'), await hasLifetime(100)]).toEqual([false, true]);
  });

  test("takes its parent's lifetime with inheritMaxAge", async () => {
    expect(
      await createNestedServer('@cacheControl(inheritMaxAge: true)').hasLifetime(100, 'inner { read }'),
    ).toBe(true);
  });
});

test('a PRIVATE hint keeps an answer for one session', async () => {
  const { isCachedAfter } = createServer([
    APOLLO,
    `type Post @cacheControl(scope: PRIVATE) { read: Int } type Query { item: Post ${printMaxAge(100)} }`,
  ]);
  expect([await isCachedAfter(0, [1, 1]), await isCachedAfter(0, [1, 2]), await isCachedAfter(0)]).toEqual([
    true,
    false,
    false,
  ]);
});

test('policies replace directives in a schema that has none', async () => {
  const options = { policies: { Post: { maxAge: 10 }, 'Query.item': { maxAge: 100 } } };
  expect(
    await createServer(['type Post { read: Int } type Query { item: Post }'], { options }).hasLifetime(100),
  ).toBe(true);
});

describe('info.cacheControl', () => {
  const createDynamicHintServer = (
    hint: (control: ReturnType<typeof cacheControlFromInfo>, info: any) => void,
    own = printMaxAge(1000),
  ) =>
    createServer([APOLLO, `type Post ${own} { read: Int } type Query { item: Post }`], {
      hint: (info) => hint(cacheControlFromInfo(info), info),
    });

  test('setCacheHint shortens a lifetime', async () => {
    expect(
      await createDynamicHintServer((control) => control.setCacheHint({ maxAge: 100 })).hasLifetime(100),
    ).toBe(true);
  });

  test("setCacheHint does not lengthen one beyond the schema's", async () => {
    expect(
      await createDynamicHintServer(
        (control) => control.setCacheHint({ maxAge: 1000 }),
        printMaxAge(100),
      ).hasLifetime(100),
    ).toBe(true);
    expect(
      await createDynamicHintServer((control) => control.setCacheHint({ maxAge: 1000 }), '').isCachedAfter(0),
    ).toBe(false);
  });

  test.for([{ maxAge: 0 }, { scope: 'PRIVATE' }] as const)('setCacheHint(%j) stops sharing', async (hint) => {
    expect(
      await createDynamicHintServer((control) => control.setCacheHint(hint)).isCachedAfter(0, [1, 2]),
    ).toBe(false);
  });

  test('cacheHint.restrict never loosens what an earlier call said', async () => {
    const restrictTwice = (first: object, second: object) =>
      createDynamicHintServer(({ cacheHint }) => [first, second].forEach((hint) => cacheHint.restrict(hint)));
    expect(await restrictTwice({ maxAge: 100 }, { maxAge: 500 }).hasLifetime(100)).toBe(true);
    expect(await restrictTwice({ scope: 'PRIVATE' }, { scope: 'PUBLIC' }).isCachedAfter(0, [1, 2])).toBe(
      false,
    );
  });

  test("has the rest of Apollo's interface, which a federated subgraph calls", async () => {
    const { hasLifetime } = createDynamicHintServer((control, info) => {
      const hint = control.cacheHintFromType(getNamedType(info.returnType) as never);
      control.cacheHint.restrict({ ...hint, maxAge: 100 });
      expect(control.cacheHint.policyIfCacheable()).toEqual({ maxAge: 100, scope: 'PUBLIC' });
    });
    expect(await hasLifetime(100)).toBe(true);
  });
});
