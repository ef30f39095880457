import { randomUUID } from 'node:crypto';
import { noop } from '../utils/promises.ts';
import { MAX_RECONNECT_MS } from './circuit-breaker.ts';
import type { Connection } from './connection.ts';
import { HEARTBEAT } from './scripts.ts';

/** An instance that has not used Redis for this long becomes idle, and sends no commands. */
export const IDLE_TIMEOUT_MS = 9000;

/** An instance registers after running this long without a pause, so a function frozen between requests never does. */
const MIN_UPTIME_MS = 500;

/**
 * During an outage, other instances make changes that are not in the log, and they need time after it to append
 * them. So an instance must not trust its entries until it knows that no outage has just ended.
 *
 * - An active instance knows from its heartbeats, which open its circuit breaker when they fail.
 * - A new instance, or one that was idle, queries Redis. Heartbeats register their senders, and an outage leaves
 *   them overdue. If all instances were idle, none is registered, and the only sign is a socket that has just closed.
 */
export class HeartbeatMonitor {
  idle = false;

  readonly #id = randomUUID();
  readonly #connection: Connection;
  readonly #keys: readonly string[];
  readonly #intervalMs: number;
  readonly #idleTimeoutMs: number;
  #timer: NodeJS.Timeout;
  #needsOutageCheck = true;
  #outageCheck: Promise<boolean> | undefined;
  #registered = false;
  #usedSinceLastTick = true;
  #idleMs = 0;
  #lastTick = performance.now();
  #runningSince = this.#lastTick;

  /** `maxStaleness` extends the idle timeout, because read barriers are that far apart even on a busy instance. */
  constructor(connection: Connection, keys: readonly string[], intervalMs: number, maxStaleness: number) {
    this.#connection = connection;
    this.#keys = keys;
    this.#intervalMs = intervalMs;
    this.#idleTimeoutMs = IDLE_TIMEOUT_MS + maxStaleness;
    this.#timer = this.#startTimer();
  }

  /** Called before each use of the log. */
  markActive(): void {
    this.#usedSinceLastTick = true;
    if (this.idle) this.#resume();
    if (!this.#needsOutageCheck) return;
    this.#needsOutageCheck = false;
    this.#outageCheck = this.#sendHeartbeat().then(
      (overdue) => overdue > 0 || performance.now() - this.#connection.disconnectedAt < MAX_RECONNECT_MS,
      () => true,
    );
  }

  /** Resolves to whether an outage may have just ended when this instance became active. Returns each check once. */
  takeOutageCheck(): Promise<boolean> | undefined {
    const check = this.#outageCheck;
    this.#outageCheck = undefined;
    return check;
  }

  /** A write that changes no entry and tests whether Redis is available. It has no timeout. */
  probe(): Promise<number> {
    const dueInMs = this.#registered ? 2 * this.#intervalMs : 0;
    return this.#connection.sendScript(HEARTBEAT, this.#keys, [this.#id, dueInMs]);
  }

  /** Stops the heartbeats, and deregisters so that this instance is not reported as overdue. */
  async stop(): Promise<void> {
    clearInterval(this.#timer);
    if (!this.#registered) return;
    this.#registered = false;
    await this.#sendHeartbeat().catch(noop);
  }

  #sendHeartbeat(): Promise<number> {
    return this.#connection.breaker.run(() => this.probe());
  }

  #startTimer(): NodeJS.Timeout {
    return setInterval(() => this.#tick(), this.#intervalMs).unref();
  }

  /** Idle time is counted in ticks, so the time for which a serverless function is frozen does not count. */
  #tick(): void {
    const now = performance.now();
    if (now - this.#lastTick > this.#intervalMs + MAX_RECONNECT_MS / 3) this.#runningSince = now;
    this.#lastTick = now;
    const unused = !this.#usedSinceLastTick && this.#connection.breaker.state === 'closed';
    this.#idleMs = unused ? this.#idleMs + this.#intervalMs : 0;
    this.#usedSinceLastTick = false;
    this.idle = this.#idleMs >= this.#idleTimeoutMs;
    if (this.idle) return void this.stop();
    this.#registered = now - this.#runningSince >= MIN_UPTIME_MS;
    this.#sendHeartbeat().catch(noop);
  }

  #resume(): void {
    this.idle = false;
    this.#needsOutageCheck = true;
    // Idle time is not a pause, so the first heartbeat registers this instance again.
    this.#lastTick = performance.now();
    this.#registered = this.#lastTick - this.#runningSince >= MIN_UPTIME_MS;
    this.#timer = this.#startTimer();
  }
}
