import { spawn, type SpawnOptions } from 'node:child_process';
import type { Socket } from 'node:net';
import { runAfterExit } from './watchdog.ts';

const START_TIMEOUT_MS = 30_000;
const KEPT_OUTPUT_CHARS = 16_384;

export interface DaemonOptions extends Pick<SpawnOptions, 'cwd' | 'env' | 'uid' | 'gid'> {
  /** What it prints once it listens. Connecting to find out could reach a server that is not ours. */
  ready: RegExp;
  /** The signal that ends it at once. */
  stopSignal?: 'KILL' | 'QUIT' | 'TERM';
}

export interface Daemon {
  readonly pid: number;
  /** The tail of what it has printed. */
  getOutput(): string;
  signal(signal: NodeJS.Signals): void;
  stop(): Promise<void>;
}

/** Starts a server process that neither keeps this process alive nor outlives it. */
export async function startDaemon(command: string, args: string[], options: DaemonOptions): Promise<Daemon> {
  const { ready, stopSignal = 'KILL', ...spawnOptions } = options;
  const child = spawn(command, args, { ...spawnOptions, stdio: ['ignore', 'pipe', 'pipe'] });
  const { pid } = child;
  if (pid === undefined) throw await new Promise<Error>((resolve) => child.once('error', resolve));

  child.once('exit', runAfterExit(`kill -${stopSignal} "$1"`, String(pid)));
  const exited = new Promise((resolve) => child.once('exit', resolve));
  const pipes = [child.stdout, child.stderr] as Socket[];
  let output = '';

  async function stop(): Promise<void> {
    child.ref();
    child.kill(`SIG${stopSignal}`);
    await exited;
  }

  let timer: NodeJS.Timeout | undefined;
  const failure = await new Promise<string | undefined>((resolve) => {
    timer = setTimeout(resolve, START_TIMEOUT_MS, `was not ready in ${START_TIMEOUT_MS} ms`);
    child.once('close', () => resolve('exited before it was ready'));
    for (const pipe of pipes) {
      pipe.setEncoding('utf8').on('data', (text: string) => {
        output = (output + text).slice(-KEPT_OUTPUT_CHARS);
        if (ready.test(output)) resolve(undefined);
      });
    }
  });
  clearTimeout(timer);
  if (failure) {
    await stop();
    throw new Error(`${command} ${failure}:\n${output}`);
  }

  for (const handle of [child, ...pipes]) handle.unref();
  return { pid, getOutput: () => output, signal: (signal) => void child.kill(signal), stop };
}
