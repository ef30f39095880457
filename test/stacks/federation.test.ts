import DataLoader from 'dataloader';
import * as fc from 'fast-check';
import { cacheTag } from 'graphql-larder';
import { describe, expect, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { freezeClock } from '../graphql/deployment.ts';
import { setUpRedis } from '../support/harness.ts';
import { startSubgraph } from './subgraph.ts';
import type { SubgraphOptions } from './subgraph.ts';

const redis = setUpRedis();

const startTestSubgraph = (setup: Partial<SubgraphOptions> = {}) =>
  startSubgraph({ ...setup, larder: { ...redis.createOptions(), ...setup.larder } });
const NAME = '... on Product { name }';
const createUserReference = (id: string) => ({ __typename: 'User', id });
const createCartReference = (id: string) => ({ __typename: 'Cart', id });

describe('_entities', () => {
  test('hits in any order, and renders only what is new, with its loads in one batch', async () => {
    const { expectSameEntities, larder } = startTestSubgraph();
    expect(await expectSameEntities(NAME, ['p1', 'p2'])).toEqual(['Product p1', 'Product p2', 'load p1,p2']);
    expect(await expectSameEntities(NAME, ['p2', 'p1', 'p2'])).toEqual([]);
    expect(await expectSameEntities(NAME, ['p3', 'p1', 'p9', 'p3'])).toEqual([
      'Product p3',
      'Product p9',
      'load p3,p9',
    ]);
    expect(await expectSameEntities(NAME, ['p9', 'p3'])).toEqual([]);
    expect(await expectSameEntities(NAME, [])).toEqual([]);
    expect(larder.warnings).toEqual([]);
  });

  test("reads another instance's entries in one call to Redis", async () => {
    const { expectSameEntities, larders } = startTestSubgraph();
    const upcs = Array.from({ length: 200 }, (_, i) => `p${i}`);
    await expectSameEntities(NAME, upcs);
    const swap = vi.spyOn(getCore(larders[1]!).cache.store, 'compareAndSet');
    expect(await expectSameEntities(NAME, upcs.toReversed(), { instanceIndex: 1 })).toEqual([]);
    expect(swap.mock.calls.map(([keys]) => keys.length)).toEqual([200]);
  });

  test('keeps selections, other variables and required fields apart', async () => {
    const { expectSameEntities } = startTestSubgraph({
      resolveReference: ({ upc, name }) => ({ upc, name }),
    });
    const label = '... on Product { label(prefix: $prefix) }';
    for (const expected of [['Product p1'], []]) {
      for (const name of ['a', 'b']) {
        const list = [{ __typename: 'Product', upc: 'p1', name }];
        expect(await expectSameEntities(NAME, list)).toEqual(expected);
        for (const prefix of ['x', 'y'])
          expect(await expectSameEntities(label, list, { variables: { prefix } })).toEqual(expected);
      }
    }
  });

  test('gives each type its own hints', async () => {
    const { expectSameEntities } = startTestSubgraph();
    const selection = `${NAME} ... on User { id } ... on Cart { owner }`;
    const list = [
      createUserReference('1'),
      'p1',
      createCartReference('7'),
      { __typename: 'Item', upc: 'p2' },
    ];
    await expectSameEntities(selection, list, { user: 1 });
    expect(await expectSameEntities(selection, list, { user: 1 })).toEqual(['User 1']);
    expect(await expectSameEntities(selection, list, { user: 2 })).toEqual(['User 1', 'Cart 7']);
    expect(await expectSameEntities(selection, list)).toEqual(['User 1', 'Cart 7']);
  });

  test('runs request-specific fields for each request, inside cached entities', async () => {
    const { expectSameEntities, larder } = startTestSubgraph();
    const selection = '... on Product { name isMine myPrice reviews { isMine } }';
    for (const id of [1, 2, 1]) await expectSameEntities(selection, ['p1', 'p2'], { user: id });
    expect(await expectSameEntities(selection, ['p2', 'p1'], { user: 1, instanceIndex: 1 })).toEqual([
      'isMine p2',
      'isMine p1',
    ]);
    expect(larder.warnings).toEqual([]);
  });

  test('shares nothing from a batch that one of its references made request-specific', async () => {
    const byRequest = new WeakMap<object, DataLoader<string, object>>();
    const { expectSameEntities } = startTestSubgraph({
      resolveReference({ upc }, context, { fieldNodes }) {
        const load = async (upcs: readonly string[]) => {
          byRequest.delete(fieldNodes);
          return upcs.map((each) => ({ upc: each, name: context.viewer.id }));
        };
        if (!byRequest.has(fieldNodes)) byRequest.set(fieldNodes, new DataLoader(load));
        return byRequest.get(fieldNodes)!.load(upc);
      },
    });
    for (const id of [1, 2, 3, 1])
      expect(await expectSameEntities(NAME, ['p1', 'p2'], { user: id })).toHaveLength(2);
  });

  test('gives the uncached answer, errors included, for any list, selection and viewer', async () => {
    const { expectSameEntities, server } = startTestSubgraph();
    const fields = ['name', 'isMine', 'mustBeMine', 'fragile', 'myPrice', 'reviews { id isMine }'];
    const reference = fc.constantFrom(
      'p1',
      'p2',
      'p3',
      'p9',
      createUserReference('1'),
      createUserReference('2'),
      createCartReference('7'),
    );
    const step = fc.record({
      list: fc.array(reference, { maxLength: 6 }),
      // A field that fails in a non-null position may or may not hide its siblings' errors.
      selected: fc
        .subarray(fields, { minLength: 1, maxLength: 2 })
        .filter((some) => !`${some.join()}`.includes('mustBeMine,fragile')),
      viewer: fc.constantFrom(1, 2, undefined),
      instanceIndex: fc.constantFrom(0, 1),
      renames: fc.constantFrom(false, false, false, false, true),
    });
    for (const [i, { list, selected, viewer, instanceIndex, renames }] of (
      await fc.sample(step, { seed: 16, numRuns: 250 })
    ).entries()) {
      if (renames) await server.fetchData(`mutation { rename(upc: "p1", name: "name ${i}") { upc } }`);
      const selection = `__typename ... on Product { ${selected.join(' ')} } ... on User { fragile } ... on Cart { owner }`;
      await expectSameEntities(selection, list, { user: viewer, instanceIndex });
    }
  });

  test('fails as a whole where the uncached subgraph does', async () => {
    const { expectSameEntities } = startTestSubgraph({
      resolveReference(reference) {
        if (reference.upc === 'p2') throw new Error('It broke.');
        return reference;
      },
    });
    for (const odd of ['p2', { __typename: 'Nothing' }, { __typename: '__proto__' }, {}]) {
      expect(await expectSameEntities(NAME, ['p1', odd])).toContain('Product p1');
    }
  });

  test('is cached if its representations are literals, and explain shows each of them', async () => {
    const { server, expectSameEntities } = startTestSubgraph({ plugin: { explain: true } });
    const literal = await server.sendQuery(
      `{ _entities(representations: [{ __typename: "Product", upc: "p1" }]) { ${NAME} } }`,
    );
    expect(literal.data).toEqual({ _entities: [{ name: 'product 1' }] });
    expect(literal.extensions.larder.fields).toMatchObject([{ path: ['_entities', 0], outcome: 'miss' }]);

    await expectSameEntities(NAME, ['p1']);
    const { extensions } = await server.sendQuery(
      `query ($representations: [_Any!]!) { _entities(representations: $representations) { ${NAME} } }`,
      {
        variables: { representations: [createUserReference('1'), { __typename: 'Product', upc: 'p1' }] },
      },
    );
    expect(extensions.larder.fields).toMatchObject([
      { path: ['_entities', 1], field: 'Product.__resolveReference', outcome: 'memory' },
      { path: ['_entities', 0], outcome: 'live', reason: expect.stringContaining('no ttl') },
    ]);
  });

  test("hits whatever the order of a representation's properties", async () => {
    const { expectSameEntities } = startTestSubgraph();
    const selection = '... on Stock { count }';
    const representation = { __typename: 'Stock', upc: 'p1', depot: 'north' };
    expect(await expectSameEntities(selection, [representation])).toEqual(['Stock p1']);
    const reversed = Object.fromEntries(Object.entries(representation).toReversed());
    expect(await expectSameEntities(selection, [reversed])).toEqual([]);
  });

  test('refreshes stale entities in the background, in one batch', async () => {
    const pass = freezeClock();
    const { expectSameEntities, larder } = startTestSubgraph({
      resolveReference: ({ upc }, { loaders }) => loaders.product.load(upc),
      plugin: { policies: { 'Query._entities': { ttl: 10, staleWhileRevalidate: 600 } } },
    });
    await expectSameEntities(NAME, ['p1', 'p2']);
    pass(11);
    expect(await expectSameEntities(NAME, ['p2', 'p1'])).toEqual(['Product p2', 'Product p1']);
    expect(larder.stats().lookups.rendered.stale).toBe(2);
    expect(await expectSameEntities(NAME, ['p1', 'p2'])).toEqual([]);
  });
});

describe('@key', () => {
  /** A render whose rows had to be fetched depends on any change. The next one does not. */
  async function warmEntities({ expectSameEntities, larder }: ReturnType<typeof startTestSubgraph>) {
    await expectSameEntities(NAME, ['p1', 'p2']);
    await larder.invalidate('unrelated');
    await expectSameEntities(NAME, ['p1', 'p2']);
  }

  test.for(['rename(upc: "p1", name: "new") { upc }', 'renameQuietly(upc: "p1", name: "new")'])(
    'is the id of a type that has no `id`, so %s drops one product',
    async (mutation) => {
      const subgraph = startTestSubgraph();
      await warmEntities(subgraph);
      await subgraph.server.fetchData(`mutation { ${mutation} }`);
      expect(await subgraph.expectSameEntities(NAME, ['p1', 'p2'])).toEqual(['Product p1', 'load p1']);
    },
  );

  test('may have several fields', async () => {
    const { expectSameEntities, server } = startTestSubgraph({
      plugin: { policies: { 'Query._entities': { tags: [] } } },
    });
    const list = ['north', 'south'].map((depot) => ({ __typename: 'Stock', upc: 'p1', depot }));
    await expectSameEntities('... on Stock { count }', list);
    await server.fetchData('mutation { restock(upc: "p1", depot: "south") { count } }');
    expect(await expectSameEntities('... on Stock { count }', list)).toEqual(['Stock p1']);
  });

  test('leaves nothing stale where rows also have an `id`, whichever a change names', async () => {
    const subgraph = startTestSubgraph({ columns: (id) => ({ id }) });
    await warmEntities(subgraph);
    await subgraph.server.fetchData('mutation { rename(upc: "p1", name: "new") { upc } }');
    expect(await subgraph.expectSameEntities(NAME, ['p1'])).toContain('Product p1');
    subgraph.products.rows[0]!.name = 'newer';
    await subgraph.larder.invalidate('Product:1');
    expect(await subgraph.expectSameEntities(NAME, ['p1'])).toContain('Product p1');
  });
});

describe("beside Federation's @cacheTag", () => {
  test('ours is @larderTag, and the router still sees its own', async () => {
    const { expectSameAsUncached, larder, server } = startTestSubgraph();
    await expectSameAsUncached('{ motto }');
    await larder.invalidate('Product:p1');
    expect(await expectSameAsUncached('{ motto }')).toEqual([]);
    await larder.invalidate('motto');
    expect(await expectSameAsUncached('{ motto }')).toEqual(['motto']);
    expect((await server.fetchData('{ _service { sdl } }'))._service.sdl).toContain(
      '@cacheTag(format: "motto")',
    );
  });

  test('cacheTag() in a reference resolver tags that entity alone', async () => {
    const { expectSameEntities, larder } = startTestSubgraph({
      resolveReference: (reference, _, info) => (cacheTag(info, `feed:${reference.upc}`), reference),
    });
    await expectSameEntities(NAME, ['p1', 'p2']);
    await larder.invalidate('feed:p2');
    expect(await expectSameEntities(NAME, ['p1', 'p2'])).toEqual(['Product p2']);
  });
});
