import { getBaselineName, ORACLE } from '../contenders/index.ts';
import {
  findBestPeer,
  sortByThroughput,
  findLarder,
  formatRatio,
  type ContenderResult,
  type StartUpResult,
  formatInteger,
  type WorkloadResult,
} from './results.ts';

const HEADINGS = [
  'contender',
  'req/s',
  'spread',
  'vs best peer',
  'p99 ms',
  'CPU µs',
  'origin',
  'Redis',
  'stale',
];

/** In Markdown, aligned so that it also reads in a terminal. */
export function formatWorkload({ name, description, contenderResults }: WorkloadResult): string {
  const best = findBestPeer(contenderResults);
  const rows = sortByThroughput(contenderResults).map((result) => [
    result.role === 'unranked' ? `${result.label} (ignores writes)` : result.label,
    formatInteger(result.requestsPerSecond),
    `${formatInteger((100 * (Math.max(...result.rounds) - Math.min(...result.rounds))) / result.requestsPerSecond)}%`,
    best ? formatRatio(result, best) : '',
    result.p99Ms.toFixed(1),
    formatInteger(result.cpuMicros),
    result.originQueries.toFixed(2),
    result.redisCommands.toFixed(2),
    result.staleReads === 0
      ? '0'
      : `${formatInteger(result.staleReads)} of ${formatInteger(result.requests)}`,
  ]);
  return [
    `### ${name}`,
    `${description[0]!.toUpperCase()}${description.slice(1)}.`,
    formatTable(HEADINGS, rows),
    formatConclusion(contenderResults),
  ]
    .filter(Boolean)
    .join('\n\n');
}

/** The README's table: graphql-larder's rate as a multiple of the best peer's. */
export function formatRatios(workloads: WorkloadResult[]): string {
  const rows = workloads.flatMap(({ description, contenderResults }) => {
    const [larder, best] = [findLarder(contenderResults), findBestPeer(contenderResults)];
    return larder && best ? [[description, formatRatio(larder, best)]] : [];
  });
  return formatTable(['workload', 'ratio'], rows);
}

/** One row for each of graphql-larder's contenders in each workload. */
export function formatSummary(workloads: WorkloadResult[]): string {
  const rows = workloads.flatMap(({ name, contenderResults }) => {
    const best = findBestPeer(contenderResults);
    const uncached = contenderResults.find((result) => result.name === ORACLE);
    return contenderResults
      .filter(({ role }) => role === 'larder')
      .map((result) => [
        result === findLarder(contenderResults) ? name : `${name} (${result.name})`,
        formatInteger(result.requestsPerSecond),
        ...(best
          ? [best.label, formatInteger(best.requestsPerSecond), formatRatio(result, best)]
          : ['', '', '']),
        uncached ? formatRatio(result, uncached) : '',
        formatInteger(result.staleReads),
      ]);
  });
  const headings = ['workload', 'req/s', 'best peer', 'its req/s', 'ratio', 'vs uncached Yoga', 'stale'];
  return `### Summary\n\n${formatTable(headings, rows)}`;
}

/** One row for each contender that also ran on the baseline's build. */
export function formatBaselineComparison(workloads: WorkloadResult[]): string {
  const rows = workloads.flatMap(({ name, contenderResults }) =>
    contenderResults.flatMap((current) => {
      const baseline = contenderResults.find((other) => other.name === getBaselineName(current.name));
      if (!baseline) return [];
      const roundRatios = current.rounds.map((rate, round) => rate / baseline.rounds[round]!);
      return [
        [
          `${name} (${current.name})`,
          formatInteger(current.requestsPerSecond),
          formatInteger(baseline.requestsPerSecond),
          formatRatio(current, baseline),
          `${Math.min(...roundRatios).toFixed(2)} to ${Math.max(...roundRatios).toFixed(2)}`,
          formatInteger(current.cpuMicros),
          formatInteger(baseline.cpuMicros),
        ],
      ];
    }),
  );
  const headings = ['workload', 'req/s', 'baseline', 'ratio', 'ratio by round', 'CPU µs', 'baseline'];
  return `### Against the baseline\n\n${formatTable(headings, rows)}`;
}

export function formatStartUp({ types, plainMs, larderMs }: StartUpResult): string {
  return (
    `### start-up: from the SDL of ${formatInteger(types)} types to the first response\n\n` +
    `${formatInteger(plainMs)} ms without graphql-larder and ${formatInteger(larderMs)} ms with it, its import included: ` +
    `it adds ${formatInteger(larderMs - plainMs)} ms.`
  );
}

function formatConclusion(contenderResults: ContenderResult[]): string {
  const larder = findLarder(contenderResults);
  const best = findBestPeer(contenderResults);
  if (!larder || !best) return '';
  const bestOnYoga = findBestPeer(contenderResults.filter(({ usesYoga }) => usesYoga));
  const yogaClause =
    bestOnYoga && bestOnYoga !== best ? `, and ${formatRatio(larder, bestOnYoga)} the best on Yoga` : '';
  return `graphql-larder runs at ${formatRatio(larder, best)} the best peer (${best.label})${yogaClause}.`;
}

export function formatTable(headings: string[], rows: string[][]): string {
  const widths = headings.map((heading, column) =>
    Math.max(heading.length, ...rows.map((row) => row[column]!.length)),
  );
  const separator = widths.map((width, column) => (column === 0 ? '-' : ':').padStart(width, '-'));
  const padCell = (cell: string, column: number): string =>
    column === 0 ? cell.padEnd(widths[column]!) : cell.padStart(widths[column]!);
  return [headings, separator, ...rows].map((row) => `| ${row.map(padCell).join(' | ')} |`).join('\n');
}
