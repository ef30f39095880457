import { createInstallSql, REMOVE_SQL } from '../../postgres/log/objects.ts';
import type { Invocation } from '../command.ts';
import { CliError, EXIT } from '../exit.ts';
import type { ExitCode } from '../exit.ts';

/** Prints SQL and connects to nothing, so that the output can go into a migration. */
export async function runCommand({ flags, terminal }: Invocation): Promise<ExitCode> {
  if (flags.has('remove') && (flags.has('except') || flags.has('role'))) {
    throw new CliError('usage', '--remove removes everything, so it takes neither --except nor --role.');
  }
  const getNames = (flag: string): string[] =>
    flags.getStrings(flag).flatMap((list) =>
      list
        .split(',')
        .map((name) => name.trim())
        .filter(Boolean),
    );
  const sql = flags.has('remove') ? REMOVE_SQL : createInstallSql(getNames('except'), getNames('role'));
  terminal.printResult({ sql }, sql.split('\n'));
  return EXIT.ok;
}
