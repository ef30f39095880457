import { resolve } from 'node:path';
import { isLarder } from '../contenders/index.ts';
import { printProfile } from '../report/profile.ts';
import {
  type Metrics,
  getMedian,
  getPercentile,
  type ContenderResult,
  type WorkloadResult,
} from '../report/results.ts';
import type { Usage } from '../worker/protocol.ts';
import type { Workload } from '../workloads/types.ts';
import { createLauncher, type RunningContender, type RunContext } from './launcher.ts';
import type { Options } from './options.ts';
import { withResources } from './resources.ts';

/** Untimed load before each round, since a process that has been idle is slow at first. */
const ROUND_WARMUP_SECONDS = 0.4;

/**
 * Starts every contender in a new process, then interleaves their rounds, so that noise on the machine affects
 * all of them equally.
 */
export function runWorkload(
  workload: Workload,
  runContext: RunContext,
  options: Options,
): Promise<WorkloadResult> {
  return withResources(async (register) => {
    const startContender = await createLauncher(workload, runContext, register);
    const rounds = new Map<RunningContender, Metrics[]>();
    for (const name of workload.contenders)
      rounds.set(await runWithErrorContext(name, () => startContender(name)), []);
    const warmup = getWarmupSeconds(workload, options);
    for (const running of rounds.keys())
      await runWithErrorContext(running.name, () => running.applyLoad(warmup));

    for (let round = 0; round < options.rounds; round++) {
      // The order alternates, so that no contender always follows the same one.
      for (const [running, roundMetrics] of round % 2 === 0 ? [...rounds] : [...rounds].reverse()) {
        roundMetrics.push(
          await runWithErrorContext(running.name, () => measureRound(running, options.seconds)),
        );
      }
    }

    for (const running of rounds.keys()) {
      if (isProfiled(running.name, options)) {
        await profileContender(
          running,
          resolve(`${options.out}-${workload.name}-${running.name}.cpuprofile`),
          options,
        );
      }
    }

    const hasWrites = workload.kind === 'server' && workload.writtenField !== undefined;
    const contenderResults = [...rounds].map(([running, roundMetrics]) =>
      summarizeRounds(running, roundMetrics, hasWrites),
    );
    return { name: workload.name, description: workload.description, contenderResults };
  });
}

/** How long `runWorkload` applies load to the workload's contenders, which is the same on any machine. */
export function getLoadSeconds(workload: Workload, options: Options): number {
  const { rounds, seconds } = options;
  const secondsPerContender = getWarmupSeconds(workload, options) + rounds * (ROUND_WARMUP_SECONDS + seconds);
  const profiled = workload.contenders.filter((name) => isProfiled(name, options));
  return workload.contenders.length * secondsPerContender + profiled.length * rounds * seconds;
}

/** V8 needs thousands of requests to optimise a whole server, and far less time for a loader alone. */
function getWarmupSeconds({ kind }: Workload, { warmup }: Options): number {
  return kind === 'server' ? warmup : warmup / 3;
}

function isProfiled(name: string, { profile, quick }: Options): boolean {
  return profile === true || (quick === true && isLarder(name));
}

async function measureRound(running: RunningContender, seconds: number): Promise<Metrics> {
  const readMeters = async (): Promise<Usage & { redisCommands: number }> => ({
    ...(await running.worker.call('getUsage', null)),
    redisCommands: (await running.redis?.getCommandCount()) ?? 0,
  });
  await running.applyLoad(ROUND_WARMUP_SECONDS);
  const before = await readMeters();
  const { latencies, staleReads, seconds: elapsed } = await running.applyLoad(seconds);
  const after = await readMeters();

  const requests = latencies.length;
  const getPerRequest = (meter: keyof typeof before): number => (after[meter] - before[meter]) / requests;
  return {
    requestsPerSecond: requests / elapsed,
    p99Ms: getPercentile(latencies, 0.99),
    cpuMicros: getPerRequest('cpuMicros'),
    originQueries: getPerRequest('originQueries'),
    redisCommands: getPerRequest('redisCommands'),
    requests,
    staleReads,
  };
}

/** In a round of its own, because sampling slows the contender down. */
async function profileContender(
  running: RunningContender,
  outputPath: string,
  { rounds, seconds }: Options,
): Promise<void> {
  await running.worker.call('startProfile', null);
  await running.applyLoad(rounds * seconds);
  await running.worker.call('saveProfile', outputPath);
  printProfile(outputPath);
}

function summarizeRounds(
  { name, contender }: RunningContender,
  rounds: Metrics[],
  hasWrites: boolean,
): ContenderResult {
  const getMetricMedian = (metric: keyof Metrics): number => getMedian(rounds.map((round) => round[metric]));
  const getMetricSum = (metric: keyof Metrics): number =>
    rounds.reduce((total, round) => total + round[metric], 0);
  return {
    name,
    label: contender.label,
    role: hasWrites && contender.ignoresWrites ? 'unranked' : contender.role,
    usesYoga: contender.usesYoga ?? false,
    requestsPerSecond: getMetricMedian('requestsPerSecond'),
    p99Ms: getMetricMedian('p99Ms'),
    cpuMicros: getMetricMedian('cpuMicros'),
    originQueries: getMetricMedian('originQueries'),
    redisCommands: getMetricMedian('redisCommands'),
    requests: getMetricSum('requests'),
    staleReads: getMetricSum('staleReads'),
    rounds: rounds.map((round) => round.requestsPerSecond),
  };
}

async function runWithErrorContext<Result>(name: string, action: () => Promise<Result>): Promise<Result> {
  try {
    return await action();
  } catch (cause) {
    throw new Error(`The contender "${name}" failed.`, { cause });
  }
}
