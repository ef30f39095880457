import {
  assertLeafType,
  defaultTypeResolver,
  GraphQLBoolean,
  GraphQLError,
  GraphQLFloat,
  GraphQLID,
  GraphQLInt,
  GraphQLString,
  isAbstractType,
  isListType,
  isNonNullType,
  isObjectType,
  locatedError,
  responsePathAsArray,
  TypeNameMetaFieldDef,
} from 'graphql';
import type { GraphQLAbstractType, GraphQLLeafType, GraphQLObjectType, GraphQLOutputType } from 'graphql';
import { isObject, type Fields } from '../../utils/objects.ts';
import { andThen, awaitAll, isPromise, markRejectionsHandled, noop } from '../../utils/promises.ts';
import type { MaybePromise } from '../../utils/promises.ts';
import { LIVE_CACHE_CONTROL, type CacheControl, type Info, type Path } from '../schema/cache-control.ts';
import { EntitiesFailure } from '../schema/federation.ts';
import type { Resolver } from '../schema/resolvers.ts';
import type { ExecutorBehavior } from './behavior.ts';
import type { ExecutionContext } from './execution-context.ts';
import type { FieldPlan } from './operation-plan.ts';
import { coerceVariables, getArguments, type VariableValues } from './variables.ts';

/** One field, the parents to execute it for, and its path under each of them. */
export interface FieldBatch {
  readonly fieldPlan: FieldPlan;
  readonly parents: readonly unknown[];
  readonly paths: readonly Path[];
}

/** Resolved values of one field, or items of those, and their paths. */
interface ValueBatch {
  readonly fieldPlan: FieldPlan;
  readonly values: readonly unknown[];
  readonly paths: readonly Path[];
}

/** The parts of `info` that reach beyond a field's own selection. */
export type OperationInfo = Pick<Info, 'operation' | 'variableValues'>;

/** Receives what the resolver calls of a batch tell the cache, and what each returns. */
export interface ResolverObserver {
  readonly cacheControl: CacheControl;
  onReturn(result: unknown): void;
}

/** Is called in place of a field's resolver, with all of its arguments except the context. */
export type ResolverSubstitute = (parent: unknown, args: Fields, info: Info) => unknown;

type Fragments = MaybePromise<JsonFragment[]>;

/**
 * The specification's ExecuteField and CompleteValue, for all the parents of a field at once. It writes JSON as it
 * goes. For `{ products { brand { name } } }`:
 *
 * 1. `products` runs, and returns 20 rows.
 * 2. `brand` is called for all 20, and its results are awaited together.
 * 3. `name` is read from all 20 brands. Their JSON is joined into the products', and that into the list.
 *
 * A subclass decides how a field is resolved: live, or tracked for the cache.
 */
export abstract class Executor {
  readonly context: ExecutionContext;
  /** What resolvers receive as their context. */
  abstract readonly contextValue: unknown;
  /** What resolvers see of the operation, if that is not the real thing. */
  protected operationView: OperationInfo | undefined;

  #variableValues: VariableValues | undefined;

  constructor(context: ExecutionContext, variableValues?: VariableValues) {
    this.context = context;
    this.#variableValues = variableValues;
  }

  /** This executor's own copy of the variables, which resolvers may edit. */
  protected get variableValues(): VariableValues {
    return (this.#variableValues ??= coerceVariables(this.context.plan.operation, this.context.args)!);
  }

  /** Returns the JSON of one field of each parent. */
  executeField(
    fieldPlan: FieldPlan,
    parents: readonly unknown[],
    parentPaths: readonly (Path | undefined)[],
  ): Fragments {
    const { field, parentType, responseKey } = fieldPlan;
    if (field === TypeNameMetaFieldDef) return parents.map(() => `"${parentType.name}"`);
    const isPlainLeaf =
      fieldPlan.plainLeaf && !fieldPlan.hasPromiseValues && !this.context.args.fieldResolver;
    const leaves = isPlainLeaf && readPlainLeaves(fieldPlan, parents);
    if (leaves) return leaves;
    if (this.context.abortSignal?.aborted) return parents.map(() => this.fallBackToServerExecutor());
    const paths = parentPaths.map((prev) => ({ prev, key: responseKey, typename: parentType.name }));
    return this.resolveField({ fieldPlan, parents, paths });
  }

  /** Calls `callResolvers`, awaits the results, and passes them to `completeField`. */
  abstract resolveField(batch: FieldBatch): Fragments;

  /** For errors whose message depends on the server's executor. Returns JSON to continue with, which is discarded. */
  protected fallBackToServerExecutor(): JsonFragment {
    this.context.needsFallback = true;
    return 'null';
  }

  /** A scalar, `resolveType` or `isTypeOf` has returned a promise. */
  protected onAsyncCompletion(): void {}

  /** Calls the field's resolver for each parent. What a call throws becomes its result, as an Error. */
  protected callResolvers(
    { fieldPlan, parents, paths }: FieldBatch,
    observer?: ResolverObserver,
    substitute?: ResolverSubstitute,
  ): unknown[] {
    const { args: executionArgs, server } = this.context;
    const resolver = fieldPlan.resolver ?? (executionArgs.fieldResolver as Resolver | null | undefined);
    const hasArguments = Boolean(fieldPlan.nodes[0]!.arguments?.length);
    const coerceArguments = (): Fields =>
      getArguments(fieldPlan, this.variableValues, executionArgs.hideSuggestions);
    const callResolver = (parent: unknown, path: Path): unknown => {
      // Invalid arguments fail a field even if it has no resolver to receive them.
      const givenArgs = hasArguments ? coerceArguments() : undefined;
      const property = resolver ? undefined : getProperty(parent, fieldPlan.field.name);
      if (!resolver && typeof property !== 'function') return property;
      const args = givenArgs ?? coerceArguments();
      const info = this.#createInfo(fieldPlan, path, observer?.cacheControl);
      if (substitute) return substitute(parent, args, info);
      if (resolver) return resolver(parent, args, this.contextValue, info);
      return (property as (...given: unknown[]) => unknown).call(parent, args, this.contextValue, info);
    };
    return parents.map((parent, index) => {
      try {
        const result = callResolver(parent, paths[index]!);
        observer?.onReturn(result);
        return result;
      } catch (thrown) {
        return server.behavior.toError(thrown);
      }
    });
  }

  /** `values` must have no pending promises, also inside lists. */
  protected completeField({ fieldPlan, paths }: FieldBatch, values: readonly unknown[]): Fragments {
    return this.#completeValues(fieldPlan.field.type, { fieldPlan, values, paths });
  }

  #completeValues(type: GraphQLOutputType, batch: ValueBatch): Fragments {
    const isNonNull = isNonNullType(type);
    const completed = this.#completeNullable(isNonNull ? type.ofType : type, batch, isNonNull);
    return isNonNull && this.context.plan.propagatesErrors ? completed : andThen(completed, stopPropagation);
  }

  #completeNullable(type: GraphQLOutputType, batch: ValueBatch, isNonNull: boolean): Fragments {
    const { fieldPlan, values } = batch;
    if (!values.some(isNullOrError)) return this.#completePresent(type, batch);
    const classified = values.map((value, index) => {
      if (!isNullOrError(value)) return type;
      if (value instanceof Error) return this.#handleError(value, batch, index);
      if (!isNonNull) return 'null';
      const message = `Cannot return null for non-nullable field ${getCoordinate(fieldPlan)}.`;
      return this.#handleError(new Error(message), batch, index);
    });
    return completeByType(classified, batch, (_, group) => this.#completePresent(type, group));
  }

  #completePresent(type: GraphQLOutputType, batch: ValueBatch): Fragments {
    if (isObjectType(type)) return this.#completeCheckedObjects(type, batch);
    if (isListType(type)) return this.#completeLists(type.ofType, batch);
    if (isAbstractType(type)) return this.#completeAbstractValues(type, batch);
    return this.#completeLeaves(assertLeafType(type), batch);
  }

  #completeLeaves(type: GraphQLLeafType, batch: ValueBatch): Fragments {
    const builtIn = batch.values.map((value) => serializeBuiltInScalar(type, value));
    if (!builtIn.includes(undefined)) return builtIn as string[];
    const { serializeLeaf, toSerializeError } = this.context.server.behavior;
    const serialized = this.#callForEach(batch, (value) => serializeLeaf(type, value), toSerializeError);
    return andThen(serialized, (results) =>
      results.map((result, index) =>
        result instanceof Error
          ? this.#handleError(result, batch, index)
          : (stringifyLeaf(result, batch.paths[index]!) ?? this.fallBackToServerExecutor()),
      ),
    );
  }

  /** The items of all the lists are completed together, so that the next level is one batch. */
  #completeLists(itemType: GraphQLOutputType, batch: ValueBatch): Fragments {
    const { fieldPlan, values, paths } = batch;
    const items = { fieldPlan, values: [] as unknown[], paths: [] as Path[] };
    values.forEach((list, index) => {
      if (!Array.isArray(list)) return;
      for (let key = 0; key < list.length; key++) {
        items.values.push(list[key]);
        items.paths.push({ prev: paths[index], key, typename: undefined });
      }
    });
    return andThen(items.values.length > 0 ? this.#completeValues(itemType, items) : [], (fragments) => {
      let offset = 0;
      return values.map((list, index) => {
        if (Array.isArray(list))
          return joinFragments('[', fragments.slice(offset, (offset += list.length)), ']');
        const message = `Expected Iterable, but did not find one for field "${getCoordinate(fieldPlan)}".`;
        return this.#handleError(new GraphQLError(message), batch, index);
      });
    });
  }

  #completeAbstractValues(type: GraphQLAbstractType, batch: ValueBatch): Fragments {
    const { schema, typeResolver } = this.context.args;
    const resolveType = type.resolveType ?? typeResolver ?? defaultTypeResolver;
    const typeNames = this.#callForEach(batch, (value, index) =>
      resolveType(value, this.contextValue, this.#createFieldInfo(batch, index), type),
    );
    return andThen(typeNames, (results) => {
      const classified = results.map((name, index) => {
        if (name instanceof Error) return this.#handleError(name, batch, index);
        const member = typeof name === 'string' ? schema.getType(name) : undefined;
        return isObjectType(member) && schema.isSubType(type, member)
          ? member
          : this.fallBackToServerExecutor();
      });
      return completeByType(classified, batch, this.#completeCheckedObjects.bind(this));
    });
  }

  #completeCheckedObjects(type: GraphQLObjectType, batch: ValueBatch): Fragments {
    if (!type.isTypeOf) return this.#completeObjects(type, batch);
    const checks = this.#callForEach(batch, (value, index) =>
      type.isTypeOf!(value, this.contextValue, this.#createFieldInfo(batch, index)),
    );
    return andThen(checks, (results) => {
      const classified = results.map((isOfType, index) => {
        if (isOfType instanceof Error) return this.#handleError(isOfType, batch, index);
        return isOfType ? type : this.fallBackToServerExecutor();
      });
      return completeByType(classified, batch, (_, group) => this.#completeObjects(type, group));
    });
  }

  #completeObjects(type: GraphQLObjectType, { fieldPlan, values, paths }: ValueBatch): Fragments {
    const children = fieldPlan.getChildren(type);
    const labels = getPropertyLabels(children);
    return andThen(awaitAll(children.map((child) => this.executeField(child, values, paths))), (columns) => {
      const row = new Array<JsonFragment>(columns.length);
      return values.map((_, index) => {
        for (let column = 0; column < columns.length; column++) row[column] = columns[column]![index]!;
        return joinFragments('{', row, '}', labels);
      });
    });
  }

  /** Calls a scalar's or a type's function for each value, and awaits any promises. */
  #callForEach(
    { values }: ValueBatch,
    callback: (value: unknown, index: number) => unknown,
    toThrownError?: ExecutorBehavior['toError'],
  ): MaybePromise<unknown[]> {
    const { toError } = this.context.server.behavior;
    const results = values.map((value, index) => {
      try {
        return callback(value, index);
      } catch (thrown) {
        return (toThrownError ?? toError)(thrown);
      }
    });
    const awaited = awaitValues(results, 0, { toError });
    if (isPromise(awaited)) {
      markRejectionsHandled(values);
      this.onAsyncCompletion();
    }
    return awaited;
  }

  #handleError(error: Error, { fieldPlan, paths }: ValueBatch, index: number): JsonFragment {
    const { args } = this.context;
    const { behavior } = this.context.server;
    const path = paths[index]!;
    const errors = behavior.getReportedErrors(error, fieldPlan.nullable && typeof path.key === 'string');
    if (!errors || error instanceof EntitiesFailure) return this.fallBackToServerExecutor();
    const locateError = (each: Error): GraphQLError => {
      const located = locatedError(each, fieldPlan.nodes, responsePathAsArray(path));
      if (behavior.addsErrorCoordinates(args))
        (located as { coordinate?: string }).coordinate ??= getCoordinate(fieldPlan);
      return located;
    };
    return new JsonWithErrors(undefined, errors.map(locateError));
  }

  /** A type check receives its field's `info`, also for an item of a list. */
  #createFieldInfo({ fieldPlan, paths }: ValueBatch, index: number): Info {
    let path = paths[index]!;
    while (path.typename === undefined) path = path.prev!;
    return this.#createInfo(fieldPlan, path);
  }

  #createInfo(
    { field, nodes, parentType }: FieldPlan,
    path: Path,
    cacheControl: CacheControl = LIVE_CACHE_CONTROL,
  ): Info {
    const { context } = this;
    const { plan, args } = context;
    const { behavior } = context.server;
    const info = {
      fieldName: field.name,
      fieldNodes: nodes,
      returnType: field.type,
      parentType,
      path,
      schema: args.schema,
      fragments: plan.fragments,
      rootValue: args.rootValue,
      operation: this.operationView?.operation ?? plan.operation,
      variableValues: this.operationView?.variableValues ?? this.variableValues,
      cacheControl,
    } as Info & { signal?: AbortSignal | undefined };
    if (behavior.hasInfoSignal) info.signal = context.abortSignal;
    if (behavior.hasInfoHelpers) {
      info.getAbortSignal = this.#getAbortSignal;
      info.getAsyncHelpers = this.#getAsyncHelpers;
    }
    return info;
  }

  readonly #getAbortSignal = (): AbortSignal | undefined => {
    const { server, args, isBackground } = this.context;
    return server.behavior.getResolverSignal(isBackground ? undefined : args);
  };

  readonly #getAsyncHelpers: Info['getAsyncHelpers'] = () => ({
    promiseAll: Promise.all.bind(Promise),
    track: (values: readonly unknown[]) => {
      const { waitUntil } = this.context.contextValue as { waitUntil?: (work: unknown) => void };
      for (const value of values.filter(isPromise)) {
        const promise = Promise.resolve(value);
        promise.catch(noop);
        waitUntil?.(promise);
      }
    },
  });
}

/** The fast path for most fields, which need no path, no `info` and no promise. Undefined if any value needs more. */
function readPlainLeaves(fieldPlan: FieldPlan, parents: readonly unknown[]): string[] | undefined {
  const { field, plainLeaf, nullable } = fieldPlan;
  const fragments = new Array<string>(parents.length);
  try {
    for (let index = 0; index < parents.length; index++) {
      const value = getProperty(parents[index], field.name);
      const json = value == null && nullable ? 'null' : serializeBuiltInScalar(plainLeaf!, value);
      if (json !== undefined) {
        fragments[index] = json;
        continue;
      }
      // A getter may have started a query, which must not be started twice for every request.
      if (isPromise(value)) fieldPlan.hasPromiseValues = true;
      if (value instanceof Promise) value.catch(noop);
      return undefined;
    }
    return fragments;
  } catch {
    return undefined;
  }
}

/** `classified[i]` is a value's finished JSON, or its type. The values of each type are completed as one batch. */
function completeByType<Type extends GraphQLOutputType>(
  classified: (JsonFragment | Type)[],
  { fieldPlan, values, paths }: ValueBatch,
  completeGroup: (type: Type, group: ValueBatch) => Fragments,
): Fragments {
  const indexesByType = new Map<Type, number[]>();
  classified.forEach((each, index) => {
    if (typeof each !== 'string' && !(each instanceof JsonWithErrors))
      indexesByType.getOrInsertComputed(each, () => []).push(index);
  });
  const completions = Array.from(indexesByType, ([type, indexes]) => {
    const group = { fieldPlan, values: indexes.map((i) => values[i]), paths: indexes.map((i) => paths[i]!) };
    return andThen(completeGroup(type, group), (fragments) =>
      fragments.forEach((fragment, i) => (classified[indexes[i]!] = fragment)),
    );
  });
  return andThen(awaitAll(completions), () => classified as JsonFragment[]);
}

/** Makes null of each value that has failed, so that its errors propagate no further. */
function stopPropagation(fragments: JsonFragment[]): JsonFragment[] {
  fragments.forEach((fragment, index) => {
    if (typeof fragment !== 'string' && fragment.json === undefined)
      fragments[index] = new JsonWithErrors('null', fragment.errors);
  });
  return fragments;
}

/** Undefined if the value has no JSON. */
function stringifyLeaf(serialized: unknown, { key }: Path): string | undefined {
  try {
    // It is written as a property, because `toJSON` receives its key.
    const json = JSON.stringify({ [key]: serialized }).slice(`{"${key}":`.length, -1);
    return (serialized != null && json) || undefined;
  } catch {
    return undefined;
  }
}

function getProperty(parent: unknown, name: string): unknown {
  return isObject(parent) || typeof parent === 'function' ? (parent as Fields)[name] : undefined;
}

function getCoordinate({ parentType, field }: FieldPlan): string {
  return `${parentType.name}.${field.name}`;
}

function isNullOrError(value: unknown): boolean {
  return value == null || value instanceof Error;
}

export interface AwaitOptions extends Partial<ExecutorBehavior> {
  /** In an array of results, an Error means that the field or the item failed. */
  readonly toError: ExecutorBehavior['toError'];
  /** Called if a list contains a promise, or is an async iterable. */
  readonly onAsyncList?: (() => void) | undefined;
}

/**
 * Replaces each promise in `values` with its value or its error. Nested lists, `listDepth` levels deep, become arrays
 * of plain values: GraphQL also accepts sets, generators and lists of promises.
 */
export function awaitValues(
  values: unknown[],
  listDepth: number,
  options: AwaitOptions,
): MaybePromise<unknown[]> {
  let pendingCount = 0;
  let resolveAll: ((settled: unknown[]) => void) | undefined;
  let resolvedEarly: unknown[] | undefined;
  const handleEarlyRejections = (): void => {
    if (pendingCount > 0) markRejectionsHandled(resolvedEarly);
    resolvedEarly = undefined;
  };
  const setValue = (i: number, rawValue: unknown): void => {
    const value = listDepth === 0 || isPromise(rawValue) ? rawValue : awaitList(rawValue, listDepth, options);
    if (!isPromise(value)) return void (values[i] = value);
    pendingCount++;
    Promise.resolve(value).then(
      (result) => onSettled(i, result),
      (thrown: unknown) => onSettled(i, options.toError(thrown)),
    );
  };
  const onSettled = (i: number, value: unknown): void => {
    setValue(i, value);
    if (--pendingCount === 0) resolveAll!(values);
    else holdValue(value);
  };
  // A resolved value is held until the others resolve. A promise inside it must not cause an unhandled rejection.
  const holdValue = (value: unknown): void => {
    if (!resolvedEarly) process.nextTick(handleEarlyRejections);
    (resolvedEarly ??= []).push(value);
  };
  for (let i = 0; i < values.length; i++) setValue(i, values[i]);
  if (pendingCount === 0) return values;
  if (pendingCount < values.length) holdValue(values.filter((value) => !isPromise(value)));
  return new Promise((resolve) => (resolveAll = resolve));
}

function awaitList(list: unknown, listDepth: number, options: AwaitOptions): unknown {
  if (!isObject(list) || (Array.isArray(list) && listDepth === 1 && !list.some(isPromise))) return list;
  let items: unknown = list;
  try {
    if (options.acceptsAsyncLists && Symbol.asyncIterator in list)
      items = collectAsyncItems(list as AsyncIterable<unknown>, options);
    else if (Symbol.iterator in list)
      items = awaitValues(Array.from(list as Iterable<unknown>), listDepth - 1, options);
  } catch (thrown) {
    return options.toError(thrown);
  }
  if (isPromise(items)) options.onAsyncList?.();
  return items;
}

/**
 * Wraps each item in a promise, for the server's executor. If one item of a non-null list fails synchronously while
 * another is pending, that executor drops the pending one, whose failure is then an unhandled rejection. That cannot
 * happen to a list of promises, and the cache must not make it possible.
 */
export function wrapItemsInPromises(list: unknown): unknown {
  return Array.isArray(list) ? list.map((item) => Promise.resolve(wrapItemsInPromises(item))) : list;
}

async function collectAsyncItems(list: AsyncIterable<unknown>, options: AwaitOptions): Promise<unknown[]> {
  const items: unknown[] = [];
  try {
    for await (const item of list) items.push(item);
  } catch (error) {
    if (options.failsWholeAsyncList) {
      markRejectionsHandled(items);
      throw error;
    }
    items.push(options.toError(error));
  }
  return items;
}

// oxlint-disable-next-line no-control-regex -- these are the characters that JSON escapes
const NEEDS_ESCAPE = /[\0-\x1f"\\\ud800-\udfff]/;

/** The JSON of one value of a response. */
export type JsonFragment = string | JsonWithErrors;

/** A value that contains errors. If `json` is undefined, it failed in a non-null position, and its parent fails too. */
export class JsonWithErrors {
  readonly json: string | undefined;
  readonly errors: readonly GraphQLError[];

  constructor(json: string | undefined, errors: readonly GraphQLError[]) {
    this.json = json;
    this.errors = errors;
  }
}

/**
 * Joins fragments into an object or a list, with `labels[i]` or else a comma before each. As in the server's executor,
 * the first fragment that fails ends it, and the errors of later ones are not reported.
 */
export function joinFragments(
  open: string,
  fragments: readonly JsonFragment[],
  close: string,
  labels?: readonly string[],
): JsonFragment {
  let json = open;
  let errors: GraphQLError[] | undefined;
  for (let i = 0; i < fragments.length; i++) {
    let fragment = fragments[i]!;
    if (typeof fragment !== 'string') {
      errors ??= [];
      for (const error of fragment.errors) errors.push(error);
      if (fragment.json === undefined) return new JsonWithErrors(undefined, errors);
      fragment = fragment.json;
    }
    json += labels ? labels[i]! + fragment : i === 0 ? fragment : `,${fragment}`;
  }
  return errors ? new JsonWithErrors(json + close, errors) : json + close;
}

/** Returns the text that precedes each of an object's values. A response key needs no escaping. */
export function getPropertyLabels(keys: readonly { readonly responseKey: string }[]): string[] {
  return keys.map(({ responseKey: key }, i) => `${i === 0 ? '' : ','}"${key}":`);
}

/** The JSON of a value that a built-in scalar serializes without coercion. Undefined for any other value. */
export function serializeBuiltInScalar(type: GraphQLLeafType, value: unknown): string | undefined {
  if (typeof value === 'string') {
    if (type !== GraphQLString && type !== GraphQLID) return undefined;
    return NEEDS_ESCAPE.test(value) ? JSON.stringify(value) : `"${value}"`;
  }
  if (typeof value === 'boolean') return type === GraphQLBoolean ? String(value) : undefined;
  if (typeof value !== 'number') return undefined;
  if (type === GraphQLFloat) return Number.isFinite(value) ? String(value) : undefined;
  if ((value | 0) !== value) return undefined;
  return type === GraphQLInt ? String(value) : type === GraphQLID ? `"${value}"` : undefined;
}
