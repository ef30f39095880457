import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { Reply, WorkerCalls } from '../worker/protocol.ts';
import { getForkOptions } from './prepare.ts';

/** A contender's process. It handles one call at a time, and exits when this process does. */
export class Worker {
  readonly #child: ChildProcess;
  readonly #exit: Promise<unknown>;

  constructor(libraryDirectory?: string) {
    this.#child = fork(new URL('../worker/main.ts', import.meta.url), {
      ...getForkOptions(libraryDirectory),
      // With its default settings, Yoga logs each request to standard output.
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    this.#exit = once(this.#child, 'exit');
  }

  async call<Name extends keyof WorkerCalls>(
    name: Name,
    argument: Parameters<WorkerCalls[Name]>[0],
  ): Promise<Awaited<ReturnType<WorkerCalls[Name]>>> {
    // A failure to send means that it has exited, which is reported below.
    this.#child.send([name, argument], () => {});
    const [reply] = (await Promise.race([
      once(this.#child, 'message'),
      this.#exit.then(() => [{ error: `The worker process exited during the call "${name}".` }]),
    ])) as [Reply];
    if ('error' in reply) throw new Error(reply.error);
    return reply.value as Awaited<ReturnType<WorkerCalls[Name]>>;
  }

  async stop(): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.#exit;
  }
}
