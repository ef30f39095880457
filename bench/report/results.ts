export interface Metrics {
  requestsPerSecond: number;
  p99Ms: number;
  /** This and the next two are for one request. */
  cpuMicros: number;
  originQueries: number;
  redisCommands: number;
  requests: number;
  staleReads: number;
}

/** Medians over the rounds, except `requests` and `staleReads`, which are totals. */
export interface ContenderResult extends Metrics {
  name: string;
  label: string;
  /** `unranked` is a peer that ignores the workload's writes. */
  role: 'larder' | 'baseline' | 'peer' | 'unranked' | 'floor';
  usesYoga: boolean;
  /** Requests a second in each round. */
  rounds: number[];
}

export interface WorkloadResult {
  name: string;
  description: string;
  contenderResults: ContenderResult[];
}

export interface StartUpResult {
  types: number;
  plainMs: number;
  larderMs: number;
}

export interface Environment {
  machine: string;
  versions: Record<string, string>;
}

export interface Results extends Environment {
  date: string;
  app: string;
  settings: { rounds: number; seconds: number; warmup: number };
  workloads: WorkloadResult[];
  startUp?: StartUpResult;
}

export function sortByThroughput(contenderResults: ContenderResult[]): ContenderResult[] {
  return contenderResults.toSorted((a, b) => b.requestsPerSecond - a.requestsPerSecond);
}

export function findBestPeer(contenderResults: ContenderResult[]): ContenderResult | undefined {
  return sortByThroughput(contenderResults).find(({ role }) => role === 'peer');
}

/** The headline contender: graphql-larder on Redis, with default settings. */
export function findLarder(contenderResults: ContenderResult[]): ContenderResult | undefined {
  return contenderResults.find(({ name }) => name === 'larder');
}

export function formatRatio(result: ContenderResult, other: ContenderResult): string {
  return `${(result.requestsPerSecond / other.requestsPerSecond).toFixed(2)}×`;
}

export function formatInteger(value: number): string {
  return Math.round(value).toLocaleString('en');
}

export function getPercentile(values: number[], quantile: number): number {
  return Float64Array.from(values).sort()[Math.ceil(quantile * values.length) - 1] ?? NaN;
}

export function getMedian(values: number[]): number {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}
