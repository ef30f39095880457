import { hash } from 'node:crypto';
import { MAX_CHANGES } from '../cache/invalidation/changes.ts';
import type { Change } from '../cache/invalidation/changes.ts';
import { getEntityTag } from '../cache/invalidation/tags.ts';
import type { Tag } from '../cache/invalidation/tags.ts';

// A table is encoded as a type and a key value as an id, so a release without PostgreSQL support can apply them:
//
//     public.tracks                           any track
//     public.tracks:album_id=7                the tracks whose album_id is, or was, 7
//     public.users:email=5d41402abc4b2a76     the user whose email has this hash

/** The key types in which equal values have a single text representation. */
export type KeyKind = 'integer' | 'uuid' | 'text';

/** One transaction's changes to one table. If `keys` is null, any row may have changed. */
export type ChangeLogRow = readonly [xid: string, table: string, keys: readonly string[] | null];

export function getTableTag(table: string): Tag {
  return table.replaceAll(':', '_');
}

/** `value` must come from `canonicalizeKey`. The trigger functions encode keys in the same way. */
export function getKeyTag(table: string, column: string, kind: KeyKind, value: string): Tag {
  const loggedValue = kind === 'integer' ? value : hash('sha256', value).slice(0, 16);
  return getEntityTag(getTableTag(table), `${column}=${loggedValue}`);
}

/** Returns PostgreSQL's text for the key that equals `value`, or undefined if that cannot be determined. */
export function canonicalizeKey(kind: KeyKind, value: unknown): string | undefined {
  if (typeof value !== 'string' && typeof value !== 'bigint' && !Number.isSafeInteger(value))
    return undefined;
  const text = String(value);
  if (kind === 'integer') return /^-?\d{1,20}$/.test(text) ? BigInt(text).toString() : undefined;
  if (kind === 'uuid')
    return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text) ? text.toLowerCase() : undefined;
  return text.isWellFormed() ? text : undefined;
}

/** Returns fewer than `MAX_CHANGES` changes. Tables with the most keys are widened to whole-table changes first. */
export function toChanges(rows: readonly ChangeLogRow[]): Change[] {
  const keysByTable = new Map<string, Set<string>>();
  const wholeTables = new Set<string>();
  for (const [, table, keys] of rows) {
    const tableKeys = keysByTable.getOrInsertComputed(table, () => new Set<string>());
    if (keys) for (const key of keys) tableKeys.add(key);
    else wholeTables.add(table);
  }
  let remainingCapacity = MAX_CHANGES - 1 - keysByTable.size;
  return [...keysByTable]
    .sort(([, a], [, b]) => a.size - b.size)
    .flatMap(([table, keys]) => {
      const type = getTableTag(table);
      if (wholeTables.has(table) || keys.size > remainingCapacity) return { type };
      remainingCapacity -= keys.size;
      return [...keys].map((id) => ({ type, id }));
    });
}
