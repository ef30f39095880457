// Stacks under which no field can be cached. They must still respond correctly, and warn once with the reason.
import { createGatewayRuntime } from '@graphql-hive/gateway-runtime';
import { parse, print } from 'graphql';
import { useLarder } from 'graphql-larder';
import { createApplication, createModule } from 'graphql-modules';
import { createSchema } from 'graphql-yoga';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createBlog } from '../graphql/deployment.ts';
import {
  createCachedServer,
  createUncachedServer,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';

const redis = setUpRedis();

test('Hive Gateway', async () => {
  let count = 0;
  const resolvers = { Query: { count: () => ++count } };
  const upstream = createUncachedServer({
    schema: createSchema({ typeDefs: 'type Query { count: Int }', resolvers }),
  });
  const larder = createTestLarder(redis.createOptions());
  const gateway = createGatewayRuntime({
    proxy: { endpoint: 'http://localhost/graphql' },
    transports: {
      http: {
        getSubgraphExecutor: () => (request) =>
          upstream.sendQuery(print(request.document)).then(({ data }) => ({ data })),
      },
    },
    plugins: () => [useLarder(larder, { defaultTtl: 60 })],
    logging: false,
  });
  onTestFinished(() => gateway[Symbol.asyncDispose]());
  for (const expected of [1, 2, 3]) {
    const response = await gateway.fetch('http://localhost/graphql?query={count}');
    expect(await response.json()).toEqual({ data: { count: expected } });
  }
  expect(larder.warnings).toEqual([expect.stringMatching(/executor of its own.*Hive Gateway/)]);
});

test('graphql-modules, under which rows are still cached', async () => {
  const { loaders, users } = createBlog();
  const reads = vi.spyOn(users, 'selectIn');
  const larder = createTestLarder({ ...redis.createOptions(), loaders: { user: loaders.user } });
  const application = createApplication({
    modules: [
      createModule({
        id: 'users',
        typeDefs: parse('type User { id: ID, name: String } type Query { me: User, myId: ID }'),
        resolvers: {
          Query: {
            me: (_: any, __: any, context: any) => context.loaders.user.load(context.viewer.id),
            myId: (_: any, __: any, context: any) =>
              larder.remember('id', { ttl: 60 }, () => context.viewer.id),
          },
        },
      }),
    ],
  });
  // What @envelop/graphql-modules does.
  const onExecute = ({ executeFn, setExecuteFn }: any) =>
    setExecuteFn(application.createExecution({ execute: executeFn }));
  const server = createCachedServer(
    larder,
    { schema: application.schema, before: [{ onExecute }] },
    { defaultTtl: 60 },
  );

  for (const user of ['1', '2', '1', '2']) {
    expect(await server.fetchData('{ me { id } }', { user })).toEqual({ me: { id: user } });
  }
  expect(reads).toHaveBeenCalledTimes(2);
  expect(larder.warnings).toEqual([expect.stringMatching(/graphql-modules .* no field is cached/)]);

  for (const user of ['1', '2']) expect(await server.fetchData('{ myId }', { user })).toEqual({ myId: user });
});
