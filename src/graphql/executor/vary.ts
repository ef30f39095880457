import { formatKeyValue } from '../../cache/codec/keys.ts';
import { createConfigError } from '../../utils/errors.ts';

/**
 * The value of one `vary` function for one request, and the property paths by which it was read from the context.
 *
 * A resolver may read the same value by the same path. `role: (context) => context.viewer.role` thus allows
 * `context.viewer.role`, while `context.viewer.id` remains request-specific.
 */
export interface Variant {
  /** The value, and each path with the type that it led to, since a resolver can observe both. */
  readonly key: string;
  readonly propertyPaths: ReadonlySet<string>;
}

export interface PathObserver {
  /** Called for each access along a path. Returns whether to observe further accesses to `value`. */
  onAccess(propertyPath: string, value: unknown): boolean;
  onProxyCreated?(proxy: object, propertyPath: string): void;
  onProxyUsed?(proxy: object): void;
}

export function computeVariant(
  name: string,
  getValue: (context: object) => unknown,
  context: object,
): Variant {
  const accesses = new Map<string, unknown>();
  const value = getValue(context);
  const text = value == null ? undefined : formatKeyValue(value);
  if (value != null && text === undefined) {
    throw createConfigError(
      `vary.${name}`,
      `it must return a string, a number, a boolean or null, and no promise; received ${typeof value}.`,
    );
  }
  try {
    getValue(
      observePaths(context, '', { onAccess: (path, found) => Boolean(accesses.set(path, found)) }) as object,
    );
  } catch {
    // It needs the real objects. Its value still separates entries, but it allows no reads.
    accesses.clear();
  }
  const allowed = [...accesses].filter(
    ([, found]) => found == null || found === value || Object(found) === found,
  );
  return {
    key: JSON.stringify([
      name,
      text,
      ...allowed.map(([path, found]) => `${path} ${found === null ? 'null' : typeof found}`),
    ]),
    propertyPaths: new Set(allowed.map(([path]) => path)),
  };
}

export function appendToPath(propertyPath: string, key: string | symbol): string {
  return `${propertyPath}.${String(key)}`;
}

/** Returns a proxy of `value` that reports each property access and call to `observer`. */
export function observePaths(
  value: unknown,
  path: string,
  observer: PathObserver,
  receiver?: unknown,
): unknown {
  if (!observer.onAccess(path, value))
    return typeof value === 'function' && receiver ? bindMethod(receiver, value, path) : value;
  if (Object(value) !== value) return value;
  const getTarget = (): Record<string | symbol, unknown> => (observer.onProxyUsed?.(proxy), value as never);
  // An operation that no path describes, such as listing the keys, counts as an access to an unknown property.
  const getWholeTarget = (): object => (observer.onAccess(`${path}.*`, NaN), getTarget());
  // The proxy's own target is a dummy, since a proxy may not alter what a frozen target holds.
  const proxy: object = new Proxy(typeof value === 'function' ? () => {} : Array.isArray(value) ? [] : {}, {
    get: (_, key) => observePaths(getTarget()[key], appendToPath(path, key), observer, value),
    apply(_, __, args: unknown[]) {
      const result: unknown = Reflect.apply(getTarget() as never, receiver, args);
      if (args.every((arg) => typeof arg === 'string'))
        return observePaths(result, `${path}(${args.join('\0')})`, observer);
      getWholeTarget();
      return result;
    },
    set: (_, key, item) => Reflect.set(getWholeTarget(), key, item),
    defineProperty: (_, key, descriptor) => Reflect.defineProperty(getWholeTarget(), key, descriptor),
    deleteProperty: (_, key) => Reflect.deleteProperty(getWholeTarget(), key),
    has: (_, key) => key in getWholeTarget(),
    ownKeys: () => Reflect.ownKeys(getWholeTarget()),
    getPrototypeOf: () => Reflect.getPrototypeOf(getWholeTarget()),
    getOwnPropertyDescriptor(dummy, key) {
      const descriptor = Reflect.getOwnPropertyDescriptor(getWholeTarget(), key);
      if (Array.isArray(dummy) && key === 'length') return { ...descriptor, writable: true };
      return descriptor && { ...descriptor, configurable: true };
    },
  });
  observer.onProxyCreated?.(proxy, path);
  return proxy;
}

/** A method of a Map, or of a class with private fields, throws if its `this` is a proxy. */
function bindMethod(receiver: unknown, method: object, path: string): unknown {
  if (path.endsWith('.constructor')) return method;
  return new Proxy(method as () => unknown, {
    apply: (target, _, args): unknown => Reflect.apply(target, receiver, args),
  });
}
