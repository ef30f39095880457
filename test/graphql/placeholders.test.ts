import { GraphQLError } from 'graphql';
import { describe, expect, test } from 'vitest';
import { simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';
import type { DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

function requireViewerId({ viewer }: any) {
  if (!viewer) throw new GraphQLError('Sign in.');
  return viewer.id;
}

function deployWithFeed(
  resolvers: DeploymentOptions['resolvers'] = {},
  overrides?: Partial<DeploymentOptions>,
) {
  const fixture = createBlog();
  const app = deploy({
    ...fixture,
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type Post {
        author: User
        mine: Boolean
        token: String!
        reader: User
        liked: Boolean @cacheControl(ttl: 600, scope: PRIVATE)
        views: Int
        draft: String
      }
      union Hit = Post | User
      type Query {
        posts: [Post] @cacheControl(ttl: 600)
        strict: [Post!]! @cacheControl(ttl: 600)
        hits: [Hit!] @cacheControl(ttl: 600)
        viewer: User
      }`,
    resolvers: {
      Hit: { __resolveType: (row) => (row.title.length > 0 && row.authorId ? 'Post' : 'User') },
      Query: {
        posts: (_, __, c) => c.db.posts.select(),
        strict: (_, __, c) => c.db.posts.select(),
        hits: async (_, __, c) => [{ id: 1, title: 'Dr' }, ...(await c.db.posts.select())],
        viewer: (_, __, c) => c.viewer && { name: `User ${c.viewer.id}` },
        ...resolvers.Query,
      },
      Post: {
        author: ({ authorId }, _, c) => c.loaders.user.load(authorId),
        mine: ({ authorId }, _, c) => `${authorId}` === c.viewer?.id,
        token: ({ id }, _, c) => `${id}-${requireViewerId(c)}`,
        reader: (_, __, c) => c.viewer && c.loaders.user.load(c.viewer.id),
        liked: ({ id }, _, c) => simulateIo((id + Number(c.viewer?.id)) % 2 === 0),
        draft: ({ id }, _, c) => (id === 12 ? `for ${c.viewer?.id}` : 'none'),
        ...resolvers.Post,
      },
    },
    ...overrides,
  });
  return { ...app, ...fixture };
}

const repeatName = (n: number, name: string) => Array<string>(n).fill(name);

test('1,000 users render the public part once, and run only their own fields', async () => {
  const app = deployWithFeed({}, { plugin: { explain: false } });
  const query = '{ viewer { name } posts { title author { name } mine } }';
  // Each instance first classifies `mine` as request-specific, from another query.
  for (const instanceIndex of [0, 1])
    await app.sendQuery(`{ a${instanceIndex}: posts { id${instanceIndex}: id mine } }`, { instanceIndex });
  await app.larder.invalidate('*');
  app.executed.length = 0;
  for (let first = 1; first <= 1000; first += 100) {
    const users = Array.from({ length: 100 }, (_, i) => first + i);
    const responses = await Promise.all(
      users.map((user) => app.servers[user % 2]!.fetchData(query, { user })),
    );
    expect(responses.map(({ viewer, posts }) => [viewer.name, posts.map((post: any) => post.mine)])).toEqual(
      users.map((user) => [`User ${user}`, [user === 1, user === 2, user === 2]]),
    );
  }
  const counts: Record<string, number> = {};
  for (const name of app.executed) counts[name] = (counts[name] ?? 0) + 1;
  expect(counts).toEqual({
    'Query.posts': 1,
    'Post.author': 3,
    'user(1,2)': 1,
    'Query.viewer': 1000,
    'Post.mine': 3000,
  });
});

test.for([
  ['a leaf', '{ posts { title mine } }', repeatName(3, 'Post.mine')],
  ['an object', '{ posts { title reader { name } } }', repeatName(3, 'Post.reader')],
  [
    'one that is request-specific for one item, in every item',
    '{ posts { draft } }',
    repeatName(3, 'Post.draft'),
  ],
  [
    'one behind a union, whose resolveType never sees a stub',
    '{ hits { __typename ... on Post { mine } } }',
    repeatName(3, 'Post.mine'),
  ],
  ['one with a resolver result entry for each session', '{ posts { title liked } }', []],
  [
    'one selected twice',
    '{ posts { a: mine ...F } } fragment F on Post { a: mine b: mine }',
    repeatName(6, 'Post.mine'),
  ],
  ['one that nulls its parent', '{ posts { title token } }', repeatName(3, 'Post.token')],
  [
    'one that nulls everything',
    '{ viewer { name } strict { title token } }',
    [...repeatName(3, 'Post.token'), 'Query.viewer'],
  ],
] as const)('a hit runs only the placeholder: %s', async ([, query, executed]) => {
  const app = deployWithFeed();
  await app.expectSameForAllUsers(query);
  expect((await app.expectSameAsUncached(query, { user: 1 })).executed.toSorted()).toEqual(executed);
});

test('a placeholder that fails for the first request does not prevent the fill', async () => {
  const app = deployWithFeed();
  const query = '{ strict { title author { name } token } }';
  for (const _ of ['learning', 'storing'])
    expect((await app.expectSameAsUncached(query, { instanceIndex: 0 })).data).toBeNull();
  expect((await app.expectSameAsUncached(query, { user: 1 })).executed).toEqual(repeatName(3, 'Post.token'));
});

test('a placeholder is given the parent as it now is', async () => {
  const app = deployWithFeed();
  expect(await app.expectSameForAllUsers('{ posts { mine } }')).toEqual(['Post.mine']);
  await app.posts.put({ id: 11, authorId: 2 });
  await app.larder.invalidate('Post:11');
  expect(await app.expectSameForAllUsers('{ posts { mine } }')).toEqual(['Post.mine']);
});

test('an uncached field that keeps its result on its parent stays uncached', async () => {
  let views = 0;
  const app = deployWithFeed({ Post: { views: async (post) => (post.views ??= await simulateIo(views)) } });
  for (; views < 4; views++) await app.expectSameAsUncached('{ posts { views } }');
  expect((await app.expectSameAsUncached('{ posts { views } }')).executed).toEqual(
    repeatName(3, 'Post.views'),
  );
});

test.for(['__proto__', 'constructor', 'toJSON', 'then', 'json', 'length', 'data'])(
  'an alias may be %s',
  async (alias) => {
    const app = deployWithFeed();
    for (const [query, placeholders] of [
      [`{ ${alias}: posts { ${alias}: mine title } }`, ['Post.mine']],
      [
        `{ viewer { name } ${alias}: posts { ${alias}: reader { ${alias}: name } token } }`,
        ['Post.reader', 'Post.token', 'Query.viewer'],
      ],
      [`{ ${alias}: viewer { name } posts { ${alias}: token } }`, ['Post.token', 'Query.viewer']],
    ] as const) {
      const executed = await app.expectSameForAllUsers(query);
      // An object with a `then` could be taken for a promise, so that page need not be cached.
      expect(executed.filter((name) => alias !== 'then' || name !== 'Query.posts')).toEqual(placeholders);
    }
  },
);

describe('where parents cannot be stored', () => {
  const unstorable: DeploymentOptions['resolvers'] = {
    Query: {
      posts: async (_, __, c) => (await c.db.posts.select()).map((row: object) => ({ ...row, save() {} })),
    },
  };

  test('an uncached field makes the root uncached, and rows still hit', async () => {
    const app = deployWithFeed(unstorable);
    const query = '{ posts { mine author { name } } }';
    await app.expectSameForAllUsers(query);
    expect(new Set((await app.expectSameAsUncached(query, { user: 1 })).executed)).toEqual(
      new Set(['Query.posts', 'Post.mine', 'Post.author']),
    );
  });

  test('so does a PRIVATE field', async () => {
    const app = deployWithFeed(unstorable);
    expect(await app.expectSameForAllUsers('{ posts { title liked } }')).toEqual([
      'Post.liked',
      'Query.posts',
    ]);
    expect(app.getWarnings()[0]).toMatch(/Query\.posts is not cached: .*function/);
  });
});
