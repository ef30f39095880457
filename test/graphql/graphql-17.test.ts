import { GraphQLScalarType, versionInfo } from 'graphql';
import * as yoga from 'graphql-yoga';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createLatch, simulateIo, ON_YOGA } from '../support/harness.ts';
import { setUpDeployments } from './deployment.ts';
import type { Resolver, DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

/** Deploys a cached list of two items, with the extra `fields`. Responses are compared byte for byte. */
function deployItems(fields: string, Item: Record<string, Resolver>, setup: Partial<DeploymentOptions> = {}) {
  return deploy({
    ...setup,
    typeDefs: `${setup.typeDefs ?? ''}
      directive @experimental_disableErrorPropagation on QUERY | MUTATION | SUBSCRIPTION
      type Item { id: Int!, ${fields} }
      type Query { items: [Item!]! @cacheControl(ttl: 600) }`,
    resolvers: { Query: { items: () => [{ id: 1 }, { id: 2 }] }, Item },
    plugin: { explain: false },
  });
}

describe.skipIf(versionInfo.major < 17).for([
  ['in cached JSON', ''],
  ['in an uncacheable field', '@cacheControl(ttl: 0)'],
] as const)('%s, the response equals the uncached one for', ([, hint]) => {
  test('@experimental_disableErrorPropagation', async () => {
    const app = deployItems(`name: String! ${hint}, scores: [Int!]! ${hint}`, {
      name: ({ id }) => (id === 1 ? 'one' : null),
      scores: ({ id }) => [id, new Error('No score.')],
    });
    const query = 'query @experimental_disableErrorPropagation { items { id name scores } }';
    await app.expectSameForAllUsers(query);
    expect((await app.expectSameAsUncached(query)).data.items).toEqual([
      { id: 1, name: 'one', scores: [1, null] },
      { id: 2, name: null, scores: [2, null] },
    ]);
    expect((await app.expectSameAsUncached('{ items { id name } }')).data).toBeNull();
    await app.warmAndExpectHit('query @experimental_disableErrorPropagation { items { id } }');
  });

  test('a scalar whose `serialize` and `coerceOutputValue` differ', async () => {
    const Code = new GraphQLScalarType({ name: 'Code', serialize: () => 'old' });
    Code.coerceOutputValue = () => 'new';
    const app = deployItems(
      `code: Code ${hint}`,
      { code: () => 1 },
      { typeDefs: 'scalar Code', unlogged: { Code } },
    );
    await app.expectSameForAllUsers('{ items { code } }');
  });

  test('an async iterable that throws', async () => {
    async function* scores() {
      yield 1;
      await simulateIo();
      throw new Error('The cursor closed.');
    }
    await deployItems(`scores: [Int] ${hint}`, { scores }).expectSameForAllUsers('{ items { scores } }');
  });

  test('the prototype of `args`, and default values', async () => {
    const describeArgs: Resolver = (_, args) => JSON.stringify([Object.getPrototypeOf(args), args]);
    const app = deployItems(
      `none: String ${hint}, some(filter: Filter = { tags: "new" }): String ${hint}`,
      { none: describeArgs, some: describeArgs },
      { typeDefs: 'input Filter { limit: Int = 5, tags: [String] }' },
    );
    await app.expectSameForAllUsers('query ($filter: Filter) { items { none some(filter: $filter) } }');
  });

  test('an invalid argument of a field that has no resolver', async () => {
    const app = deployItems(`name(length: Int! = 1): String ${hint}`, {});
    const query = 'query ($length: Int) { items { name(length: $length) } }';
    await app.expectSameForAllUsers(query, { variables: { length: null } });
    expect((await app.expectSameAsUncached(query, { variables: { length: null } })).errors).toHaveLength(2);
  });

  test('an AggregateError in a list item or a non-null field', async () => {
    const createError = () => new AggregateError([new Error('First.'), new Error('Second.')], 'Both.');
    const app = deployItems(`scores: [Int] ${hint}, name: String! ${hint}`, {
      scores: () => [1, createError()],
      name: createError,
    });
    await app.expectSameForAllUsers('{ items { scores } }');
    await app.expectSameForAllUsers('{ items { name } }');
  });

  test('`info.getAbortSignal()` and `info.signal`', async () => {
    const app = deployItems(`state: String ${hint}`, {
      state: (_, __, ___, info) => `${info.getAbortSignal()?.aborted} ${'signal' in info}`,
    });
    await app.expectSameForAllUsers('{ items { state } }');
  });

  test('a rejected promise that is passed to `track`', async () => {
    const logError = vi.spyOn(console, 'error').mockReturnValue();
    onTestFinished(() => logError.mockRestore());
    const app = deployItems(`name: String ${hint}`, {
      name: (_, __, ___, info) => (
        info.getAsyncHelpers().track([Promise.reject(new Error('Late.'))]),
        'name'
      ),
    });
    await app.expectSameForAllUsers('{ items { name } }');
  });

  test.runIf(ON_YOGA)("Yoga's error coordinates, and an error-like object", async () => {
    const maskError = (error: any) => {
      const { name, cause } = error.originalError;
      return Object.assign(error, { message: `${error.coordinate} ${name} ${cause}` });
    };
    const app = deployItems(
      `name: String ${hint}`,
      { name: () => Promise.reject({ name: 'Timeout', message: 'Too slow.', cause: 'database' }) },
      { before: [yoga.useErrorCoordinate()], yoga: { maskedErrors: { maskError } } },
    );
    expect((await app.expectSameAsUncached('{ items { name } }')).errors![0].message).toBe(
      'Item.name Timeout database',
    );
  });
});

describe.runIf(!ON_YOGA && versionInfo.major >= 17)("under graphql's executor, a resolver's signal", () => {
  test('aborts when the execution ends', async () => {
    const signals: AbortSignal[] = [];
    const app = deployItems('name: String', {
      name: (_, __, ___, info) => void signals.push(info.getAbortSignal()),
    });
    await app.expectSameAsUncached('{ items { name } }');
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true, true, true]);
  });

  test('that an error elsewhere aborted keeps its result out of the cache', async () => {
    const latch = createLatch();
    const app = deploy({
      typeDefs: 'type Query { names: String @cacheControl(ttl: 600), failure: Int! }',
      resolvers: {
        Query: {
          async names(_, __, ___, info) {
            const signal = info.getAbortSignal();
            await latch.wait();
            return signal.aborted ? 'partial' : 'complete';
          },
          failure: () => latch.reached.then(() => null),
        },
      },
    });
    // The alias `then` leaves the query on the server's executor.
    expect((await app.servers[0]!.sendQuery('{ names then: failure }')).data).toBeNull();
    latch.open();
    await simulateIo();
    await app.waitForBackgroundWork();
    expect((await app.expectSameAsUncached('{ names then: __typename }')).data.names).toBe('complete');
  });
});
