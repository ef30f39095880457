import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Id } from '../cache/invalidation/tags.ts';
import type { SessionPurpose } from '../cache/read-through/session.ts';
import type { Definitions, Loaders } from '../loaders/definitions.ts';
import { Loader } from '../loaders/loader.ts';
import { createConfigError, LarderError, toError } from '../utils/errors.ts';
import { isObject } from '../utils/objects.ts';
import { noop, type Awaitable } from '../utils/promises.ts';
import {
  createValueError,
  formatType,
  validateFunction,
  validateInteger,
  validateOptionNames,
} from '../utils/validation.ts';
import type { Core } from './core.ts';
import type { WarmOperation } from './server.ts';
import { formatScopeId } from './targets.ts';

export interface WarmTargets<D extends Definitions = Definitions> {
  /** Keys, by the name of their loader. */
  readonly loaders?: {
    readonly [Name in keyof D]?: Iterable<
      Loaders<D>[Name] extends { load(key: infer Key): unknown } ? Key : unknown
    >;
  };
  /** The partition of those keys. An operation's comes from its context. */
  readonly partition?: Id;
  readonly operations?: Iterable<WarmOperation>;
}

export type WarmTargetSource<D extends Definitions = Definitions> =
  | WarmTargets<D>
  | (() => Awaitable<WarmTargets<D>>);

/** Counts of keys and operations. */
export interface WarmProgress {
  readonly total: number;
  readonly done: number;
  /** The number of `done` that failed, and the first few distinct error messages. */
  readonly failed: number;
  readonly errors: readonly string[];
}

export interface WarmOptions {
  /** Operations, or batches of keys, in flight at once. */
  readonly concurrency?: number;
  readonly onProgress?: (progress: WarmProgress) => void;
  readonly signal?: AbortSignal;
}

export interface KeepWarmOptions extends Omit<WarmOptions, 'signal'> {
  /** Seconds between rounds. Under 45% of the shortest ttl in the set, nothing in it expires. */
  readonly every: number;
}

const DEFAULT_CONCURRENCY = 4;
const KEYS_PER_BATCH = 500;
const MAX_ERRORS = 10;

interface ResolvedTargets extends WarmTargets {
  readonly loaders: Readonly<Record<string, readonly unknown[]>>;
  readonly partition: string | undefined;
  readonly operations: readonly WarmOperation[];
}

/** `run` resolves to one message for each of the job's `size` targets that failed. */
interface WarmJob {
  readonly size: number;
  readonly run: () => Promise<string[]>;
}

export async function warm(
  core: Core,
  targets: WarmTargets,
  options: WarmOptions,
  purpose: SessionPurpose,
): Promise<WarmProgress> {
  validateWarmOptions('warm', options, 'signal');
  const { concurrency = DEFAULT_CONCURRENCY, onProgress, signal } = options;
  core.cache.assertEnabled('warm');
  const jobs = [...createJobs(core, resolveTargets('warm', core, targets), purpose)];
  const total = jobs.reduce((sum, job) => sum + job.size, 0);
  let progress: WarmProgress = { total, done: 0, failed: 0, errors: [] };

  await pLimit(concurrency).map(jobs, async ({ size, run }) => {
    signal?.throwIfAborted();
    if (!(await core.createSession(undefined, 'request').passBarrier())) {
      const message = `Redis is unavailable, so warm stopped after ${progress.done} of ${total} targets.`;
      throw new LarderError('LARDER_UNAVAILABLE', message);
    }
    const failures = await run();
    const errors = [...new Set([...progress.errors, ...failures])].slice(0, MAX_ERRORS);
    progress = { ...progress, done: progress.done + size, failed: progress.failed + failures.length, errors };
    onProgress?.(progress);
  });
  await core.cache.waitForBackgroundWork();
  return progress;
}

function validateWarmOptions(location: string, options: WarmOptions, ownOption: string): void {
  validateOptionNames(location, options, ['concurrency', 'onProgress', ownOption]);
  const { concurrency, onProgress } = options;
  if (concurrency !== undefined) validateInteger(`${location}, concurrency`, concurrency, 'jobs', 1);
  if (onProgress !== undefined) validateFunction(`${location}, onProgress`, onProgress);
}

/** Validates the targets, and copies their iterables, which may allow only one pass. */
function resolveTargets(location: string, core: Core, targets: WarmTargets): ResolvedTargets {
  validateOptionNames(location, targets, ['loaders', 'partition', 'operations']);
  const toArray = <T>(parameter: string, items: Iterable<T> = []): T[] => {
    if (isObject(items) && Symbol.iterator in items) return [...items];
    const problem = `${parameter} must be an array or another iterable; received ${formatType(items)}.`;
    throw createConfigError(location, problem);
  };
  const loaders = Object.entries(targets.loaders ?? {}).map(([name, keys]) => {
    if (!Object.hasOwn(core.settings.loaders, name))
      throw createConfigError(location, `unknown loader "${name}".`);
    return [name, toArray(`the keys of "${name}"`, keys)] as const;
  });
  return {
    loaders: Object.fromEntries(loaders),
    partition: formatScopeId('partition', targets.partition),
    operations: toArray('`operations`', targets.operations),
  };
}

function* createJobs(core: Core, targets: ResolvedTargets, purpose: SessionPurpose): Generator<WarmJob> {
  for (const [name, keys] of Object.entries(targets.loaders)) {
    for (let start = 0; start < keys.length; start += KEYS_PER_BATCH) {
      const batch = keys.slice(start, start + KEYS_PER_BATCH);
      const run = async (): Promise<string[]> => {
        // Each job has its own loaders, or concurrent jobs would merge into one batch.
        const loaders = core.createLoaders(targets.partition, purpose) as Record<string, Loader>;
        const rows = await loaders[name]!.loadMany(batch);
        return rows.flatMap((row) => (row instanceof Error ? row.message : []));
      };
      yield { size: batch.length, run };
    }
  }
  for (const operation of targets.operations) {
    if (core.servers.size === 0) {
      throw createConfigError('warm', 'operations need a server. Create one with useLarder first.');
    }
    // An operation is sent to every server, and fails only if it fails on all of them.
    const run = async (): Promise<string[]> => {
      const replies = await Promise.all([...core.servers].map((server) => server.warm(operation, purpose)));
      return replies.some((errors) => errors.length === 0) ? [] : [replies[0]![0]!.message];
    };
    yield { size: 1, run };
  }
}

type KeepWarm = (name: string, targets: WarmTargetSource, options: KeepWarmOptions) => () => void;

export function createKeepWarm(core: Core): KeepWarm {
  // A set outlives the request that may have created it, and must not run in that request's async context.
  const startupContext = new AsyncResource('LarderWarmSets');
  const stopFunctions = new Map<string, () => Promise<void>>();
  core.closers.add(() => Promise.all([...stopFunctions.values()].map((stop) => stop())));

  return (name, targets, options) => {
    validateWarmOptions('keepWarm', options, 'every');
    const { every, ...warmOptions } = options;
    if (typeof every !== 'number' || !(every > 0 && every <= 86_400)) {
      throw createValueError('keepWarm, every', 'a number of seconds above 0 and at most 86400', every);
    }
    const set = typeof targets === 'function' ? targets : resolveTargets('keepWarm', core, targets);
    const controller = new AbortController();
    const { signal } = controller;

    async function warmPeriodically(): Promise<void> {
      while (!signal.aborted) {
        const next = sleep(every * 1000, undefined, { signal, ref: false }).catch(noop);
        try {
          const current = typeof set === 'function' ? await set() : set;
          const { errors } = await warm(core, current, { ...warmOptions, signal }, 'refresh');
          if (errors[0] !== undefined) throw new Error(errors[0]);
        } catch (error) {
          if (signal.aborted) return;
          const message = `the set "${name}" could not be kept warm: ${toError(error).message}`;
          core.cache.events.emit({ type: 'error', during: 'refresh', message });
          core.cache.warnOnce(message);
        }
        await next;
      }
    }

    const running = startupContext.runInAsyncScope(() => Promise.resolve().then(warmPeriodically));
    const stop = (): Promise<void> => {
      if (stopFunctions.get(name) === stop) stopFunctions.delete(name);
      controller.abort();
      return running;
    };
    void stopFunctions.get(name)?.();
    stopFunctions.set(name, stop);
    return () => void stop();
  };
}
