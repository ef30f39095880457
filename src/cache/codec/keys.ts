import { hash } from 'node:crypto';
import { isObject } from '../../utils/objects.ts';
import { formatId } from '../invalidation/tags.ts';

/** Builds every cache key. The store adds the namespace. */
export class KeyBuilder {
  readonly #prefix: string;

  constructor(version: string, partition: string | undefined) {
    this.#prefix = partition === undefined ? `${version}:` : `${version}/${encodeSegment(partition)}:`;
  }

  /** Returns a function from a serialized id to its row's key. With `type`, the key is specific to ids of that type. */
  createRowKeyBuilder(loader: string, type?: string): (id: string) => string {
    const prefix = `${this.#prefix}row:${encodeSegment(loader)}:`;
    const suffix = type === undefined ? '' : `+${encodeSegment(type)}`;
    // `join` returns a flat string, which is a faster Map key than the rope that `+` returns.
    return (id) => [prefix, encodeSegment(id), suffix].join('');
  }

  /** `inputs` is a hash of the field's inputs. `variantKey` identifies the variant, and is empty for a public entry. */
  getFieldKey(kind: 'value' | 'rendered', coordinate: string, inputs: string, variantKey: string): string {
    return `${this.#prefix}${kind}:${coordinate}:${inputs}${variantKey && `.${encodeSegment(variantKey)}`}`;
  }

  /** `inputs` is a hash of the SQL, its values and its session. */
  getStatementKey(table: string, inputs: string): string {
    return `${this.#prefix}statement:${encodeSegment(table)}:${inputs}`;
  }

  getRememberedKey(key: string, tags: readonly string[]): string {
    return `${this.#prefix}remembered:${computeHash(serializeCanonical([key, ...tags.toSorted()]))}`;
  }
}

/** Lock keys have no version: old and new instances must exclude each other. */
export function getLockKey(name: string): string {
  return `lock:${encodeSegment(name)}`;
}

/** Returns the key of the lock for refreshing one particular write of an entry. */
export function getRefreshKey(key: string, writeId: string): string {
  return `${key}~${computeHash(writeId)}`;
}

/** Returns 132 bits of SHA-256. `text` must be well-formed UTF-16, as the result of `serializeCanonical` is. */
export function computeHash(text: string): string {
  return hash('sha256', text, 'base64url').slice(0, 22);
}

/** Returns a string that is equal for two encoded values exactly when they are, including property order. */
export function serializeCanonical(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'bigint') return `${value}n`;
  if (!isObject(value)) return Object.is(value, -0) ? '-0' : String(value);
  if (Array.isArray(value)) return `[${value.map(serializeCanonical).join()}]`;
  if (value instanceof Date) return `@${value.getTime()}`;
  if (value instanceof Buffer) return `<${value.toString('base64')}>`;
  let text = '{';
  for (const key in value) text += `${JSON.stringify(key)}:${serializeCanonical(value[key])},`;
  return `${text}}`;
}

/** Like `formatId`, for a value that user code computes from, and that no database compares: -0 is not 0. */
export function formatKeyValue(value: unknown): string | undefined {
  return Object.is(value, -0) ? '-0' : formatId(value);
}

/** Plain text stays readable. Other text is hashed, so that it cannot contain a separator or a hash tag. */
function encodeSegment(text: string): string {
  return /^[\w.@-]{1,64}$/.test(text) ? text : `#${computeHash(serializeCanonical(text))}`;
}
