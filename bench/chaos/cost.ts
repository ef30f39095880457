import { CappedProcess, HEAP_CAP_MB } from '../../test/graphql/cost/capped-process.ts';
import type { Job, Measurement } from '../../test/graphql/cost/capped-process.ts';
import { SHAPES } from '../../test/graphql/cost/shapes.ts';
import { startRedis } from '../../test/support/servers/index.ts';
import { formatInteger, formatTable } from './table.ts';

const SCALES = [1, 10];
const ROUNDS = 3;

/**
 * Prints the cost of sending each heavy request six times, from a cold cache to a warm one, with and without the cache.
 * Returns whether the cache returned the uncached response to all of them within its heap limit.
 */
export async function measureCost(): Promise<boolean> {
  const redis = await startRedis();
  const rows = [['Request', 'Size', 'CPU, ms', 'Uncached', 'Ratio', 'Peak memory, MB', 'Uncached', 'Ratio']];
  let passed = true;
  for (const [name, createShape] of Object.entries(SHAPES)) {
    for (const scale of SCALES) {
      const shape = createShape(scale);
      const cells = await compareJobs({ shape }, { shape, redis: redis.url }).catch((error: Error) => {
        passed = false;
        return [error.message, '', '', '', '', ''];
      });
      rows.push([name, `${scale}x`, ...cells]);
    }
  }
  await redis.stop();
  console.log(`Medians of ${ROUNDS} new processes, each with a heap of ${HEAP_CAP_MB} MB.\n`);
  console.log(formatTable(rows));
  return passed;
}

async function compareJobs(uncachedJob: Job, cachedJob: Job): Promise<string[]> {
  const [uncached, cached]: [Measurement[], Measurement[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    uncached.push(await measureInNewProcess(uncachedJob));
    cached.push(await measureInNewProcess(cachedJob));
    if (cached[round]!.responseHashes.join() !== uncached[round]!.responseHashes.join())
      throw new Error('The cached and uncached responses differ.');
  }
  const formatCells = (getValue: (measurement: Measurement) => number): string[] => {
    const [cachedValue, uncachedValue] = [getMedian(cached.map(getValue)), getMedian(uncached.map(getValue))];
    return [
      formatInteger(cachedValue),
      formatInteger(uncachedValue),
      (cachedValue / uncachedValue).toFixed(1),
    ];
  };
  return [...formatCells(({ cpuMs }) => cpuMs), ...formatCells(({ peakBytes }) => peakBytes / 1e6)];
}

/** A process's peak memory never decreases, so each measurement needs its own. */
function measureInNewProcess(job: Job): Promise<Measurement> {
  const child = new CappedProcess();
  return child.measureJob(job).finally(() => child.stop());
}

function getMedian(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1]!;
}
