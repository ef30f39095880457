import { writeFileSync } from 'node:fs';
import { drawChart } from './chart.ts';
import type { Results } from './results.ts';

export function saveResults(results: Results, path: string): void {
  const roundNumbers = (_: string, value: unknown): unknown =>
    typeof value === 'number' ? Number(value.toFixed(3)) : value;
  writeFileSync(`${path}.json`, `${JSON.stringify(results, roundNumbers, 2)}\n`);
  writeFileSync(`${path}.svg`, drawChart(results));
}
