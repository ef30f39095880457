import { isObject } from '../../utils/objects.ts';

/**
 * A position in the database's log: a snapshot, all of whose commits are in the larder's log.
 *
 * A single number is insufficient, because transactions do not commit in the order of their ids:
 *
 * 1. Transaction 10 writes, and stays open.
 * 2. Transaction 11 writes and commits. A reader sees it, and would resume from 12.
 * 3. Transaction 10 commits. Only a cursor that lists it as open reads it.
 */
export interface SnapshotCursor {
  /** Identifies one server run and one catalog. Cursors of different generations are not comparable. */
  readonly generation: string;
  /** No transaction with this id or a higher one had completed. */
  readonly xmax: number;
  /** The transactions below `xmax` that were still open. */
  readonly open: readonly number[];
}

/** `snapshot` is the text of a `pg_snapshot`: `xmin:xmax:open,open`. */
export function parseCursor(generation: string, snapshot: string): SnapshotCursor {
  const [, xmax, open] = snapshot.split(':');
  return { generation, xmax: Number(xmax), open: open ? open.split(',').map(Number) : [] };
}

export function isCursor(value: unknown): value is SnapshotCursor {
  return (
    isObject(value) &&
    typeof value.generation === 'string' &&
    Array.isArray(value.open) &&
    [value.xmax, ...(value.open as unknown[])].every(Number.isSafeInteger)
  );
}

export function hasSeen({ xmax, open }: SnapshotCursor, xid: number): boolean {
  return xid < xmax && !open.includes(xid);
}

/** Returns the lowest transaction id whose changes may be unread. */
export function getOldestUnseenXid({ xmax, open }: SnapshotCursor): number {
  return Math.min(xmax, ...open);
}

/** Whether a transaction is complete in `a` and not in `b`. Both must have the same generation. */
export function isAhead(a: SnapshotCursor, b: SnapshotCursor): boolean {
  return a.xmax === b.xmax ? a.open.length < b.open.length : a.xmax > b.xmax;
}
