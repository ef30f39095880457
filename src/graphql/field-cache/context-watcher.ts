import { taintCurrentExecution } from '../../tracking/promise-taint-tracking.ts';
import { DependencyTracker } from '../../tracking/run-tracked.ts';
import { getTrackingContext } from '../../tracking/tracking-context.ts';
import type { ExecutionContext } from '../executor/execution-context.ts';
import { INTERCEPTOR } from '../schema/resolvers.ts';
import { recordContextRead } from './context-view.ts';
import { createLoggerView } from './logger-view.ts';

/** The operation that each watched object now belongs to. Over a WebSocket, one object may serve several in turn. */
const operations = new WeakMap<object, { context: ExecutionContext; keyCount: number }>();

const reportingGetters = new WeakSet<object>();

/**
 * Live code has the real context. A function that it passes to `remember`, or a batch that it shares with tracked code,
 * may read the viewer from it. So when either is possible, the context's properties become accessors that report each
 * read. They behave as before, and the object keeps its identity.
 */
export function watchContextValue(context: ExecutionContext): void {
  const { contextValue } = context;
  const keys = Reflect.ownKeys(contextValue);
  const watched = operations.get(contextValue);
  if (watched?.context === context && watched.keyCount === keys.length) return;
  if (!watched) watchPrototype(contextValue);
  operations.set(contextValue, { context, keyCount: keys.length });
  for (const key of keys) watchProperty(contextValue, key);
}

function watchProperty(contextValue: object, key: string | symbol): void {
  const property: Record<string, unknown> = { ...Object.getOwnPropertyDescriptor(contextValue, key) };
  const getter = property.get as (() => unknown) | undefined;
  if (!property.configurable || (getter && reportingGetters.has(getter))) return;
  const get = (): unknown =>
    reportRead(contextValue, key, getter ? getter.call(contextValue) : property.value);
  const set = (value: unknown): void => void (property.value = value);
  reportingGetters.add(get);
  Object.defineProperty(contextValue, key, property.writable ? { get, set } : { get });
}

/** For inherited properties, and for absent ones, as the viewer is for a guest. */
function watchPrototype(contextValue: object): void {
  const inherited = Object.create(Object.getPrototypeOf(contextValue) as object | null) as object;
  const get = (target: object, key: string | symbol, receiver: unknown): unknown =>
    reportRead(contextValue, key, Reflect.get(target, key, receiver));
  Reflect.setPrototypeOf(contextValue, new Proxy(inherited, { get }));
}

/** Returns what the reader receives. */
function reportRead(contextValue: object, key: string | symbol, value: unknown): unknown {
  const tracker = getTrackingContext();
  const { context } = operations.get(contextValue)!;
  const { contextKey, options } = context.server;
  if (key === contextKey || key === INTERCEPTOR) return value;
  if (!(tracker instanceof DependencyTracker)) {
    const isShared = key === 'then' || options.services?.includes(value) || options.ignore?.includes(key);
    const isLogger = value !== undefined && value === context.serverLogger;
    if (!isShared && !isLogger && context.mayBeInSharedBatch) taintCurrentExecution();
    return value;
  }
  const recordRead = (): void => recordContextRead(context, tracker, key, value);
  if (value !== undefined && value === context.serverLogger) return createLoggerView(value, recordRead);
  recordRead();
  return value;
}
