import {
  execute,
  getOperationAST,
  GraphQLError,
  GraphQLScalarType,
  responsePathAsArray,
  versionInfo,
} from 'graphql';
import type { ExecutionArgs } from 'graphql';
import { useExecutionCancellation } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import { describe, expect, test } from 'vitest';
import { createLatch, simulateIo, ON_YOGA } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';
import type { Resolver, DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

/** A cached list of three posts, to which `fields` adds. Responses are compared byte for byte. */
function deployWithPosts(
  fields: string,
  Post: Record<string, Resolver>,
  overrides: Partial<DeploymentOptions> = {},
) {
  return deploy({
    ...createBlog(),
    ...overrides,
    typeDefs: `${BLOG_TYPE_DEFS} ${overrides.typeDefs ?? ''}
      extend type Post { author: User, ${fields} }
      type Query { posts: [Post] @cacheControl(ttl: 600), live: Int }
      type Mutation { ping: Int @invalidates(tags: []) }`,
    resolvers: {
      Query: { posts: (_, __, c) => c.db.posts.select() },
      Post: { author: ({ authorId }, _, c) => c.loaders.user.load(authorId), ...Post },
      ...overrides.resolvers,
    },
    plugin: { explain: false, ...overrides.plugin },
  });
}

const resolveAfterTurns = async <T>(turns: number, value: T): Promise<T> =>
  turns > 0 ? simulateIo().then(() => resolveAfterTurns(turns - 1, value)) : value;

describe.for([
  ['in the cached text', '', []],
  ['in a placeholder', '@cacheControl(ttl: 0)', ['Post.it']],
] as const)('%s, the answer is the uncached one for', ([, hint, placeholders]) => {
  test.for<[string, (value: any) => unknown, fails?: boolean]>([
    ['an async `serialize`', async (id) => ({ id: await simulateIo(id) })],
    [
      'one that rejects',
      (id) => (id === 12 ? Promise.reject(new GraphQLError('No.')) : simulateIo(id)),
      true,
    ],
    ['one that gives undefined', (id) => (id === 12 ? undefined : id), true],
    ['a `toJSON` that gives undefined', (id) => ({ toJSON: () => (id === 12 ? undefined : id) })],
    ['a `toJSON` that reads its key', () => ({ toJSON: (key: string) => key })],
    ['text that is ill-formed', (id) => `\ud800${id}\udfff`],
    ['numbers that JSON lacks', () => [NaN, -0, Infinity]],
  ])('%s', async ([, serialize, fails]) => {
    const app = deployWithPosts(
      `it: Odd ${hint}, list: [Odd] ${hint}`,
      { it: ({ id }) => id, list: ({ id }) => [id, 12] },
      { typeDefs: 'scalar Odd', unlogged: { Odd: new GraphQLScalarType({ name: 'Odd', serialize }) } },
    );
    await app.expectSameForAllUsers('{ posts { list } }');
    await app.expectSameForAllUsers('{ posts { it } }');
    const executed = await app.expectSameForAllUsers('{ posts { id it title } }');
    // An error is never stored, so only a failure inside a placeholder leaves the page cached.
    if (fails && !hint) expect(executed).toContain('Post.it');
    else if (hint) expect(executed).toEqual(placeholders);
    else expect(executed).not.toContain('Query.posts');
  });

  test.for<[string, string, Resolver]>([
    ['a thenable', 'Int', ({ id }) => ({ then: (resolve: (id: number) => void) => resolve(id) })], // oxlint-disable-line unicorn/no-thenable
    ['a Set', '[Int]', ({ id }) => new Set([id, 1])],
    ['a generator', '[Int]', ({ id }) => [id, 1].values()],
    ['promises in nested lists', '[[Int]]', ({ id }) => [Promise.resolve([Promise.resolve(id), null]), null]],
    ['undefined', 'Int', () => undefined],
  ])('a resolver that returns %s', async ([, type, it]) => {
    const app = deployWithPosts(`it: ${type} ${hint || '@cacheControl(inheritMaxAge: true)'}`, { it });
    expect(await app.expectSameForAllUsers('{ posts { it } }')).toEqual(placeholders);
  });

  test('a resolver that returns an async generator', async () => {
    const app = deployWithPosts(`it: [Int] ${hint || '@cacheControl(inheritMaxAge: true)'}`, {
      async *it({ id }) {
        yield* [id, 1];
      },
    });
    // graphql 16's own executor reports it as an error, which is never stored.
    const isRefused = !ON_YOGA && versionInfo.major < 17;
    expect(await app.expectSameForAllUsers('{ posts { it } }')).toEqual(
      isRefused ? ['Post.it'] : placeholders,
    );
  });

  test('a resolver that reads all of its `info`', async () => {
    const it: Resolver = (_, args, __, info) =>
      JSON.stringify([
        args,
        Object.getPrototypeOf(args) === null,
        // The cache adds `cacheControl`, as Apollo Server does.
        Object.keys(info)
          .filter((key) => key !== 'cacheControl')
          .sort(),
        [info.fieldName, `${info.parentType}`, `${info.returnType}`, info.fieldNodes.length],
        [info.path, info.operation.name.value, Object.keys(info.fragments), info.rootValue],
        info.schema.getType('Post') === info.parentType,
      ]);
    const app = deployWithPosts(`it(n: Int = 1, m: Int): String ${hint}`, { it });
    const query = 'query Q ($m: Int) { posts { a: it(m: $m) ...F } } fragment F on Post { a: it(m: $m) }';
    expect(await app.expectSameForAllUsers(query, { variables: { m: 2 } })).toEqual(placeholders);
  });
});

test.for([
  ['a variable of the wrong type', 'query ($n: Int!) { posts { it(n: $n) } }', { n: 'one' }],
  ['a variable that is missing', 'query ($n: Int!) { posts { it(n: $n) } }', {}],
  ['a null for an argument that needs a value', 'query ($n: Int = 1) { posts { it(n: $n) } }', { n: null }],
  ['a null for a condition', 'query ($n: Boolean = true) { posts { id @skip(if: $n) } }', { n: null }],
] as const)('%s is refused in the words of the uncached server', async ([, query, variables]) => {
  const app = deployWithPosts('it(n: Int!): Int', { it: (_, { n }) => n });
  await app.warmAndExpectHit(query, { variables: { n: query.includes('Boolean') ? false : 1 } });
  const [actual, expected] = [
    await app.sendQuery(query, { variables }),
    await app.uncached.sendQuery(query, { variables }),
  ];
  expect(expected.errors).toBeDefined();
  expect([actual.status, actual.text]).toEqual([expected.status, expected.text]);
});

test('errors come in the order of their paths, whichever failed first', async () => {
  const slow: Resolver = async ({ id }) => resolveAfterTurns(14 - id, new GraphQLError('Slow.'));
  const app = deployWithPosts('slow: Int, fast: Int', { slow, fast: (_, __, c) => new Error(`${c.viewer}`) });
  const paths = [0, 1, 2].flatMap((i) => [`posts,${i},slow`, `posts,${i},fast`]);
  for (const _ of ['learning', 'storing', 'hit']) {
    const { errors } = await app.expectSameAsUncached('{ posts { slow fast } }', { instanceIndex: 0 });
    expect(errors!.map(({ path }) => path.join())).toEqual(paths);
  }
});

test('a level makes one call of `load`, though its parents came at different times', async () => {
  const app = deployWithPosts('self: Post @cacheControl(inheritMaxAge: true)', {
    self: (post) => resolveAfterTurns(3 * (post.id - 11), post),
  });
  const { executed } = await app.expectSameAsUncached('{ posts { self { author { name } } } }');
  expect(executed.filter((name) => name.startsWith('user('))).toEqual(['user(1,2)']);
});

test("a placeholder's resolver gets the signal that aborts with its request", async () => {
  const running = createLatch();
  const signals: AbortSignal[] = [];
  let isHeld = false;
  const it: Resolver = (_, __, ___, info) => {
    if (!isHeld) return 1;
    signals.push(info.signal ?? info.getAbortSignal());
    return running.wait();
  };
  const app = deployWithPosts(
    'it: Int @cacheControl(ttl: 0)',
    { it },
    { before: [useExecutionCancellation()] },
  );
  expect(await app.expectSameForAllUsers('{ posts { it } }')).toEqual(['Post.it']);
  isHeld = true;
  const client = new AbortController();
  const requested = app.servers[0]!.yoga.fetch('http://localhost/graphql?query={posts{it}}', {
    signal: client.signal,
  });
  await running.reached;
  expect(signals[0]!.aborted).toBe(false);
  client.abort();
  await expect(requested).rejects.toThrow(/abort/i);
  expect(signals[0]!.aborted).toBe(true);
  running.open();
});

test('a resolver that finds its own index by `info.path` finds it in a placeholder under nested lists', async () => {
  const app = deployWithPosts(
    'grid: [[Post]], place: String',
    {
      grid: (post) => [[post], [null, post]],
      place: (_, __, c, info) => `${c.viewer?.id} ${responsePathAsArray(info.path).join()}`,
    },
    {},
  );
  expect(await app.expectSameForAllUsers('{ a: posts { b: grid { c: place } } }')).toEqual(['Post.place']);
});

describe('under an executor that a plugin installed', () => {
  const PAGE = '{ posts { title author { name } } }';

  function createInstalledExecutor() {
    const operations: string[] = [];
    const executor = async (args: ExecutionArgs) => {
      operations.push(getOperationAST(args.document)!.operation);
      return { ...(await execute(args)), extensions: { cost: 3 } };
    };
    const plugin: Plugin = { onExecute: ({ setExecuteFn }) => setExecuteFn(executor) };
    return { plugin, operations };
  }

  describe.for(['before', 'after'])('listed %s the cache', (position) => {
    test('that executor answers every request, with its extensions, and the origin is still not read', async () => {
      const { plugin, operations } = createInstalledExecutor();
      const app = deployWithPosts('', {}, { [position]: [plugin], instances: 1 });
      await app.expectSameAsUncached(PAGE);
      operations.length = 0;
      const { extensions, executed } = await app.sendQuery(PAGE);
      expect([extensions, operations]).toEqual([{ cost: 3 }, ['query']]);
      expect(executed.filter((name) => name !== 'Post.author')).toEqual([]);
      expect(app.getWarnings()).toEqual([expect.stringContaining('replaceExecutor')]);
    });

    test('`replaceExecutor` takes cached queries from it, and leaves it the rest', async () => {
      const { plugin, operations } = createInstalledExecutor();
      const app = deployWithPosts('', {}, { [position]: [plugin], plugin: { replaceExecutor: plugin } });
      await app.sendQuery(PAGE);
      const { data, executed } = await app.sendQuery(PAGE);
      expect([executed, operations, app.getWarnings()]).toEqual([[], [], []]);
      await app.sendQuery('{ live }');
      await app.sendQuery('mutation { ping }');
      expect(operations).toEqual(['query', 'mutation']);
      expect(data).toEqual(await app.uncached.fetchData(PAGE));
    });

    test("`replaceExecutor` does not take them from another plugin's", async () => {
      const { plugin } = createInstalledExecutor();
      const createDeniedResult = () => ({ errors: [new GraphQLError('Sign in.')] });
      const guard: Plugin<any> = {
        onExecute({ context, setExecuteFn }) {
          if (!context.viewer) setExecuteFn(createDeniedResult);
        },
      };
      const app = deployWithPosts(
        '',
        {},
        { [position]: [plugin, guard], plugin: { replaceExecutor: plugin } },
      );
      await app.sendQuery(PAGE, { user: 1 });
      expect((await app.sendQuery(PAGE, { user: 1 })).executed).toEqual([]);
      expect((await app.sendQuery(PAGE)).text).toBe((await app.uncached.sendQuery(PAGE)).text);
    });
  });
});
