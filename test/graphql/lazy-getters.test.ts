import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

const query = () => simulateIo().then(() => Promise.reject(new Error('The database is down.')));

class Draft {
  id = 11;
  get author() {
    return query();
  }
  get views() {
    return query();
  }
}

const createPlainObject = () => ({
  id: 11,
  get author() {
    return query();
  },
  get views() {
    return query();
  },
});

describe.for([
  ['a class', () => new Draft()],
  ['a plain object', createPlainObject],
] as const)('a getter of %s whose query fails leaves no unhandled rejection', ([, createPost]) => {
  test.for([
    '{ post { id } }',
    '{ post { author { name } } }',
    '{ post { views } }',
    '{ tagged { id } }',
    '{ post { editor { name } } }',
    '{ post { isMine } }',
    'mutation { publish { id } }',
  ])('%s', async (operation) => {
    const unhandled: unknown[] = [];
    const onUnhandledRejection = (reason: unknown) => unhandled.push(reason);
    process.on('unhandledRejection', onUnhandledRejection);
    onTestFinished(() => void process.off('unhandledRejection', onUnhandledRejection));
    const app = deploy({
      ...createBlog(),
      typeDefs: `${BLOG_TYPE_DEFS}
        extend type Post { author: User, editor: User, views: Int, isMine: Boolean }
        type Query {
          post: Post @cacheControl(ttl: 600)
          tagged: Post @cacheControl(ttl: 600) @cacheTag(tags: ["Post"])
        }
        type Mutation { publish: Post @invalidates }`,
      resolvers: {
        Query: { post: createPost, tagged: createPost },
        Post: { editor: () => ({ id: 1, name: 'Ada' }), isMine: (_, __, { viewer }) => viewer !== null },
        Mutation: { publish: createPost },
      },
    });
    for (let i = 0; i < 3; i++) await app.expectSameAsUncached(operation);
    await nextTurn();
    expect(unhandled).toEqual([]);
  });
});
