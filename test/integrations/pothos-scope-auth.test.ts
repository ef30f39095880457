import SchemaBuilder, { initContextCache } from '@pothos/core';
import ScopeAuthPlugin from '@pothos/plugin-scope-auth';
import { expect, test } from 'vitest';
import { createCachedServer, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';
import { PLUGIN_POSITIONS, trackHits } from '../yoga/fixture.ts';
import { expectSameDenials, resolvers } from './guarded.ts';

const redis = setUpRedis();

const createHint = (scope = 'PUBLIC') => ({ directives: { cacheControl: { ttl: 60, scope } } });

function createBuilder(authScopes: (context: any) => any) {
  return new SchemaBuilder<{ Context: any; AuthScopes: { admin: boolean } }>({
    plugins: [ScopeAuthPlugin],
    scopeAuth: { authScopes },
  });
}

const SCOPES = {
  'at once': ({ role }: any) => ({ admin: role === 'admin' }),
  later: (context: any) => simulateIo().then(() => ({ admin: context.role === 'admin' })),
  lazily: (context: any) => ({ admin: () => context.role === 'admin' }),
};

function createGuardedSchema(scopes: (context: any) => any) {
  const builder = createBuilder(scopes);
  const authScopes = { admin: true };
  const { Query } = resolvers;
  const user = builder.objectRef<{ id: string; name: string; salary: number }>('User').implement({
    extensions: createHint(),
    fields: (t) => ({
      id: t.exposeID('id'),
      name: t.exposeString('name'),
      salary: t.exposeInt('salary', { authScopes }),
    }),
  });
  builder.queryType({
    fields: (t) => ({
      user: t.field({ type: user, args: { id: t.arg.id({ required: true }) }, resolve: Query.user }),
      motto: t.string({ extensions: createHint(), resolve: Query.motto }),
      report: t.string({ extensions: createHint(), authScopes, resolve: Query.report }),
      payroll: t.int({ extensions: createHint('PRIVATE'), authScopes, resolve: Query.payroll }),
    }),
  });
  return builder.toSchema();
}

test.for(Object.entries(SCOPES))('scopes worked out %s deny on a hit as on a miss', async ([, scopes]) => {
  const { hits } = await expectSameDenials(redis.createOptions(), () => ({
    schema: createGuardedSchema(scopes),
  }));
  expect(hits).toEqual(expect.arrayContaining(['Query.motto', 'Query.user']));
});

test.for(PLUGIN_POSITIONS)(
  'so they do with initContextCache in a plugin listed %s the cache',
  async (position) => {
    await expectSameDenials(redis.createOptions(), () => ({
      schema: createGuardedSchema(SCOPES['at once']),
      [position]: [{ onContextBuilding: ({ extendContext }: any) => extendContext(initContextCache()) }],
    }));
  },
);

test.for([false, true])(
  'a guard on a type holds on a hit, with runScopesOnType %s',
  async (runScopesOnType) => {
    const builder = createBuilder(SCOPES['at once']);
    const vault = builder.objectRef<{ code: string }>('Vault').implement({
      authScopes: { admin: true },
      runScopesOnType,
      fields: (t) => ({ code: t.exposeString('code') }),
    });
    builder.queryType({
      fields: (t) => ({
        vault: t.field({ type: vault, extensions: createHint(), resolve: () => simulateIo({ code: '1' }) }),
      }),
    });
    const server = createCachedServer(createTestLarder(redis.createOptions()), {
      schema: builder.toSchema(),
      context: ({ request }) => ({ role: request.headers.get('role') }),
    });
    for (const role of ['admin', 'guest', 'admin', 'guest']) {
      const { data } = await server.sendQuery('{ vault { code } }', { headers: { role } });
      expect(data.vault?.code ?? null).toBe(role === 'admin' ? '1' : null);
    }
  },
);

test('a scope that a PRIVATE field grants reaches its uncached children every time', async () => {
  const builder = createBuilder(SCOPES['at once']);
  const account = builder.objectRef<{ code: string }>('Account').implement({
    fields: (t) => ({
      code: t.exposeString('code', {
        authScopes: { $granted: 'owner' },
        extensions: { directives: { cacheControl: { ttl: 0 } } },
      }),
    }),
  });
  builder.queryType({
    fields: (t) => ({
      account: t.field({
        type: account,
        extensions: createHint('PRIVATE'),
        grantScopes: ['owner'],
        resolve: () => simulateIo({ code: '1' }),
      }),
    }),
  });
  const server = createCachedServer(createTestLarder(redis.createOptions()), { schema: builder.toSchema() });
  for (const _ of ['cold', 'warm']) {
    expect(await server.fetchData('{ account { code } }', { user: 1 })).toEqual({ account: { code: '1' } });
  }
});

test('a scope that a public field grants makes that field uncached, and leaves the page around it cached', async () => {
  const builder = createBuilder(SCOPES['at once']);
  const executed: string[] = [];
  const account = builder.objectRef<{ code: string }>('Account').implement({
    fields: (t) => ({
      code: t.string({
        authScopes: { $granted: 'holder' },
        resolve: ({ code }, _, { role }) => `${code} ${role}`,
      }),
    }),
  });
  const bank = builder.objectRef<object>('Bank').implement({
    fields: (t) => ({
      account: t.field({
        type: account,
        grantScopes: ['holder'],
        resolve: () => (executed.push('account'), { code: '1' }),
      }),
    }),
  });
  builder.queryType({
    fields: (t) => ({
      bank: t.field({
        type: bank,
        extensions: createHint(),
        resolve: () => (executed.push('bank'), simulateIo({})),
      }),
    }),
  });
  const larder = createTestLarder(redis.createOptions());
  const { hits } = trackHits(larder);
  const server = createCachedServer(larder, {
    schema: builder.toSchema(),
    context: ({ request }) => ({ role: request.headers.get('role') }),
  });
  for (const role of ['admin', 'guest', 'admin', 'guest', 'admin']) {
    executed.length = hits.length = 0;
    expect(await server.fetchData('{ bank { account { code } } }', { headers: { role } })).toEqual({
      bank: { account: { code: `1 ${role}` } },
    });
  }
  expect([executed, hits]).toEqual([['account'], ['Query.bank']]);
});
