export type Fields = Record<string, unknown>;

export function isObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null;
}

export function isRecord(value: unknown): value is Fields {
  return isObject(value) && !Array.isArray(value);
}

/** Returns an own property's value, or undefined for a getter, which may start a query that nothing awaits. */
export function getOwnDataProperty(object: object, name: string): unknown {
  return Object.getOwnPropertyDescriptor(object, name)?.value;
}

export function isPlainObject(value: unknown): value is Fields {
  return isObject(value) && (Object.getPrototypeOf(value) ?? Object.prototype) === Object.prototype;
}
