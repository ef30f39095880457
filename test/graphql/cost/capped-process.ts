import { fork } from 'node:child_process';
import { once } from 'node:events';
import { RESOLVE_SOURCES } from '../../support/node-options.ts';
import type { Shape } from './shapes.ts';

export const HEAP_CAP_MB = 256;
/** Only a hang takes this long. The benchmarks measure speed. */
const TIMEOUT_MS = 120_000;

export interface Job {
  readonly shape: Shape;
  /** Without it, the servers have no cache. */
  readonly redis?: string;
}

export interface Measurement {
  /** For each request, a hash of its response, or the start of one that has errors. */
  readonly responseHashes: readonly string[];
  /** On entries of any kind. */
  readonly hits: number;
  readonly cpuMs: number;
  /** The most memory that the process has held since it started. */
  readonly peakBytes: number;
}

/** Runs requests in a child process, which exits if it exceeds `HEAP_CAP_MB` and is killed if it hangs. */
export class CappedProcess {
  readonly #child = fork(new URL('host.ts', import.meta.url), {
    execArgv: [RESOLVE_SOURCES, `--max-old-space-size=${HEAP_CAP_MB}`],
    env: { ...process.env, NODE_ENV: 'production' },
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  readonly #closed = once(this.#child, 'close');
  #stderr = '';

  constructor() {
    this.#child.stderr!.on('data', (text: Buffer) => (this.#stderr += text.toString()));
  }

  get isAlive(): boolean {
    return this.#child.connected;
  }

  async measureJob(job: Job): Promise<Measurement> {
    const timer = setTimeout(() => {
      this.#stderr = `no answer in ${TIMEOUT_MS / 1000} s`;
      this.#child.kill('SIGKILL');
    }, TIMEOUT_MS);
    const exited = this.#closed.then(() => {
      throw new Error(this.#stderr.includes('heap out of memory') ? 'out of memory' : this.#stderr);
    });
    this.#child.send(job);
    const [measurement] = await Promise.race([once(this.#child, 'message'), exited]).finally(() =>
      clearTimeout(timer),
    );
    return measurement as Measurement;
  }

  async stop(): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.#closed;
  }
}
