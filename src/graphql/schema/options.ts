import type { Freshness } from '../../cache/codec/entry.ts';
import type { Id } from '../../cache/invalidation/tags.ts';
import { createConfigError } from '../../utils/errors.ts';
import { isRecord } from '../../utils/objects.ts';
import {
  formatValue,
  validateFunction,
  validateInteger,
  validateOptionNames,
} from '../../utils/validation.ts';

/** What `@cacheControl` and `@cacheTag` say, for a schema that cannot be edited. Times are in seconds. */
export interface Policy extends Partial<Freshness> {
  readonly scope?: 'PUBLIC' | 'PRIVATE';
  readonly vary?: readonly string[];
  readonly maxAge?: number;
  readonly inheritMaxAge?: boolean;
  readonly tags?: readonly string[];
}

export interface SchemaOptions<Context = never> {
  /** The property of the context that receives the larder's loaders. The default is `loaders`. */
  readonly contextKey?: string;
  /** Identifies the user. PRIVATE fields are cached for each session, and are not cached without one. */
  readonly session?: (context: Context) => Id | null | undefined;
  /** The tenant. Nothing is shared between partitions. */
  readonly partition?: (context: Context) => Id | null | undefined;
  /** Each value of these functions has its own entries: in the fields whose hint names the function, or else in all. */
  readonly vary?: Readonly<Record<string, (context: Context) => Id | boolean | null | undefined>>;
  /** Objects in the context that are the same for every request, such as a database pool. */
  readonly services?: readonly unknown[];
  /** Properties of the context that differ between requests but change no result, such as a logger. */
  readonly ignore?: readonly (string | symbol)[];
  /** The ttl, in seconds, of every root field and every field with a resolver, unless a hint sets one. */
  readonly defaultTtl?: number;
  /** Hints by `Type` or `Type.field`. They replace the schema's directives. */
  readonly policies?: Readonly<Record<string, Policy>>;
  /** `@invalidates` by `Type.field`, or for the whole mutation type. */
  readonly invalidations?: Readonly<Record<string, readonly string[]>>;
  /** False for a request that must neither read nor fill the cache. Its mutations still invalidate. */
  readonly enabled?: (context: Context) => boolean;
  /** Adds `extensions.larder`, with each field's cache outcome and the reason for it. */
  readonly explain?: boolean | ((context: Context) => boolean);
}

/** The partition counts as one more `vary` function, so that resolvers may read the tenant. */
export const PARTITION = '(partition)';

export function getContextKey({ contextKey = 'loaders' }: SchemaOptions): string {
  return contextKey;
}

const FUNCTION_OPTIONS = ['session', 'partition', 'enabled'] as const;
const ARRAY_OPTIONS = ['services', 'ignore'] as const;
const RECORD_OPTIONS = ['vary', 'policies', 'invalidations'] as const;
const NAMES = [
  ...FUNCTION_OPTIONS,
  ...ARRAY_OPTIONS,
  ...RECORD_OPTIONS,
  'contextKey',
  'defaultTtl',
  'explain',
];

/** `caller` is the function that received `options`, and `ownNames` are the options that only it accepts. */
export function validateSchemaOptions(
  options: SchemaOptions,
  ownNames: string[],
  caller = 'useLarder',
): void {
  const reject = (name: string, expected: string, value: unknown): never => {
    throw createConfigError(caller, `options.${name} must be ${expected}; received ${formatValue(value)}.`);
  };

  validateOptionNames(caller, options, [...NAMES, ...ownNames]);
  const key = getContextKey(options);
  if (typeof key !== 'string' || key === '' || key === 'then' || key in {}) {
    reject('contextKey', 'a property name that the context does not use, such as "cached"', key);
  }
  if (options.defaultTtl !== undefined) validateInteger('defaultTtl', options.defaultTtl, 'seconds');
  for (const name of FUNCTION_OPTIONS) if (options[name] !== undefined) validateFunction(name, options[name]);
  for (const name of ARRAY_OPTIONS)
    if (!Array.isArray(options[name] ?? [])) reject(name, 'an array', options[name]);
  for (const name of RECORD_OPTIONS)
    if (!isRecord(options[name] ?? {})) reject(name, 'an object', options[name]);
  for (const [coordinate, policy] of Object.entries(options.policies ?? {})) {
    if (!isRecord(policy)) reject(`policies["${coordinate}"]`, 'an object, such as { ttl: 60 }', policy);
  }
  for (const [name, value] of Object.entries(options.vary ?? {})) validateFunction(`vary.${name}`, value);
  if (typeof (options.explain ?? false) !== 'boolean') validateFunction('explain', options.explain);
  for (const [index, service] of (options.services ?? []).entries()) {
    // An `undefined` here would make every missing property, an absent viewer included, a shared service.
    if (Object(service) === service) continue;
    reject(`services[${index}]`, 'an object (property names go in options.ignore)', service);
  }
  for (const [index, name] of (options.ignore ?? []).entries()) {
    if (typeof name === 'string' || typeof name === 'symbol') continue;
    reject(`ignore[${index}]`, 'a property name (objects go in options.services)', name);
  }
}
