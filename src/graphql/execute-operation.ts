// A query, from top to bottom:
//
//     executeOperation → executeQuery → resolveField → getOrCompute → renderField → runTracked → fillPlaceholders
//
// A hit skips `renderField` and `runTracked`. A mutation goes from `executeOperation` to mutation/mutation.ts.
import { isDeepStrictEqual } from 'node:util';
import { GraphQLError, OperationTypeNode, responsePathAsArray } from 'graphql';
import type { ExecutionArgs, ExecutionResult } from 'graphql';
import { Entry } from '../cache/codec/entry.ts';
import { EncodeFailure, type EncodedValue } from '../cache/codec/value-codec.ts';
import type { ComputeResult, EntrySource, LookupAnswer } from '../cache/read-through/lookup-batch.ts';
import type { CacheSession } from '../cache/read-through/session.ts';
import { formatReason } from '../cache/read-through/uncacheable.ts';
import { canRebuildInBackground, runTracked, type TrackedRun } from '../tracking/run-tracked.ts';
import { TrackingContext, type RequestReads } from '../tracking/tracking-context.ts';
import { LarderError } from '../utils/errors.ts';
import { isObject, type Fields } from '../utils/objects.ts';
import { andThen, awaitAll, isPromise, noop, type MaybePromise } from '../utils/promises.ts';
import type { ExecuteFunction } from './executor/behavior.ts';
import type { CacheLevel, ExecutionContext } from './executor/execution-context.ts';
import { awaitValues, Executor, joinFragments, JsonWithErrors } from './executor/executor.ts';
import type { FieldBatch, JsonFragment, ResolverSubstitute } from './executor/executor.ts';
import { Explanation } from './executor/explain.ts';
import type { FieldPlan, OperationPlan } from './executor/operation-plan.ts';
import { coerceVariables, getArguments, getVariablesByName } from './executor/variables.ts';
import type { VariableValues } from './executor/variables.ts';
import { watchContextValue } from './field-cache/context-watcher.ts';
import {
  classifyUncacheable,
  createFieldKeys,
  encodeKeyInputs,
  getHintedLiveReason,
  LiveFieldContext,
  reportIfLive,
  shouldRender,
  shouldUseFieldValues,
  watchForContextWrites,
} from './field-cache/field-entries.ts';
import type { KeyInput } from './field-cache/field-entries.ts';
import { FieldValueCache, FieldValueInterceptor } from './field-cache/field-values.ts';
import { fillPlaceholders, findFieldPlan } from './field-cache/placeholders.ts';
import type { Rendering, Template } from './field-cache/placeholders.ts';
import { RenderExecutor } from './field-cache/render.ts';
import { createResult, type RootEntry } from './field-cache/result.ts';
import { executeMutation } from './mutation/mutation.ts';
import { LIVE_CACHE_CONTROL, type Path } from './schema/cache-control.ts';
import { sortProperties } from './schema/federation.ts';
import { INTERCEPTOR, type Interceptor } from './schema/resolvers.ts';

/** If a context has `true` under this key, its operation is explained whatever the `explain` option says. */
export const EXPLAIN = Symbol('larder.explain');

/** The property that graphql-modules adds to the context when it executes, and reads before every resolver. */
const MODULES_CONTEXT_KEY = 'ɵgetModuleContext';

const MODULES_WARNING =
  'graphql-modules gives each resolver a copy of the whole context, and the cache cannot see what is read from ' +
  "that. So no field is cached, whatever its hints. The larder's loaders still are.";

/**
 * Each rendered field is hashed with the fragments that it reaches, and rendered with its own copy of the variables.
 * This bounds the number of those, times the number of such fields. The fields beyond it run live.
 */
const MAX_REPEATED_DEFINITIONS = 10_000;

/**
 * Runs in place of `execute`, the server's executor, and calls it for whatever ours does not run. A plugin that wraps
 * the executor makes this run twice, once outside that plugin and once inside it.
 */
export function executeOperation(
  context: ExecutionContext,
  plan: OperationPlan | undefined,
  args: ExecutionArgs,
  execute: ExecuteFunction,
  cacheLevel: CacheLevel,
): MaybePromise<ExecutionResult> {
  const isOutermost = !context.hasStartedExecution;
  startExecution(context, args.contextValue as Fields);
  const type = plan?.operation.operation;
  let result: MaybePromise<ExecutionResult>;
  if (context.mutation) {
    result = execute(args);
  } else if (type === OperationTypeNode.MUTATION) {
    result = executeMutation(context, plan!.schema, args, execute);
  } else if (type !== OperationTypeNode.QUERY) {
    context.bypassCache();
    result = execute(args);
  } else if (cacheLevel === 'rows' || context.isContextCopied) {
    result = new TrackingContext(context).run(() => execute(args));
  } else {
    const query = context.prepareQuery(plan!, args);
    result = query ? executeQueryOrFallBack(query, execute, cacheLevel) : execute(args);
  }
  return isOutermost ? andThen(result, (finished) => finishResult(context, finished)) : result;
}

function startExecution(context: ExecutionContext, contextValue: Fields): void {
  const { explain, ignore } = context.server.options;
  // A plugin between the outer and the inner call may have copied the context.
  context.contextValue = contextValue;
  context.absentIgnoredNames = ignore?.filter((name) => !(name in contextValue));
  if (!context.hasStartedExecution) {
    context.hasStartedExecution = context.isContextBuilt = true;
    context.watchContext = () => watchContextValue(context);
    const isInspected = (contextValue as { [EXPLAIN]?: boolean })[EXPLAIN] === true;
    if (isInspected || (typeof explain === 'function' ? context.callOption(explain) : explain))
      context.explanation = new Explanation(context.cache.clock);
  } else if (MODULES_CONTEXT_KEY in contextValue) {
    context.cache.warnOnce(MODULES_WARNING);
    // It was copied from the context of the outer call.
    Reflect.deleteProperty(contextValue, INTERCEPTOR);
    context.isContextCopied = true;
  }
}

function executeQueryOrFallBack(
  context: ExecutionContext,
  execute: ExecuteFunction,
  cacheLevel: CacheLevel,
): MaybePromise<ExecutionResult> {
  const isRendered = cacheLevel === 'json' && isRenderable(context);
  const first = isRendered ? executeQuery(context) : executeOnServer(context, execute);
  return andThen(first, (result) => {
    if (!context.needsFallback) return result;
    // A stream can be discarded too, since its first payload has not been sent.
    if (Symbol.asyncIterator in result)
      (result as AsyncIterable<unknown>)[Symbol.asyncIterator]().return?.().catch(noop);
    return executeOnServer(context, execute);
  });
}

/** Our executor takes any query that selects a field with a ttl. */
function isRenderable({ plan, fieldPlans: { roots }, args }: ExecutionContext): boolean {
  return (
    // A root value is an input to the root resolvers. Their field values have it in their keys.
    args.rootValue == null &&
    plan.selectsCachedField &&
    (roots.length - 1) * plan.size <= MAX_REPEATED_DEFINITIONS &&
    !plan.selection.needsServerExecutor &&
    !plan.dependsOnFieldOrder
  );
}

/** Lets the server's executor run the query, with field values and rows. */
function executeOnServer(context: ExecutionContext, execute: ExecuteFunction): MaybePromise<ExecutionResult> {
  (context.contextValue as { [INTERCEPTOR]?: Interceptor })[INTERCEPTOR] = new FieldValueInterceptor(context);
  return new TrackingContext(context).run(() => execute(context.args));
}

function executeQuery(context: ExecutionContext): MaybePromise<ExecutionResult> {
  const { cache, abortSignal } = context;
  const { roots } = context.fieldPlans;
  const executeRoots = (): MaybePromise<ExecutionResult> => {
    const executor = new QueryExecutor(context);
    const columns = roots.map((root) => executor.executeField(root, [context.args.rootValue], [undefined]));
    return andThen(awaitAll(columns), (fragments) =>
      createResult(
        cache,
        roots,
        fragments.map(([only]) => only!),
        executor.rootEntries,
      ),
    );
  };
  // After the barrier, hits need no promises. But a live field must not wait for it, and listeners time a read
  // together with its barrier.
  const passesBarrierFirst =
    !cache.events.hasListeners &&
    roots.every(({ policy }) => policy?.freshness && (!policy.private || context.sessionId !== null));
  const result = passesBarrierFirst ? andThen(context.session.passBarrier(), executeRoots) : executeRoots();
  return abortSignal && isPromise(result) ? rejectOnAbort(result, abortSignal) : result;
}

/**
 * Executes a query for its own request. A field with a ttl is looked up as JSON, under a key that includes its
 * parent's content. Any other field runs live, with the real context, and the same choice is made for its children:
 *
 *     { project(id: 7) { name issues { title } } }
 *
 * If `project` checks the viewer, it runs for every request. `name` is read from its result, and `issues` is one hit.
 */
class QueryExecutor extends Executor {
  readonly contextValue: Fields = this.context.contextValue;
  /** The entries of the root fields that have no placeholders. */
  readonly rootEntries: RootEntry[] = [];

  #repeatedDefinitionCount = 0;

  resolveField(batch: FieldBatch): MaybePromise<JsonFragment[]> {
    const { context } = this;
    const { fieldPlan, paths } = batch;
    if (fieldPlan.policy?.references) return this.#resolveEntities(batch);
    const isRendered =
      shouldRender(context, fieldPlan) && (!paths[0]!.prev || this.#mayRenderBeneathLiveCode(fieldPlan));
    return isRendered ? this.#resolveRendered(batch) : this.#resolveLive(batch);
  }

  /** A render gets the variables as the client sent them, so it would miss a live resolver's edit of one. */
  #mayRenderBeneathLiveCode(fieldPlan: FieldPlan): boolean {
    const { plan } = this.context;
    if ((this.#repeatedDefinitionCount += plan.size) > MAX_REPEATED_DEFINITIONS) return false;
    return !fieldPlan.parent || !areVariablesEdited(this.context, this.variableValues);
  }

  #resolveRendered(batch: FieldBatch): MaybePromise<JsonFragment[]> {
    const { context } = this;
    const source = new RenderedFieldSource(context, batch);
    const keys = source.createKeys();
    if (!keys) return this.#resolveLive(batch);
    return andThen(context.server.core.readThrough.getOrCompute(context.session, keys, source), (answers) => {
      const hasHit = answers.some((answer) => answer instanceof Entry);
      if (batch.paths[0]!.prev) context.cache.profiles.recordLookup(batch.fieldPlan.policy!, hasHit);
      const fragments = new Array<JsonFragment>(answers.length);
      const liveIndexes: number[] = [];
      const unfilledIndexes: number[] = [];
      const renderings: MaybePromise<Rendering>[] = [];
      answers.forEach((answer, index) => {
        const entry = answer instanceof Entry ? answer : answer.entry;
        if (entry && !entry.isMarker && entry.value.liveFields.length === 0) {
          fragments[index] = entry.value.chunks[0]!;
          if (!batch.paths[index]!.prev)
            this.rootEntries.push({ name: source.name, key: keys[index]!, entry });
          return;
        }
        const rendering = this.#getRendering(answer);
        if (rendering) renderings.push(rendering);
        (rendering ? unfilledIndexes : liveIndexes).push(index);
      });
      if (liveIndexes.length + unfilledIndexes.length === 0) return fragments;
      const executions = [
        executeSubset(batch, unfilledIndexes, fragments, ({ fieldPlan, paths }) =>
          andThen(awaitAll(renderings), (finished) => fillPlaceholders(this, fieldPlan, finished, paths)),
        ),
        executeSubset(batch, liveIndexes, fragments, (subset) =>
          this.#resolveLive(subset, this.#getFieldValueResolver(subset)),
        ),
      ];
      return andThen(awaitAll(executions), () => fragments);
    });
  }

  /** This request's own render, or a copy of an entry. Undefined if the field must run live. */
  #getRendering(answer: LookupAnswer<StoredRendering, OwnRendering>): MaybePromise<Rendering> | undefined {
    if (!(answer instanceof Entry)) return answer.result;
    if (answer.isMarker) return undefined;
    const parents = this.context.cache.codec.decodeValue(answer.value.parents) as unknown[];
    return { template: answer.value, parents, errors: [] };
  }

  /** A root field's JSON may be uncacheable though its resolver's result is not, as when the viewer decides its type. */
  #getFieldValueResolver({ fieldPlan, paths }: FieldBatch): ResolverSubstitute | undefined {
    const { context, contextValue } = this;
    if (paths[0]!.prev || !shouldUseFieldValues(context, fieldPlan, 'server')) return undefined;
    return (parent, args, info) =>
      new FieldValueCache(context, contextValue).resolve({ fieldPlan, parent, args, info }, () => {
        // It is a guard, which must not pay for a second lookup in every request.
        context.cache.profiles.record(fieldPlan.policy!, 'unkeyed');
        return fieldPlan.resolver!(parent, args, contextValue, info);
      });
  }

  #resolveLive(batch: FieldBatch, substitute?: ResolverSubstitute): MaybePromise<JsonFragment[]> {
    const { context } = this;
    const { fieldPlan, parents, paths } = batch;
    reportIfLive(context, fieldPlan, paths);
    const liveContext = new LiveFieldContext(context, fieldPlan);
    return liveContext.run(() => {
      const results = context.callDirectly(() =>
        fieldPlan.resolver && parents.length > 1
          ? this.#callWatchingContext(batch)
          : this.callResolvers(batch, undefined, substitute),
      );
      const values = awaitValues(results, fieldPlan.listDepth, context.server.behavior);
      if (isPromise(values)) liveContext.detectWait(values);
      return andThen(values, (resolved) => this.completeField(batch, resolved));
    });
  }

  /** A later call may restore a value, so the context is also checked whenever the server would run children next. */
  #callWatchingContext(batch: FieldBatch): unknown[] {
    const checkContext = watchForContextWrites(this.context);
    const onReturn = (result: unknown): unknown => isObject(result) && !isPromise(result) && checkContext();
    const results = this.callResolvers(batch, { cacheControl: LIVE_CACHE_CONTROL, onReturn });
    checkContext();
    return results;
  }

  /** In a subgraph's `_entities`, each representation is the parent of a field that has its type's hints. */
  #resolveEntities(batch: FieldBatch): MaybePromise<JsonFragment[]> {
    const { fieldPlan, paths: listPaths } = batch;
    const { parentType, nodes, policy, nullable } = fieldPlan;
    const { representations } = getArguments(fieldPlan, this.variableValues);
    const parents = (representations as unknown[]).map(sortProperties);
    const paths = parents.map((_, key): Path => ({ prev: listPaths[0], key, typename: undefined }));
    const indexesByPolicy = Map.groupBy(parents.keys(), (index) => {
      const representation = parents[index];
      return isObject(representation)
        ? policy!.references!.get(representation.__typename as string)
        : undefined;
    });
    // The field fails as a whole if a representation names no entity type.
    if (indexesByPolicy.has(undefined)) return this.#resolveLive(batch);
    const items = new Array<JsonFragment>(parents.length);
    const executions = Array.from(indexesByPolicy, ([reference, indexes]) => {
      const itemPlan = this.context.fieldPlans.getFieldPlan(parentType, reference!.field, nodes);
      return executeSubset({ fieldPlan: itemPlan, parents, paths }, indexes, items, (subset) =>
        this.resolveField(subset),
      );
    });
    return andThen(awaitAll(executions), () => {
      const list = joinFragments('[', items, ']');
      return [
        typeof list !== 'string' && nullable ? new JsonWithErrors(list.json ?? 'null', list.errors) : list,
      ];
    });
  }
}

/** What a miss gives its own request. Undefined means that the field runs live. */
type OwnRendering = Promise<Rendering> | undefined;

/** The value of a rendered field's entry. */
interface StoredRendering extends Template {
  /** The list of the objects that its placeholders are fields of. */
  readonly parents: EncodedValue;
  readonly reads: RequestReads;
}

/** Computes the entries of one field, for a batch of parents. */
class RenderedFieldSource implements EntrySource<StoredRendering, OwnRendering> {
  readonly kind = 'rendered';
  readonly name: string;
  readonly onLookup: EntrySource<StoredRendering, unknown>['onLookup'];

  readonly #context: ExecutionContext;
  readonly #batch: FieldBatch;
  /** Undefined for a root field, which has no parent. */
  #parentInputs: readonly KeyInput[] | undefined;
  #hasPathInKey = false;

  constructor(context: ExecutionContext, batch: FieldBatch) {
    const { explanation } = context;
    const policy = batch.fieldPlan.policy!;
    this.name = policy.coordinate;
    this.#context = context;
    this.#batch = batch;
    this.onLookup =
      explanation &&
      ((index, lookup, entry) => explanation.addLookup(batch.paths[index]!, policy, lookup, entry));
  }

  /** Undefined if the field can have no key. */
  createKeys(): string[] | undefined {
    const context = this.#context;
    const { fieldPlan, parents, paths } = this.#batch;
    if (!paths[0]!.prev) return this.#createRootKeys();
    const { codec, profiles } = context.cache;
    const policy = fieldPlan.policy!;
    const inputs = encodeKeyInputs(codec, parents);
    if (inputs instanceof EncodeFailure) {
      const message = `its parent cannot be a key: ${inputs.reason}`;
      profiles.record(policy, 'unkeyedParent', message);
      context.cache.reportUncached(this, message);
      return undefined;
    }
    this.#parentInputs = inputs;
    this.#hasPathInKey = profiles.has(policy, 'readsPath');
    const keyInputs = this.#hasPathInKey
      ? inputs.map(({ text }, index) => ({ text: text + responsePathAsArray(paths[index]).join() }))
      : inputs;
    return createFieldKeys(context, 'rendered', fieldPlan, keyInputs);
  }

  isAcceptable({ reads }: StoredRendering): boolean {
    return this.#context.matchesReads(reads);
  }

  /** Another instance may have rendered the entry. The fields that it found live must not run in the background. */
  canRebuild(stored: StoredRendering): boolean {
    const context = this.#context;
    const rootPlan = this.#batch.fieldPlan;
    for (const liveField of stored.liveFields) {
      const fieldPlan = findFieldPlan(rootPlan, liveField, context.args.schema);
      if (fieldPlan.policy!.private || getHintedLiveReason(context, fieldPlan) !== undefined) continue;
      const classification = rootPlan.policy!.private ? 'uncacheable' : 'requestSpecific';
      context.cache.profiles.record(fieldPlan.policy!, classification, liveField.reason);
    }
    return canRebuildInBackground(stored);
  }

  async compute(
    indexes: readonly number[],
    session: CacheSession,
  ): Promise<ComputeResult<StoredRendering, OwnRendering>[]> {
    if (!(await session.passBarrier()) && session.purpose !== 'verify')
      return indexes.map(() => ({ status: 'uncacheable', result: undefined }));
    const context = this.#context.withSession(session);
    const variableValues = coerceVariables(context.plan.operation, context.args)!;
    const { fieldPlan } = this.#batch;
    const runs = await Promise.all(indexes.map((index) => this.#renderField(context, variableValues, index)));
    if (!fieldPlan.parent || !areVariablesEdited(context, variableValues)) return runs;
    classifyUncacheable(context, fieldPlan.policy!, { code: 'edit' });
    context.needsFallback = true;
    return runs.map(({ result }) => ({ status: 'uncacheable', result }));
  }

  async #renderField(
    context: ExecutionContext,
    variableValues: VariableValues,
    index: number,
  ): Promise<TrackedRun<StoredRendering, Rendering>> {
    const { cache } = context;
    const { fieldPlan, paths } = this.#batch;
    const policy = fieldPlan.policy!;
    // A copy carries nothing that is not in the key, such as what a guard has attached to the parent by identity.
    const parent = this.#parentInputs
      ? cache.codec.decodeValue(this.#parentInputs[index]!.encoded)
      : context.args.rootValue;
    const executor = new RenderExecutor(context, fieldPlan, variableValues);
    const { tracker } = executor;
    const encodeRendering = ({ template, parents }: Rendering): StoredRendering | EncodeFailure => {
      const { reads } = tracker.dependencies;
      const lacksPath = executor.readsPath && !this.#hasPathInKey;
      if (lacksPath) cache.profiles.record(policy, 'readsPath');
      if (lacksPath || !context.areReadsCurrent(reads)) tracker.markUncacheable();
      const encoded = cache.codec.encodeValue(parents);
      return encoded instanceof EncodeFailure
        ? new EncodeFailure(`the parent of a live field cannot be stored: ${encoded.reason}`)
        : { ...template!, parents: encoded, reads };
    };
    const run = await runTracked(tracker, () => executor.render(parent, paths[index]!), encodeRendering);
    if (run.status !== 'uncacheable' || !run.reason) return run;

    const { ownReason } = executor;
    if (executor.hasFoundLiveField && !ownReason) return { status: 'retry', result: run.result };
    const message = ownReason?.message ?? formatReason(this.name, run.reason);
    if (policy.root || !policy.hasDefaultTtl) cache.reportUncached(this, message);
    if (policy.root || !tracker.reason)
      return { ...run, entry: cache.createMarker(message, policy.freshness!) };
    cache.profiles.recordUncacheable(policy, ownReason?.reason ?? run.reason, message);
    context.explanation?.addLiveField([paths[index]!], policy, message);
    return run;
  }

  #createRootKeys(): string[] | undefined {
    const context = this.#context;
    const { variables, session } = context;
    const { fieldPlan } = this.#batch;
    const isPublic = context.getVariantKey(fieldPlan) === '' && session.partition === undefined;
    const publicKey = isPublic ? variables.getPublicKey(fieldPlan) : undefined;
    if (publicKey !== undefined) return [publicKey];
    const keys = createFieldKeys(context, 'rendered', fieldPlan, [{ text: '' }]);
    if (keys && isPublic) variables.setPublicKey(fieldPlan, keys[0]!);
    return keys;
  }
}

/** Compares all the variables, since a resolver reaches through `info` those that its selection does not use. */
function areVariablesEdited({ plan, variables }: ExecutionContext, values: VariableValues): boolean {
  return !plan.plainVariables && !isDeepStrictEqual(getVariablesByName(values), variables.byName);
}

/** Executes the part of `batch` that is at `indexes`, and writes its JSON to the same indexes of `output`. */
function executeSubset(
  { fieldPlan, parents, paths }: FieldBatch,
  indexes: readonly number[],
  output: JsonFragment[],
  execute: (subset: FieldBatch) => MaybePromise<JsonFragment[]>,
): MaybePromise<void> {
  if (indexes.length === 0) return;
  const subset = { fieldPlan, parents: indexes.map((i) => parents[i]), paths: indexes.map((i) => paths[i]!) };
  return andThen(execute(subset), (fragments) =>
    fragments.forEach((fragment, i) => (output[indexes[i]!] = fragment)),
  );
}

function rejectOnAbort<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal.reason as Error);
    if (signal.aborted) onAbort();
    signal.addEventListener('abort', onAbort, { once: true });
    void promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', onAbort));
  });
}

function finishResult({ explanation, mutation }: ExecutionContext, result: ExecutionResult): ExecutionResult {
  if (Symbol.asyncIterator in result) return result;
  if (result.errors) result.errors = result.errors.map(unmaskOverload);
  if (explanation)
    result.extensions = { ...result.extensions, larder: explanation.createReport(mutation?.changes) };
  return result;
}

/** A server masks errors that are not GraphQL's own. A client should see this one, and back off. */
function unmaskOverload(error: GraphQLError): GraphQLError {
  const { originalError, nodes, path } = error;
  if (!(originalError instanceof LarderError) || originalError.code !== 'LARDER_OVERLOADED') return error;
  const extensions = { code: originalError.code };
  return new GraphQLError('The server is overloaded. Try again shortly.', { nodes, path, extensions });
}
