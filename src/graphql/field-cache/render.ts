import { WILDCARD_TAG } from '../../cache/invalidation/tags.ts';
import { formatReason, type UncacheableReason } from '../../cache/read-through/uncacheable.ts';
import { DependencyTracker } from '../../tracking/run-tracked.ts';
import { getTrackingContext } from '../../tracking/tracking-context.ts';
import type { Fields } from '../../utils/objects.ts';
import { andThen, isPromise, markRejectionsHandled, noop, type MaybePromise } from '../../utils/promises.ts';
import type { ExecutionContext } from '../executor/execution-context.ts';
import { Executor } from '../executor/executor.ts';
import type { FieldBatch, JsonFragment, ResolverSubstitute } from '../executor/executor.ts';
import type { FieldPlan } from '../executor/operation-plan.ts';
import { getVariablesByName, type VariableValues } from '../executor/variables.ts';
import type { Path } from '../schema/cache-control.ts';
import { createContextView, createLibraryState, createOperationView, observeReads } from './context-view.ts';
import {
  classifyUncacheable,
  getHintedLiveReason,
  onContextWrite,
  shouldUseFieldValues,
  watchForEdits,
} from './field-entries.ts';
import { FieldValueCache } from './field-values.ts';
import { TemplateBuilder, type Rendering } from './placeholders.ts';
import { createDependencies, ResolverTracker } from './resolver-tracker.ts';

/**
 * Executes one field and its selection for the cache. Each field inside runs in its own tracker, and those that are
 * known to be live become placeholders. If any other proves uncacheable, the render continues for its own request
 * alone, and the next render leaves a placeholder for that field too.
 */
export class RenderExecutor extends Executor {
  readonly contextValue: Fields;
  readonly tracker: DependencyTracker;
  /** Why the rendered field itself cannot be cached. Undefined if a placeholder inside it would be enough. */
  ownReason: { readonly reason: UncacheableReason; readonly message: string } | undefined;
  /** Whether a resolver has read the part of `info.path` that leads to the rendered field. */
  readsPath = false;
  /** Whether this render has found a field for which the next one will leave a placeholder. */
  hasFoundLiveField = false;

  readonly #rootPlan: FieldPlan;
  readonly #templateBuilder = new TemplateBuilder();
  readonly #trackers = new Map<FieldPlan, ResolverTracker>();
  readonly #libraryState: object;
  #fieldValues: FieldValueCache | undefined;

  /** `variableValues` must not be shared with live code, which may write to them. */
  constructor(context: ExecutionContext, rootPlan: FieldPlan, variableValues: VariableValues) {
    super(context, variableValues);
    this.#rootPlan = rootPlan;
    this.#libraryState = createLibraryState(context, rootPlan.parent !== undefined);
    const dependencies = createDependencies(context, rootPlan.policy!);
    this.tracker = new DependencyTracker(context, dependencies, undefined, context.getVariantKey(rootPlan));
    this.contextValue = createContextView(context, this.tracker, rootPlan.vary, this.#libraryState);
    const { operation } = context.plan;
    this.operationView = createOperationView(context, this.tracker, { operation, variableValues });
  }

  render(parent: unknown, realPath: Path): MaybePromise<Rendering> {
    const { context, tracker } = this;
    const fieldPlan = this.#rootPlan;
    const path = realPath.prev ? this.#observePath(realPath) : realPath;
    const isParentEdited = fieldPlan.parent && watchForEdits(context, fieldPlan.policy!, () => parent);
    return andThen(this.resolveField({ fieldPlan, parents: [parent], paths: [path] }), ([fragment]) => {
      if (typeof fragment !== 'string') tracker.markFailed();
      // Its siblings would have seen the edit, so this request's result is wrong too.
      if (isParentEdited?.()) this.fallBackToServerExecutor();
      return this.#templateBuilder.build(fragment!, fieldPlan, path);
    });
  }

  /** The rest of a path follows from the selection, which is in the key. An item of `_entities` differs by its index. */
  #observePath(path: Path): Path {
    const observedName = typeof path.key === 'number' ? 'key' : 'prev';
    return observeReads(
      path,
      (name) => (this.readsPath ||= name === observedName && getTrackingContext()?.isTracked === true),
    );
  }

  resolveField(batch: FieldBatch): MaybePromise<JsonFragment[]> {
    const { context, tracker: renderTracker } = this;
    const { fieldPlan } = batch;
    const { policy } = fieldPlan;
    if (context.isBackground && renderTracker.reason) return batch.parents.map(() => 'null');
    if (policy && context.cache.profiles.has(policy, 'editsInputs')) {
      // A field that edits what its siblings read cannot run apart from them, so there can be no entry.
      this.#setOwnReason(policy.coordinate, { code: 'edit' });
      renderTracker.markUncacheable({ code: 'edit' });
    } else {
      const reason = this.#getPlaceholderReason(fieldPlan);
      if (reason !== undefined && this.#allowPlaceholder(fieldPlan))
        return this.#templateBuilder.addPlaceholders(batch, reason);
    }

    const tracker = new ResolverTracker(context, fieldPlan, renderTracker.dependencies, renderTracker);
    this.#trackers.set(fieldPlan, tracker);
    return tracker.run(() =>
      andThen(this.#resolveTracked(batch, tracker), (values) => {
        const turn = tracker.turnGroup!.waitForTurn();
        if (!turn) return this.completeField(batch, values);
        markRejectionsHandled(values);
        return turn.then(() => this.completeField(batch, values));
      }),
    );
  }

  protected override fallBackToServerExecutor(): JsonFragment {
    this.tracker.markFailed();
    return super.fallBackToServerExecutor();
  }

  protected override onAsyncCompletion(): void {
    this.tracker.dependencies.tags.add(WILDCARD_TAG);
    this.tracker.onOtherPromise();
  }

  #resolveTracked(batch: FieldBatch, tracker: ResolverTracker): MaybePromise<unknown[]> {
    const { context } = this;
    const { fieldPlan, parents } = batch;
    const { policy } = fieldPlan;
    let checkForEdits: (() => boolean) | undefined;
    tracker.onUncacheable = (reason) => {
      if (!policy) return;
      // As a placeholder it would run on copies, so it must not edit the originals.
      const variables = getVariablesByName(this.variableValues);
      checkForEdits = watchForEdits(context, policy, () => [parents, variables]);
      this.#onFieldUncacheable(batch, reason);
    };

    // An object that was produced for other requests than the field value's may carry their data by its identity.
    const mayUseRealParent =
      policy?.freshness !== undefined &&
      this.tracker.status === 'cacheable' &&
      context.getVariantKey(fieldPlan) === context.getVariantKey(this.#rootPlan);
    // The render of a representation has no field values, since each would cost a lookup of its own.
    const usesFieldValues =
      !this.#rootPlan.policy!.isReference &&
      shouldUseFieldValues(context, fieldPlan, mayUseRealParent ? 'render' : 'renderWithCopies');
    // A hit of a field value runs no resolver that could be seen to read the path.
    this.readsPath ||=
      usesFieldValues &&
      this.#rootPlan.parent !== undefined &&
      context.cache.profiles.has(policy!, 'readsPath');
    let isCalledDirectly = !usesFieldValues;
    const resolveFieldValue: ResolverSubstitute = (parent, args, info) => {
      // A field value creates its own views.
      const realInfo = { ...info, operation: context.plan.operation, variableValues: this.variableValues };
      this.#fieldValues ??= new FieldValueCache(context, this.#libraryState);
      return this.#fieldValues.resolve(
        { fieldPlan, parent, args, info: realInfo, renderTracker: tracker, mayUseRealParent },
        () => {
          isCalledDirectly = true;
          tracker.onOtherPromise();
          return fieldPlan.resolver!(parent, args, this.contextValue, info);
        },
      );
    };
    const callResolvers = (): unknown[] => {
      // A field value's own tracker observes what its resolver returns.
      if (usesFieldValues) {
        const observer = { cacheControl: tracker.cacheControl, onReturn: noop };
        return this.callResolvers(batch, observer, resolveFieldValue);
      }
      const results = this.callResolvers(batch, tracker);
      if (!fieldPlan.resolver && results.some(isPromise)) tracker.io.onPromiseProperty();
      return results;
    };
    return andThen(tracker.resolve(callResolvers), (results) => {
      checkForEdits?.();
      if (tracker.hasWrittenContext && parents.length > 1) onContextWrite(context);
      if (!policy || !isCalledDirectly) return results;
      if (tracker.hasUntrackedDependencies && policy.mode === 'unhinted')
        tracker.markUncacheable({ code: 'untracked' });
      tracker.addResultDependencies(parents, results);
      return results;
    });
  }

  /** Why a field is a placeholder, if its hints or an earlier render say that it is. */
  #getPlaceholderReason(fieldPlan: FieldPlan): string | undefined {
    const { policy } = fieldPlan;
    const { isPrivate } = this.tracker;
    if (fieldPlan === this.#rootPlan || !policy) return undefined;
    if (policy.private && !isPrivate) return 'it is PRIVATE';
    return (
      getHintedLiveReason(this.context, fieldPlan) ??
      this.context.cache.profiles.getLiveReason(policy, isPrivate)
    );
  }

  /**
   * A placeholder runs with the request's own library state, and not with the render's:
   *
   * 1. A field grants a Pothos scope to its children, in the render's state.
   * 2. A child that is a placeholder finds no grant, and denies an authorized viewer.
   *
   * So the nearest ancestor that used Pothos's state must be live too, and this time the field runs inside the render.
   * graphql-shield's state only memoizes rules, which a placeholder evaluates again.
   */
  #allowPlaceholder(fieldPlan: FieldPlan): boolean {
    for (let ancestor = fieldPlan; ancestor !== this.#rootPlan;) {
      const tracker = this.#trackers.get((ancestor = ancestor.parent!))!;
      if (tracker.usedLibrary !== 'Pothos') continue;
      tracker.markUncacheable({ code: 'libraryState', detail: tracker.usedLibrary });
      return false;
    }
    return true;
  }

  #setOwnReason(coordinate: string, reason: UncacheableReason): void {
    this.ownReason ??= { reason, message: formatReason(coordinate, reason) };
  }

  #onFieldUncacheable({ fieldPlan, paths }: FieldBatch, reason: UncacheableReason): void {
    const { context } = this;
    const policy = fieldPlan.policy!;
    if (fieldPlan === this.#rootPlan) return this.#setOwnReason(policy.coordinate, reason);
    this.hasFoundLiveField = true;
    const message = classifyUncacheable(context, policy, reason);
    if (policy.mode === 'hinted')
      context.cache.reportUncached({ kind: 'value', name: policy.coordinate }, message);
    context.explanation?.addLiveField(paths, policy, message);
  }
}
