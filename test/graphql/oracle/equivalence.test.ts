import * as fc from 'fast-check';
import { getNullableType, isLeafType, isListType, responsePathAsArray } from 'graphql';
import type { GraphQLResolveInfo } from 'graphql';
import { larderTypeDefs } from 'graphql-larder';
import type { EngineEvent } from 'graphql-larder';
import { createSchema } from 'graphql-yoga';
import { expect, test } from 'vitest';
import {
  createCachedServer,
  simulateIo,
  createUncachedServer,
  setUpRedis,
  createTestLarder,
} from '../../support/harness.ts';
import { expectSameResponse, removeNonNull } from './compare.ts';
import type { ParsedResponse } from './compare.ts';
import { createFixture, GUARDED_ROOTS, typeDefs } from './fixture.ts';
import { mutations, createQueryArbitrary } from './operations.ts';

const redis = setUpRedis();

const SEED = Number(process.env.SEED ?? 1);
const RUNS = Number(process.env.RUNS ?? 30);

const requester = fc.record({
  instance: fc.nat(1),
  user: fc.constantFrom(undefined, 1, 2),
  locale: fc.constantFrom('en', 'fr'),
});
const read = fc.record({ requester, query: fc.nat(2), variables: fc.nat(1) });
const steps = fc.array(
  fc.oneof(
    { weight: 5, arbitrary: fc.record({ reads: fc.array(read, { minLength: 1, maxLength: 3 }) }) },
    { weight: 1, arbitrary: fc.record({ requester, mutation: mutations }) },
  ),
  { minLength: 25, maxLength: 40 },
);
const schema = createSchema({ typeDefs: [larderTypeDefs, typeDefs] });

/** When a resolver runs and returns. Resolvers are assigned these round-robin, so each run has another combination. */
const TIMINGS = {
  unchanged: (run: () => unknown) => run(),
  async: async (run: () => unknown) => run(),
  afterWaiting: (run: () => unknown) => simulateIo().then(run),
};
const timingArbitrary = fc.array(
  fc.constantFrom('unchanged', 'unchanged', 'unchanged', 'async', 'afterWaiting'),
  {
    minLength: 7,
    maxLength: 11,
  },
);

/** What is selected directly beneath a guard: the fields that are rendered, and a live leaf of each type. */
const GUARDED_CHILDREN = 'author editor related featured liked rivals greeting brittle isMe text'.split(' ');

test.for([
  ['two instances on Redis', () => redis.createOptions(), false],
  ['fields beneath live parents', () => redis.createOptions(), true],
  ['two instances with no memory tier', () => ({ ...redis.createOptions(), memory: 0 }), false],
  ['the in-process store', () => undefined, false],
] as const)(
  '%s answer as the uncached server does',
  { timeout: RUNS * 5000 },
  async ([, storeOptions, isGuarded]) => {
    const hitCounter = new HitCounter(isGuarded ? 2 : 1);
    const queries = createQueryArbitrary(schema, (name, depth) =>
      depth === 0
        ? GUARDED_ROOTS.includes(name) === isGuarded
        : depth > 1 || !isGuarded || GUARDED_CHILDREN.includes(name),
    );
    const pool = fc.array(queries, { minLength: 3, maxLength: 3 });

    const property = fc.property(pool, steps, timingArbitrary, async (documents, script, timings) => {
      const { db, loaders, createUncachedLoaders, ...fixture } = createFixture();
      const resolvers = applyTimings(fixture.resolvers, timings, () => {});
      const context = ({ request }: any) => ({ db, locale: request.headers.get('locale') });
      const uncached = {
        resolvers,
        context: (initial: any) => ({ ...context(initial), loaders: createUncachedLoaders() }),
      };
      const oracle = createUncachedServer({ ...uncached, typeDefs });
      const relaxed = createUncachedServer({ ...uncached, typeDefs: removeNonNull(typeDefs) });

      const store = storeOptions();
      const createInstance = () => createTestLarder({ ...store, loaders });
      const larders = store ? [createInstance(), createInstance()] : [createInstance()];
      const app = {
        typeDefs,
        context,
        resolvers: applyTimings(fixture.resolvers, timings, hitCounter.resolved),
      };
      const options = { services: [db], vary: { locale: (ctx: any) => ctx.locale } };
      const servers = larders.map((larder) => createCachedServer(larder, app, options));
      for (const larder of larders) larder.on(hitCounter.listen);
      const getServer = (instance: number) => servers[instance % servers.length]!;

      try {
        for (const step of script) {
          if ('mutation' in step) {
            await getServer(step.requester.instance).sendQuery(step.mutation, { user: step.requester.user });
            continue;
          }
          const requests = step.reads.map(({ requester: { instance, user, locale }, query, variables }) => {
            const { text, variables: choices } = documents[query]!;
            const requestOptions = { user, headers: { locale }, variables: choices[variables] };
            return async () => {
              const [actual, expected] = await Promise.all([
                getServer(instance).sendQuery(text, requestOptions),
                oracle.sendQuery(text, requestOptions),
              ]);
              const label = `${text} with ${JSON.stringify(requestOptions)}`;
              await expectSameResponse(
                actual,
                expected,
                () => relaxed.sendQuery(text, requestOptions),
                label,
              );
              return actual;
            };
          });
          await hitCounter.during(() => Promise.all(requests.map((request) => request())));
        }
      } finally {
        await Promise.all(larders.map((larder) => larder.close()));
      }
    });
    await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });

    // The comparison means nothing unless the cache took part.
    const { hits, ...countsInHits } = hitCounter.counts;
    expect(hits).toBeGreaterThan(RUNS * 10);
    for (const [name, count] of Object.entries(countsInHits)) expect(count, name).toBeGreaterThan(RUNS);
  },
);

/** Assigns each resolver of a query a timing, and reports its calls. */
function applyTimings(
  resolvers: Record<string, any>,
  timings: readonly (keyof typeof TIMINGS)[],
  report: (info: GraphQLResolveInfo) => void,
) {
  let turn = 0;
  const wrapResolver = ([name, resolve]: [string, any]) => {
    if (name.startsWith('__')) return [name, resolve];
    const timing = TIMINGS[timings[turn++ % timings.length]!];
    return [name, (...args: any[]) => (report(args[3]), timing(() => resolve(...args)))];
  };
  return Object.fromEntries(
    Object.entries(resolvers).map(([type, fields]) => [
      type,
      'serialize' in fields ? fields : Object.fromEntries(Object.entries(fields).map(wrapResolver)),
    ]),
  );
}

/** Counts hits on JSON entries by the larders' events, and what ran or failed inside those hits. */
class HitCounter {
  readonly counts = {
    hits: 0,
    leafPlaceholders: 0,
    objectPlaceholders: 0,
    listPlaceholders: 0,
    failedPlaceholders: 0,
  };
  readonly #renderDepth: number;
  #missed = false;
  #calls: { path: readonly (string | number)[]; type: unknown }[] = [];

  /** `renderDepth` is the number of fields in the path of a rendered field. */
  constructor(renderDepth: number) {
    this.#renderDepth = renderDepth;
  }

  readonly listen = (event: EngineEvent) => {
    if (event.type !== 'lookup' || event.kind !== 'rendered') return;
    if (event.outcome === 'memory' || event.outcome === 'redis') this.counts.hits++;
    else if (event.outcome !== 'live') this.#missed = true;
  };

  readonly resolved = ({ path, returnType, parentType }: GraphQLResolveInfo) => {
    // `Post.meta` has no resolver, so it would look like a hit.
    if (parentType.name === 'Meta') return;
    this.#calls.push({ path: responsePathAsArray(path), type: getNullableType(returnType) });
  };

  /** If nothing missed, a resolver that ran without its rendered field's resolver was filling a placeholder. */
  async during(requests: () => Promise<ParsedResponse[]>) {
    this.#missed = false;
    this.#calls = [];
    const responses = await requests();
    if (this.#missed) return;
    const executedPaths = new Set(this.#calls.map(({ path }) => path.join()));
    const isInsideHit = (path: readonly (string | number)[]) => {
      const fieldIndexes = [...path.keys()].filter((index) => typeof path[index] === 'string');
      const renderedPath = path.slice(0, fieldIndexes[this.#renderDepth - 1]! + 1);
      return fieldIndexes.length > this.#renderDepth && !executedPaths.has(renderedPath.join());
    };
    const placeholders = this.#calls.filter(({ path }) => isInsideHit(path)).map(({ type }) => type);
    const errors = responses.flatMap((response) => response.errors ?? []);
    if (placeholders.some(isLeafType)) this.counts.leafPlaceholders++;
    if (placeholders.some(isListType)) this.counts.listPlaceholders++;
    if (placeholders.some((type) => !isLeafType(type) && !isListType(type))) this.counts.objectPlaceholders++;
    if (errors.some(({ path }) => isInsideHit(path))) this.counts.failedPlaceholders++;
  }
}
