import { isAbstractType, isObjectType } from 'graphql';
import {
  DATABASE_TAG,
  getEntityTag,
  isTypeName,
  SESSION_TYPE,
  splitTag,
  UNWATCHED_TAG,
  WILDCARD_TAG,
} from '../../cache/invalidation/tags.ts';
import type { Tag } from '../../cache/invalidation/tags.ts';
import type { UncacheableReason } from '../../cache/read-through/uncacheable.ts';
import { getChangeTag } from '../../loaders/entities.ts';
import { Dependencies, DependencyTracker } from '../../tracking/run-tracked.ts';
import type { EntryInput } from '../../tracking/tracking-context.ts';
import { IoDetector, isSynchronousDriverLoaded } from '../../tracking/turns.ts';
import { getOwnDataProperty, isObject } from '../../utils/objects.ts';
import { andThen, isPromise, type MaybePromise } from '../../utils/promises.ts';
import type { ExecutionContext } from '../executor/execution-context.ts';
import { awaitValues, type ResolverObserver } from '../executor/executor.ts';
import type { FieldPlan } from '../executor/operation-plan.ts';
import { getArguments } from '../executor/variables.ts';
import { CacheControl, type CacheHint, type Path } from '../schema/cache-control.ts';
import type { FieldPolicy } from '../schema/policies.ts';

/** The dependencies of a new entry for a field. A PRIVATE entry is invalidated by its own session's mutations. */
export function createDependencies(context: ExecutionContext, policy: FieldPolicy): Dependencies {
  const dependencies = new Dependencies(context.cache);
  if (policy.private) dependencies.tags.add(getEntityTag(SESSION_TYPE, context.sessionId!));
  if (context.cache.log.isWatching) dependencies.tags.add(UNWATCHED_TAG);
  return dependencies;
}

/** Stands for the promises among a list's items. */
const ASYNC_LIST = Promise.resolve();

/** Tracks a field's resolver: one call that computes a field value, or all the calls of one batch in a render. */
export class ResolverTracker extends DependencyTracker implements ResolverObserver {
  declare readonly requester: ExecutionContext;
  override readonly sharesRows = true;
  readonly io = new IoDetector();
  /** The tags that `cacheTag` was given, by the path of its call. */
  declaredTags: Map<Path, string[]> | undefined;
  /** The library whose request state the resolver used. Pothos takes precedence, since it holds grants. */
  usedLibrary: string | undefined;
  hasWrittenContext = false;
  /** While true, an object on the path to a `vary` value is returned as a proxy. Otherwise the real one is. */
  acceptsProxies = false;
  /** The proxies that were returned and never used, each with its property path. */
  unusedProxies: Map<object, string> | undefined;

  readonly #fieldPlan: FieldPlan;
  #cacheControl: CacheControl | undefined;
  #firstInput: EntryInput | undefined;
  #usedService = false;
  #ranStatement = false;
  #hasResolved = false;

  constructor(
    context: ExecutionContext,
    fieldPlan: FieldPlan,
    dependencies: Dependencies,
    parent: DependencyTracker | undefined,
    variantKey?: string,
  ) {
    super(context, dependencies, parent, variantKey);
    this.#fieldPlan = fieldPlan;
    this.ttl = fieldPlan.policy?.freshness?.ttl ?? 0;
  }

  get cacheControl(): CacheControl {
    return (this.#cacheControl ??= new TrackedCacheControl(this));
  }

  /** Whether the resolver used a service, or awaited something other than a load. */
  get hasUntrackedDependencies(): boolean {
    return this.#usedService || this.io.awaitedUntrackedIo;
  }

  override onLoadStart(promise: Promise<unknown>): void {
    this.io.onLoadStart(promise);
  }

  override onLoadEnd(wasFetched: boolean): void {
    this.io.onLoadEnd(wasFetched);
  }

  override addInput(input: EntryInput): void {
    this.#firstInput ??= input;
    super.addInput(input);
  }

  override markUncacheable(reason?: UncacheableReason): void {
    this.hasWrittenContext ||= reason?.code === 'contextWrite';
    super.markUncacheable(reason);
  }

  override onStatement(): void {
    this.#ranStatement = true;
    this.onServiceUse();
  }

  /** A getter or a closure in the result may use a service after the result's dependencies have been added. */
  override onServiceUse(): void {
    this.#usedService = true;
    if (this.#hasResolved) this.dependencies.tags.add(WILDCARD_TAG);
  }

  onReturn(result: unknown): void {
    if (isPromise(result) && this.io.onPromiseReturned(result)) this.onOtherPromise();
  }

  /**
   * Calls the resolvers, and awaits their results and the items of their lists. If one of them needed an object
   * itself and received a proxy, they are all called again.
   */
  resolve(callResolvers: () => unknown[]): MaybePromise<unknown[]> {
    const { behavior } = this.requester.server;
    const { listDepth } = this.#fieldPlan;
    const getResults = (): MaybePromise<unknown[]> => {
      const results = callResolvers();
      const onAsyncList = (): void => this.onReturn(ASYNC_LIST);
      return awaitValues(results, listDepth, listDepth === 0 ? behavior : { ...behavior, onAsyncList });
    };
    this.acceptsProxies = true;
    this.io.onStart();
    return andThen(getResults(), (results) => {
      this.io.onResume();
      this.acceptsProxies = false;
      this.#hasResolved = true;
      const [detail] = this.unusedProxies?.values() ?? [];
      if (detail === undefined) return results;
      this.markUncacheable({ code: 'identity', detail });
      return getResults();
    });
  }

  /** Adds the tags and lifetimes that the results depend on beyond their rows, and classifies the field. */
  addResultDependencies(parents: readonly unknown[], results: readonly unknown[]): void {
    const context = this.requester;
    const { policy, hintedProperties } = this.#fieldPlan;
    this.#warnIfRowsHaveOtherType(results[0]);
    // A resolver may return anything after its client has disconnected.
    if (context.abortSignal?.aborted || results.some((result) => result instanceof Error))
      return this.markFailed();
    this.#addResultTags(policy!, parents, results);
    for (const { freshness } of [policy!, ...hintedProperties])
      if (freshness) this.dependencies.limitFreshness(freshness);
    if (policy!.freshness && !this.reason) this.#classifyField(policy!);
  }

  /** The cache relies on what it observed and on what the author declared. Any other result depends on any change. */
  #addResultTags(policy: FieldPolicy, parents: readonly unknown[], results: readonly unknown[]): void {
    const { cache, plan, server } = this.requester;
    const { entities } = server.core;
    const { entityTypes } = plan.schema;
    const { tags } = this.dependencies;
    const declared = this.#getDeclaredTags(policy, parents, results);
    for (const tag of declared) tags.add(tag);
    const mayHaveReadUntracked =
      this.io.mayHaveAwaitedUntrackedIo || (this.#fieldPlan.resolver && isSynchronousDriverLoaded());
    const isTracked = !this.hasUntrackedDependencies && !mayHaveReadUntracked;
    if (isTracked && (this.#firstInput || this.#followsFromParents(policy, parents, results))) return;
    if (!policy.tags && (this.declaredTags?.size ?? 0) < results.length) return void tags.add(WILDCARD_TAG);

    // Its SQL may read any table, observed or not: an ORM may have run it in another caller's context.
    if (cache.log.isWatching) tags.add(DATABASE_TAG);
    // A list of products whose tags name only `Review` still changes when a product does.
    const namedTypes = new Set(declared.map((tag) => splitTag(tag).type).filter(isTypeName));
    if (namedTypes.size > 0)
      for (const type of entityTypes.getEntityNames(policy.type)) if (!namedTypes.has(type)) tags.add(type);
    entityTypes.walk(policy.type, results, {
      entity: (entity, row) => tags.add(entities.getRowTag(entity, row)),
    });
    // A relation may be stored on the parent's side, in a column that its row does not expose.
    const owner = entityTypes.getEntityName(policy.parentType);
    if (owner !== undefined) for (const parent of parents) tags.add(entities.getRowTag(owner, parent));
  }

  /** The tags from `@cacheTag` and from `cacheTag()`. */
  #getDeclaredTags(policy: FieldPolicy, parents: readonly unknown[], results: readonly unknown[]): Tag[] {
    if (!policy.tags && !this.declaredTags) return [];
    const { plan, server, variables } = this.requester;
    const { entities } = server.core;
    const args = policy.tags && getArguments(this.#fieldPlan, variables.values);
    const fromDirective = (policy.tags ?? []).flatMap((template) =>
      results.flatMap((result, index) => template.expand({ args, parent: parents[index], result }, entities)),
    );
    const fromResolver = [...(this.declaredTags?.values() ?? [])].flat();
    for (const tag of fromResolver) plan.schema.warnIfUnknownTag('cacheTag()', tag);
    return [...fromDirective.map(getChangeTag), ...fromResolver.map((tag) => entities.parseTag(tag))];
  }

  /**
   * Whether results for which nothing was loaded can be attributed to their parents. A root field has no parent, a
   * field with its own ttl is assumed to read something, and an entity must come from somewhere.
   */
  #followsFromParents(
    policy: FieldPolicy,
    parents: readonly unknown[],
    results: readonly unknown[],
  ): boolean {
    const isHeldByParent = (result: unknown, index: number): boolean => {
      const parent = parents[index];
      return (
        result == null ||
        (isObject(parent) && Object.keys(parent).some((name) => getOwnDataProperty(parent, name) === result))
      );
    };
    if (policy.root || (policy.mode === 'hinted' && this.#fieldPlan.resolver)) return false;
    return !this.requester.plan.schema.entityTypes.isEntity(policy.type) || results.every(isHeldByParent);
  }

  #classifyField(policy: FieldPolicy): void {
    const { profiles } = this.requester.cache;
    const isHinted = policy.mode === 'hinted';
    if (!this.hasUntrackedDependencies) {
      profiles.record(policy, 'tracked');
      return;
    }
    profiles.record(policy, 'untracked');
    // Watched SQL has its own entries. And under a default ttl, `(book, _, { db }) => book.genre ?? db.genre(…)` uses
    // a service but seldom awaits it, so a lookup would cost more than the call.
    const hasAwaited = this.io.awaitedUntrackedIo || this.io.mayHaveAwaitedUntrackedIo;
    if (!this.#ranStatement && (isHinted || hasAwaited)) profiles.record(policy, 'expensive');
  }

  /** A row that is served as a type which has no loader is not invalidated by the mutations that return that type. */
  #warnIfRowsHaveOtherType(result: unknown): void {
    const { plan, server, cache } = this.requester;
    const { type } = this.#fieldPlan;
    const servedType = this.#firstInput && isObjectType(type) && plan.schema.entityTypes.getEntityName(type);
    if (!servedType) return;
    const row = splitTag(this.#firstInput!.tags[0] ?? '');
    if (row.id === undefined || row.type === servedType) return;
    const servedTag = getEntityTag(servedType, server.core.entities.getId(servedType, result) ?? '');
    if (splitTag(servedTag).id !== row.id || this.dependencies.tags.has(servedTag)) return;
    if (isAbstractType(plan.schema.schema.getType(row.type))) return;
    cache.warnOnce(
      `${row.type} rows are served as ${servedType}. If they are one table, set entityOf: { ${servedType}: '${row.type}' }.`,
    );
  }
}

/** The `info.cacheControl` of a tracked resolver. */
class TrackedCacheControl extends CacheControl {
  readonly #tracker: ResolverTracker;

  constructor(tracker: ResolverTracker) {
    super();
    this.#tracker = tracker;
  }

  override setCacheHint({ maxAge, scope }: CacheHint): void {
    // A lifetime that was computed from a clock may be fractional or negative.
    const ttl = maxAge == null ? undefined : Math.max(Math.floor(maxAge), 0) || 0;
    this.hint = { maxAge: ttl ?? this.hint?.maxAge, scope: scope ?? this.hint?.scope };
    if (ttl === 0) this.#tracker.markUncacheable({ code: 'maxAge' });
    else if (ttl !== undefined) this.#tracker.dependencies.limitFreshness({ ttl });
    if (scope === 'PRIVATE') this.#tracker.markUncacheable({ code: 'privateHint' });
  }

  override dependOn(tags: readonly string[], path: Path): void {
    (this.#tracker.declaredTags ??= new Map<Path, string[]>()).getOrInsert(path, []).push(...tags);
  }
}
