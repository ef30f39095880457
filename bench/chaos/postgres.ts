import { DatabaseFaultRun } from '../../test/postgres/harness/fault-run.ts';
import { BEHIND_PGBOUNCER, DATABASE_FAULTS } from '../../test/postgres/harness/faults.ts';
import { formatFaultResult } from './faults.ts';
import { formatTable } from './table.ts';

const READS_PER_PHASE = 2000;

/** Prints the table for a watched database, and returns whether every row passed. No peer detects external writes. */
export async function runDatabaseFaults(): Promise<boolean> {
  const rows = [['Fault, with a watched PostgreSQL', 'graphql-larder']];
  const problems: string[] = [];
  for (const fault of [...DATABASE_FAULTS, BEHIND_PGBOUNCER]) {
    const result = await DatabaseFaultRun.run(fault, READS_PER_PHASE);
    const { stale, failed, violations } = result;
    rows.push([fault.name, formatFaultResult(result)]);
    console.error(rows.at(-1)!.join(': '));
    problems.push(
      ...[...stale.slice(0, 3), ...failed.slice(0, 3), ...violations].map((each) => `${fault.name}: ${each}`),
    );
  }
  console.log(formatTable(rows));
  for (const problem of problems) console.error(problem);
  return problems.length === 0;
}
