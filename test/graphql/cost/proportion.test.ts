import * as fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { setUpRedis } from '../../support/harness.ts';
import { CappedProcess, HEAP_CAP_MB } from './capped-process.ts';
import { SHAPES } from './shapes.ts';
import type { Shape } from './shapes.ts';

const redis = setUpRedis();

const SEED = Number(process.env.SEED ?? 1);
const RUNS = Number(process.env.RUNS ?? 12);
/** Fields in one response. It keeps the uncached server's own work small. */
const MAX_FIELDS = 4000;

const shapes = fc
  .record<Shape>({
    rows: fc.constantFrom(1, 300, 4000),
    variableLength: fc.constantFrom(4, 5000, 500_000),
    idLength: fc.constantFrom(4, 300, 1_000_000),
    backReference: fc.constantFrom('none', 'cycle', 'copy'),
    depth: fc.constantFrom(0, 0, 1, 5, 120),
    link: fc.constantFrom('parent', 'next'),
    repeats: fc.constantFrom(1, 2, 6),
    aliases: fc.constantFrom(1, 1, 10, 500),
    field: fc.constantFrom('derived', 'hinted', 'perViewer'),
  })
  .map((shape) => ({
    ...shape,
    // graphql itself refuses a query that reuses its fragments more than this.
    repeats: shape.aliases > 1 || shape.depth > 5 ? Math.min(shape.repeats, 2) : shape.repeats,
    rows: Math.min(shape.rows, Math.floor(MAX_FIELDS / (shape.depth + shape.aliases))),
  }));

let child: CappedProcess | undefined;
afterAll(() => child?.stop());

async function expectSameAnswers(shape: Shape) {
  if (!child?.isAlive) child = new CappedProcess();
  const uncached = await child.measureJob({ shape });
  expect(uncached.responseHashes.join()).not.toContain('errors');
  const cached = await child.measureJob({ shape, redis: redis.server.url });
  expect(cached.responseHashes).toEqual(uncached.responseHashes);
  // A part of the request may skip the cache, but the small field beside that part is still a hit.
  if (shape.idLength < 1000) expect(cached.hits).toBeGreaterThan(0);
}

describe(
  `in a heap of ${HEAP_CAP_MB} MB, the cache answers as the uncached server does`,
  { timeout: 300_000 },
  async () => {
    test.for(Object.entries(SHAPES))('%s', ([, createShape]) => expectSameAnswers(createShape(10)));

    test.for(await fc.sample(fc.noBias(shapes), { seed: SEED, numRuns: RUNS }))('%j', expectSameAnswers);
  },
);
