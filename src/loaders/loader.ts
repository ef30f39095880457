import DataLoader from 'dataloader';
import { exemptFromTaint } from '../tracking/promise-taint-tracking.ts';
import { getTrackingContext, runUntracked } from '../tracking/tracking-context.ts';
import type { Requester, TrackingContext } from '../tracking/tracking-context.ts';
import { toError } from '../utils/errors.ts';
import { andThen, isPromise, noop } from '../utils/promises.ts';
import { getKeyType, isAbsentRow, type LoadedRow, type LoaderKey, type RowSource } from './row-source.ts';
import { writeThrough } from './write-through.ts';

/** One memoized key. */
interface MemoEntry extends LoaderKey {
  row: LoadedRow | { readonly primed: unknown } | Error | undefined;
  /** The read that sets `row`, if that was asynchronous. */
  pendingRead: Promise<void> | undefined;
  /** The same key in another type, for which the origin may return something else. */
  next: MemoEntry | undefined;
  /** The latest copy of the row, and the field that received it. */
  copy?: { readonly value: unknown; readonly caller: TrackingContext } | undefined;
}

/** One call of `load` or `loadMany`. */
interface LoadCall {
  readonly entries: readonly MemoEntry[];
  readonly isMany: boolean;
  /** A batch is dispatched in its first caller's async context, so each call carries its own. */
  readonly caller: TrackingContext | undefined;
}

/**
 * A DataLoader that memoizes encoded rows, and gives each field its own copy. What it batches is calls, not keys, so
 * a `loadMany` costs one promise however many keys it has.
 */
export class Loader extends DataLoader<unknown, unknown> {
  readonly #source: RowSource;
  readonly #getRequester: () => Requester;
  readonly #isRequestScoped: boolean;
  #memo = new Map<string, MemoEntry>();
  #unreadEntries: MemoEntry[] = [];

  /** A loader that is not request-scoped calls `getRequester` for each batch, and memoizes keys only until then. */
  constructor(source: RowSource, getRequester: () => Requester, isRequestScoped: boolean) {
    super((calls) => runUntracked(() => this.#dispatchBatch(calls as readonly LoadCall[])), {
      name: source.name,
      cache: false,
    });
    this.#source = source;
    this.#getRequester = getRequester;
    this.#isRequestScoped = isRequestScoped;
  }

  override load(key: unknown): Promise<unknown> {
    return this.#enqueueCall([this.#getMemoEntry(key, this.#source.serializeKey(key))], false);
  }

  override loadMany(keys: ArrayLike<unknown>): Promise<unknown[]> {
    // DataLoader throws its own error for this mistake.
    if (typeof keys !== 'object' || typeof keys?.length !== 'number') return super.loadMany(keys);
    const entries = Array.from(keys)
      .map((key) => this.#source.serializeKey(key))
      .map((text, index) => this.#getMemoEntry(keys[index], text));
    return this.#enqueueCall(entries, true) as Promise<unknown[]>;
  }

  override prime(key: unknown, value: unknown): this {
    const text = this.#source.serializeKey(key);
    if (isPromise(value)) Promise.resolve(value).catch(noop);
    if (this.#getRequester().readsOrigin) return this;
    // Opens a batch, whose dispatch clears the value. It would otherwise outlive every change.
    if (!this.#isRequestScoped) void this.loadMany([]);
    this.#memo.getOrInsert(text, {
      key,
      text,
      row: { primed: value },
      pendingRead: undefined,
      next: undefined,
    });
    return this;
  }

  override clear(key: unknown): this {
    this.#memo.delete(this.#source.serializeKey(key));
    return this;
  }

  override clearAll(): this {
    this.#memo = new Map();
    return this;
  }

  async save(input: unknown): Promise<unknown> {
    const requester = this.#getRequester();
    try {
      return await (requester.saveRow?.(this.#source.name, input) ??
        writeThrough(this.#source, input, requester));
    } finally {
      this.clearAll();
    }
  }

  #getMemoEntry(key: unknown, text: string): MemoEntry {
    const next = this.#memo.get(text);
    for (let entry = next; entry; entry = entry.next) if (coversKey(entry, key)) return entry;
    const entry: MemoEntry = { key, text, row: undefined, pendingRead: undefined, next, copy: undefined };
    this.#memo.set(text, entry);
    this.#unreadEntries.push(entry);
    return entry;
  }

  #enqueueCall(entries: readonly MemoEntry[], isMany: boolean): Promise<unknown> {
    const caller = getTrackingContext();
    const promise = exemptFromTaint(super.load({ entries, isMany, caller } satisfies LoadCall));
    caller?.onLoadStart(promise);
    return promise;
  }

  /** Calls for memoized keys wait with the others, which keeps the next level's loads in one batch. */
  #dispatchBatch(calls: readonly LoadCall[]): Promise<unknown[]> {
    const entries = this.#unreadEntries;
    const requester = this.#getRequester();
    this.#unreadEntries = [];
    if (!this.#isRequestScoped || requester.readsOrigin) this.clearAll();
    const pendingRead = entries.length > 0 ? this.#readRows(entries, requester) : undefined;
    if (!pendingRead) return Promise.resolve(calls.map((call) => this.#answerCall(call, false)));
    for (const entry of entries) entry.pendingRead = pendingRead;
    const answerCalls = (): unknown[] => calls.map((call) => this.#answerCall(call, true));
    // Callers of one group wait for its turn together, which saves a promise for each.
    const turnGroup = calls[0]!.caller?.turnGroup;
    const isOneGroup = calls.every(({ caller }) => caller?.turnGroup === turnGroup);
    return pendingRead.then(() => andThen(isOneGroup ? turnGroup?.waitForTurn() : undefined, answerCalls));
  }

  #readRows(entries: readonly MemoEntry[], requester: Requester): Promise<void> | void {
    const setRows = (rows: readonly (LoadedRow | Error)[]): void =>
      entries.forEach((entry, index) => {
        entry.row = rows[index];
        if (entry.row instanceof Error && this.#memo.get(entry.text) === entry) this.#memo.delete(entry.text);
      });
    const setError = (thrown: unknown): void =>
      setRows(new Array<Error>(entries.length).fill(toError(thrown)));
    try {
      const rows = this.#source.read(entries, requester);
      return isPromise(rows) ? rows.then(setRows, setError) : setRows(rows);
    } catch (thrown) {
      return setError(thrown);
    }
  }

  #answerCall(call: LoadCall, wasFetched: boolean): unknown {
    const { entries, isMany, caller } = call;
    // Its key may have been dispatched in an earlier batch, which is still in progress.
    const pending =
      entries.find((entry) => entry.row === undefined)?.pendingRead ??
      (wasFetched ? caller?.turnGroup?.waitForTurn() : undefined);
    if (pending) return pending.then(() => throwIfError(this.#answerCall(call, true)));

    caller?.onLoadEnd(wasFetched);
    if (!isMany) return this.#getValue(entries[0]!, caller);
    const values = entries.map((entry) => this.#getValue(entry, caller));
    if (!values.some(isPromise)) return values;
    return Promise.all(values.map((value) => Promise.resolve(value).catch(toError)));
  }

  /** Returns the caller's copy of a row, and makes the caller depend on it. */
  #getValue(entry: MemoEntry, caller: TrackingContext | undefined): unknown {
    const row = entry.row!;
    if ('primed' in row) {
      caller?.markUncacheable({ code: 'primed' });
      return row.primed;
    }
    if (row instanceof Error) {
      caller?.markFailed();
      return row;
    }
    if (caller && entry.copy?.caller === caller) return entry.copy.value;
    if (caller) this.#addDependency(caller, row);
    if ('value' in row) {
      const value = this.#source.decodeRow(row.value);
      if (caller?.sharesRows) entry.copy = { value, caller };
      return value;
    }
    return Array.isArray(row.unstored) ? [...(row.unstored as unknown[])] : row.unstored;
  }

  #addDependency(caller: TrackingContext, row: LoadedRow): void {
    // A request's loaders belong to its partition, which its code may use without naming it.
    const partition = this.#isRequestScoped ? this.#getRequester().session.partition : undefined;
    if (partition !== undefined && caller.requester.session.partition !== partition)
      caller.markUncacheable({ code: 'partition' });
    caller.addInput(row);
    if (!row.uncacheable) return;
    // The reason alone may be one that a PRIVATE entry allows.
    caller.markUncacheable();
    caller.markUncacheable(row.uncacheable.reason);
  }
}

/** A row that was found, or primed, covers its key in every type. */
function coversKey({ key, row }: MemoEntry, requestedKey: unknown): boolean {
  if (row instanceof Error) return false;
  if (key === requestedKey || getKeyType(key) === getKeyType(requestedKey)) return true;
  return row !== undefined && !isAbsentRow(row);
}

function throwIfError(value: unknown): unknown {
  if (value instanceof Error) throw value;
  return value;
}

const CREATE = Symbol('create');
const INSTANCES = Symbol('instances');

/** The object that users see as `context.loaders`. Each loader is created on first use. */
export interface LoaderSet {
  readonly [INSTANCES]: readonly DataLoader<unknown, unknown>[];
}

export type LoaderSetClass = new (create: (source: RowSource) => DataLoader<unknown, unknown>) => LoaderSet;

/** The getters are defined once per larder, so an unused loader costs a request nothing. */
export function defineLoaders(sources: readonly RowSource[]): LoaderSetClass {
  class LazyLoaderSet {
    readonly [CREATE]: (source: RowSource) => DataLoader<unknown, unknown>;
    readonly [INSTANCES]: DataLoader<unknown, unknown>[] = [];

    constructor(create: (source: RowSource) => DataLoader<unknown, unknown>) {
      this[CREATE] = create;
    }
  }
  sources.forEach((source, index) => {
    Object.defineProperty(LazyLoaderSet.prototype, source.name, {
      enumerable: true,
      get(this: LazyLoaderSet) {
        return (this[INSTANCES][index] ??= this[CREATE](source));
      },
    });
  });
  return LazyLoaderSet;
}

export function clearLoaders(loaders: LoaderSet): void {
  loaders[INSTANCES].forEach((loader) => loader.clearAll());
}

export function isLoaderSet(value: unknown): boolean {
  return INSTANCES in Object(value);
}
