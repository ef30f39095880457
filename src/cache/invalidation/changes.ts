import { isObject } from '../../utils/objects.ts';
import { truncateText } from '../../utils/text.ts';
import { DATABASE_TAG, SESSION_TYPE, shortenId, truncateId } from './tags.ts';

/**
 * The effect of a write. The log stores changes, not tags, so that each version of an app derives the tags for its
 * own loaders. A change without a partition applies to all partitions.
 */
export type Change = EntityChange | PrefixChange;

export interface EntityChange {
  readonly type: string;
  /** If omitted, any entity of the type may have changed. */
  readonly id?: string;
  /**
   * Instead of `id`: only these entities changed, and none has moved to a group. A reader that does not support
   * this property sees a change to the whole type, which is safe.
   */
  readonly ids?: readonly string[];
  /** The current values of the entity's grouping columns. A missing column is unknown. */
  readonly columns?: Readonly<Record<string, string | null>>;
  /** Set on the copy of a change for a related type. It is not expanded again, which would reach the sibling types. */
  readonly derived?: true;
  readonly partition?: string;
}

/** Everything whose tag starts with `prefix`. */
interface PrefixChange {
  readonly prefix: string;
  /** Excludes entries that depend only on a watched database. A reader that watches none ignores this property. */
  readonly unwatched?: true;
  readonly partition?: string;
}

export const INVALIDATE_ALL: Change = { prefix: '' };

/** A record with more changes, ids or bytes than these names whole types instead. */
export const MAX_CHANGES = 1000;
export const MAX_IDS = 100_000;
export const MAX_RECORD_BYTES = 2 * 1024 * 1024;

const FORMAT = 1;

const MAX_DISPLAYED_IDS = 12;

/** Formats a change for display: in the inspector's list, and as the cause of a miss. */
export function formatChange(change: Change): string {
  const name = truncateText(formatChangeTarget(change));
  return change.partition === undefined ? name : `${name} in ${truncateText(change.partition)}`;
}

function formatChangeTarget(change: Change): string {
  if ('prefix' in change)
    return change.unwatched ? '(a mutation that declares nothing)' : `${change.prefix}*`;
  const { type, id, ids } = change;
  // A session's id may be a credential.
  if (type === SESSION_TYPE) return '(a session)';
  if (type === DATABASE_TAG) return '(a write to the database)';
  if (ids)
    return `${type}:${ids.slice(0, MAX_DISPLAYED_IDS).join(', ')}${ids.length > MAX_DISPLAYED_IDS ? '…' : ''}`;
  if (id === '') return `${type} (joining a list)`;
  return id === undefined ? type : `${type}:${id}`;
}

/**
 * Returns the changes to log for a failed mutation, which may still have written what it declares. Any client can
 * make a mutation fail with any ids, so they are grouped by type, and are not treated as rows that changed group.
 */
export function packFailedChanges(declared: readonly Change[]): Change[] {
  const changes: Change[] = [];
  const idsByType = new Map<string, Set<string>>();
  for (const change of declared) {
    if (!('type' in change) || change.id === undefined || change.columns) changes.push(change);
    else idsByType.getOrInsertComputed(change.type, () => new Set()).add(shortenId(change.id));
  }
  for (const [type, ids] of idsByType) changes.push({ type, ids: [...ids] });
  return changes;
}

export function limitChanges(changes: readonly Change[]): readonly Change[] {
  const ids = changes.reduce((sum, change) => sum + ('type' in change ? (change.ids?.length ?? 0) : 0), 0);
  return changes.length <= MAX_CHANGES && ids <= MAX_IDS ? changes : widenToTypes(changes);
}

export function encodeRecord(changes: readonly Change[]): string {
  const record = serializeChanges(limitChanges(changes));
  if (Buffer.byteLength(record) <= MAX_RECORD_BYTES) return record;
  const widened = serializeChanges(widenToTypes(changes));
  return Buffer.byteLength(widened) <= MAX_RECORD_BYTES ? widened : serializeChanges([INVALIDATE_ALL]);
}

function widenToTypes(changes: readonly Change[]): Change[] {
  const widened = new Map<string, Change>();
  for (const change of changes) {
    const wide =
      'type' in change ? { type: change.type, derived: change.derived, partition: change.partition } : change;
    widened.set(JSON.stringify(wide), wide);
  }
  return widened.size <= MAX_CHANGES ? [...widened.values()] : [INVALIDATE_ALL];
}

function serializeChanges(changes: readonly Change[]): string {
  return JSON.stringify([FORMAT, ...changes], (key, value: unknown) =>
    typeof value === 'string' && key !== 'type' && key !== 'prefix' && key !== 'partition'
      ? truncateId(value)
      : value,
  );
}

/** A record that cannot be parsed, or has a later format, is decoded as a change to everything. */
export function decodeRecord(record: string): readonly Change[] {
  try {
    const [format, ...changes] = JSON.parse(record) as unknown[];
    return format === FORMAT && changes.every(isChange) ? changes : [INVALIDATE_ALL];
  } catch {
    return [INVALIDATE_ALL];
  }
}

function isChange(change: unknown): change is Change {
  if (!isObject(change)) return false;
  const { type, prefix, id = '', ids = [], partition = '', columns = {} } = change;
  if (!Array.isArray(ids) || !isObject(columns)) return false;
  const values = Object.values(columns).filter((value) => value !== null);
  const texts = ['type' in change ? type : prefix, id, partition, ...(ids as unknown[]), ...values];
  return texts.every((text) => typeof text === 'string');
}
