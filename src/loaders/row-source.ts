import { Entry, type EntryData } from '../cache/codec/entry.ts';
import { isTemporal } from '../cache/codec/temporal.ts';
import { EncodeFailure, type EncodedValue } from '../cache/codec/value-codec.ts';
import type { Dependent } from '../cache/invalidation/change-log.ts';
import {
  formatId,
  getEntityTag,
  getGroupTag,
  isPlainId,
  NON_PLAIN_ID,
  normalizeId,
  UNWATCHED_TAG,
  WILDCARD_TAG,
} from '../cache/invalidation/tags.ts';
import type { Tag } from '../cache/invalidation/tags.ts';
import type { ComputeResult } from '../cache/read-through/lookup-batch.ts';
import type { ReadThroughCache } from '../cache/read-through/read-through-cache.ts';
import { formatReason, type UncacheableReason } from '../cache/read-through/uncacheable.ts';
import type { LogPosition } from '../store/store.ts';
import { Dependencies, DependencyTracker, runTracked } from '../tracking/run-tracked.ts';
import type { Requester, TrackingContext } from '../tracking/tracking-context.ts';
import { LarderError, toError } from '../utils/errors.ts';
import { isObject, type Fields } from '../utils/objects.ts';
import { andThen, noop, type MaybePromise } from '../utils/promises.ts';
import { formatType } from '../utils/validation.ts';
import type { ConcurrencyLimiter } from './concurrency-limiter.ts';
import type { Definition } from './definitions.ts';
import { getColumnValues, type EntityRegistry } from './entities.ts';
import { loadMatches, type Match } from './match-rows.ts';

/** A loader's result for one key: an encoded value, or a value that cannot be encoded. */
export type LoadedRow = (EntryData<StoredRow> | UnencodedRow) & {
  /** Set if results derived from this row must not be cached. */
  readonly uncacheable?: { readonly reason: UncacheableReason | undefined };
};

/**
 * An encoded value or, if the origin had no row, the `getKeyType` of the requested key. A database that has no row
 * for "7", or for an ObjectId's string, may have one for 7, or for the ObjectId.
 */
type StoredRow = EncodedValue | string;

interface UnencodedRow extends Dependent {
  readonly unstored: unknown;
  readonly cost: number;
}

/** A key as the caller passed it, and its `serializeKey` result. */
export interface LoaderKey {
  readonly key: unknown;
  readonly text: string;
}

/** Observes the SQL that loads send to a watched database. */
export interface LoadWatcher {
  /** Returns a function to call after the load. */
  watch(tracker: TrackingContext, keys: readonly unknown[], keyName: string): () => GetSqlTags;
}

type GetSqlTags = (key: unknown) => readonly Tag[];

/** A loader's results for a batch of keys. */
type Rows = (LoadedRow | Error)[];

type RowResult = ComputeResult<StoredRow, LoadedRow | Error>;

/** What all the loaders of one larder share. */
type RowServices = Pick<RowSource, 'readThrough' | 'entities'> & { readonly limiter: ConcurrencyLimiter };

const NO_LOADERS: readonly string[] = [];

/** One loader's rows, for all requests. */
export class RowSource {
  readonly name: string;
  readonly many: boolean;
  /** The number of columns in a key, and their names for error messages. */
  readonly keyLength: number;
  readonly keyName: string;
  /** The columns that rows are looked up by, if not their id. */
  readonly by: readonly string[] | undefined;
  readonly type: string;
  /** Read at each call, since `Core.redefine` may replace it. */
  definition: Definition;
  watcher: LoadWatcher | undefined;
  readonly readThrough: ReadThroughCache;
  readonly entities: EntityRegistry;

  readonly #limiter: ConcurrencyLimiter;
  readonly #declaredTags: readonly Tag[];

  constructor(name: string, definition: Definition, { readThrough, entities, limiter }: RowServices) {
    this.name = name;
    this.many = definition.many;
    this.type = entities.getEntityName(definition.type);
    this.definition = definition;
    this.readThrough = readThrough;
    this.entities = entities;
    this.#limiter = limiter;
    this.by = definition.by === undefined ? undefined : [definition.by].flat();
    const columns = this.by ?? entities.idFields.get(this.type) ?? ['id'];
    this.keyLength = columns.length;
    this.keyName = columns.join(' and ');
    this.#declaredTags = (definition.tags ?? []).map((tag) => entities.parseTag(tag));
  }

  /** Whether `load` recently read request-specific data. It then runs for each caller, without a lock. */
  get isRequestSpecific(): boolean {
    return this.readThrough.cache.profiles.has(this, 'uncacheable');
  }

  getRowKey(row: Fields): unknown {
    return this.by ? getColumnValues(row, this.by) : this.entities.getRawId(this.type, row);
  }

  /** Returns a string that is equal for two keys exactly when they identify the same row or group. */
  serializeKey(key: unknown): string {
    const length = this.keyLength;
    if (length === 1) {
      const text = formatId(key);
      if (text !== undefined) return text;
    } else if (Array.isArray(key) && key.length === length) {
      const parts = key.map(formatId);
      if (!parts.includes(undefined)) return JSON.stringify(parts);
    }
    const expected = length === 1 ? 'a string, a number or a bigint' : `an array of ${length} values`;
    const message = `A key of loader "${this.name}" must be ${expected}; received ${formatType(key)}.`;
    throw new LarderError('LARDER_BAD_KEY', message);
  }

  read(keys: readonly LoaderKey[], requester: Requester): MaybePromise<Rows> {
    const getCacheKey = requester.session.keys.createRowKeyBuilder(this.name);
    const cacheKeys = keys.map(({ text }) => getCacheKey(text));
    const rows = this.#readEntries(keys, cacheKeys, requester);
    return andThen(rows, (found) => this.#rereadAbsentKeys(keys, found, requester));
  }

  /** If a key's cached absence was recorded for another key type, reads it again under a type-specific cache key. */
  #rereadAbsentKeys(keys: readonly LoaderKey[], rows: Rows, requester: Requester): MaybePromise<Rows> {
    if (!rows.some(isAbsentRow)) return rows;
    const isMistyped = (i: number): boolean =>
      isAbsentRow(rows[i]!) && rows[i].value !== getKeyType(keys[i]!.key);
    const indexes = [...keys.keys()].filter(isMistyped);
    if (indexes.length === 0) return rows;
    const retries = indexes.map((i) => keys[i]!);
    const cacheKeys = retries.map(({ key, text }) =>
      requester.session.keys.createRowKeyBuilder(this.name, getKeyType(key))(text),
    );
    return andThen(this.#readEntries(retries, cacheKeys, requester), (found) => {
      indexes.forEach((index, i) => (rows[index] = found[i]!));
      return rows;
    });
  }

  #readEntries(keys: readonly LoaderKey[], cacheKeys: string[], requester: Requester): MaybePromise<Rows> {
    const { cache, session, observeLookup, readsOrigin, loaderStack = NO_LOADERS } = requester;
    const isRecursive = loaderStack.length > 0 && this.#limiter.isRecursive(loaderStack, this.name);
    const isUncached = this.definition.ttl === 0 || this.isRequestSpecific || isRecursive;
    const answers = this.readThrough.getOrCompute(isUncached ? session.fork('off') : session, cacheKeys, {
      kind: 'row',
      name: this.name,
      compute: (indexes, computeSession) =>
        this.#load(
          indexes.map((index) => keys[index]!.key),
          { cache, session: computeSession, readsOrigin, loaderStack: [...loaderStack, this.name] },
          isRecursive,
        ),
      onLookup: observeLookup && ((_, lookup) => observeLookup(lookup)),
    });
    return andThen(answers, (all) => all.map((answer) => (answer instanceof Entry ? answer : answer.result)));
  }

  /** Converts the origin's `value` for `key`, read at `position` in `cost` milliseconds, to a row entry. */
  createRow(
    key: unknown,
    value: Exclude<Match, Error>,
    position: LogPosition,
    cost: number,
    requester: Requester,
    sqlTags?: readonly Tag[],
  ): LoadedRow {
    const { cache } = this.readThrough;
    const tags = this.#getRowTags(key, value, sqlTags);
    const isEmpty = value === null || (Array.isArray(value) && value.length === 0);
    const encoded = isEmpty ? getKeyType(key) : cache.codec.encodeValue(value);
    if (!(encoded instanceof EncodeFailure)) {
      return { value: encoded, tags, position, lifetime: cache.createLifetime(this.definition), cost };
    }
    this.#reportUncached(encoded.reason, requester);
    // Every resolver of the request shares this object, and any of them may have mutated it.
    return { unstored: value, tags, position, cost, uncacheable: { reason: { code: 'unencodableRow' } } };
  }

  /** Decodes a private copy of the stored value for one caller. */
  decodeRow(value: StoredRow): unknown {
    if (typeof value === 'string') return this.many ? [] : null;
    return this.readThrough.cache.codec.decodeValue(value);
  }

  async #load(keys: readonly unknown[], requester: Requester, isRecursive: boolean): Promise<RowResult[]> {
    const { cache } = this.readThrough;
    const tracker = new DependencyTracker(requester, new Dependencies(cache));
    const call = (batch: unknown[]): unknown => this.definition.load(batch, requester.session.partition);
    const load = isRecursive ? call : (batch: unknown[]) => this.#limiter.run(this.name, () => call(batch));
    const endWatch = this.watcher?.watch(tracker, keys, this.keyName);
    tracker.onOtherPromise();
    // Each key gets its own entry below, so the run itself has no value.
    const matches = await (await runTracked(tracker, () => loadMatches(this, keys, load), noop)).result;
    const getSqlTags = endWatch?.();
    // These dependencies come from the loaders and `remember` calls that `load` itself used.
    const { tags, position, cost } = tracker.dependencies.createEntryData(undefined);
    const { status, reason } = tracker;
    if (reason) {
      cache.profiles.record(this, 'uncacheable');
      this.#reportUncached(formatReason('its load function', reason, false), requester);
    }
    return matches.map((match, i): RowResult => {
      if (match instanceof Error) return { status: 'failed', result: match };
      try {
        let row = this.createRow(keys[i], match, position, cost, requester, getSqlTags?.(keys[i]));
        if (tags.length > 0) row = { ...row, tags: [...row.tags, ...tags] };
        if (status === 'cacheable' && 'value' in row) return { status, entry: row, result: row };
        const uncacheable = { reason: reason ?? row.uncacheable?.reason };
        return { status: 'uncacheable', ...uncacheable, result: { ...row, uncacheable } };
      } catch (thrown) {
        // Computing a row's tags runs its getters.
        return { status: 'failed', result: toError(thrown) };
      }
    });
  }

  #reportUncached(reason: string, requester: Requester): void {
    if (requester.readsOrigin || this.definition.ttl === 0) return;
    this.readThrough.cache.reportUncached({ kind: 'row', name: this.name }, reason);
  }

  #getRowTags(key: unknown, value: Exclude<Match, Error>, sqlTags: readonly Tag[] | undefined): Tag[] {
    const { type, entities } = this;
    const text = entities.formatId(key)!;
    const keyTag = this.by ? getGroupTag(type, this.by.join(), text) : getEntityTag(type, text);
    const tags = [keyTag, ...this.#declaredTags];
    const rows = Array.isArray(value) ? value : value ? [value] : [];
    if (this.by) for (const row of rows) tags.push(entities.getRowTag(type, row));
    // Its keys may be ids from a column that is not the type's `@key`.
    else if (entities.keys.has(type)) tags.push(entities.getRowTag(type, rows[0]));
    const isSqlWatched = sqlTags?.includes(UNWATCHED_TAG) === false;
    const hasRelation = (row: Fields): boolean => mayHoldRelation(row, entities.getRawId(type, row));
    if (!isSqlWatched && !this.definition.tags && rows.some(hasRelation)) tags.push(WILDCARD_TAG);
    // A load that ran SQL may also have read another service, which an undeclared mutation may change.
    if (isSqlWatched) tags.push(UNWATCHED_TAG);
    return tags.concat(getCollationTags(this, text, rows), sqlTags ?? []);
  }
}

/** Whether a row contains an object or an empty array. Either may have been read from another table. */
function mayHoldRelation(row: Fields, id: unknown): boolean {
  for (const name in row) if (row[name] !== id && isRelation(row[name])) return true;
  return false;
}

function isRelation(value: unknown): boolean {
  if (!isObject(value) || value instanceof Date || value instanceof Uint8Array || isTemporal(value))
    return false;
  return !Array.isArray(value) || value.length === 0 || value.some(isRelation);
}

export function getKeyType(key: unknown): string {
  if (Array.isArray(key)) return key.map(getKeyType).join();
  return isObject(key) ? `${key.constructor?.name}` : typeof key;
}

export function isAbsentRow(row: object): row is EntryData<string> {
  return 'value' in row && typeof row.value === 'string';
}

/** One or more integers or UUIDs. Under every collation, equal plain strings of this form normalize identically. */
const NUMBER_OR_UUID = /^(?:(?:-?\d+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})(?::|$))+$/i;

/**
 * Returns the tags that a result needs, besides its key's own, because a collation may treat two strings as equal:
 *
 * 1. "Bjorn" is requested, and there is no such row.
 * 2. "Bjørn" is inserted, and that string is logged.
 * 3. The database now returns that row for "Bjorn".
 *
 * An absent row for a text key therefore depends on the whole type. That would invalidate lists too often, since
 * most text that groups rows is a generated id. While a list's key and rows are plain, it depends on changes to
 * non-plain ids.
 */
function getCollationTags(source: RowSource, text: string, rows: readonly Fields[]): Tag[] {
  const { by, entities, many, type } = source;
  if (!many && rows[0]) {
    const hasSameId = by !== undefined || entities.getId(type, rows[0]) === text;
    return hasSameId ? [] : [entities.getRowTag(type, rows[0])];
  }
  if (!isPlainId(text)) return [type];
  const isExact = NUMBER_OR_UUID.test(text);
  if (!many && !isExact) return [type];

  const normalized = normalizeId(text);
  for (const row of rows) {
    const key = source.getRowKey(row);
    // A row may omit its group, or list several.
    const rowKey = Array.isArray(key) && source.keyLength === 1 ? undefined : entities.formatId(key);
    if (rowKey !== undefined && normalizeId(rowKey) !== normalized) return [type];
  }
  // The rows prove that the column formats this number as the key does, and not as "7.00".
  if (isExact && rows.length > 0) return [];
  return [by ? getGroupTag(type, by.join(), NON_PLAIN_ID) : getEntityTag(type, NON_PLAIN_ID)];
}
