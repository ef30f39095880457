import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../harness/prepare.ts';
import { drawChart } from './chart.ts';
import type { Results } from './results.ts';
import { formatRatios, formatSummary, formatWorkload } from './table.ts';

export const BENCHMARK_PAGE = 'docs/benchmark.md';

/** Replaces the app's tables in the docs. The shop's run also writes the chart and the README's table. */
export function writeDocs(results: Results): void {
  const { app, machine, settings, versions, workloads } = results;
  const versionList = Object.entries(versions).map(([name, version]) => `${name} ${version}`);
  const conditions = `${machine}. Medians of ${settings.rounds} rounds of ${settings.seconds} s. Versions: ${versionList.join(', ')}.`;
  const details = app === 'shop' ? workloads.map(formatWorkload) : [];
  writeSection(BENCHMARK_PAGE, app, [conditions, formatSummary(workloads), ...details].join('\n\n'));
  if (app !== 'shop') return;
  writeSection('README.md', 'ratios', formatRatios(workloads));
  writeFileSync(join(ROOT, 'docs/benchmark.svg'), drawChart(results));
}

/** Replaces the text between `<!-- name -->` and `<!-- /name -->` in `file`, which is relative to the repository. */
export function writeSection(file: string, name: string, markdown: string): void {
  const path = join(ROOT, file);
  const text = readFileSync(path, 'utf8');
  const pattern = new RegExp(`(?<=<!-- ${name} -->).*(?=<!-- /${name} -->)`, 's');
  if (!pattern.test(text))
    throw new Error(`${file} lacks the markers <!-- ${name} --> and <!-- /${name} -->.`);
  writeFileSync(
    path,
    text.replace(pattern, () => `\n\n${markdown}\n\n`),
  );
  execFileSync('npx', ['oxfmt', file], { cwd: ROOT });
}
