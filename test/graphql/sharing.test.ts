import { one } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { createLatch, simulateIo } from '../support/harness.ts';
import { setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

describe('vary', () => {
  class Viewer {
    readonly #id: string;
    readonly roles: string[];
    readonly role: string;
    constructor(id: string) {
      this.#id = id;
      this.role = Number(id) < 3 ? 'admin' : 'guest';
      this.roles = [this.role];
    }
    name() {
      return this.#id;
    }
  }

  const deployWithVary = (
    by: (context: any) => any,
    resolve: (context: any) => unknown,
    hint = 'vary: ["it"]',
  ) =>
    deploy({
      typeDefs: `type Box { text: String @cacheControl(ttl: 600, ${hint}) }
        type Query { box: Box @cacheControl(ttl: 600), plain: Int @cacheControl(ttl: 600) }`,
      resolvers: {
        Query: { box: async () => ({}), plain: async () => 1 },
        Box: { text: (_, __, c) => `${resolve(c) as string}` },
      },
      context({ request }) {
        const user = request.headers.get('user');
        return { who: user && new Viewer(user), flags: { paid: user === '1', staff: user === '2' } };
      },
      plugin: { vary: { it: by } },
    });
  const getRole = (c: any) => c.who?.role;
  const BOX = '{ box { text } }';

  test('makes one entry for each value, which the resolver may read', async () => {
    const app = deployWithVary(getRole, getRole);
    const executed = [];
    for (const user of [1, 2, 3, 4, undefined, undefined])
      executed.push((await app.expectSameAsUncached(BOX, { user })).executed.includes('Box.text'));
    expect(executed).toEqual([true, false, true, false, true, false]);
  });

  test.for([
    ['splits only the fields that name it', 'vary: ["it"]', []],
    ['splits every field if no hint names it', '', ['Query.plain']],
  ] as const)('%s', async ([, hint, executed]) => {
    const app = deployWithVary(getRole, getRole, hint);
    await app.warmAndExpectHit('{ plain }', { user: 1 });
    expect((await app.expectSameAsUncached('{ plain }', { user: 3 })).executed).toEqual(executed);
  });

  test('allows the same header to be read', async () => {
    const getLanguage = (c: any) => c.request.headers.get('accept-language');
    const app = deployWithVary(getLanguage, getLanguage);
    for (const each of ['en', 'fr'])
      await app.expectSameAsUncached(BOX, { headers: { 'accept-language': each } });
    expect(
      (await app.expectSameAsUncached(BOX, { user: 2, headers: { 'accept-language': 'en' } })).executed,
    ).toEqual([]);
  });

  test.for<[string, (context: any) => unknown, (context: any) => unknown]>([
    ['another header', (c) => c.request.headers.get('accept-language'), (c) => c.request.headers.get('user')],
    [
      'another method of the headers',
      (c) => c.request.headers.get('accept-language'),
      (c) => c.request.headers.has('user'),
    ],
    ['a method that uses private fields', getRole, (c) => c.who?.name()],
    ['the whole object', getRole, (c) => JSON.stringify({ ...c.who })],
    [
      'an array on the route',
      (c) => c.who?.roles[0],
      (c) => [Array.isArray(c.who?.roles), JSON.stringify(c.who?.roles), Object.keys(c.who?.roles ?? [])],
    ],
    ['one of two things that give the same value', (c) => c.flags.paid || c.flags.staff, (c) => c.flags.paid],
  ])('leaves the answer right when a resolver reads %s', async ([, by, resolve]) => {
    expect(await deployWithVary(by, resolve).expectSameForAllUsers(BOX)).not.toContain('Query.box');
  });

  test('refuses a value that would be the same for everyone', async () => {
    const response = await deployWithVary(async () => 'en', getRole).sendQuery(BOX);
    expect(response.errors![0].message).toMatch(/^vary\.it: .*no promise/);
  });
});

describe('partition', () => {
  function deployWithTenants(onLoad: (tenant: string | undefined) => unknown = () => {}) {
    const load = async (ids: readonly unknown[], tenant: string | undefined) => {
      await onLoad(tenant);
      return simulateIo(ids.map((id) => ({ id, name: tenant })));
    };
    const app = deploy({
      typeDefs: `type Item { id: ID, name: String, tenant: String @cacheControl(ttl: 600) }
        type Query { item(id: ID): Item @cacheControl(ttl: 600) }
        type Mutation { touch(id: ID): Item @invalidates, wipe: Boolean }`,
      loaders: { item: one({ type: 'Item', ttl: 600, load }) },
      resolvers: {
        Query: { item: (_, { id }, c) => c.loaders.item.load(id) },
        Item: { tenant: (_, __, c) => simulateIo(c.tenant) },
        Mutation: { touch: (_, { id }) => ({ id }), wipe: () => true },
      },
      context: ({ request }) => ({ tenant: request.headers.get('tenant') }),
      plugin: { partition: (c) => c.tenant },
    });
    const expectTenantData = async (tenant: string) => {
      const { data, executed } = await app.sendQuery(QUERY, { headers: { tenant } });
      expect(data.item).toEqual({ name: tenant, tenant });
      return executed;
    };
    return { ...app, expectTenantData };
  }
  const QUERY = '{ item(id: 1) { name tenant } }';
  const COLD = ['Query.item', 'item(1)', 'Item.tenant'];

  test('separates rows, values and JSON entries', async () => {
    const app = deployWithTenants();
    const tenants = ['a', 'b', 'a:row', '{a}'];
    for (const tenant of tenants) expect(await app.expectTenantData(tenant)).toEqual(COLD);
    for (const tenant of tenants.toReversed()) expect(await app.expectTenantData(tenant)).toEqual([]);
  });

  const inA = { headers: { tenant: 'a' } };
  test.for<[string, (app: ReturnType<typeof deployWithTenants>) => Promise<unknown>, string[]]>([
    ["a tenant's mutation", (app) => app.sendQuery('mutation { touch(id: 1) { id } }', inA), []],
    ['one that names nothing', (app) => app.sendQuery('mutation { wipe }', inA), []],
    ['a flush of the partition', (app) => app.larder.invalidate({ partition: 'a' }), []],
    ['a change that names no partition', (app) => app.larder.invalidate('Item:1'), COLD],
  ])('is the reach of %s', async ([, change, inB]) => {
    const app = deployWithTenants();
    for (const tenant of ['a', 'b']) await app.expectTenantData(tenant);
    expect([await app.expectTenantData('a'), await app.expectTenantData('b')]).toEqual([[], []]);
    await change(app);
    expect([await app.expectTenantData('a'), await app.expectTenantData('b')]).toEqual([COLD, inB]);
  });

  test('separates locks', async () => {
    const slow = createLatch();
    const app = deployWithTenants((tenant) => tenant === 'a' && slow.wait());
    const stalled = app.servers[0]!.fetchData(QUERY, inA);
    await slow.reached;
    const { explained } = await app.sendQuery(QUERY, { headers: { tenant: 'b' } });
    expect(explained.fields.map(({ outcome }) => outcome)).toEqual(['miss', 'miss', 'miss']);
    slow.open();
    await stalled;
  });
});
