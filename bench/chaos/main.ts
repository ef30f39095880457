import { execFile } from 'node:child_process';
import { availableParallelism, cpus } from 'node:os';
import { promisify } from 'node:util';
import { getRedisBinary } from '../../test/support/servers/index.ts';
import { installPeers } from '../harness/prepare.ts';
import { measureCost } from './cost.ts';
import { compareUnderFaults } from './faults.ts';
import { measureLog } from './log.ts';
import { measureGrowth, measureMemory } from './memory.ts';
import { runDatabaseFaults } from './postgres.ts';

/** Each prints a table. One that resolves to false has found a violated guarantee. */
const SUITES: Record<string, () => Promise<boolean | void>> = {
  faults: () => (installPeers(), compareUnderFaults()),
  postgres: runDatabaseFaults,
  memory: measureMemory,
  growth: measureGrowth,
  log: measureLog,
  cost: measureCost,
};

const names = process.argv.length > 2 ? process.argv.slice(2) : ['faults', 'postgres'];
if (!names.every((name) => Object.hasOwn(SUITES, name))) {
  console.error(`Usage: npm run chaos [-- ${Object.keys(SUITES).join(' | ')} ...]`);
  process.exit(2);
}

process.env.LARDER_TEST_REDIS = await getRedisBinary();
const { stdout } = await promisify(execFile)(process.env.LARDER_TEST_REDIS, ['--version']);
const server = stdout.replace(/ server v=(\S+).*/s, ' $1');
console.log(
  `${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}, ${server}`,
);

for (const name of names) {
  console.log();
  if ((await SUITES[name]!()) === false) process.exitCode = 1;
}
