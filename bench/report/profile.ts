import { readFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';

const MAX_FUNCTIONS = 45;

/** Lists the functions with the most self time. The file itself opens in Chrome's DevTools. */
export function printProfile(path: string): void {
  const { nodes } = JSON.parse(readFileSync(path, 'utf8')) as Profiler.Profile;
  const sampleCounts = new Map<string, number>();
  let total = 0;
  for (const { callFrame, hitCount = 0 } of nodes) {
    const file = callFrame.url.replace(/^.*\/(node_modules|\.cache)\/|^.*\/(?=dist\/)/, '');
    const location = `${callFrame.functionName || '(anonymous)'} ${file && `${file}:${callFrame.lineNumber + 1}`}`;
    sampleCounts.set(location, (sampleCounts.get(location) ?? 0) + hitCount);
    total += hitCount;
  }

  console.log(`\n${path}`);
  for (const [location, count] of [...sampleCounts].sort(([, a], [, b]) => b - a).slice(0, MAX_FUNCTIONS)) {
    console.log(`${((100 * count) / total).toFixed(1).padStart(6)}%  ${location}`);
  }
}
