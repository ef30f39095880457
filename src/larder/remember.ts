import type { Freshness } from '../cache/codec/entry.ts';
import { formatKeyValue } from '../cache/codec/keys.ts';
import { DATABASE_TAG, splitTag, UNWATCHED_TAG, WILDCARD_TAG, type Id } from '../cache/invalidation/tags.ts';
import type { CacheSession } from '../cache/read-through/session.ts';
import { formatReason } from '../cache/read-through/uncacheable.ts';
import { FRESHNESS_OPTIONS, validateFreshness, validateTags } from '../loaders/definitions.ts';
import { exemptFromTaint } from '../tracking/promise-taint-tracking.ts';
import {
  canRebuildInBackground,
  decodeStoredResult,
  Dependencies,
  DependencyTracker,
  encodeStoredResult,
  runTracked,
} from '../tracking/run-tracked.ts';
import type { StoredResult, TrackedRun } from '../tracking/run-tracked.ts';
import { getTrackingContext, runUntracked, type TrackingContext } from '../tracking/tracking-context.ts';
import { LarderError } from '../utils/errors.ts';
import type { Awaitable } from '../utils/promises.ts';
import { formatType, validateFunction, validateOptionNames } from '../utils/validation.ts';
import type { Core } from './core.ts';
import { formatScopeId } from './targets.ts';

export interface RememberOptions extends Freshness {
  /** What the value is computed from. If omitted, any change invalidates it. */
  readonly tags?: readonly string[];
  readonly partition?: Id;
}

/** For its caller's tracking context, this is a load like any other. */
export function remember<T>(
  core: Core,
  key: Id,
  options: RememberOptions,
  compute: () => Awaitable<T>,
): Promise<T> {
  const caller = getTrackingContext();
  const endLoad = async (): Promise<void> => {
    await caller?.turnGroup?.waitForTurn();
    caller?.onLoadEnd(true);
  };
  const promise = runUntracked(() =>
    exemptFromTaint(getOrComputeValue(core, caller, key, options, compute).finally(endLoad)),
  );
  caller?.onLoadStart(promise);
  return promise as Promise<T>;
}

async function getOrComputeValue(
  core: Core,
  caller: TrackingContext | undefined,
  key: Id,
  options: RememberOptions,
  compute: () => unknown,
): Promise<unknown> {
  validateOptionNames('remember', options, [...FRESHNESS_OPTIONS, 'tags', 'partition']);
  validateFreshness('remember', options);
  validateTags('remember', options.tags ?? []);
  validateFunction('remember, compute', compute);
  const name = formatKeyValue(key);
  if (name === undefined)
    throw new LarderError(
      'LARDER_BAD_KEY',
      `remember: key must be a string or a number; received ${formatType(key)}.`,
    );

  const { cache, readThrough, entities } = core;
  const tags = options.tags?.map((tag) => entities.parseTag(tag)) ?? [WILDCARD_TAG];
  for (const tag of tags) core.warnIfUnknownType('remember', splitTag(tag).type);
  const partition = formatScopeId('partition', options.partition);
  const purpose = options.ttl === 0 ? 'off' : 'request';
  const requester = core.createRequester(caller?.requester, partition, purpose);
  const { session } = requester;
  if (requester.readsOrigin) return caller!.call(compute);

  const subject = { kind: 'remembered', name: 'remember', key: name } as const;
  const { observeLookup, matchesReads, watchContext, getTurnGroup, isContextCopied } =
    caller?.requester ?? {};
  const inherited = {
    ...requester,
    observeLookup,
    matchesReads,
    watchContext,
    getTurnGroup,
    isContextCopied,
  };
  let liveReason: string | undefined;
  const computeEntry = async (computeSession: CacheSession): Promise<TrackedRun<StoredResult, unknown>> => {
    const dependencies = new Dependencies(cache);
    for (const tag of tags) dependencies.tags.add(tag);
    if (cache.log.isWatching) dependencies.tags.add(DATABASE_TAG).add(UNWATCHED_TAG);
    dependencies.limitFreshness(options);
    const parent = computeSession === session ? caller : undefined;
    const tracker = new DependencyTracker(
      { ...inherited, session: computeSession },
      dependencies,
      parent,
      '',
    );
    // The function may await anything, and may have the real context in its closure.
    tracker.onOtherPromise();
    const callCompute = (): unknown => {
      if (isContextCopied) tracker.markUncacheable({ code: 'copiedContext' });
      return compute();
    };
    const run = await runTracked(tracker, callCompute, (result) => encodeStoredResult(dependencies, result));
    if (run.status === 'uncacheable' && run.reason && options.ttl !== 0)
      cache.reportUncached(subject, (liveReason = formatReason('its function', run.reason, false)));
    return run;
  };
  // The tags are in the key, so that no caller receives an entry that its own tags would not invalidate.
  const keys = [session.keys.getRememberedKey(name, tags)];
  const [answer] = await readThrough.getOrCompute<StoredResult, Promise<unknown>>(session, keys, {
    ...subject,
    compute: async (_, computeSession) => [await computeEntry(computeSession)],
    isAcceptable: ({ reads }) => reads.length === 0 || matchesReads?.(reads) === true,
    canRebuild: canRebuildInBackground,
    onLookup: observeLookup && ((_, lookup) => observeLookup({ ...lookup, key: name, liveReason })),
  });
  return decodeStoredResult(cache, answer!, caller);
}
