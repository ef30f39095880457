// Detects tracked code that receives request-specific data through a promise that other code settles.
//
// 1. A plugin and a resolver each call `load` on one of the application's own DataLoaders.
// 2. Its batch function runs in the plugin's async context, and reads the viewer.
// 3. The resolver has read nothing, but its result was also computed from that viewer.
//
// So such a read taints the code that follows it, and the promises that this code settles, if they were pending at the
// time of the read. A run that awaits a tainted promise is not stored. That is no proof, so its field is not classified.
// A pool passes on a connection through a promise too, but from a holder whose read came before the wait began.
import { promiseHooks } from 'node:v8';
import type { CacheState } from '../cache/read-through/cache-state.ts';
import type { Awaitable } from '../utils/promises.ts';
import { frames, type TrackingContext } from './tracking-context.ts';

interface PromiseState {
  /** The value of `readCount` when the promise was created. Only later reads can taint it. */
  createdAt: number;
  /** For the promise of a `then` or an `await`, the one that it waits for. */
  readonly awaited?: object | undefined;
  /** The number of the read that taints it. */
  taint?: number;
}

const promiseStates = new WeakMap<object, PromiseState>();
const runCounts = new Map<CacheState, number>();

/** The number of request-specific reads so far. It is the clock of this module. */
let readCount = 0;
let stopHooks: (() => void) | undefined;

export function runWithTaintTracking<T>(
  context: TrackingContext & { onUnobservedRead(): void },
  callback: () => Awaitable<T>,
): Promise<T> {
  const { cache } = context.requester;
  return context.run(async () => {
    runCounts.set(cache, (runCounts.get(cache) ?? 0) + 1);
    updateHooks();
    const isObserved = stopHooks !== undefined;
    try {
      return await callback();
    } finally {
      if (runCounts.get(cache) === 1) runCounts.delete(cache);
      else runCounts.set(cache, runCounts.get(cache)! - 1);
      updateHooks();
      // The first read of the process enabled the hooks too late for this run.
      if (!isObserved && readCount > 0) context.onUnobservedRead();
    }
  });
}

export function getCachesWithTrackedRuns(): CacheState[] {
  return [...runCounts.keys()];
}

/** Called when the running code has read something request-specific. */
export function taintCurrentExecution(): void {
  readCount++;
  updateHooks();
  if (stopHooks) frames.enterWith({ ...frames.getStore(), taint: readCount });
}

/** The library tells each caller exactly what its result was computed from, so its own promises are never tainted. */
export function exemptFromTaint<T>(promise: Promise<T>): Promise<T> {
  if (stopHooks) promiseStates.getOrInsert(promise, { createdAt: 0 }).createdAt = Infinity;
  return promise;
}

/** The hooks slow every promise, so they are enabled only during tracked runs, in a process that has had such a read. */
function updateHooks(): void {
  if (runCounts.size > 0 && readCount > 0) {
    stopHooks ??= promiseHooks.createHook({
      init: onInit,
      settled: onSettled,
      before: onBefore,
    }) as () => void;
  } else {
    stopHooks?.();
    stopHooks = undefined;
  }
}

function onInit(promise: object, awaited: object | undefined): void {
  promiseStates.set(promise, { createdAt: readCount, awaited });
}

function onSettled(promise: object): void {
  const taint = frames.getStore()?.taint;
  if (taint === undefined) return;
  const state = promiseStates.getOrInsert(promise, { createdAt: 0 });
  if (taint > state.createdAt) state.taint = taint;
}

function onBefore(continuation: object): void {
  const awaited = promiseStates.get(continuation)?.awaited;
  const taint = awaited && promiseStates.get(awaited)?.taint;
  if (taint === undefined) return;
  const frame = frames.getStore();
  frame?.context?.markUncacheable();
  if (taint > (frame?.taint ?? 0)) frames.enterWith({ ...frame, taint });
}
