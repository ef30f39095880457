import { isDeepStrictEqual } from 'node:util';
import DataLoader from 'dataloader';
import {
  defaultFieldResolver,
  isEnumType,
  isLeafType,
  isListType,
  isNonNullType,
  isObjectType,
  isSpecifiedScalarType,
} from 'graphql';
import type { GraphQLLeafType, GraphQLOutputType } from 'graphql';
import { Entry } from '../../cache/codec/entry.ts';
import { EncodeFailure, type EncodedValue } from '../../cache/codec/value-codec.ts';
import type { LookupAnswer } from '../../cache/read-through/lookup-batch.ts';
import { formatReason } from '../../cache/read-through/uncacheable.ts';
import { exemptFromTaint } from '../../tracking/promise-taint-tracking.ts';
import {
  canRebuildInBackground,
  decodeStoredResult,
  encodeStoredResult,
  runTracked,
} from '../../tracking/run-tracked.ts';
import type { StoredResult, TrackedRun } from '../../tracking/run-tracked.ts';
import { runUntracked, TrackingContext } from '../../tracking/tracking-context.ts';
import { getOwnDataProperty, type Fields } from '../../utils/objects.ts';
import { andThen, isPromise } from '../../utils/promises.ts';
import type { ExecutionContext } from '../executor/execution-context.ts';
import { serializeBuiltInScalar, wrapItemsInPromises } from '../executor/executor.ts';
import { SelectionSummary, type FieldPlan } from '../executor/operation-plan.ts';
import { computeFingerprint, getArguments, getVariablesByName } from '../executor/variables.ts';
import { LIVE_CACHE_CONTROL, type Info } from '../schema/cache-control.ts';
import type { Interceptor, Resolver, ResolverCall } from '../schema/resolvers.ts';
import { createContextView, createOperationView, observeReads } from './context-view.ts';
import {
  classifyUncacheable,
  createFieldKeys,
  encodeKeyInputs,
  reportIfLive,
  shouldUseFieldValues,
  watchForEdits,
} from './field-entries.ts';
import { createDependencies, ResolverTracker } from './resolver-tracker.ts';

/** One call of the resolver of a field that has a ttl. */
export interface FieldValueCall {
  readonly fieldPlan: FieldPlan;
  readonly parent: unknown;
  readonly args: Fields;
  readonly info: Info;
  /** The field's tracker in the render that makes the call, if a render does. */
  readonly renderTracker?: ResolverTracker;
  readonly mayUseRealParent?: boolean;
}

/** Undefined for a call that can have no key. */
type FieldValueAnswer = LookupAnswer<StoredResult, Promise<unknown>> | undefined;

/**
 * Caches the results of resolvers. A field value is a `remember` whose key is made from the field, its selection, the
 * variables in that, and the content of its parent. The calls of one field are looked up as one batch.
 */
export class FieldValueCache {
  readonly #context: ExecutionContext;
  readonly #libraryState: object;
  readonly #batchers = new Map<FieldPlan, DataLoader<FieldValueCall, FieldValueAnswer>>();

  /** `libraryState` holds the request state of libraries for the code around these calls. */
  constructor(context: ExecutionContext, libraryState: object) {
    this.#context = context;
    this.#libraryState = libraryState;
  }

  /** Answers one call from its entry, which is computed on a miss. If it can have none, calls `callDirectly`. */
  async resolve(call: FieldValueCall, callDirectly: () => unknown): Promise<unknown> {
    const batcher = this.#batchers.getOrInsertComputed(
      call.fieldPlan,
      () => new DataLoader((calls) => runUntracked(() => this.#lookUp(calls)), { cache: false }),
    );
    const answer = await exemptFromTaint(batcher.load(call));
    if (!answer || (answer instanceof Entry && answer.isMarker)) return callDirectly();
    return decodeStoredResult(this.#context.cache, answer, call.renderTracker);
  }

  async #lookUp(calls: readonly FieldValueCall[]): Promise<FieldValueAnswer[]> {
    const context = this.#context;
    const { cache, explanation, variables } = context;
    const [{ fieldPlan, info }] = calls as [FieldValueCall];
    const policy = fieldPlan.policy!;
    const hasPathInKey = cache.profiles.has(policy, 'readsPath');
    const getInputs = ({ parent, info }: FieldValueCall): unknown[] =>
      hasPathInKey ? [parent, info.path, info.rootValue] : [parent];
    const inputs = encodeKeyInputs(cache.codec, calls.map(getInputs));
    if (inputs instanceof EncodeFailure) return this.#reportUnkeyed(calls, inputs.reason);
    // A variable that no resolver has edited is hashed once for the request, however many fields use it.
    const byName = getVariablesByName(info.variableValues);
    const getFingerprint = (name: string): string | undefined =>
      isDeepStrictEqual(byName[name], variables.byName[name])
        ? variables.getFingerprint(name)
        : computeFingerprint(byName[name], cache.codec);
    const keys = createFieldKeys(context, 'value', fieldPlan, inputs, getFingerprint);
    if (!keys) return this.#reportUnkeyed(calls, 'a variable cannot be compared');

    const { readThrough } = context.server.core;
    return readThrough.getOrCompute<StoredResult, Promise<unknown>>(context.session, keys, {
      kind: 'value',
      name: policy.coordinate,
      compute: async (indexes, session) => {
        const computing = context.withSession(session);
        const getVariables = (): unknown => Array.from(fieldPlan.selection.variables, getFingerprint);
        const areVariablesEdited = watchForEdits(context, policy, getVariables);
        const runs = await Promise.all(
          indexes.map((index) =>
            this.#compute(computing, calls[index]!, inputs[index]!.encoded, hasPathInKey),
          ),
        );
        if (areVariablesEdited()) computing.needsFallback = true;
        return cache.profiles.has(policy, 'editsInputs') ? runs.map(discardEntry) : runs;
      },
      isAcceptable: ({ reads }) => context.matchesReads(reads),
      canRebuild: canRebuildInBackground,
      onLookup:
        explanation &&
        ((index, lookup, entry) => explanation.addLookup(calls[index]!.info.path, policy, lookup, entry)),
    });
  }

  /** Runs the resolver in its own tracker. `context` is not `this.#context` if the entry is rebuilt in the background. */
  async #compute(
    context: ExecutionContext,
    call: FieldValueCall,
    encodedInputs: EncodedValue,
    hasPathInKey: boolean,
  ): Promise<TrackedRun<StoredResult, unknown>> {
    const { fieldPlan, args, info } = call;
    const { cache, server } = context;
    const policy = fieldPlan.policy!;
    const isDetached = context !== this.#context;
    const parentTracker = isDetached ? undefined : call.renderTracker;
    const dependencies = createDependencies(context, policy);
    const variantKey = context.getVariantKey(fieldPlan);
    const tracker = new ResolverTracker(context, fieldPlan, dependencies, parentTracker, variantKey);
    const libraryState = isDetached ? {} : this.#libraryState;
    const contextView = createContextView(context, tracker, fieldPlan.vary, libraryState);
    // A copy carries nothing that is not in the key, such as a value memoized by the parent's identity.
    const [copy] = cache.codec.decodeValue(encodedInputs) as unknown[];
    const parent = call.mayUseRealParent && isDeepStrictEqual(copy, call.parent) ? call.parent : copy;
    const isParentEdited = watchForEdits(context, policy, () => parent);
    let readsPath = false;
    let abortSignal: AbortSignal | undefined;
    const infoView = observeReads(
      {
        ...info,
        ...createOperationView(context, tracker, info),
        ...(isDetached && { signal: undefined }),
        getAbortSignal: () =>
          (abortSignal = isDetached ? server.behavior.getResolverSignal(undefined) : info.getAbortSignal?.()),
        cacheControl: tracker.cacheControl,
      },
      (name) => (readsPath ||= name === 'path' || name === 'rootValue'),
    );

    const callResolver = (): unknown[] => {
      try {
        // `args` were coerced outside this tracker, by scalars that may have read the viewer. This makes that visible.
        getArguments(fieldPlan, context.variables.values);
        const result = fieldPlan.resolver!(parent, args, contextView, infoView);
        tracker.onReturn(result);
        return [result];
      } catch (thrown) {
        return [server.behavior.toError(thrown)];
      }
    };
    const checkResult = ([result]: unknown[]): unknown => {
      tracker.addResultDependencies([parent], [result]);
      // graphql's executor also aborts a resolver whose result an error elsewhere has made unnecessary.
      const isValid = !abortSignal?.aborted && isCompletable(fieldPlan, fieldPlan.field.type, result);
      if (!isValid || !context.areReadsCurrent(dependencies.reads)) tracker.markFailed();
      if (isParentEdited()) {
        // Its siblings would have seen the edit, so this request's result is wrong too.
        tracker.markUncacheable({ code: 'edit' });
        context.needsFallback = true;
      }
      return result;
    };
    const run = await runTracked(
      tracker,
      () => andThen(tracker.resolve(callResolver), checkResult),
      (result) => encodeStoredResult(dependencies, result),
    );

    // A hit would skip the resolver's effect on a library's state, and the key lacks a path that the resolver has read.
    const needsPath = readsPath && info.path.prev !== undefined && !hasPathInKey;
    const classification = tracker.usedLibrary ? 'unkeyed' : needsPath ? 'readsPath' : undefined;
    if (classification) cache.profiles.record(policy, classification);
    if (run.status === 'uncacheable' && run.reason) {
      const message = formatReason(policy.coordinate, run.reason);
      this.#reportLive(context, [call], message, policy.mode === 'hinted' || policy.root);
      if (tracker.reason && !policy.root) classifyUncacheable(context, policy, tracker.reason);
      else if (tracker.reason && !classification)
        return { ...run, entry: cache.createMarker(message, policy.freshness!) };
    }
    // A hit would give the render copies of the result's objects, for no gain.
    const isCheap = call.renderTracker && !cache.profiles.has(policy, 'expensive');
    return classification || isCheap ? discardEntry(run) : run;
  }

  #reportUnkeyed(calls: readonly FieldValueCall[], cause: string): undefined[] {
    const policy = calls[0]!.fieldPlan.policy!;
    if (!policy.root) this.#context.cache.profiles.record(policy, 'unkeyed');
    const message = `its parent or its arguments cannot be a key: ${cause}`;
    this.#reportLive(this.#context, calls, message, policy.mode === 'hinted');
    return calls.map(() => undefined);
  }

  /** Inside a render the field may still be cached as part of the JSON. If it is not, the render reports why. */
  #reportLive(
    context: ExecutionContext,
    calls: readonly FieldValueCall[],
    message: string,
    warns: boolean,
  ): void {
    const [{ fieldPlan, renderTracker }] = calls as [FieldValueCall];
    if (renderTracker) return;
    const policy = fieldPlan.policy!;
    if (warns) context.cache.reportUncached({ kind: 'value', name: policy.coordinate }, message);
    for (const { info } of calls) context.explanation?.addLiveField([info.path], policy, message);
  }
}

/** Gives field values to a query that the server's executor runs. */
export class FieldValueInterceptor implements Interceptor {
  readonly #context: ExecutionContext;
  #fieldValues: FieldValueCache | undefined;

  constructor(context: ExecutionContext) {
    this.#context = context;
  }

  intercept({ field, resolver, parent, args, context: contextValue, info }: ResolverCall): unknown {
    const context = this.#context;
    const { plan, explanation } = context;
    const policy = plan.schema.fields.get(field);
    const resolve =
      resolver ?? (context.args.fieldResolver as Resolver | null | undefined) ?? defaultFieldResolver;
    const callResolver = (): unknown => context.callDirectly(() => resolve(parent, args, contextValue, info));
    info.cacheControl = LIVE_CACHE_CONTROL;
    // A resolver may execute another document, or with another context, which our keys do not describe.
    if (
      !(policy?.freshness || (policy && explanation)) ||
      contextValue !== context.contextValue ||
      !this.#isOwnOperation(info)
    )
      return callResolver();

    const fieldPlan = context.fieldPlans.getFieldPlan(policy.parentType, field, info.fieldNodes);
    // A live field keeps its ttl for its SQL. `andThen` starts a lazy query inside that context.
    const callDirectly = context.cache.log.isWatching
      ? (): unknown =>
          new TrackingContext(context, policy.freshness?.ttl).run(() =>
            andThen(callResolver(), (result) => result),
          )
      : callResolver;
    reportIfLive(context, fieldPlan, [info.path]);
    if (!shouldUseFieldValues(context, fieldPlan, 'server')) return callDirectly();
    // An edit of the parent or of a variable makes the query run again, which is impossible after its first payload.
    if ((parent != null || !plan.plainVariables) && plan.isDeferred(fieldPlan.nodes)) return callDirectly();
    this.#fieldValues ??= new FieldValueCache(context, context.contextValue);
    const result = this.#fieldValues.resolve({ fieldPlan, parent, args, info }, callDirectly);
    return fieldPlan.listDepth === 0
      ? result
      : result.then((list) => (containsError(list) ? wrapItemsInPromises(list) : list));
  }

  /** An executor that compiles queries may pass the nodes of an earlier parse of this one. */
  #isOwnOperation({ operation, fragments }: Info): boolean {
    const { plan } = this.#context;
    return (
      operation === plan.operation ||
      new SelectionSummary([operation], fragments).hash === plan.selection.hash
    );
  }
}

function discardEntry<V, R>(run: TrackedRun<V, R>): TrackedRun<V, R> {
  return run.status === 'cacheable' ? { status: 'uncacheable', result: run.result } : run;
}

function containsError(value: unknown): boolean {
  return value instanceof Error || (Array.isArray(value) && value.some(containsError));
}

/**
 * Whether the executor will accept a result, as far as that shows without running more user code. A value that it
 * will reject, such as text for an Int, is an error, and errors are not stored.
 */
function isCompletable(fieldPlan: FieldPlan, type: GraphQLOutputType, value: unknown): boolean {
  if (value instanceof Error) return false;
  if (isNonNullType(type)) return value != null && isCompletable(fieldPlan, type.ofType, value);
  if (value == null) return true;
  if (isListType(type))
    return Array.isArray(value) && value.every((item) => isCompletable(fieldPlan, type.ofType, item));
  if (isLeafType(type))
    return serializeBuiltInScalar(type, value) !== undefined || isSerializable(type, value);
  if (!isObjectType(type)) return true;
  return fieldPlan.getChildren(type).every((child) => {
    if (!child.policy || child.resolver) return true;
    const { name, type: childType } = child.field;
    const property = getOwnDataProperty(Object(value) as object, name);
    const isComputed = property === undefined ? name in Object(value) : typeof property === 'function';
    return isComputed || isPromise(property) || isCompletable(child, childType, property);
  });
}

function isSerializable(type: GraphQLLeafType, value: unknown): boolean {
  try {
    return !(isEnumType(type) || isSpecifiedScalarType(type)) || type.serialize(value) != null;
  } catch {
    return false;
  }
}
