import { setTimeout as sleep } from 'node:timers/promises';
import { FreshnessChecker } from '../../freshness/harness/checker.ts';
import type { Instance } from '../../freshness/harness/instance.ts';
import { waitUntil } from '../../support/servers/index.ts';
import type { Address, InstanceOptions } from './host.ts';
import { HostProcess } from './processes.ts';

export interface Fault {
  readonly name: string;
  /** It tests something that only graphql-larder claims to have. */
  readonly isLarderOnly?: boolean;
  run(testRun: FaultTestRun): Promise<void>;
}

export interface RunOptions {
  /** The number of reads in each phase of random traffic. */
  readonly readsPerPhase: number;
  /** The timeout of a request. The timeout for caching to resume is twice this. */
  readonly requestTimeoutMs: number;
}

export interface FaultTestResult {
  readonly reads: number;
  readonly slowestMs: number;
  readonly stale: readonly string[];
  readonly failed: readonly string[];
  /** Violated invariants other than stale or failed requests. */
  readonly violations: readonly string[];
}

/** A phase of traffic ends after this duration, even if `readsPerPhase` was not reached. */
const MAX_PHASE_MS = 2000;

/** One fault, the servers that it needs, and the checker's instances, each in another process. */
export class FaultTestRun extends FreshnessChecker {
  readonly #processes: readonly HostProcess[];
  readonly #options: RunOptions;
  readonly #servers: { stop(): Promise<unknown> }[] = [];
  readonly #violations: string[] = [];

  private constructor(processes: readonly HostProcess[], options: RunOptions) {
    const { reads, writes } = processes[0]!.contender;
    super({ seed: 4242, itemCount: 3, reads, writes, requestTimeoutMs: options.requestTimeoutMs });
    this.#processes = processes;
    this.#options = options;
  }

  static async run(
    fault: Fault,
    processes: readonly HostProcess[],
    options: RunOptions,
  ): Promise<FaultTestResult> {
    const testRun = new FaultTestRun(processes, options);
    try {
      await fault.run(testRun);
      await testRun.waitUntilCaching();
    } finally {
      await Promise.all(testRun.instances.map((instance) => instance.close()));
      for (const server of testRun.#servers.reverse()) await server.stop();
    }
    const crashes = await Promise.all(processes.map((each) => each.takeCrashes()));
    testRun.checkInvariant(crashes.flat().length === 0, `crashed (${crashes.flat()[0]})`);
    const { reads, slowestMs, stale, failed } = testRun;
    return { reads, slowestMs, stale, failed, violations: [...new Set(testRun.#violations)] };
  }

  /** Registers a server to be stopped when the run ends. */
  async registerServer<Server extends { stop(): Promise<unknown> }>(
    starting: Promise<Server>,
  ): Promise<Server> {
    const server = await starting;
    this.#servers.push(server);
    return server;
  }

  async addInstance(redis: Address, options?: Partial<InstanceOptions>): Promise<Instance> {
    const process = this.#processes[this.instances.length % this.#processes.length]!;
    const instance = await process.open(this.origin, { redis, ...options });
    this.instances.push(instance);
    return instance;
  }

  /** Four instances. One has no memory tier, so that entries in Redis are checked as well. */
  async addFourInstances(redis: Address, options?: Partial<InstanceOptions>): Promise<void> {
    for (const memory of [undefined, undefined, undefined, 0])
      await this.addInstance(redis, { memory, ...options });
  }

  /** An instance that takes no random traffic, in a process of its own. */
  async startKillableInstance(
    redis: Address,
    options?: Partial<InstanceOptions>,
  ): Promise<Instance & { kill(): Promise<void> }> {
    const process = new HostProcess(this.#processes[0]!.contender);
    const kill = () => process.kill();
    this.#servers.push({ stop: kill });
    return { ...(await process.open(this.origin, { redis, ...options })), kill };
  }

  /** Runs a phase of random traffic, which lasts at least until `fault` settles. */
  async runTraffic(fault?: () => Promise<unknown>): Promise<void> {
    const [reads, time] = [this.reads + this.#options.readsPerPhase, performance.now() + MAX_PHASE_MS];
    let hasFaultEnded = false;
    const done = () => hasFaultEnded && (this.reads >= reads || performance.now() > time);
    await Promise.all([
      this.run({ readers: 4, writers: 1, readsPerRace: 20, pauseMs: fault ? 15 : 0, done }),
      (async () => fault?.())().finally(() => (hasFaultEnded = true)),
    ]);
  }

  /** Fills every instance's cache. */
  async warmCaches(): Promise<void> {
    await this.waitUntilCaching();
    await this.readAll();
  }

  /** Waits until every instance caches, and checks each response meanwhile. */
  async waitUntilCaching(): Promise<void> {
    const isCaching = async () => {
      await sleep(80);
      const before = [this.origin.reads, this.failed.length].join();
      await Promise.all(this.instances.map((instance) => this.read(instance, 'rendered', 0)));
      return [this.origin.reads, this.failed.length].join() === before;
    };
    this.checkInvariant(
      await waitUntil('hits', isCaching, 2 * this.#options.requestTimeoutMs).catch(() => false),
      'not caching',
    );
  }

  checkInvariant(condition: boolean, message: string): void {
    if (!condition) this.#violations.push(message);
  }
}
