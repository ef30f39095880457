import { execute } from 'graphql';
import { expect, test } from 'vitest';
import { createLatch, simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

test('a field that only loads is cached even if an uncached field opened the batch in the same turn', async () => {
  const both = createLatch();
  const app = deploy({
    ...createBlog(),
    instances: 1,
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type Post { author: User }
      type Query { me: User, post: Post @cacheControl(ttl: 600) }`,
    resolvers: {
      Query: {
        me: async (_, __, { loaders }) => {
          await loaders.user.load(1);
          await both.reached;
          await simulateIo();
          const user = loaders.user.load(1);
          both.open();
          return user;
        },
        post: () => both.wait().then(() => ({ id: 11, authorId: 1 })),
      },
      Post: { author: (post, _, { loaders }) => loaders.user.load(post.authorId) },
    },
  });
  await app.sendQuery('{ me { name } post { author { name } } }');
  expect((await app.sendQuery('{ post { author { name } } }')).executed).toEqual([]);
});

test.for([
  ["the server's executor", []],
  ["a plugin's executor", [{ onExecute: ({ setExecuteFn }) => setExecuteFn(execute) }]],
] as const)("on %s, a hinted resolver's edit of its parent reaches its siblings", async ([, plugins]) => {
  const app = deploy({
    ...createBlog(),
    after: [...plugins],
    typeDefs: `${BLOG_TYPE_DEFS}
      extend type Post { shout: String @cacheControl(ttl: 600), later: String }
      type Query { post: Post }`,
    resolvers: {
      Query: { post: () => simulateIo({ id: 11, title: 'One' }) },
      Post: {
        shout: (post) => (post.title = post.title.toUpperCase()),
        later: (post) => simulateIo().then(() => post.title),
      },
    },
  });
  const { data } = await app.expectSameAsUncached('{ post { shout title later } }');
  expect(data).toEqual({ post: { shout: 'ONE', title: 'ONE', later: 'ONE' } });
});
