import { setTimeout as sleep } from 'node:timers/promises';
import { LarderError } from '../../utils/errors.ts';
import { noop, type Awaitable } from '../../utils/promises.ts';
import {
  createValueError,
  formatValue,
  validateFunction,
  validateInteger,
  validateOptionNames,
} from '../../utils/validation.ts';
import { getWriteId } from '../codec/entry.ts';
import { getLockKey } from '../codec/keys.ts';
import type { CacheState } from './cache-state.ts';
import { getPollDelay, Lease, LEASE_MS } from './single-flight.ts';

/** The holder's signal aborts this long before its lease could expire. */
const ABORT_MARGIN_MS = 500;

const DEFAULT_WAIT_MS = 10_000;

export interface LockOptions {
  readonly wait?: number;
}

export async function withLock<T>(
  cache: CacheState,
  name: string,
  work: (signal: AbortSignal) => Awaitable<T>,
  options: LockOptions,
): Promise<T> {
  validateOptionNames('withLock', options, ['wait']);
  const { wait = DEFAULT_WAIT_MS } = options;
  if (typeof name !== 'string' || name === '')
    throw createValueError('withLock, name', 'a non-empty string', name);
  validateFunction('withLock, work', work);
  validateInteger('withLock, wait', wait, 'milliseconds');
  cache.assertEnabled('withLock');
  const lease = new Lease(cache);
  const key = getLockKey(name);
  const claimedAt = await acquireLock(cache, lease, name, wait);

  const controller = new AbortController();
  const lostMessage = `withLock could not renew the lock ${formatValue(name)}; another caller may hold it.`;
  const abortWork = (): void => controller.abort(new LarderError('LARDER_LOCK_LOST', lostMessage));
  // A lease is measured from when its command was sent, however late the reply.
  const scheduleAbort = (sentAt: number): NodeJS.Timeout =>
    setTimeout(abortWork, Math.max(sentAt + LEASE_MS - ABORT_MARGIN_MS - performance.now(), 0));
  let abortTimer: NodeJS.Timeout | undefined = scheduleAbort(claimedAt);
  try {
    return await lease.hold([key], Promise.try(work, controller.signal), (isHeld, sentAt) => {
      if (!abortTimer) return;
      clearTimeout(abortTimer);
      if (isHeld) abortTimer = scheduleAbort(sentAt);
      else abortWork();
    });
  } finally {
    clearTimeout(abortTimer);
    abortTimer = undefined;
    await cache.store.compareAndSet([lease.release(key)]).catch(noop);
  }
}

/** Resolves to the time at which the successful claim was sent. */
async function acquireLock(cache: CacheState, lease: Lease, name: string, waitMs: number): Promise<number> {
  const deadline = performance.now() + waitMs;
  for (let attempt = 0; ; attempt++) {
    const sentAt = performance.now();
    const [result] = await cache.store.compareAndSet([lease.claim(getLockKey(name))]);
    if (result === 'full') {
      const message = `withLock could not acquire the lock ${formatValue(name)}: Redis is out of memory.`;
      throw new LarderError('LARDER_UNAVAILABLE', message);
    }
    // A record with this lease's write id means that the client sent the claim twice.
    if (typeof result !== 'object' || getWriteId(result) === lease.writeId) return sentAt;
    const remainingMs = deadline - performance.now();
    if (remainingMs <= 0) {
      const message = `withLock timed out after ${waitMs} ms (options.wait) acquiring the lock ${formatValue(name)}.`;
      throw new LarderError('LARDER_LOCK_TIMEOUT', message);
    }
    await sleep(Math.min(getPollDelay(attempt), remainingMs));
  }
}
