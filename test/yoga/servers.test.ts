import { GraphQLError, GraphQLSchema } from 'graphql';
import { larderTypeDefs, useLarder } from 'graphql-larder';
import { createSchema, createYoga } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import { describe, expect, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import {
  createCachedServer,
  createLatch,
  simulateIo,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';
import { createUserFixture, sendPost, PLUGIN_POSITIONS, warmAndExpectHit, trackHits } from './fixture.ts';

const redis = setUpRedis();

const USER = '{ user(id: 1) { name } }';
const RENAME = 'mutation { rename(id: 1, name: "uno") { id } }';

describe.for(PLUGIN_POSITIONS)('listed %s the cache', (position) => {
  /** A plugin with a hook in each phase that the cache takes part in. */
  function createRecordingPlugin() {
    const calls: string[] = [];
    const record = (name: string) => () => void calls.push(name);
    const plugin: Plugin = {
      onValidate: record('onValidate'),
      onExecute: () => ({ onExecuteDone: record('onExecuteDone') }),
      onExecutionResult: record('onExecutionResult'),
      onResultProcess: record('onResultProcess'),
      onResponse: record('onResponse'),
      instrumentation: Object.freeze({ execute: (_, wrapped) => (calls.push('execute'), wrapped()) }),
    };
    return { plugin, calls };
  }

  test('a frozen plugin runs as it does without the cache', async () => {
    const [userFixture, ours, theirs] = [
      createUserFixture(),
      createRecordingPlugin(),
      createRecordingPlugin(),
    ];
    const server = userFixture.createCachedServer(redis.createOptions(), {
      [position]: [Object.freeze(ours.plugin)],
    });
    const uncached = userFixture.createUncachedServer({ [position]: [theirs.plugin] });
    for (const query of [USER, USER, RENAME, USER])
      expect((await server.sendQuery(query)).text).toBe((await uncached.sendQuery(query)).text);
    expect([ours.calls, server.hits]).toEqual([theirs.calls, ['Query.user']]);
  });

  test('a plugin keeps its own hooks', async () => {
    const { plugin } = createRecordingPlugin();
    const hooks = { ...plugin };
    const server = createUserFixture().createCachedServer(redis.createOptions(), { [position]: [plugin] });
    await warmAndExpectHit(server, USER);
    await server.fetchData(RENAME);
    expect(plugin).toStrictEqual(hooks);
  });

  test("a plugin's timeout answers a mutation that has stalled, and its late write still invalidates", async () => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const write = createLatch();
    const { rename } = userFixture.db;
    userFixture.db.rename = (id, name) => write.wait().then(() => rename(id, name));
    const timedOut = write.reached.then(() => ({ errors: [new GraphQLError('Timed out.')] }));
    const timeout: Plugin = {
      onExecute: ({ executeFn, setExecuteFn }) =>
        setExecuteFn((args) => Promise.race([executeFn(args), timedOut])),
    };
    const [writer, reader] = [
      userFixture.createCachedServer(store, { [position]: [timeout] }),
      userFixture.createCachedServer(store),
    ];

    const answered = vi.fn();
    void writer.sendQuery(RENAME).then(({ errors }) => answered(errors![0].message));
    try {
      await vi.waitFor(() => expect(answered).toHaveBeenCalledWith('Timed out.'), 10_000);
      expect(await warmAndExpectHit(reader, USER)).toEqual({ user: { name: 'one' } });
    } finally {
      write.open();
    }
    await vi.waitFor(
      async () => expect(await reader.fetchData(USER)).toEqual({ user: { name: 'uno' } }),
      10_000,
    );
  });
});

describe('one larder under two servers', () => {
  function createTwoServers() {
    const userFixture = createUserFixture();
    const larder = createTestLarder({ ...redis.createOptions(), loaders: userFixture.loaders });
    const { hits } = trackHits(larder);
    const createServer = (audience: string, ttl: number) => {
      const typeDefs = `type User { id: ID!, name: String, label: String }
        type Query { user(id: ID!): User @cacheControl(ttl: ${ttl}) }
        type Mutation { rename(id: ID!, name: String!): User @invalidates(tags: []) }`;
      const resolvers = {
        Query: { user: (_: unknown, { id }: any, { loaders }: any) => loaders.user.load(id) },
        User: { label: ({ name }: any) => `${name} for ${audience}` },
        Mutation: { rename: (_: unknown, { id, name }: any) => userFixture.db.rename(id, name) },
      };
      return { ...createCachedServer(larder, { typeDefs, resolvers }), hits };
    };
    return { userFixture, createServer };
  }
  const LABEL = '{ user(id: 1) { label } }';

  test.for([
    ['schemas that differ', 30],
    ['schemas that differ only in their resolvers', 60],
  ] as const)('gives each its own answers from shared rows, with %s', async ([, staffTtl]) => {
    const { userFixture, createServer } = createTwoServers();
    const [shop, staff] = [createServer('shoppers', 60), createServer('staff', staffTtl)];
    expect(await warmAndExpectHit(shop, LABEL)).toEqual({ user: { label: 'one for shoppers' } });
    expect(await warmAndExpectHit(staff, LABEL)).toEqual({ user: { label: 'one for staff' } });
    expect(await shop.fetchData(LABEL)).toEqual({ user: { label: 'one for shoppers' } });
    expect(userFixture.db.reads).toEqual(['1']);
  });

  test("lets each see the other's mutations", async () => {
    const { createServer } = createTwoServers();
    const servers = [createServer('shoppers', 60), createServer('staff', 30)];
    for (const [writer, reader] of [servers, servers.toReversed()]) {
      const name = `${(await warmAndExpectHit(reader!, USER)).user.name}!`;
      await writer!.fetchData(`mutation { rename(id: 1, name: "${name}") { id } }`);
      expect(await reader!.fetchData(USER)).toEqual({ user: { name } });
    }
  });
});

describe('with a schema for each tenant, all of one shape', () => {
  function createTenantServers(options: Parameters<typeof useLarder>[1]) {
    const reads: string[] = [];
    const createTenantSchema = (tenant: string) =>
      createSchema({
        typeDefs: [larderTypeDefs, 'type Query { ledger: String @cacheControl(ttl: 60) }'],
        resolvers: { Query: { ledger: () => (reads.push(tenant), simulateIo(`ledger of ${tenant}`)) } },
      });
    const store = redis.createOptions();
    const startServer = () => {
      const schemas = new Map(['north', 'south'].map((tenant) => [tenant, createTenantSchema(tenant)]));
      return createYoga({
        schema: ({ request }) => schemas.get(request.headers.get('tenant')!)!,
        plugins: [useLarder(createTestLarder(store), options)],
      });
    };
    const instances = [startServer(), startServer()];
    async function queryTenants() {
      // The instances receive the tenants in opposite orders.
      for (const [i, tenant] of ['north', 'south', 'south', 'north', 'north', 'south'].entries()) {
        const response = await sendPost(instances[i % 2]!, { query: '{ ledger }' }, { tenant });
        expect(await response.json()).toEqual({ data: { ledger: `ledger of ${tenant}` } });
      }
    }
    return { queryTenants, reads };
  }

  test("no tenant is served another's entry", async () => {
    const { queryTenants, reads } = createTenantServers({});
    await queryTenants();
    expect(new Set(reads)).toEqual(new Set(['north', 'south']));
  });

  test('`partition` lets instances share the entries of each', async () => {
    const { queryTenants, reads } = createTenantServers({
      partition: ({ request }: any) => request.headers.get('tenant'),
    });
    await queryTenants();
    expect(reads).toEqual(['north', 'south']);
  });
});

describe('with a server for each tenant, all of one shape', () => {
  function createInstance(store, before = []) {
    const larder = createTestLarder(store);
    const { hits } = trackHits(larder);
    const typeDefs = 'type Query { ledger: String @cacheControl(ttl: 60) }';
    const createServer = (tenant: string) => {
      const resolvers = { Query: { ledger: () => simulateIo(tenant) } };
      return { ...createCachedServer(larder, { typeDefs, resolvers, before }), tenant, hits };
    };
    return { larder, createServer };
  }
  const expectOwnLedger = async (server) =>
    expect(await warmAndExpectHit(server, '{ ledger }')).toEqual({ ledger: server.tenant });

  test.for(['at start-up', 'on first use'])(
    'instances that create them in opposite orders, %s, keep the tenants apart',
    async (time) => {
      const store = redis.createOptions();
      const tenants = ['north', 'south'];
      for (const order of [tenants, tenants.toReversed(), tenants]) {
        const { larder, createServer } = createInstance(store);
        const servers = [];
        for (const tenant of order) {
          servers.push(createServer(tenant));
          if (time === 'on first use') await expectOwnLedger(servers.at(-1));
        }
        for (const server of servers) await expectOwnLedger(server);
        expect(larder.warnings).toEqual([expect.stringContaining('several schemas with the same types')]);
        await getCore(larder).cache.getPendingWork();
      }
    },
  );

  test('a schema that a plugin replaces at start-up is still shared between instances', async () => {
    const store = redis.createOptions();
    const copies = new WeakSet();
    const plugin = {
      onSchemaChange({ schema, replaceSchema }) {
        if (copies.has(schema)) return;
        const copy = new GraphQLSchema(schema.toConfig());
        copies.add(copy);
        replaceSchema(copy);
      },
    };
    const [first, second] = [createInstance(store, [plugin]), createInstance(store, [plugin])];
    await expectOwnLedger(first.createServer('north'));
    await getCore(first.larder).cache.getPendingWork();
    const server = second.createServer('north');
    await server.fetchData('{ ledger }');
    expect([server.hits.length, second.larder.warnings]).toEqual([1, []]);
  });
});
