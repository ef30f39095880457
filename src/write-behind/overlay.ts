import { setTimeout as sleep } from 'node:timers/promises';
import { EncodeFailure } from '../cache/codec/value-codec.ts';
import type { Core } from '../larder/core.ts';
import type { Definition } from '../loaders/definitions.ts';
import type { RowSource } from '../loaders/row-source.ts';
import { RETRY_INTERVAL_MS } from '../store/circuit-breaker.ts';
import { LarderError, toError } from '../utils/errors.ts';
import { isObject } from '../utils/objects.ts';
import type { Fields } from '../utils/objects.ts';
import { addToCounter } from './format.ts';
import type { WriteBehindSettings } from './options.ts';
import type { PendingWrites, WriteQueue } from './queue.ts';

/** A read is retried only if a group gained a row while a batch was acknowledged, so even a third attempt is rare. */
const MAX_READ_ATTEMPTS = 10;

/** Makes loaders return the origin's rows with the pending writes applied. */
export class PendingWriteOverlay {
  readonly #core: Core;
  readonly #settings: WriteBehindSettings;
  readonly #queue: WriteQueue;
  #invalidationScheduled = false;
  #closed = false;

  constructor(core: Core, settings: WriteBehindSettings, queue: WriteQueue) {
    this.#core = core;
    this.#settings = settings;
    this.#queue = queue;
    core.closers.add(async () => (this.#closed = true));
  }

  /** Returns the definition of `source`, with `load` and `save` wrapped to apply pending writes. */
  wrapDefinition(source: RowSource): Definition {
    const { definition } = source;
    const load = (keys: unknown[], partition: string | undefined): Promise<unknown[]> => {
      const ids = definition.by === undefined ? keys.map((key) => source.serializeKey(key)) : [];
      return this.#loadWithPendingWrites(source, ids, partition, () => definition.load(keys, partition));
    };
    const save: Definition['save'] = async (input, partition) => {
      const saved = await definition.save!(input, partition);
      if (!isObject(saved) || source.getRowKey(saved) == null) return saved;
      // The result of `save` was read before the queue, so it may lack a write that has since been acknowledged.
      const [row] = await load([source.getRowKey(saved)], partition);
      if (row instanceof Error) throw row;
      return row ?? saved;
    };
    return { ...definition, load, ...(definition.save && { save }) };
  }

  /**
   * A write is first in the queue, then in both the queue and the origin, then only in the origin. The row's
   * sequence number distinguishes the first two states, so no write is applied twice. None is missed if the
   * queue is read first, but a group's ids are unknown until its rows are loaded:
   *
   * 1. The origin is read, without the write.
   * 2. The write reaches the origin and leaves the queue.
   * 3. The queue is read, without the write. So if any write has left the queue, the origin is read again.
   */
  async #loadWithPendingWrites(
    source: RowSource,
    ids: readonly string[],
    partition: string | undefined,
    read: () => ReturnType<Definition['load']>,
  ): Promise<unknown[]> {
    let before = await this.#readPendingWrites(ids, partition);
    for (let attempt = 0; attempt < MAX_READ_ATTEMPTS; attempt++) {
      const result: unknown = await read();
      if (!before || !Array.isArray(result)) return result as unknown[];
      const items = await Promise.all(result.map((item) => Promise.resolve<unknown>(item).catch(toError)));
      const loadedIds = items.flat().flatMap((item) => this.#getRowId(item) ?? []);
      const checkedIds = before.writes;
      const pending = loadedIds.every((id) => checkedIds.has(id))
        ? before
        : await this.#readPendingWrites(loadedIds, partition);
      if (!pending) return items;
      if (pending.acknowledgedCount === before.acknowledgedCount)
        return items.map((item) => this.#applyPendingWrites(source, item, pending));
      before = pending;
    }
    throw new LarderError(
      'LARDER_OVERLOADED',
      `The rows of loader "${source.name}" changed during each of ${MAX_READ_ATTEMPTS} read attempts.`,
    );
  }

  #applyPendingWrites(source: RowSource, item: unknown, pending: PendingWrites): unknown {
    if (Array.isArray(item)) return item.map((element) => this.#applyPendingWrites(source, element, pending));
    const id = this.#getRowId(item);
    if (id === undefined) return item;
    const row = item as Fields;
    const { sequence } = this.#settings;
    const appliedSequence = row[sequence] === undefined ? NaN : Number(row[sequence]);
    const changed: Fields = {};
    for (const write of pending.writes.get(id) ?? []) {
      if (write.sequence <= appliedSequence) continue;
      for (const [column, value] of Object.entries(write.set)) if (column in row) changed[column] = value;
      for (const [column, amount] of Object.entries(write.increment)) {
        if (!(column in row)) continue;
        changed[column] = addToCounter(
          (Object.hasOwn(changed, column) ? changed : row)[column],
          amount!,
          column,
        );
      }
    }
    const hasChanges = Object.keys(changed).length > 0;
    if (Number.isNaN(appliedSequence) && (hasChanges || source === this.#settings.source)) {
      throw new LarderError(
        'LARDER_BAD_ROWS',
        `The load function of loader "${source.name}" must select "${sequence}", which write-behind needs.`,
      );
    }
    return hasChanges ? Object.assign(this.#copyRow(row), changed) : row;
  }

  /** The row may belong to an ORM's identity map, and only its codec can copy a class's private fields. */
  #copyRow(row: Fields): Fields {
    const { codec: snapshots } = this.#core.cache;
    const snapshot = snapshots.encodeValue(row);
    return snapshot instanceof EncodeFailure
      ? (Object.setPrototypeOf({ ...row }, Object.getPrototypeOf(row) as object) as Fields)
      : (snapshots.decodeValue(snapshot) as Fields);
  }

  #getRowId(item: unknown): string | undefined {
    const { source } = this.#settings;
    const id = isObject(item) && !(item instanceof Error) ? source.getRowKey(item) : undefined;
    return [id].flat().some((part) => part == null) ? undefined : source.serializeKey(id);
  }

  /** Resolves to undefined while Redis is unavailable. The origin's rows are then returned unchanged. */
  async #readPendingWrites(
    ids: readonly string[],
    partition: string | undefined,
  ): Promise<PendingWrites | undefined> {
    try {
      return await this.#queue.read(ids, partition);
    } catch (error) {
      if (!(error instanceof LarderError && error.code === 'LARDER_UNAVAILABLE')) throw error;
      if (!this.#invalidationScheduled) void this.#invalidateAfterOutage();
      return undefined;
    }
  }

  /** A fill in flight when the outage began may store rows without their pending writes. This invalidates them. */
  async #invalidateAfterOutage(): Promise<void> {
    const { store, writer } = this.#core.cache;
    this.#invalidationScheduled = true;
    do await sleep(RETRY_INTERVAL_MS, undefined, { ref: false });
    while (!store.reachable && !this.#closed);
    this.#invalidationScheduled = false;
    if (!this.#closed) await writer.publish([{ type: this.#settings.type }]);
  }
}
