import { COMMANDS, COMMON_OPTIONS } from './command-registry.ts';
import type { CliCommand } from './command.ts';
import { formatTable } from './format.ts';

export function formatOverview(): string[] {
  return [
    'Usage: larder COMMAND [options]',
    '',
    ...formatTable(Object.entries(COMMANDS).map(([name, { summary }]) => ['', name, summary])),
    '',
    'Commands that use Redis take --redis URL, or REDIS_URL. All take --json and --help.',
    'Exit codes: 0 success, 1 a problem was found, 2 wrong usage, 3 Redis or the server is unreachable.',
  ];
}

export function formatCommandHelp(name: string, { summary, operands, options }: CliCommand): string[] {
  const rows = Object.entries({ ...options, ...COMMON_OPTIONS }).map(
    ([long, { short, value, multiple, help }]) => [
      '',
      `${short ? `-${short}, ` : ''}--${long} ${value ?? ''}`,
      multiple ? `${help} (repeatable)` : help,
    ],
  );
  return [
    `Usage: larder ${name} [options] ${operands ?? ''}`.trimEnd(),
    '',
    `${summary}.`,
    '',
    ...formatTable(rows),
  ];
}
