import pLimit from 'p-limit';
import type { Invocation } from '../command.ts';
import { CliError, EXIT } from '../exit.ts';
import type { ExitCode } from '../exit.ts';
import { readDocuments } from '../files.ts';
import { formatCount } from '../format.ts';
import { GraphQLEndpoint } from '../warm/endpoint.ts';
import { createRequests, readVariables } from '../warm/requests.ts';

const DEFAULT_CONCURRENCY = 4;

export async function runCommand(invocation: Invocation): Promise<ExitCode> {
  const { operands, flags, terminal } = invocation;
  const endpoint = new GraphQLEndpoint(invocation);
  const limit = pLimit(flags.getInteger('concurrency', 1) ?? DEFAULT_CONCURRENCY);
  const { documents, syntaxErrors } = readDocuments(operands);
  if (syntaxErrors[0]) throw new CliError('usage', syntaxErrors[0]);
  const { requests, skipped } = createRequests(documents, readVariables(flags.getString('variables')));
  const total = requests.length;
  if (total === 0) throw new CliError('usage', 'These files contain no query. Mutations are never sent.');

  // One entry per operation, with its first message, because thousands of variable sets may all fail.
  const failures = new Map<string, { operation: string; message: string; requests: number }>();
  let done = 0;
  let failed = 0;
  terminal.drawProgress(0, total);
  try {
    await limit.map(requests, async ({ label, body }) => {
      const message = await endpoint.send(body);
      terminal.drawProgress(++done, total);
      if (message === undefined) return;
      failed++;
      failures.getOrInsertComputed(label, () => ({ operation: label, message, requests: 0 })).requests++;
    });
  } finally {
    limit.clearQueue();
    terminal.drawProgress(total, total);
  }

  const errors = [...failures.values()];
  terminal.printResult({ total, failed, errors, skipped }, [
    ...skipped.map((label) => `Skipped ${label}: not a query.`),
    ...errors.map(
      (failure) =>
        `Failed ${failure.operation}, ${formatCount(failure.requests, 'request')}: ${failure.message}`,
    ),
    `Warmed ${total - failed} of ${formatCount(total, 'request')}.`,
  ]);
  return failed > 0 ? EXIT.failed : EXIT.ok;
}
