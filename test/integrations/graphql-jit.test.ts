import { useGraphQlJit } from '@envelop/graphql-jit';
import { describe, expect, test } from 'vitest';
import { simulateIo, setUpRedis } from '../support/harness.ts';
import type { App } from '../support/harness.ts';
import { createUserFixture, PLUGIN_POSITIONS } from '../yoga/fixture.ts';

const redis = setUpRedis();

const overrides = {
  typeDefs: /* GraphQL */ `
    union Found = Tag | Page
    type Tag {
      label: String
      viewer: User
    }
    type Page {
      title: String
    }
    extend type User {
      secret: String!
      greeting(word: String = "hi"): String
    }
    extend type Query {
      found: [Found] @cacheControl(ttl: 60)
    }
  `,
  resolvers: {
    Query: { found: () => simulateIo([{ label: 'a' }, { title: 'b' }, { label: 'c' }]) },
    Tag: {
      __isTypeOf: (value: object) => 'label' in value,
      viewer: (_: unknown, __: unknown, { viewer, loaders }: any) => viewer && loaders.user.load(viewer.id),
    },
    Page: { __isTypeOf: (value: object) => 'title' in value },
    User: {
      greeting: (_: unknown, { word }: any, { viewer }: any) => `${word} ${viewer?.id}`,
      secret({ id }: any, _: unknown, { viewer }: any) {
        if (viewer?.id !== id) throw new Error('Not yours');
        return 'mine';
      },
    },
  },
};

const QUERIES = {
  'a public field': '{ users { id name } }',
  'several root fields': '{ users { name } me { name } user(id: 2) { name } __typename }',
  'placeholders in a list': '{ users { name isMe } }',
  'placeholders with variables':
    'query Q($word: String, $on: Boolean!) { users { id greeting(word: $word) isMe @include(if: $on) } }',
  'placeholders in fragments':
    '{ a: users { ...f } b: user(id: 1) { ...f } } fragment f on User { name isMe }',
  'conditions around placeholders':
    'query ($on: Boolean!) { users { ...f @include(if: $on) ... @skip(if: $on) { greeting } } } fragment f on User { isMe }',
  'a placeholder that fails': '{ user(id: 1) { name secret } }',
  'placeholders under a union':
    '{ found { __typename ... on Tag { label viewer { name } } ... on Page { title } } }',
};

describe.for(PLUGIN_POSITIONS)('with graphql-jit listed %s the cache', (position) => {
  describe.for([
    ['left to run', false],
    ['named in `replaceExecutor`', true],
  ] as const)('and %s', ([, isReplaced]) => {
    function startServer(
      userFixture: ReturnType<typeof createUserFixture>,
      store: object,
      app: App = {},
      options = {},
    ) {
      const jit = useGraphQlJit(options);
      return userFixture.createCachedServer(
        store,
        { ...overrides, ...app, [position]: [jit] },
        isReplaced ? { replaceExecutor: jit } : {},
      );
    }

    test.for(Object.entries(QUERIES))('%s has the uncached answer, from the cache', async ([, query]) => {
      const [userFixture, store] = [createUserFixture(), redis.createOptions()];
      const uncached = userFixture.createUncachedServer({
        ...overrides,
        [position]: isReplaced ? [] : [useGraphQlJit()],
      });
      // The second parses each request anew, so its entries outlive the documents that they were made from.
      const uncaching = { yoga: { parserAndValidationCache: false } };
      for (const server of [startServer(userFixture, store), startServer(userFixture, store, uncaching)]) {
        for (const [i, user] of [1, 2, undefined, 1, 2, undefined, 1, 2].entries()) {
          const requestOptions = { user, variables: { word: 'hello', on: i % 2 === 0 } };
          const { data, errors } = await uncached.sendQuery(query, requestOptions);
          const before = userFixture.db.reads.length;
          const actual = await server.sendQuery(query, requestOptions);
          expect([JSON.stringify(actual.data), actual.errors]).toEqual([JSON.stringify(data), errors]);
          if (i > 2) expect(userFixture.db.reads).toHaveLength(before);
        }
        if (isReplaced) expect(server.hits.length).toBeGreaterThan(3);
        else expect(server.hits).toEqual([]);
        expect(server.larder.warnings.some((text) => text.includes('replaceExecutor'))).toBe(!isReplaced);
        await server.waitForBackgroundWork();
      }
    });

    test('two instances read the origin once, and see each other write', async () => {
      const [userFixture, store] = [createUserFixture(), redis.createOptions()];
      const [a, b] = [1, 2].map(() => startServer(userFixture, store, {}, { customJSONSerializer: true }));
      const query = '{ users { name isMe } }';
      await Promise.all([a!.fetchData(query), b!.fetchData(query)]);
      expect(userFixture.db.reads).toEqual(['all']);
      await a!.fetchData('mutation { rename(id: 1, name: "uno") { id } }');
      expect((await b!.fetchData(query, { user: 1 })).users[0]).toEqual({ name: 'uno', isMe: true });
    });
  });
});
