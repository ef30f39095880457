import { LONG_TIMEOUT } from '../../test/faults/harness/data-loss.ts';
import { type Fault, FaultTestRun, type FaultTestResult } from '../../test/faults/harness/fault-test-run.ts';
import { FAULTS } from '../../test/faults/harness/faults.ts';
import { type Contender, LARDER, startProcesses } from '../../test/faults/harness/processes.ts';
import { startRedis } from '../../test/support/servers/index.ts';
import { formatInteger, formatTable } from './table.ts';

const RUN_OPTIONS = { readsPerPhase: 400, requestTimeoutMs: 6000 };
const NO_FAULT_READ_COUNT = 100_000;

/** Fault runs spend most of their time waiting, so each contender has several in parallel. */
const CONCURRENCY = 3;

const PEERS = ["Yoga's response cache", 'mercurius-cache'].map((name): Contender => ({
  name,
  module: new URL('peer-host.ts', import.meta.url),
  reads: ['rendered'],
  writes: ['mutation'],
}));

const NO_FAULT: Fault = {
  name: 'No fault: concurrent reads and writes',
  async run(testRun) {
    await testRun.addFourInstances((await testRun.registerServer(startRedis())).url, LONG_TIMEOUT);
    await testRun.run({
      readers: 48,
      writers: 4,
      readsPerRace: 200,
      done: () => testRun.reads >= NO_FAULT_READ_COUNT,
    });
  },
};

/** Prints the table, and returns whether graphql-larder passed every row. */
export async function compareUnderFaults(): Promise<boolean> {
  const contenders = [LARDER, ...PEERS];
  const columns = await Promise.all(contenders.map((each) => runFaults(each, FAULTS)));
  // Last and one at a time, because it saturates the CPU.
  for (const [index, contender] of contenders.entries()) {
    columns[index]!.set(NO_FAULT, (await runFaults(contender, [NO_FAULT])).get(NO_FAULT)!);
  }

  const rows = [NO_FAULT, ...FAULTS].map((fault) => [
    fault.name,
    ...columns.map((each) => formatFaultResult(each.get(fault))),
  ]);
  console.log(formatTable([['Fault', ...contenders.map(({ name }) => name)], ...rows]));
  const problems = [...columns[0]!].flatMap(([{ name }, { stale, failed, violations }]) =>
    [...stale.slice(0, 3), ...failed.slice(0, 3), ...violations].map((problem) => `${name}: ${problem}`),
  );
  for (const problem of problems) console.error(problem);
  return problems.length === 0;
}

async function runFaults(
  contender: Contender,
  faults: readonly Fault[],
): Promise<Map<Fault, FaultTestResult>> {
  const queue = faults.filter((fault) => contender === LARDER || !fault.isLarderOnly);
  const results = new Map<Fault, FaultTestResult>();
  async function drainQueue(): Promise<void> {
    const processes = await startProcesses(contender);
    try {
      for (let fault = queue.shift(); fault; fault = queue.shift()) {
        results.set(fault, await FaultTestRun.run(fault, processes, RUN_OPTIONS));
        console.error(`${contender.name}: ${fault.name}: ${formatFaultResult(results.get(fault))}`);
      }
    } finally {
      await Promise.all(processes.map((each) => each.kill()));
    }
  }
  await Promise.all(Array.from({ length: Math.min(CONCURRENCY, queue.length) }, drainQueue));
  return results;
}

export function formatFaultResult(result: FaultTestResult | undefined): string {
  if (!result) return '-';
  const { reads, stale, failed, violations, slowestMs } = result;
  return [
    `${formatInteger(stale.length)} stale of ${formatInteger(reads)}`,
    ...(failed.length > 0 ? [`${formatInteger(failed.length)} failed`] : []),
    ...violations.map((problem) => problem.replace(/ \(.*/s, '')),
    `slowest ${(slowestMs / 1000).toFixed(1)} s`,
  ].join(', ');
}
