import { INVALIDATE_ALL, type Change, type EntityChange } from '../cache/invalidation/changes.ts';
import { formatId, getEntityTag, splitTag, WILDCARD_TAG } from '../cache/invalidation/tags.ts';
import type { Id, Tag } from '../cache/invalidation/tags.ts';
import { isObject, type Fields } from '../utils/objects.ts';
import type { Columns, Definitions } from './definitions.ts';

export interface EntityOptions {
  /** The id column of each type whose rows have neither `id` nor `_id`. */
  readonly idFields?: Readonly<Record<string, Columns>>;
  /** Types that are aliases for another type's rows, such as `{ Me: 'User' }`. A change to either affects both. */
  readonly entityOf?: Readonly<Record<string, string>>;
  /** Decodes a Relay global id, as `fromGlobalId` does. It is also called with ids that are not global. */
  readonly decodeId?: (id: string) => { type?: string; typename?: string; id: Id } | null | undefined;
}

/** Turns rows, ids and the tags that users write into tags and changes. */
export class EntityRegistry {
  readonly groupings = new Map<string, string[][]>();
  readonly idFields = new Map<string, readonly string[]>();
  /** The id columns from `@key` directives, for types that are not in `idFields`. */
  readonly keys = new Map<string, readonly string[]>();
  readonly aliases: ReadonlyMap<string, string>;

  readonly #decodeId: EntityOptions['decodeId'];
  readonly #warn: ((message: string) => void) | undefined;
  readonly #typesReportedWithoutId = new Set<string>();
  readonly #relatedTypes = new Map<string, Set<string>>();

  constructor(options: EntityOptions, loaders: Definitions, warn?: (message: string) => void) {
    const { idFields = {}, entityOf = {}, decodeId } = options;
    this.#warn = warn;
    this.aliases = new Map(Object.entries(entityOf));
    for (const [type, by] of Object.entries(idFields))
      this.idFields.set(this.getEntityName(type), [by].flat());
    this.#decodeId = decodeId;
    for (const { type, by } of Object.values(loaders)) {
      if (by !== undefined) this.groupings.getOrInsert(this.getEntityName(type), []).push([by].flat());
    }
  }

  /** Resolves an `entityOf` alias. The other methods take the name that this returns. */
  getEntityName(type: string): string {
    return this.aliases.get(type) ?? type;
  }

  /** The `@key` of an alias does not define its entity's id. */
  adoptKey(type: string, columns: readonly string[]): void {
    if (!this.aliases.has(type) && !this.idFields.has(type) && !this.keys.has(type))
      this.keys.set(type, columns);
  }

  /** Records that a row of one type may also be a row of the other, as with an interface and its implementation. */
  addRelatedTypes(a: string, b: string): void {
    this.#relatedTypes.getOrInsertComputed(a, () => new Set()).add(b);
    this.#relatedTypes.getOrInsertComputed(b, () => new Set()).add(a);
  }

  /**
   * Returns `change` and a copy for each related type. The copies are logged for readers that do not derive them: a
   * process with no schema, and an instance of 0.2.0.
   */
  expandToRelatedTypes(change: Change): Change[] {
    const others = 'type' in change ? this.#relatedTypes.get(change.type) : undefined;
    return [change, ...Array.from(others ?? [], (type) => ({ ...change, type, derived: true as const }))];
  }

  /** Formats an id, or the parts of a composite id, as tags and changes store it. */
  formatId(id: unknown): string | undefined {
    if (Array.isArray(id)) {
      const parts = id.map((part) => this.formatId(part));
      return parts.length === 0 || parts.includes(undefined) ? undefined : parts.join(':');
    }
    return typeof id === 'string' && this.#decodeId ? this.#decodeGlobalId(id) : formatId(id);
  }

  /** Returns a row's unformatted id: one value, or an array of them. */
  getRawId(type: string, row: Fields): unknown {
    const columns = this.idFields.get(type);
    return columns ? getColumnValues(row, columns) : (row.id ?? row._id ?? this.#getFederationKey(type, row));
  }

  /** Whether an argument of this name is the id of a `type`: `id`, `productId`, or its id column. */
  isIdName(name: string, type: string): boolean {
    const normalizeName = (text: string): string => text.replaceAll('_', '').toLowerCase();
    const columns = this.idFields.get(type) ?? this.keys.get(type);
    const idNames = ['id', `${type}id`, ...(columns?.length === 1 ? columns : [])];
    return idNames.map(normalizeName).includes(normalizeName(name));
  }

  /** A row whose `id` differs from its `@key` may be invalidated by either, so it is treated as having no id. */
  getId(type: string, row: unknown): string | undefined {
    if (!isObject(row)) return undefined;
    const id = this.formatId(this.getRawId(type, row));
    return this.keys.has(type) && id !== this.formatId(this.#getFederationKey(type, row)) ? undefined : id;
  }

  /** The column of a row that is named like the id of its type, as `TrackId` is for a Track. */
  findLikelyIdColumn(type: string, row: Fields): string | undefined {
    return Object.keys(row).find((name) => this.isIdName(name, type));
  }

  /** Returns the entity's tag or, if `row` has no id, its type's tag. */
  getRowTag(type: string, row: unknown): Tag {
    const id = this.getId(type, row) ?? this.#reportNoId(type, row);
    return id === undefined ? type : getEntityTag(type, id);
  }

  getRowChange(type: string, row: unknown): EntityChange {
    const id = this.getId(type, row) ?? this.#reportNoId(type, row);
    const names = this.groupings.get(type)?.flat();
    if (id === undefined || !names) return { type, id };
    const columns = names.flatMap((name) => {
      const value = (row as Fields)[name];
      // A row with an array in the column is in several groups, so its groups are treated as unknown.
      if (Array.isArray(value)) return [];
      const text = value === null ? null : this.formatId(value);
      return text === undefined ? [] : [[name, text] as const];
    });
    return { type, id, columns: Object.fromEntries(columns) };
  }

  /** Parses a user-supplied tag as a change: `Type`, `Type:id`, `*` or any other text. */
  parseChange(text: string): Change {
    const { type, id } = this.parseLiteralChange(text);
    if (type === WILDCARD_TAG && id === undefined) return INVALIDATE_ALL;
    return id === WILDCARD_TAG ? { type } : { type, id };
  }

  /** Like `parseChange`, for text that contains client input, in which `*` is not a wildcard. */
  parseLiteralChange(text: string): EntityChange {
    const { type, id } = splitTag(text.trim());
    return { type: this.getEntityName(type.trim()), id: this.formatId(id) };
  }

  /** Parses a user-supplied tag as a dependency. */
  parseTag(text: string): Tag {
    return getChangeTag(this.parseChange(text));
  }

  #getFederationKey(type: string, row: Fields): unknown {
    const columns = this.keys.get(type);
    return columns && getColumnValues(row, columns);
  }

  #reportNoId(type: string, row: unknown): undefined {
    if (this.keys.has(type) || this.idFields.has(type) || this.#typesReportedWithoutId.has(type)) return;
    if (!isObject(row) || 'id' in row || '_id' in row) return;
    this.#typesReportedWithoutId.add(type);
    this.#warn?.(
      `a row of ${type} has no \`id\` or \`_id\`, so it is tagged as every ${type}. If its table has another key, ` +
        `name that in createLarder: idFields: { ${type}: '${this.findLikelyIdColumn(type, row) ?? 'column'}' }.`,
    );
  }

  /** A decoder returns garbage or throws for an id that is not global. Such an id is returned unchanged. */
  #decodeGlobalId(id: string): string {
    try {
      const decoded = this.#decodeId!(id);
      const isGlobal = decoded && /^[A-Za-z_]\w*$/.test(decoded.type ?? decoded.typename ?? '');
      return (isGlobal && formatId(decoded.id)) || id;
    } catch {
      return id;
    }
  }
}

/** Returns the tag of the entries that depend on the target of `change`. */
export function getChangeTag(change: Change): Tag {
  if (!('type' in change)) return WILDCARD_TAG;
  return change.id === undefined ? change.type : getEntityTag(change.type, change.id);
}

export function getColumnValues(row: Fields, columns: readonly string[]): unknown {
  return columns.length === 1 ? row[columns[0]!] : columns.map((name) => row[name]);
}
