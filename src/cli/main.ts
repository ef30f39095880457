import { runCli } from './run.ts';

const { argv, env, stdout, stderr } = process;

// A closed pipe, as in `larder tail | head`, is not a failure.
const stdoutClosed = new AbortController();
stdout.on('error', () => stdoutClosed.abort());

const exitCode = await runCli(argv.slice(2), { env, stdout, stderr, signal: stdoutClosed.signal });

// Exits explicitly, because a module loaded by `check --config` may have opened connections.
await Promise.all([stdout, stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))));
process.exit(exitCode);
