import { execute } from 'graphql';
import { one } from 'graphql-larder';
import { useExecutionCancellation } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import { expect, test } from 'vitest';
import { createLatch, simulateIo } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

test('a mutation that a plugin runs with a context of its own leaves nothing stale', async () => {
  const fixture = createBlog();
  const ownContext: Plugin = {
    onExecute: ({ args, setExecuteFn }) => {
      if (args.document.definitions[0].operation !== 'mutation') return;
      setExecuteFn((given) => execute({ ...given, contextValue: { viewer: given.contextValue.viewer } }));
    },
  };
  const app = deploy({
    ...fixture,
    after: [ownContext],
    typeDefs: `${BLOG_TYPE_DEFS}
      type Query { user: User @cacheControl(ttl: 600) }
      type Mutation { rename: User @invalidates }`,
    resolvers: {
      Query: { user: (_, __, c) => c.loaders.user.load(1) },
      Mutation: { rename: () => fixture.users.put({ id: 1, name: 'Eve' }) },
    },
  });
  const USER = '{ user { name } }';
  expect(await app.findInvalidatedQueries('mutation { name: __typename }', [USER])).toEqual([]);
  expect(await app.findInvalidatedQueries('mutation { rename { id } }', [USER])).toEqual([USER]);
  expect(app.getWarnings()).toContainEqual(expect.stringContaining('its resolvers were not seen'));
});

test('what a resolver makes of one client hanging up is not served to the next', async () => {
  const slow = createLatch();
  const ended = createLatch();
  const app = deploy({
    instances: 1,
    before: [useExecutionCancellation()],
    typeDefs: 'type Query { news: [String] @cacheControl(ttl: 600) }',
    resolvers: {
      Query: {
        async news(_, __, ___, info) {
          const signal = info.getAbortSignal?.() ?? info.signal;
          await slow.wait();
          void ended.wait();
          return signal.aborted ? [] : ['Rain'];
        },
      },
    },
  });
  const client = new AbortController();
  const url = `http://localhost/graphql?query=${encodeURIComponent('{ news }')}`;
  const abandoned = Promise.allSettled([app.servers[0]!.yoga.fetch(url, { signal: client.signal })]);
  await slow.reached;
  client.abort();
  slow.open();
  await Promise.all([abandoned, ended.reached]);
  await simulateIo();
  expect((await app.sendQuery('{ news }')).data).toEqual({ news: ['Rain'] });
});

test("a page is not stored with a row whose load stood in for another loader's error", async () => {
  let isDown = true;
  const app = deploy({
    instances: 1,
    loaders: {
      name: one({
        type: 'Name',
        ttl: 600,
        load: ([id]) => (isDown ? Promise.reject(new Error('Down')) : simulateIo([{ id, text: 'Ada' }])),
      }),
      user: one({
        type: 'User',
        ttl: 600,
        async load([id]) {
          const name = await app.larder
            .loaders()
            .name.load(id)
            .catch(() => ({ text: 'Unknown' }));
          return [{ id, name: name.text }];
        },
      }),
    },
    typeDefs: `${BLOG_TYPE_DEFS} type Name { id: ID } type Query { user: User @cacheControl(ttl: 600) }`,
    resolvers: { Query: { user: (_, __, { loaders }) => loaders.user.load(1) } },
  });
  expect((await app.sendQuery('{ user { name } }')).data).toEqual({ user: { name: 'Unknown' } });
  isDown = false;
  expect((await app.sendQuery('{ user { name } }')).data).toEqual({ user: { name: 'Ada' } });
});
