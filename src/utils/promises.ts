import { isProxy } from 'node:util/types';
import { isObject, isPlainObject } from './objects.ts';

/** A hit stays synchronous from end to end, so most of the library returns this. */
export type MaybePromise<T> = T | Promise<T>;

/** The return type of user callbacks. A query builder is a thenable but not a promise. */
export type Awaitable<T> = T | PromiseLike<T>;

export function isPromise<T>(value: T | PromiseLike<T>): value is Promise<T> {
  return typeof (value as PromiseLike<T> | null | undefined)?.then === 'function';
}

export function andThen<T, U>(value: MaybePromise<T>, next: (value: T) => MaybePromise<U>): MaybePromise<U> {
  return isPromise(value) ? value.then(next) : next(value);
}

export function awaitAll<T>(values: MaybePromise<T>[]): MaybePromise<T[]> {
  return values.some(isPromise) ? Promise.all(values) : (values as T[]);
}

/** Resolves to whether `work` settled within `timeoutMs`. */
export function settlesWithin(work: Promise<unknown>, timeoutMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, timeoutMs, false);
    const onSettled = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    work.then(onSettled, onSettled);
  });
}

/** Keeps `work` in `pending` until it settles, and marks its rejection as handled. */
export function trackPending<T>(pending: Set<Promise<unknown>>, work: Promise<T>): Promise<T> {
  const onSettled = (): void => void pending.delete(work);
  pending.add(work);
  work.then(onSettled, onSettled);
  return work;
}

/** Marks the promises nested in `value` as handled, for a value whose promises are awaited in a later turn. */
export function markRejectionsHandled(value: unknown): void {
  const visited = new Set([value]);
  for (const current of visited) {
    if (current instanceof Promise) current.catch(noop);
    else if (Array.isArray(current)) for (const item of current) visited.add(item);
    else if (isObject(current) && !ArrayBuffer.isView(current) && !isProxy(current)) {
      for (const { value: item } of Object.values(Object.getOwnPropertyDescriptors(current))) {
        // Nested class instances are skipped: a connection, for example, may reference most of the heap.
        if (item instanceof Promise || Array.isArray(item) || isPlainObject(item)) visited.add(item);
      }
    }
  }
}

export function noop(): undefined {
  return undefined;
}
