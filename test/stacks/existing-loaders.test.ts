import DataLoader from 'dataloader';
import { useLarder } from 'graphql-larder';
import { expect, test } from 'vitest';
import { createBlog, BLOG_TYPE_DEFS } from '../graphql/deployment.ts';
import { createCachedServer, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

const typeDefs = /* GraphQL */ `
  ${BLOG_TYPE_DEFS}
  extend type User {
    isMe: Boolean
  }
  type Query {
    user(id: ID!): User @cacheControl(ttl: 60)
    post(id: ID!): Post @cacheControl(ttl: 60)
    ours: String
    theirs: String
  }
`;

/** An app with DataLoaders of its own, one of which reads the viewer. */
function startServer(options: object = {}) {
  const { loaders, users, posts } = createBlog();
  const larder = createTestLarder({ ...redis.createOptions(), loaders });
  const executed: string[] = [];
  const context = ({ request }: any) => ({
    loaders: {
      post: new DataLoader((ids) => posts.selectIn('id', ids)),
      isMe: new DataLoader(async (ids) => ids.map((id) => String(id) === request.headers.get('user'))),
    },
  });
  const isMe = async (of: any) => String(await of.loaders.isMe.load(1));
  const resolvers = {
    Query: {
      user: (_: any, { id }: any, { cached }: any) => (executed.push('user'), cached.user.load(id)),
      post: (_: any, { id }: any, of: any) => (executed.push('post'), of.loaders.post.load(id)),
      ours: (_: any, __: any, of: any) =>
        larder.remember(
          'ours',
          { ttl: 60 },
          async () => (executed.push('ours'), (await of.cached.user.load(1)).name),
        ),
      theirs: (_: any, __: any, of: any) => larder.remember('theirs', { ttl: 60 }, () => isMe(of)),
    },
    User: { isMe: ({ id }: any, _: any, of: any) => of.loaders.isMe.load(id) },
  };
  const server = createCachedServer(
    larder,
    { typeDefs, resolvers, context },
    { contextKey: 'cached', ...options },
  );
  return { ...server, larder, users, executed };
}

test("with `contextKey`, the larder's loaders are cached and invalidated beside the app's own", async () => {
  const { fetchData, larder, users, executed } = startServer();
  const query = '{ user(id: 1) { name } ours }';
  await fetchData(query);
  executed.length = 0;
  expect(await fetchData(query)).toEqual({ user: { name: 'Ada' }, ours: 'Ada' });
  expect(executed).toEqual([]);

  await users.put({ id: 1, name: 'Eve' });
  await larder.invalidate('User:1');
  expect(await fetchData(query)).toEqual({ user: { name: 'Eve' }, ours: 'Eve' });
});

test("the app's own `loaders` are request-specific, like the rest of its context", async () => {
  const { fetchData } = startServer();
  for (const user of [1, 2, 1, 2]) {
    expect(await fetchData('{ user(id: 1) { isMe } theirs }', { user })).toEqual({
      user: { isMe: user === 1 },
      theirs: String(user === 1),
    });
  }
});

test('loaders that know no viewer can be listed in `ignore`', async () => {
  const { fetchData, executed } = startServer({ ignore: ['loaders'] });
  // What an ignored property holds may date from before a new instance has read the log.
  await fetchData('{ user(id: 1) { id } }');
  executed.length = 0;
  for (const user of [1, 2])
    expect(await fetchData('{ post(id: 11) { title } }', { user })).toEqual({ post: { title: 'One' } });
  expect(executed).toEqual(['post']);
});

test.for(['loaders', 'viewer', 'request'])(
  'a name that is taken, `%s`, is refused with the fix',
  async (contextKey) => {
    const { sendQuery } = startServer({ contextKey });
    const { errors } = await sendQuery('{ post(id: 11) { title } }');
    expect(errors![0].message).toMatch(new RegExp(`already has \`${contextKey}\`.*\`contextKey\``));
  },
);

test.for(['', 'then', '__proto__', 7, null])('%j is no name for the loaders', (contextKey) => {
  expect(() => useLarder(createTestLarder(), { contextKey } as never)).toThrow(/contextKey/);
});
