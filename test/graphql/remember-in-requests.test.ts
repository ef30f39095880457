import { one } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { createCachedServer, simulateIo, createTestLarder } from '../support/harness.ts';

const TTL = { ttl: 600 };

describe("a remember that uses a tenant's loaders", () => {
  function deployWithTenants(hint: string, isPartitioned: boolean) {
    let runs = 0;
    const load = (ids: readonly unknown[], tenant?: string) =>
      simulateIo(ids.map((id) => ({ id, name: tenant })));
    const larder = createTestLarder({ loaders: { shop: one({ type: 'Shop', ttl: 600, load }) } });
    const name = (_: unknown, __: unknown, { loaders, tenant }: any) =>
      larder.remember('name', { ...TTL, partition: isPartitioned ? tenant : undefined }, async () => {
        runs++;
        return (await loaders.shop.load(1)).name;
      });
    const server = createCachedServer(
      larder,
      {
        typeDefs: `type Shop { id: ID } type Query { name: String ${hint} }`,
        resolvers: { Query: { name } },
        context: ({ request }) => ({ tenant: request.headers.get('tenant') }),
      },
      { partition: ({ tenant }) => tenant },
    );
    return async () => {
      const names = [];
      for (const tenant of ['north', 'south', 'north', 'south']) {
        names.push((await server.fetchData('{ name }', { headers: { tenant } })).name);
      }
      return { names, runs, warnings: larder.warnings };
    };
  }

  test.for(['', '@cacheControl(ttl: 600)'])('is not given to another tenant %s', async (hint) => {
    const { names, warnings } = await deployWithTenants(hint, false)();
    expect(names).toEqual(['north', 'south', 'north', 'south']);
    expect(warnings).toContainEqual(expect.stringMatching(/remember.*`partition`/));
  });

  test('is cached for each tenant if it has their partition', async () => {
    expect(await deployWithTenants('', true)()).toEqual({
      names: ['north', 'south', 'north', 'south'],
      runs: 2,
      warnings: [],
    });
  });
});

describe('a remember in an uncached resolver is not shared if it reads a viewer that', () => {
  const USER = Symbol('user');

  test.for<[string, string | symbol, (context: any, id: string) => unknown]>([
    ['a guard has added since an earlier remember', 'user', (context, id) => (context.user = id)],
    ['is under a symbol', USER, (context, id) => (context[USER] = id)],
    [
      'comes from a getter',
      'user',
      (context, id) => Object.defineProperty(context, 'user', { get: () => id, configurable: true }),
    ],
  ])('%s', async ([, key, signIn]) => {
    const larder = createTestLarder();
    const me = async (_: unknown, __: unknown, context: any) => {
      await larder.remember(`settings:${context.viewer.id}`, TTL, () => 'dark');
      signIn(context, context.viewer.id);
      return larder.remember('me', TTL, () => context[key]);
    };
    const server = createCachedServer(larder, {
      typeDefs: 'type Query { me: String }',
      resolvers: { Query: { me } },
    });
    expect(await server.fetchData('{ me }', { user: 'ada' })).toEqual({ me: 'ada' });
    expect(await server.fetchData('{ me }', { user: 'bo' })).toEqual({ me: 'bo' });
  });
});
