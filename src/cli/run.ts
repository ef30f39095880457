import { parseArgs } from 'node:util';
import type { ParseArgsConfig } from 'node:util';
import { toError } from '../utils/errors.ts';
import { COMMANDS, COMMON_OPTIONS } from './command-registry.ts';
import { Flags } from './command.ts';
import type { CliOption, Invocation } from './command.ts';
import { CliError, EXIT } from './exit.ts';
import type { ExitCode } from './exit.ts';
import { formatCommandHelp, formatOverview } from './help.ts';
import { Terminal } from './terminal.ts';
import type { OutputStream } from './terminal.ts';

export interface CliEnvironment extends Pick<Invocation, 'env' | 'signal'> {
  readonly stdout: OutputStream;
  readonly stderr: OutputStream;
}

/** Runs one command line. Never rejects: Node would print the whole error, including the client's options. */
export async function runCli(args: string[], { stdout, stderr, ...rest }: CliEnvironment): Promise<ExitCode> {
  const terminal = new Terminal(stdout, stderr, args.includes('--json'));
  try {
    return await dispatchCommand(args, { ...rest, terminal });
  } catch (error) {
    const cliError = error instanceof CliError ? error : new CliError('failed', terminal.redactError(error));
    terminal.printError(cliError.message, cliError.exitCode);
    return cliError.exitCode;
  }
}

async function dispatchCommand(
  args: string[],
  context: Omit<Invocation, 'operands' | 'flags'>,
): Promise<ExitCode> {
  function printHelp(lines: string[]): ExitCode {
    context.terminal.printResult({ help: lines.join('\n') }, lines);
    return EXIT.ok;
  }

  // Options may precede the command, so finding it needs a first pass with the options of every command.
  const allOptions = Object.values(COMMANDS).flatMap(({ options }) => Object.entries(options));
  const firstPass = parseArgs({ ...createParseConfig(args, Object.fromEntries(allOptions)), strict: false });
  const [name = '', topic = ''] = firstPass.positionals;
  const command = findCommand(name);
  if (!command) {
    if (name !== 'help' && !firstPass.values.help) {
      throw new CliError(
        'usage',
        `Expected a command: ${Object.keys(COMMANDS).join(', ')}. See larder --help.`,
      );
    }
    const topicCommand = findCommand(topic);
    return printHelp(topicCommand ? formatCommandHelp(topic, topicCommand) : formatOverview());
  }
  if (firstPass.values.help) return printHelp(formatCommandHelp(name, command));

  const { values, positionals } = parseStrictly(name, createParseConfig(args, command.options));
  const operands = positionals.slice(1);
  if (operands.some((operand) => /^\s*rediss?:\/\//i.test(operand))) {
    throw new CliError('usage', 'A Redis URL is not an operand. Pass it with --redis or REDIS_URL.');
  }
  if (operands.length > 0 && !command.operands) {
    throw new CliError('usage', `${name} takes only options. See larder ${name} --help.`);
  }
  return (await command.load()).runCommand({ ...context, operands, flags: new Flags(values) });
}

function findCommand(name: string): (typeof COMMANDS)[string] | undefined {
  return Object.hasOwn(COMMANDS, name) ? COMMANDS[name] : undefined;
}

function createParseConfig(
  args: string[],
  commandOptions: Readonly<Record<string, CliOption>>,
): ParseArgsConfig {
  const options: ParseArgsConfig['options'] = {};
  for (const [name, { value, multiple = false, short }] of Object.entries({
    ...commandOptions,
    ...COMMON_OPTIONS,
  })) {
    options[name] = { type: value ? 'string' : 'boolean', multiple, ...(short && { short }) };
  }
  return { args, options, allowPositionals: true };
}

function parseStrictly(name: string, config: ParseArgsConfig): ReturnType<typeof parseArgs> {
  try {
    return parseArgs(config);
  } catch (error) {
    // Truncated after the option's name: in `--redis:URL`, the rest is a credential.
    const [problem] = /^[^']*'[\w, -]*/.exec(toError(error).message) ?? [];
    const isUnknownOption = (error as NodeJS.ErrnoException).code === 'ERR_PARSE_ARGS_UNKNOWN_OPTION';
    const message = isUnknownOption ? `${problem}'` : toError(error).message.split(/\.?\n/)[0];
    throw new CliError('usage', `${message}. See larder ${name} --help.`);
  }
}
