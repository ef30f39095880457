import { setTimeout as sleep } from 'node:timers/promises';
import { LarderError, toError } from '../utils/errors.ts';
import { noop } from '../utils/promises.ts';

/** `recovering`: Redis responds again, but other instances may still have changes to append. */
export type BreakerState = 'closed' | 'open' | 'recovering';

/** Delay between reconnection attempts, and between retries of a failed append. */
export const RETRY_INTERVAL_MS = 100;

/** Short, so that a probe is nearly always pending when the connection is restored. */
const PROBE_INTERVAL_MS = RETRY_INTERVAL_MS / 5;

/** A socket with no reply for this long after the command timeout is considered dead. */
export const SOCKET_TIMEOUT_MS = 2000;

/** Spans several retries, so that every instance has appended its changes before any resumes reading. */
const GRACE_PERIOD_MS = 1000;

/** After a long outage, another instance may first have to time out a dead socket and discover a new primary. */
export const MAX_RECONNECT_MS = SOCKET_TIMEOUT_MS + 1000;

const TICKS_PER_TIMEOUT = 10;

export interface CircuitBreakerOptions {
  readonly commandTimeoutMs: number;
  readonly probe: () => Promise<unknown>;
  /** Called when a probe has not settled within `SOCKET_TIMEOUT_MS`. */
  readonly onProbeTimeout: () => void;
  readonly onStateChange: (state: BreakerState, cause?: Error) => void;
}

interface PendingCommand {
  remainingTicks: number;
  readonly fail: (error: unknown) => void;
}

/**
 * Applies a timeout to each command and, after one failure, rejects commands until Redis responds again.
 *
 * The timeout is counted in timer ticks, not read from a clock. A blocked event loop counts as one tick however
 * long it blocks, and pending replies are read before the next tick.
 */
export class CircuitBreaker {
  state: BreakerState = 'closed';

  readonly #options: CircuitBreakerOptions;
  readonly #pendingCommands = new Set<PendingCommand>();
  #tickTimer: NodeJS.Timeout | undefined;
  #graceTimer: NodeJS.Timeout | undefined;
  #openReason = '';
  #stopped = false;

  constructor(options: CircuitBreakerOptions) {
    this.#options = options;
  }

  run<T>(send: () => Promise<T>): Promise<T> {
    if (this.#stopped) return Promise.reject(createUnavailableError('this larder is closed'));
    if (this.state === 'open') return Promise.reject(createUnavailableError(this.#openReason));
    return this.#applyTimeout(send());
  }

  resetTimeouts(): void {
    for (const command of this.#pendingCommands) command.remainingTicks = TICKS_PER_TIMEOUT;
  }

  trip(cause: Error): void {
    if (this.state === 'open' || this.#stopped) return;
    clearTimeout(this.#graceTimer);
    this.#openReason = cause.message || 'the last command failed';
    this.#setState('open', cause);
    for (const command of this.#pendingCommands) command.fail(cause);
    void this.#recover();
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#graceTimer);
    for (const command of this.#pendingCommands) command.fail(new Error('this larder is closed'));
  }

  #applyTimeout<T>(reply: Promise<T>): Promise<T> {
    const { promise, resolve, reject } = Promise.withResolvers<T>();
    const command: PendingCommand = {
      remainingTicks: TICKS_PER_TIMEOUT,
      fail: (thrown) => {
        if (!this.#pendingCommands.delete(command)) return;
        const cause = toError(thrown);
        this.trip(cause);
        reject(createUnavailableError(cause.message));
      },
    };
    this.#pendingCommands.add(command);
    this.#tickTimer ??= setInterval(() => this.#tick(), this.#options.commandTimeoutMs / TICKS_PER_TIMEOUT);
    reply.then((value) => {
      this.#pendingCommands.delete(command);
      resolve(value);
    }, command.fail);
    return promise;
  }

  #tick(): void {
    if (this.#pendingCommands.size === 0) {
      clearInterval(this.#tickTimer);
      this.#tickTimer = undefined;
    }
    for (const command of this.#pendingCommands) {
      if (--command.remainingTicks === 0)
        command.fail(new Error(`no reply within ${this.#options.commandTimeoutMs} ms`));
    }
  }

  async #recover(): Promise<void> {
    const openedAt = performance.now();
    while (!this.#stopped) {
      await sleep(PROBE_INTERVAL_MS, undefined, { ref: false });
      if (this.#stopped) return;
      const probe = this.#options.probe();
      if (await this.#applyTimeout(probe).then(() => true, noop)) break;
      // One probe at a time, so that a long outage builds no queue in the client.
      const settled = probe.catch(noop).then(() => true);
      const timedOut = !(await Promise.race([settled, sleep(SOCKET_TIMEOUT_MS, false, { ref: false })]));
      if (timedOut && !this.#stopped) this.#options.onProbeTimeout();
    }
    if (this.#stopped) return;
    this.#setState('recovering');
    const reconnectMs = Math.min(performance.now() - openedAt, MAX_RECONNECT_MS);
    this.#graceTimer = setTimeout(() => this.#setState('closed'), GRACE_PERIOD_MS + reconnectMs).unref();
  }

  #setState(state: BreakerState, cause?: Error): void {
    this.state = state;
    this.#options.onStateChange(state, cause);
  }
}

/** The client's error is omitted as `cause`: it carries the command's arguments, which may include a password. */
function createUnavailableError(reason: string): LarderError {
  return new LarderError('LARDER_UNAVAILABLE', `Redis is unavailable: ${reason}.`);
}
