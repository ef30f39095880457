import { GraphQLError } from 'graphql';
import { describe, expect, test } from 'vitest';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

const BY_ADA = '{ postsBy(id: 1) { title } }';
const ADA = '{ user(id: 1) { name } }';
const OTHER_POST = '{ post(id: 13) { title } }';

/** `adopt` gives posts to Ada, and then returns the result of `getResult`. */
function deployWithAdoption(type: string, getResult: () => unknown) {
  const fixture = createBlog();
  return deploy({
    ...fixture,
    typeDefs: `${BLOG_TYPE_DEFS}
      type Result { ok: Boolean }
      type Query {
        user(id: ID!): User @cacheControl(ttl: 600)
        post(id: ID!): Post @cacheControl(ttl: 600)
        postsBy(id: ID!): [Post] @cacheControl(ttl: 600)
      }
      type Mutation { adopt(posts: [ID]): ${type} @invalidates(tags: ["Post:{args.posts}"]) }`,
    resolvers: {
      Query: {
        user: (_, { id }, c) => c.loaders.user.load(id),
        post: (_, { id }, c) => c.loaders.post.load(id),
        postsBy: (_, { id }, c) => c.loaders.postsBy.load(id),
      },
      Mutation: { adopt: (_, { posts }) => fixture.posts.put({ id: posts[0], authorId: 1 }).then(getResult) },
    },
  });
}

describe('a declared tag drops the list that its row has joined, and no other row, if the mutation', () => {
  test.for<[string, string, () => unknown]>([
    ['returns true', 'Boolean', () => true],
    ['returns false, as a toggle may', 'Boolean', () => false],
    ['returns nothing', 'Boolean', () => undefined],
    ['returns a payload with no entity', 'Result', () => ({ ok: true })],
    ['throws after its write', 'Boolean', () => Promise.reject(new GraphQLError('No mail was sent.'))],
  ])('%s', async ([, type, getResult]) => {
    const mutation = `mutation { adopt(posts: [12]) ${type === 'Result' ? '{ ok }' : ''} }`;
    expect(
      await deployWithAdoption(type, getResult).findInvalidatedQueries(mutation, [BY_ADA, ADA, OTHER_POST]),
    ).toEqual([BY_ADA]);
  });

  test('fails for thousands of ids', async () => {
    const ids = [12, ...Array.from({ length: 3000 }, (_, i) => 100 + i)];
    const app = deployWithAdoption('Boolean', () => false);
    const invalidated = await app.findInvalidatedQueries(`mutation { adopt(posts: [${ids.join()}]) }`, [
      BY_ADA,
      OTHER_POST,
    ]);
    expect(invalidated).toEqual([BY_ADA]);
  });
});
