import type DataLoader from 'dataloader';
import { LRUCache } from 'lru-cache';
import type { Change } from '../cache/invalidation/changes.ts';
import type { Core } from '../larder/core.ts';
import { createConfigError } from '../utils/errors.ts';
import { isObject } from '../utils/objects.ts';
import type { Fields } from '../utils/objects.ts';
import { encodeAddress, encodeColumnValue } from './format.ts';
import type { RowAddress, RowPatch } from './format.ts';
import type { WriteBehindSettings } from './options.ts';

type RowLoaders = Record<string, DataLoader<unknown, Fields | null>>;

const MAX_CANONICAL_IDS = 50_000;
const MAX_PATCH_BYTES = 64 * 1024;

/** Maps the keys and values of one type's writes to row addresses, patches and changes. */
export class RowMapper {
  readonly #core: Core;
  readonly #settings: WriteBehindSettings;
  readonly #groupColumns: readonly string[];
  readonly #reservedColumns: ReadonlySet<string>;
  readonly #canonicalIds = new LRUCache<string, string>({ max: MAX_CANONICAL_IDS });

  constructor(core: Core, settings: WriteBehindSettings) {
    const { groupings, idFields } = core.entities;
    this.#core = core;
    this.#settings = settings;
    this.#groupColumns = groupings.get(settings.type)?.flat() ?? [];
    const ids = idFields.get(settings.type) ?? ['id', '_id'];
    this.#reservedColumns = new Set([...ids, ...this.#groupColumns, settings.sequence, '__proto__']);
  }

  /**
   * Resolves each key to its row's canonical id. A database may accept "007" for 7, or a UUID in either case,
   * and with two queue records for one row it would skip the writes of one as duplicates of the other's.
   */
  async resolveAddresses(
    targets: readonly { key: unknown; partition: string | undefined }[],
  ): Promise<PromiseSettledResult<RowAddress>[]> {
    const { source } = this.#settings;
    const loaders = new Map<string | undefined, RowLoaders>();
    const createLoaders = (partition?: string): RowLoaders =>
      this.#core.createLoaders(partition, 'request') as never;
    return Promise.allSettled(
      targets.map(async ({ key, partition }) => {
        const address = { id: source.serializeKey(key), partition };
        if (/^[1-9]\d*$/.test(address.id)) return address;
        const canonicalId = this.#canonicalIds.get(encodeAddress(address));
        if (canonicalId !== undefined) return { id: canonicalId, partition };
        const row = await loaders.getOrInsertComputed(partition, createLoaders)[source.name]!.load(key);
        if (!row) return address;
        const id = source.serializeKey(source.getRowKey(row));
        this.#canonicalIds.set(encodeAddress(address), id);
        return { id, partition };
      }),
    );
  }

  createPatch(kind: keyof RowPatch, values: unknown): RowPatch {
    const { location } = this.#settings;
    const entries = isObject(values) && !Array.isArray(values) ? Object.entries(values) : [];
    if (entries.length === 0)
      throw createConfigError(location, 'expected an object with at least one column, such as { views: 1 }.');
    const encoded = entries.map(([column, value]) => {
      if (this.#reservedColumns.has(column) || !column.isWellFormed()) {
        throw createConfigError(
          location,
          `column "${column}" is reserved: it identifies, groups or orders rows. Write it directly to the origin.`,
        );
      }
      if (kind === 'set') return [column, encodeColumnValue(value, column)] as const;
      if (Number.isSafeInteger(value)) return [column, String(value)] as const;
      throw createConfigError(
        location,
        `the increment of "${column}" must be a safe integer; received ${typeof value === 'number' ? value : typeof value}.`,
      );
    });
    const byteCount = Buffer.byteLength(encoded.join());
    if (byteCount > MAX_PATCH_BYTES) {
      throw createConfigError(location, `the write has ${byteCount} bytes; the limit is ${MAX_PATCH_BYTES}.`);
    }
    return { set: {}, add: {}, [kind]: Object.fromEntries(encoded) };
  }

  /** Null `columns` state that no write moves a row into a group. Its current groups depend on the row's own tag. */
  createChanges(addresses: readonly RowAddress[]): Change[] {
    const { entities } = this.#core;
    const { type } = this.#settings;
    const composite = (entities.idFields.get(type)?.length ?? 1) > 1;
    const columns = Object.fromEntries(this.#groupColumns.map((name) => [name, null]));
    const distinct = new Map(addresses.map((address) => [encodeAddress(address), address]));
    return [...distinct.values()].map(({ id, partition }) => ({
      type,
      id: entities.formatId(composite ? JSON.parse(id) : id),
      columns,
      partition,
    }));
  }
}
