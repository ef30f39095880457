import { expect, test } from 'vitest';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

test.for([
  ['in a render', '@cacheControl(ttl: 600)'],
  ['beneath a live parent', ''],
] as const)(
  "%s, the calls of one field share a row, and no other field sees that field's edit",
  async ([, hint]) => {
    const received: object[] = [];
    const app = deploy({
      ...createBlog(),
      instances: 1,
      typeDefs: `${BLOG_TYPE_DEFS}
      extend type Post { edited: String, name: String }
      type Query { posts: [Post] ${hint}, user: User @cacheControl(ttl: 600) }`,
      resolvers: {
        Query: {
          posts: (_, __, { loaders }) => loaders.postsBy.load(2),
          user: (_, __, { loaders }) => loaders.user.load(2),
        },
        Post: {
          edited: async ({ authorId }, _, { loaders }) => {
            const user = await loaders.user.load(authorId);
            received.push(user);
            return (user.name = 'Edited');
          },
          name: async ({ authorId }, _, { loaders }) => (await loaders.user.load(authorId)).name,
        },
      },
    });
    const { data } = await app.sendQuery('{ posts { edited name } user { name } }');
    const post = { edited: 'Edited', name: 'Bo' };
    expect(data).toEqual({ posts: [post, post], user: { name: 'Bo' } });
    expect([received.length, new Set(received).size]).toEqual([2, 1]);
  },
);
