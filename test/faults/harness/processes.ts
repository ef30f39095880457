import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { CheckerOptions } from '../../freshness/harness/checker.ts';
import type { Instance } from '../../freshness/harness/instance.ts';
import type { Database } from '../../freshness/harness/origin.ts';
import { RESOLVE_SOURCES } from '../../support/node-options.ts';
import { Channel } from './channel.ts';
import type { Host, InstanceOptions } from './host.ts';

/** A cache under test, and the kinds of read and write that it supports. The default is all kinds. */
export interface Contender extends Pick<CheckerOptions, 'reads' | 'writes'> {
  readonly name: string;
  /** A module that calls `serveInstances`. */
  readonly module: URL;
}

export const LARDER: Contender = {
  name: 'graphql-larder',
  module: new URL('larder-host.ts', import.meta.url),
};

/** A child process that runs a contender's instances. It is slow to start, so test runs share it. */
export class HostProcess {
  readonly contender: Contender;

  readonly #child;
  readonly #exit;
  readonly #channel;
  readonly #host;

  constructor(contender: Contender) {
    this.contender = contender;
    this.#child = fork(contender.module, {
      execArgv: [RESOLVE_SOURCES],
      env: { ...process.env, NODE_ENV: 'production' },
    });
    this.#exit = once(this.#child, 'exit');
    this.#channel = new Channel(this.#child);
    this.#host = this.#channel.createStub<Host>('host', ['open', 'takeCrashes']);
  }

  async open(db: Database, options: InstanceOptions): Promise<Instance> {
    const name = randomUUID();
    this.#channel.targets.set(name, db);
    await this.#host.open(name, options, this.contender.name);
    return this.#channel.createStub<Instance>(name, ['sendQuery', 'save', 'invalidate', 'close']);
  }

  takeCrashes(): Promise<string[]> {
    return this.#host.takeCrashes();
  }

  async kill(): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.#exit;
  }
}

export async function startProcesses(contender: Contender): Promise<HostProcess[]> {
  const processes = Array.from({ length: 4 }, () => new HostProcess(contender));
  await Promise.all(processes.map((each) => each.takeCrashes()));
  return processes;
}
