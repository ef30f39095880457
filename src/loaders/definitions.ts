import type DataLoader from 'dataloader';
import type { Freshness } from '../cache/codec/entry.ts';
import type { Id } from '../cache/invalidation/tags.ts';
import { createConfigError } from '../utils/errors.ts';
import { isObject } from '../utils/objects.ts';
import type { Awaitable } from '../utils/promises.ts';
import {
  createValueError,
  formatType,
  formatValue,
  validateFunction,
  validateInteger,
  validateOptionNames,
} from '../utils/validation.ts';

/** A column, or the columns of a composite key. Such a key is an array of values in the same order. */
export type Columns = string | readonly string[];

type LoadReply<Item> = ArrayLike<Awaitable<Item | null | undefined | Error>>;

/** If `load` does not annotate its keys, they may be passed to any function, and the loader accepts any id. */
// oxlint-disable-next-line typescript/no-explicit-any -- no other type is assignable to every array
type UnannotatedKey = any;
type InferredKey<Key> = 0 extends 1 & Key ? Id : Key;

interface LoaderOptions<Key, Item> extends Freshness {
  /** The type of entity that the rows are. A change to one invalidates it here. */
  readonly type: string;
  /** Further dependencies of the rows, such as the type of a joined table. */
  readonly tags?: readonly string[];
  /** Returns the rows for these keys, in any order. A DataLoader batch function works as it is. */
  readonly load: (keys: Key[], partition: string | undefined) => Awaitable<LoadReply<Item>>;
}

export interface OneOptions<Key, Row, Input> extends LoaderOptions<Key, Row> {
  /** A unique column. If omitted, rows are loaded by id. */
  readonly by?: Columns;
  /** Writes to the origin, and returns the row as `load` would now. */
  readonly save?: (input: Input, partition: string | undefined) => Awaitable<Row>;
}

export interface ManyOptions<Key, Row> extends LoaderOptions<Key, Row | readonly Row[]> {
  /** The column that groups the rows. */
  readonly by: Columns;
}

declare const loader: unique symbol;

export interface Definition<Loader = unknown> extends OneOptions<unknown, unknown, unknown> {
  readonly many: boolean;
  /** Type-level only: the type of `ctx.loaders[name]` for this definition. */
  readonly [loader]?: Loader;
}

export type Definitions = Readonly<Record<string, Definition>>;

export type Loaders<D extends Definitions> = {
  readonly [Name in keyof D]: D[Name] extends Definition<infer Loader> ? Loader : never;
};

export interface SavingLoader<Key, Row, Input> extends DataLoader<Key, Row | null> {
  /** Writes the origin, logs the change, and leaves the new row cached. */
  save(input: Input): Promise<Row>;
}

/** Defines a loader that answers each key with a row or null. */
export function one<Row extends object, Key = UnannotatedKey, Input = never>(
  options: OneOptions<Key, Row, Input>,
): Definition<
  [Input] extends [never]
    ? DataLoader<InferredKey<Key>, Exclude<Row, Error> | null>
    : SavingLoader<InferredKey<Key>, Exclude<Row, Error>, Input>
> {
  return { ...(options as OneOptions<unknown, unknown, unknown>), many: false };
}

/** Defines a loader that answers each key with the list of rows in that group. */
export function many<Row extends object, Key = UnannotatedKey>(
  options: ManyOptions<Key, Row>,
): Definition<DataLoader<InferredKey<Key>, Exclude<Row, Error | readonly unknown[]>[]>> {
  return { ...(options as ManyOptions<unknown, unknown>), many: true };
}

export const FRESHNESS_OPTIONS = ['ttl', 'staleWhileRevalidate', 'staleIfError'] as const;

export function validateFreshness(location: string, freshness: Freshness): void {
  for (const name of FRESHNESS_OPTIONS) {
    const value = freshness[name];
    if (name === 'ttl' || value !== undefined) validateInteger(`${location}, ${name}`, value, 'seconds');
  }
}

export function validateTags(location: string, tags: unknown): void {
  const expected = '`tags` must be an array of non-empty strings, such as ["Product:7"]';
  if (!Array.isArray(tags)) throw createConfigError(location, `${expected}; received ${formatType(tags)}.`);
  const index = tags.findIndex((tag) => typeof tag !== 'string' || tag.trim() === '');
  if (index >= 0)
    throw createConfigError(location, `${expected}; received ${formatValue(tags[index])} at index ${index}.`);
}

export function validateColumns(location: string, columns: unknown): void {
  const names: unknown[] = [columns].flat();
  if (names.length === 0 || !names.every((name) => typeof name === 'string' && name !== '')) {
    throw createValueError(location, 'a column name, or an array of them for a composite key', columns);
  }
}

export function validateDefinition(name: string, definition: Definition): void {
  const location = `loader "${name}"`;
  if (!isObject(definition) || typeof definition.many !== 'boolean') {
    throw createValueError(location, 'the result of one({ … }) or many({ … })', definition);
  }
  const { many: isMany, ...options } = definition;
  const names = ['type', ...FRESHNESS_OPTIONS, 'load', 'by', 'tags'];
  validateOptionNames(location, options, isMany ? names : [...names, 'save']);
  if (typeof options.type !== 'string' || !/^\w+$/.test(options.type)) {
    const expected = '`type` must be the type name of its rows, such as "Product"';
    throw createConfigError(location, `${expected}; received ${formatValue(options.type)}.`);
  }
  validateFreshness(location, options);
  validateFunction(`${location}, load`, options.load);
  if (options.save !== undefined) validateFunction(`${location}, save`, options.save);
  if (isMany || options.by !== undefined) validateColumns(`${location}, by`, options.by);
  if (options.tags !== undefined) validateTags(location, options.tags);
}
