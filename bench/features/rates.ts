import { getMedian } from '../report/results.ts';

const ROUNDS = 5;
const ROUND_MS = 1000;
const CONCURRENCY = 32;

export type Operation = (callCount: number) => Promise<unknown>;

/** The median calls a second of each operation, over interleaved rounds that follow one warm-up round. */
export async function measureRates(
  operations: Record<string, Operation>,
): Promise<[name: string, rate: number][]> {
  const rounds = Object.entries(operations).map(([name, step]) => ({ name, step, rates: [] as number[] }));
  for (let round = 0; round <= ROUNDS; round++) {
    for (const { step, rates } of rounds) rates.push(await measureRate(step));
  }
  return rounds.map(({ name, rates }) => [name, getMedian(rates.slice(1))]);
}

async function measureRate(step: Operation): Promise<number> {
  const start = performance.now();
  let callCount = 0;
  async function callRepeatedly(): Promise<void> {
    while (performance.now() < start + ROUND_MS) await step(callCount++);
  }
  await Promise.all(Array.from({ length: CONCURRENCY }, callRepeatedly));
  return (1000 * callCount) / (performance.now() - start);
}
