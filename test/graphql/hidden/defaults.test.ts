import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  createCachedServer,
  createUncachedServer,
  setUpRedis,
  createTestLarder,
} from '../../support/harness.ts';
import { mapValues, createUncachedLoader } from '../deployment.ts';
import {
  BATCH_CALLS,
  BATCH_ROOTS,
  BATCH_VIEWERS,
  createFixture,
  HINTS,
  LIVE_ROOTS,
  MUTATIONS,
  READS,
  ROOTS,
  VIEWERS,
} from './fixture.ts';
import type { AppSpec, Field } from './fixture.ts';

const redis = setUpRedis();

const SEED = Number(process.env.SEED ?? 1);
const RUNS = Number(process.env.RUNS ?? 40);
const FIELDS = 5;
const TENANTS = ['north', 'south'];

const createKeyArbitrary = <T extends object>(object: T) =>
  fc.constantFrom(...(Object.keys(object) as (keyof T & string)[]));

interface Scenario {
  readonly declaresWrites?: boolean;
  readonly sharesBatches?: boolean;
  readonly roots: readonly string[];
}

const SCENARIOS: Record<string, Scenario> = {
  'mutations declare nothing': { roots: ROOTS },
  'mutations declare what they write': { roots: ROOTS, declaresWrites: true },
  'their parents are live': { roots: LIVE_ROOTS, declaresWrites: true },
  "they share the app's own batches": { roots: [...ROOTS, ...LIVE_ROOTS], sharesBatches: true },
};

const selectable = ['title', 'trackCount', 'released', ...Array.from({ length: FIELDS }, (_, i) => `f${i}`)];

const request = {
  instance: fc.nat(1),
  user: fc.constantFrom(undefined, 1, 1, 2),
  role: fc.constantFrom('admin', 'guest'),
  tenant: fc.constantFrom(...TENANTS),
};
const write = fc.record({ ...request, mutation: createKeyArbitrary(MUTATIONS), id: fc.constantFrom(1, 2) });

/** These two reads name no partition, so a mutation, which invalidates within its own, does not reach them. */
function avoidUnpartitionedReads(spec: AppSpec): AppSpec {
  const replaceRead = (field: Field): Field =>
    ['remember', 'importedLoader'].includes(field.read) ? { ...field, read: 'loader' } : field;
  return spec.isPartitioned ? { ...spec, fields: spec.fields.map(replaceRead) } : spec;
}

function createCaseArbitrary({ roots, declaresWrites = false, sharesBatches = false }: Scenario) {
  const viewer = createKeyArbitrary(sharesBatches ? BATCH_CALLS : VIEWERS) as fc.Arbitrary<Field['viewer']>;
  const field = fc.record({
    viewer: fc.option(viewer, { nil: undefined, freq: 2 }),
    read: createKeyArbitrary(READS),
    hint: fc.constantFrom(...HINTS),
  });
  // A field may come with a duplicate, which reads any state that the first has left.
  const fields = fc
    .array(field, { minLength: FIELDS - 1, maxLength: FIELDS - 1 })
    .map((list) => [...list, list[0]!]);
  const batch = fc.record({
    viewer: createKeyArbitrary(BATCH_VIEWERS),
    turnCount: fc.constantFrom(0, 0, 1, 8),
    isOpenedByPlugin: sharesBatches ? fc.boolean() : fc.constant(false),
  });
  const query = fc
    .tuple(
      fc.shuffledSubarray(BATCH_ROOTS, { maxLength: sharesBatches ? 3 : 0 }),
      fc.constantFrom(...roots),
      fc.shuffledSubarray(selectable, { minLength: 1, maxLength: 4 }),
    )
    .map(
      ([siblings, root, names]) =>
        `{ ${siblings.join(' ')} ${root} { ${names.join(' ')} } ${root.includes('{') ? '}' : ''} }`,
    );
  // Concurrent requests would share a batch on the uncached server too.
  const reads = fc.array(fc.record({ ...request, query: fc.nat(2) }), {
    minLength: 1,
    maxLength: sharesBatches ? 1 : 3,
  });
  return fc.record({
    design: fc
      .record({
        fields,
        batch,
        declaresWrites: fc.constant(declaresWrites),
        isPartitioned: fc.constantFrom(false, false, true),
      })
      .map(avoidUnpartitionedReads),
    queries: fc.array(query, { minLength: 3, maxLength: 3 }),
    steps: fc.array(fc.oneof({ weight: 8, arbitrary: reads }, { weight: 1, arbitrary: write }), {
      minLength: 40,
      maxLength: 40,
    }),
  });
}

function deployApp(spec: AppSpec) {
  const { loaders, options, createApp } = createFixture(spec);
  const store = redis.createOptions();
  const larders = [1, 2].map(() => createTestLarder({ ...store, loaders }));
  const createUncachedLoaders = (tenant?: string | null) =>
    mapValues<any, unknown>(loaders, (loader) =>
      createUncachedLoader({ ...loader, load: (keys) => loader.load(keys, tenant) }),
    );
  const uncached = createApp({
    remember: async (_, __, compute) => compute(),
    loaders: createUncachedLoaders,
  });
  return {
    larders,
    servers: larders.map((larder) => createCachedServer(larder, createApp(larder), options)),
    oracle: createUncachedServer({
      ...uncached,
      context(initial) {
        const context = uncached.context(initial);
        return { ...context, loaders: createUncachedLoaders(context.tenant) };
      },
    }),
  };
}

test.for(Object.entries(SCENARIOS))(
  'resolvers that hide their viewer and their reads answer as they do uncached, when %s',
  { timeout: RUNS * 5000 },
  async ([, scenario]) => {
    const differences: object[] = [];
    let [compared, hits] = [0, 0];

    for (const testCase of await fc.sample(fc.noBias(createCaseArbitrary(scenario)), {
      seed: SEED,
      numRuns: RUNS,
    })) {
      const { larders, servers, oracle } = deployApp(testCase.design);
      for (const step of testCase.steps) {
        if ('mutation' in step) {
          const mutation = `mutation { ${step.mutation}(id: ${step.id}) { __typename } }`;
          // A mutation invalidates within its own partition, and the tenants of this app share their tables.
          for (const tenant of testCase.design.isPartitioned ? TENANTS : [step.tenant])
            await servers[step.instance]!.sendQuery(mutation, {
              user: step.user,
              headers: { role: step.role, tenant },
            });
          continue;
        }
        const compareResponses = async ({
          instance,
          user,
          role,
          tenant,
          query: index,
        }: (typeof step)[number]) => {
          const [text, requestOptions] = [testCase.queries[index]!, { user, headers: { role, tenant } }];
          const [actual, expected] = await Promise.all([
            servers[instance]!.sendQuery(text, requestOptions),
            oracle.sendQuery(text, requestOptions),
          ]);
          expect(expected.errors, text).toBeUndefined();
          compared++;
          if (actual.text === expected.text) return;
          const requested = testCase.design.fields.map((each, i) => ({ name: `f${i}`, ...each }));
          differences.push({
            text,
            batch: testCase.design.batch,
            fields: requested.filter(({ name }) => text.includes(name)),
            actual: actual.text,
            expected: expected.text,
          });
        };
        await Promise.all(step.map(compareResponses));
      }
      for (const larder of larders) {
        const { rendered } = larder.stats().lookups;
        hits += rendered.memory + rendered.redis;
        await larder.close();
      }
    }

    expect(differences.slice(0, 3), `${differences.length} of ${compared} reads differ`).toEqual([]);
    // The comparison means nothing unless the cache took part. Under `LIVE_ROOTS`, every hit has a live parent.
    expect(hits).toBeGreaterThan(compared / 10);
  },
);
