// Makes a read of any other AsyncLocalStorage request-specific, since that is where many applications keep the viewer
// or the tenant. Node.js has no hook for such reads, so the prototype is patched. That happens on import, so that
// `storage.getStore.bind(storage)` in a module of the application binds the patched method.
import { AsyncLocalStorage } from 'node:async_hooks';
import { isObject } from '../utils/objects.ts';
import { getCachesWithTrackedRuns, taintCurrentExecution } from './promise-taint-tracking.ts';
import { frames } from './tracking-context.ts';

type Storage = AsyncLocalStorage<unknown>;

/** What one copy of this package does when an application's storage is used. */
interface StorageObserver {
  onRead(storage: Storage, value: unknown): void;
  /** The result is disposed when the application leaves the scope of `run` or `withScope`. */
  onEnter(storage: Storage, value: unknown): Disposable | undefined;
}

// Every copy of the package in a process shares these two symbols, whatever its version, so `StorageObserver` is a
// stable interface. The list is on the prototype because Jest gives each test file its own `globalThis`.
const OBSERVERS = Symbol.for('graphql-larder.storageObservers');
const OWN_OBSERVER = Symbol.for('graphql-larder.ownStorageObserver');

/** The references are weak, so that a copy which a hot reload or a test runner has discarded can be collected. */
type Observers = Set<WeakRef<StorageObserver>>;

/** The latest exempt value of each storage. A read that finds the storage empty is treated as a read of this value. */
const exemptValues = new WeakMap<Storage, unknown>();

/** A storage that tracked code has entered itself holds nothing from the request. Live code may put the viewer in one. */
function onEnter(storage: Storage, value: unknown): Disposable | undefined {
  if (isTracingStore(storage, value)) exemptValues.set(storage, value);
  const frame = frames.getStore();
  if (!frame?.context?.isTracked) return undefined;
  return frames.withScope({ ...frame, enteredStorages: [...(frame.enteredStorages ?? []), storage] });
}

function onRead(storage: Storage, storedValue: unknown): void {
  const { context, enteredStorages } = frames.getStore() ?? {};
  if (enteredStorages?.includes(storage)) return;
  // Code outside any resolver, such as a plugin, may lead a batch that tracked code is waiting for.
  const caches = context ? [context.requester.cache] : getCachesWithTrackedRuns();
  if (caches.length === 0) return;
  const value = storedValue === undefined ? exemptValues.get(storage) : storedValue;
  if (
    isTracingStore(storage, value) ||
    (value !== undefined && caches.every((cache) => cache.ignoreStore?.(value)))
  ) {
    exemptValues.set(storage, value);
  } else {
    context?.markUncacheable({ code: 'store' });
    taintCurrentExecution();
  }
}

/** Recognises the stores of dd-trace, OpenTelemetry and Sentry, which every instrumented client reads. */
function isTracingStore(storage: Storage, value: unknown): boolean {
  if (storage.constructor.name === 'DatadogStorage') return true;
  if (!isObject(value)) return false;
  return ('getValue' in value && 'setValue' in value && 'deleteValue' in value) || 'isolationScope' in value;
}

function patchPrototype(prototype: Storage): Observers {
  // oxlint-disable-next-line typescript/unbound-method -- each is called with its own storage below
  const { getStore, run, withScope } = prototype;
  const observers: Observers = new Set();
  /** True while `getStore` is called by Node.js or by an observer, neither of which is the application. */
  let isInternalRead = false;

  const runInternally = <T>(callback: () => T): T => {
    isInternalRead = true;
    try {
      return callback();
    } finally {
      isInternalRead = false;
    }
  };
  const notifyObservers = (notify: (observer: StorageObserver) => void): void =>
    runInternally(() => {
      for (const reference of observers) {
        const observer = reference.deref();
        if (observer) notify(observer);
        else observers.delete(reference);
      }
    });
  const enterStorage = (storage: Storage, value: unknown): DisposableStack => {
    const scopes = new DisposableStack();
    notifyObservers((observer) => scopes.use(observer.onEnter(storage, value)));
    return scopes;
  };

  prototype.getStore = function (this: Storage): unknown {
    const value = getStore.call(this);
    if (!isInternalRead && !(OWN_OBSERVER in this))
      notifyObservers((observer) => observer.onRead(this, value));
    return value;
  };
  prototype.run = function <R>(
    this: Storage,
    value: unknown,
    callback: (...args: never[]) => R,
    ...args: never[]
  ): R {
    if (isInternalRead || OWN_OBSERVER in this) return run.call(this, value, callback as never, ...args) as R;
    using _scopes = enterStorage(this, value);
    return runInternally(
      () => run.call(this, value, () => ((isInternalRead = false), callback(...args))) as R,
    );
  };
  prototype.withScope = function (this: Storage, value: unknown) {
    if (isInternalRead || OWN_OBSERVER in this) return withScope.call(this, value);
    const scopes = enterStorage(this, value);
    scopes.use(runInternally(() => withScope.call(this, value)));
    return scopes;
  };
  return observers;
}

const observer: StorageObserver = { onRead, onEnter };
const prototype = AsyncLocalStorage.prototype as Storage & { [OBSERVERS]?: Observers };
// The library's own storage keeps the methods as they were, which are faster.
// oxlint-disable-next-line typescript/unbound-method -- they stay methods of a storage
Object.assign(frames, { [OWN_OBSERVER]: observer, getStore: prototype.getStore, run: prototype.run });
if (!prototype[OBSERVERS]) Object.defineProperty(prototype, OBSERVERS, { value: patchPrototype(prototype) });
prototype[OBSERVERS]!.add(new WeakRef(observer));
