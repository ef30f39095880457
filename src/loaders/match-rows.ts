import { isDeepStrictEqual } from 'node:util';
import { formatId, normalizeId } from '../cache/invalidation/tags.ts';
import { LarderError, toError } from '../utils/errors.ts';
import { isObject, type Fields } from '../utils/objects.ts';
import { isPromise } from '../utils/promises.ts';

/** The result of `load` for one key. */
export type Match = Fields | null | Fields[] | Error;

interface Matcher {
  readonly name: string;
  readonly many: boolean;
  readonly keyLength: number;
  readonly keyName: string;
  getRowKey(row: Fields): unknown;
}

const MATCHING_HINT =
  'Check its query and `by`, or return one result for each key, in the order of the keys.';

/** Maximum number of `load` calls for one batch: enough to isolate one ambiguous key among 30,000 by bisection. */
export const MAX_CALLS = 32;

/**
 * Calls `load`, and matches its rows to `keys`. One call is almost always enough.
 *
 * A database may return the row of "Søren" for "Soren", and only it knows its collation. Keys for which a reply is
 * ambiguous are therefore loaded again, bisected if necessary: the reply for a single key belongs to that key.
 */
export async function loadMatches(
  matcher: Matcher,
  keys: readonly unknown[],
  load: (keys: unknown[]) => unknown,
): Promise<Match[]> {
  let callCount = 0;

  async function callLoad(batch: readonly unknown[]): Promise<unknown[]> {
    if (++callCount > MAX_CALLS) {
      const problem = `returned rows that ${MAX_CALLS} calls could not match to their keys. ${MATCHING_HINT}`;
      throw createRowsError(matcher, problem);
    }
    const reply = await load([...batch]);
    if (!isArrayLike(reply))
      throw createRowsError(matcher, 'did not return an array. Return a list of rows.');
    const items = Array.from(reply);
    if (!items.some(isPromise)) return items;
    return Promise.all(items.map((item) => Promise.resolve(item).catch(toError)));
  }

  /**
   * One row per key may be a query's unordered rows, or results aligned with the keys. Only aligned results repeat
   * at the same indexes in a second call, with the first row again at the end for a repeated key.
   */
  async function confirmAlignment(batch: readonly unknown[], rows: readonly unknown[]): Promise<boolean> {
    const getRowKeys = (items: unknown[]): unknown[] => items.map((row) => serializeRowKey(matcher, row));
    const expected = getRowKeys([...rows, rows[0]]);
    return isDeepStrictEqual(getRowKeys(await callLoad([...batch, batch[0]]).catch(() => [])), expected);
  }

  async function loadBatch(batch: readonly unknown[]): Promise<Match[]> {
    try {
      const reply = await callLoad(batch);
      const matches = matchReply(matcher, batch, reply);
      if (!matches.includes(undefined)) return matches as Match[];

      const ambiguous = [...batch.keys()].filter((i) => matches[i] === undefined);
      const pick = (items: readonly unknown[], indexes: number[]): unknown[] => indexes.map((i) => items[i]);
      const mayBeAligned = !matcher.many && ambiguous.length > 1 && isPossiblyAligned(matcher, batch, reply);
      if (mayBeAligned && (await confirmAlignment(pick(batch, ambiguous), pick(reply, ambiguous)))) {
        return matches.map((each, i) => (each === undefined ? (reply[i] as Fields) : each));
      }
      const parts = ambiguous.length < batch.length ? [ambiguous] : bisectKeys(batch);
      const reloaded = (await Promise.all(parts.map((indexes) => loadBatch(pick(batch, indexes))))).flat();
      parts.flat().forEach((index, i) => (matches[index] = reloaded[i]));
      return matches as Match[];
    } catch (thrown) {
      const error = toError(thrown);
      return batch.map(() => error);
    }
  }

  return loadBatch(keys);
}

/** Splits the indexes of `keys` into two halves that separate keys with the same normalized form. */
function bisectKeys(keys: readonly unknown[]): number[][] {
  const texts = keys.map((key) => normalizeKey(key)!);
  const compareKeys = (a: number, b: number): number => +(texts[a]! > texts[b]!) - +(texts[a]! < texts[b]!);
  const sorted = [...keys.keys()].sort(compareKeys);
  return [0, 1].map((half) => sorted.filter((_, i) => i % 2 === half));
}

/** Uses DataLoader's criterion, so that a row with a `length` column is not mistaken for an array. */
function isArrayLike(value: unknown): value is ArrayLike<unknown> {
  if (Array.isArray(value)) return true;
  return isObject(value) && typeof value.length === 'number' && Object.hasOwn(value, value.length - 1);
}

/** Matches one reply of `load` to `keys`. An element is undefined where the reply is ambiguous for that key. */
function matchReply(matcher: Matcher, keys: readonly unknown[], reply: unknown[]): (Match | undefined)[] {
  const isList = (item: unknown): boolean => matcher.many && Array.isArray(item);
  // A query returns no nulls, errors or nested arrays. A function that returns one result per key does.
  const isPlaceholder = (item: unknown): boolean => item == null || item instanceof Error;
  const isAligned = matcher.many
    ? reply.every((item) => isList(item) || isPlaceholder(item))
    : reply.some(isPlaceholder);
  if (isAligned && isPossiblyAligned(matcher, keys, reply))
    return reply.map((item) => matchAlignedItem(matcher, item));

  const error = reply.find((item) => item instanceof Error);
  if (error) throw error;
  if (reply.some(isList)) {
    const problem = 'returned lists that are not aligned with the keys. Return one flat list of rows.';
    throw createRowsError(matcher, problem);
  }
  return matchByKey(matcher, keys, reply);
}

/** Whether `reply` has one item per key, and no key's row appears only at the index of another key. */
function isPossiblyAligned(matcher: Matcher, keys: readonly unknown[], reply: readonly unknown[]): boolean {
  if (reply.length !== keys.length) return false;
  const rowKeys = reply.map((item) => [item].flat().map((row) => serializeRowKey(matcher, row)));
  const texts = keys.map(serializeKey);
  const unmatched = new Set(texts);
  texts.forEach((text, i) => rowKeys[i]!.includes(text) && unmatched.delete(text));
  return !rowKeys.some((rows) => rows.some((text) => unmatched.has(text)));
}

/** Rows in a list need not contain their group's key: they may come from a join table, or belong to several groups. */
function matchAlignedItem(matcher: Matcher, item: unknown): Match {
  if (item instanceof Error) return item;
  if (matcher.many) return [...((item ?? []) as Fields[])];
  if (item == null) return null;
  return hasKey(matcher, item) ? item : createMissingKeyError(matcher);
}

/**
 * Matches unordered rows. A database may return row 7 for `"007"`, so rows and keys are compared in normalized form.
 * The reply is ambiguous if two keys normalize identically, or if a row matches no key and so may belong to any.
 */
function matchByKey(matcher: Matcher, keys: readonly unknown[], reply: unknown[]): (Match | undefined)[] {
  const { many } = matcher;
  const rows = reply.filter((item) => item != null);
  if (rows.length === 0) return keys.map(() => (many ? [] : null));
  if (!rows.every((row) => hasKey(matcher, row))) throw createMissingKeyError(matcher);

  // The common reply of a DataLoader's batch function, and of many queries.
  const isAtKeyIndex = (row: Fields, i: number): boolean =>
    serializeRowKey(matcher, row) === serializeKey(keys[i]);
  if (!many && rows.length === keys.length && rows.every(isAtKeyIndex)) return rows;

  const keyGroups = Map.groupBy(keys, normalizeKey);
  const rowGroups = Map.groupBy(rows, (row) => normalizeKey(matcher.getRowKey(row)));
  const hasUnmatchedRows = [...rowGroups.keys()].some((normalized) => !keyGroups.has(normalized));
  if (keys.length === 1) {
    if (!many) return [rows.length > 1 ? createDuplicateRowError(matcher) : rows[0]];
    if (!hasUnmatchedRows) return [rows];
    return [createRowsError(matcher, `returned a row that matches none of the keys. ${MATCHING_HINT}`)];
  }

  // With one row per key, a repeated row may be the result for any other key.
  const hasRepeats = !many && rows.length === keys.length && rowGroups.size < rows.length;
  let exact: RowsByKey | undefined;
  return keys.map((key) => {
    const normalized = normalizeKey(key);
    const found = rowGroups.get(normalized) ?? [];
    if (hasUnmatchedRows || hasRepeats || (found.length > 0 && keyGroups.get(normalized)!.length > 1)) {
      return many ? undefined : (exact ??= findExactMatches(matcher, keys, rows)).get(serializeKey(key));
    }
    if (many) return found;
    return found.length > 1 ? createDuplicateRowError(matcher) : (found[0] ?? null);
  });
}

type RowsByKey = Map<string | undefined, Fields>;

/** Returns the rows that have an exact one-to-one match with a key. They match that key under any collation. */
function findExactMatches(matcher: Matcher, keys: readonly unknown[], rows: Fields[]): RowsByKey {
  const keysByText = Map.groupBy(keys, serializeKey);
  const exact: RowsByKey = new Map();
  for (const [text, found] of Map.groupBy(rows, (row) => serializeRowKey(matcher, row))) {
    if (found.length === 1 && keysByText.get(text)?.length === 1) exact.set(text, found[0]!);
  }
  return exact;
}

function hasKey(matcher: Matcher, item: unknown): item is Fields {
  if (!isObject(item)) return false;
  const key = matcher.getRowKey(item);
  return matcher.keyLength === 1 ? key != null : [key].flat().every((part) => part != null);
}

/** Returns the serialized key of `row`, without normalization, if it has one. */
function serializeRowKey(matcher: Matcher, row: unknown): string | undefined {
  return isObject(row) && !(row instanceof Error) ? serializeKey(matcher.getRowKey(row)) : undefined;
}

function serializeKey(key: unknown): string | undefined {
  return Array.isArray(key) ? JSON.stringify(key.map(formatId)) : formatId(key);
}

/** Returns undefined for an invalid key. Unlike a tag, the result is not truncated, so long keys stay distinct. */
export function normalizeKey(key: unknown): string | undefined {
  const parts = Array.isArray(key) ? key.map(formatId) : undefined;
  const text = parts ? (parts.includes(undefined) ? undefined : parts.join(':')) : formatId(key);
  return text === undefined ? undefined : normalizeId(text, Infinity);
}

function createMissingKeyError(matcher: Matcher): LarderError {
  const fix = 'Select that, or name another in `by` or `idFields`.';
  return createRowsError(matcher, `returned a row without its key, ${matcher.keyName}. ${fix}`);
}

function createDuplicateRowError(matcher: Matcher): LarderError {
  return createRowsError(matcher, 'returned two rows for one key. Use many(), or a unique column.');
}

function createRowsError({ name }: Matcher, problem: string): LarderError {
  return new LarderError('LARDER_BAD_ROWS', `The load function of loader "${name}" ${problem}`);
}
