// The context and `info` as tracked code sees them: proxies that report each use to its tracker.
import { getEarlierPosition } from '../../cache/invalidation/change-log.ts';
import type { UncacheableReason } from '../../cache/read-through/uncacheable.ts';
import { DependencyTracker, NEEDS_REQUEST } from '../../tracking/run-tracked.ts';
import { getTrackingContext } from '../../tracking/tracking-context.ts';
import type { Fields } from '../../utils/objects.ts';
import { OPERATION_TEXT, OVERRIDE_LABELS, READ_PREFIX } from '../executor/execution-context.ts';
import type { ExecutionContext } from '../executor/execution-context.ts';
import type { OperationInfo } from '../executor/executor.ts';
import { ALL_VARIABLES, getVariablesByName, type VariableValues } from '../executor/variables.ts';
import { appendToPath, observePaths } from '../executor/vary.ts';
import { INTERCEPTOR } from '../schema/resolvers.ts';
import { createLoggerView } from './logger-view.ts';
import { ResolverTracker } from './resolver-tracker.ts';

type ContextKey = string | symbol;

/** Pothos keeps a request's state under this property of the context or, without it, by the context's identity. */
const POTHOS_CACHE = Symbol.for('Pothos.contextCache');

/** The properties under which libraries keep request state, which may include a guard's decision about the viewer. */
const LIBRARIES = new Map<ContextKey, string>([
  [POTHOS_CACHE, 'Pothos'],
  ['_shield', 'graphql-shield'],
]);

/**
 * The library state that a render starts with. It is empty, since the request's may hold a guard's decision about the
 * viewer. But a live ancestor may have granted Pothos scopes, without which a field would deny an authorized viewer.
 * So beneath one, a field that uses Pothos's state gets the request's, and is live.
 */
export function createLibraryState(context: ExecutionContext, hasLiveAncestor: boolean): object {
  const get = (): unknown => {
    getTrackingContext()?.markUncacheable({ code: 'libraryState', detail: 'Pothos' });
    return context.callOption((real) => (real as Record<symbol, unknown>)[POTHOS_CACHE] ?? real);
  };
  return hasLiveAncestor ? Object.defineProperty({}, POTHOS_CACHE, { get }) : {};
}

/**
 * Each use of the view is reported to the tracker that makes it, and at least to `owner`. `vary` names the functions
 * whose values are in the entry's key. `libraryState` holds the properties in `LIBRARIES`.
 */
export function createContextView(
  context: ExecutionContext,
  owner: DependencyTracker,
  vary: readonly string[],
  libraryState: object,
): Fields {
  return new Proxy(context.contextValue, new ContextViewHandler(context, owner, vary, libraryState));
}

class ContextViewHandler implements ProxyHandler<Fields> {
  readonly #context: ExecutionContext;
  readonly #owner: DependencyTracker;
  readonly #vary: readonly string[];
  readonly #libraryState: Fields;
  /**
   * Ignored properties that resolvers add to the context start empty in each view:
   *
   * 1. A live guard reads the viewer, and keeps its decision in `context.memo`.
   * 2. A tracked guard reads only that decision, and would appear to be public.
   */
  #addedProperties: Fields | undefined;

  constructor(
    context: ExecutionContext,
    owner: DependencyTracker,
    vary: readonly string[],
    libraryState: object,
  ) {
    this.#context = context;
    this.#owner = owner;
    this.#vary = vary;
    this.#libraryState = libraryState as Fields;
  }

  get(target: Fields, key: ContextKey): unknown {
    const context = this.#context;
    if (key === context.server.contextKey) return context.loaders;
    if (key === INTERCEPTOR) return undefined;
    const holder = this.#getSubstituteHolder(key);
    if (holder) return holder[key as string] ?? (key === POTHOS_CACHE ? holder : undefined);

    const value = context.callOption(() => target[key as string]);
    if (value !== undefined && value === context.serverLogger)
      return createLoggerView(value, () => this.#getHolderForQuery(target, key));
    if (key === 'params' ? value === context.serverParams : key === OVERRIDE_LABELS && value === undefined)
      return this.#readStitchingInput(target, key, value as Fields | undefined);
    return this.#readProperty(key, value);
  }

  #readProperty(key: ContextKey, value: unknown): unknown {
    const context = this.#context;
    const [tracker, owner] = getAffectedTrackers(this.#owner);
    if (owner) recordContextRead(context, owner, key, value);
    if (recordSharedRead(context, tracker, key, value)) return value;
    if (this.#vary.length > 0) return this.#followVaryPaths(tracker, key, value);
    recordRequestSpecificRead(context, tracker, key);
    return value;
  }

  set(target: Fields, key: ContextKey, value: unknown): boolean {
    return Reflect.set(this.#getHolderForWrite(target, key), key, value);
  }

  defineProperty(target: Fields, key: ContextKey, descriptor: PropertyDescriptor): boolean {
    return Reflect.defineProperty(this.#getHolderForWrite(target, key), key, descriptor);
  }

  deleteProperty(target: Fields, key: ContextKey): boolean {
    return Reflect.deleteProperty(this.#getHolderForWrite(target, key), key);
  }

  has(target: Fields, key: ContextKey): boolean {
    return key in this.#getHolderForQuery(target, key);
  }

  getOwnPropertyDescriptor(target: Fields, key: ContextKey): PropertyDescriptor | undefined {
    return Reflect.getOwnPropertyDescriptor(this.#getHolderForQuery(target, key), key);
  }

  ownKeys(target: Fields): ContextKey[] {
    this.#markUncacheable({ code: 'context', detail: 'the whole context' });
    this.#markUncacheable({ code: 'unhashable', detail: 'the whole context' });
    return Reflect.ownKeys(target);
  }

  /** The object that holds `key` in place of the real context, if any does. */
  #getSubstituteHolder(key: ContextKey): Fields | undefined {
    const library = LIBRARIES.get(key);
    if (library === undefined)
      return this.#context.absentIgnoredNames?.includes(key) ? (this.#addedProperties ??= {}) : undefined;
    for (let tracker of getAffectedTrackers(this.#owner) as (DependencyTracker | undefined)[])
      for (; tracker; tracker = tracker.parent)
        if (tracker instanceof ResolverTracker && tracker.usedLibrary !== 'Pothos')
          tracker.usedLibrary = library;
    return this.#libraryState;
  }

  #getHolderForQuery(target: Fields, key: ContextKey): Fields {
    const context = this.#context;
    const holder = this.#getSubstituteHolder(key);
    if (holder || key === context.server.contextKey) return holder ?? target;
    const value = context.callOption(() => target[key as string]);
    for (const tracker of getAffectedTrackers(this.#owner)) recordContextRead(context, tracker, key, value);
    return target;
  }

  #getHolderForWrite(target: Fields, key: ContextKey): Fields {
    const holder = this.#getSubstituteHolder(key);
    if (!holder && !this.#context.server.options.ignore?.includes(key))
      this.#markUncacheable({ code: 'contextWrite', detail: formatKey(key) });
    return holder ?? target;
  }

  /**
   * Schema stitching reads the uncoerced variables from the server's `params`, and looks for override labels. A hit
   * must have the same variables and no labels. Any other use of `params` is an ordinary read of the context.
   */
  #readStitchingInput(target: Fields, key: ContextKey, value: Fields | undefined): Fields | undefined {
    for (const tracker of getAffectedTrackers(this.#owner))
      recordFingerprint(this.#context, tracker, READ_PREFIX.stitching, formatKey(key));
    const get = (params: Fields, name: string): unknown =>
      (name === 'variables' ? params : (this.#readProperty(key, params) as Fields))[name];
    return value && observeReads(value, () => this.#getHolderForQuery(target, key), { get });
  }

  /** Allows the property paths by which a `vary` function reads its value. Any other access is request-specific. */
  #followVaryPaths(tracker: DependencyTracker, key: ContextKey, value: unknown): unknown {
    const context = this.#context;
    const resolver = tracker instanceof ResolverTracker ? tracker : undefined;
    context.reportReadToOtherGroups(tracker.turnGroup);
    return observePaths(value, appendToPath('', key), {
      onAccess: (path, found) => {
        const name = this.#vary.find((each) => context.getVariant(each).propertyPaths.has(path));
        const isAllowed =
          name !== undefined && (Object(found) !== found || resolver?.acceptsProxies === true);
        if (!isAllowed) recordRequestSpecificRead(context, tracker, key);
        // The key of a `remember` has no variant, so a hit must compare it.
        else if (!resolver) recordFingerprint(context, tracker, READ_PREFIX.variant + name, formatKey(key));
        return isAllowed;
      },
      onProxyCreated: (proxy, path) =>
        (resolver!.unusedProxies ??= new Map<object, string>()).set(proxy, `context${path}`),
      onProxyUsed: (proxy) => resolver!.unusedProxies!.delete(proxy),
    });
  }

  #markUncacheable(reason: UncacheableReason): void {
    for (const tracker of getAffectedTrackers(this.#owner)) tracker.markUncacheable(reason);
  }
}

/** Records that the tracker's code has read a property of the context, which held `value`. */
export function recordContextRead(
  context: ExecutionContext,
  tracker: DependencyTracker,
  key: ContextKey,
  value: unknown,
): void {
  if (!recordSharedRead(context, tracker, key, value)) recordRequestSpecificRead(context, tracker, key);
}

/** Records a read of a service or of an ignored property. Returns false if the property is neither. */
function recordSharedRead(
  context: ExecutionContext,
  tracker: DependencyTracker,
  key: ContextKey,
  value: unknown,
): boolean {
  const { services, ignore } = context.server.options;
  // `await context` looks for a `then`.
  if (key === 'then' && value === undefined) return true;
  if (typeof key === 'string' && services?.includes(value)) {
    tracker.recordRead(READ_PREFIX.service + key, `${services.indexOf(value)}`);
  } else if (ignore?.includes(key)) {
    tracker.recordRead(NEEDS_REQUEST, '');
    // What it holds, such as a transaction's snapshot, may date from the start of the request.
    const { dependencies } = tracker;
    dependencies.position = getEarlierPosition(dependencies.position, context.startPosition.position);
  } else {
    return false;
  }
  if (tracker instanceof ResolverTracker) tracker.onServiceUse();
  return true;
}

function recordRequestSpecificRead(
  context: ExecutionContext,
  tracker: DependencyTracker,
  key: ContextKey,
): void {
  const detail = formatKey(key);
  tracker.markUncacheable({ code: 'context', detail });
  context.reportReadToOtherGroups(tracker.turnGroup);
  if (!tracker.isWithinPrivateEntry) return;
  if (typeof key === 'symbol') tracker.markUncacheable({ code: 'unhashable', detail });
  else if (!tracker.dependencies.hasRead(READ_PREFIX.property + key))
    recordFingerprint(context, tracker, READ_PREFIX.property + key, detail);
}

function recordFingerprint(
  context: ExecutionContext,
  tracker: DependencyTracker,
  readName: string,
  detail: string,
): void {
  const fingerprint = context.getFingerprint(readName);
  if (fingerprint === undefined) tracker.markUncacheable({ code: 'unhashable', detail });
  else tracker.recordRead(readName, fingerprint);
}

/**
 * Resolvers look in `info.operation` and `info.variableValues` for their ancestors' arguments, which are in no key.
 * So each access to those becomes a read that a hit must match.
 */
export function createOperationView(
  context: ExecutionContext,
  owner: DependencyTracker,
  { operation, variableValues }: OperationInfo,
): OperationInfo {
  const recordVariableRead = (name: ContextKey = ALL_VARIABLES): void => {
    if (typeof name !== 'string') return;
    for (const tracker of getAffectedTrackers(owner))
      recordFingerprint(context, tracker, READ_PREFIX.variable + name, `the variable $${name}`);
  };
  const byName = getVariablesByName(variableValues);
  const coerced = observeReads(byName, recordVariableRead);
  const view: object =
    byName === (variableValues as object)
      ? coerced
      : { sources: observeReads(variableValues.sources as object, () => recordVariableRead()), coerced };
  return {
    operation: observeReads(operation, () => recordVariableRead(OPERATION_TEXT)),
    variableValues: view as VariableValues,
  };
}

/** Calls `onRead` with the name of each property that is read, and with no name when the properties are listed. */
export function observeReads<T extends object>(
  object: T,
  onRead: (name?: ContextKey) => void,
  overrides?: ProxyHandler<T>,
): T {
  const report = (name?: ContextKey): T => (onRead(name), object);
  return new Proxy(object, {
    get: (_, name) => Reflect.get(report(name), name),
    has: (_, name) => Reflect.has(report(name), name),
    getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(report(name), name),
    ownKeys: () => Reflect.ownKeys(report()),
    ...overrides,
  });
}

/** The trackers that must record what the running code does with one of `owner`'s views. */
function getAffectedTrackers(owner: DependencyTracker): [DependencyTracker, ...DependencyTracker[]] {
  const current = getTrackingContext();
  if (!(current instanceof DependencyTracker)) return [owner];
  return current.isWithin(owner) ? [current] : [current, owner];
}

function formatKey(key: ContextKey): string {
  return typeof key === 'string' ? `context.${key}` : `context[${key.toString()}]`;
}
