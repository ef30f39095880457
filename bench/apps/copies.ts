// An unbounded series of copies of an app's data, which share no entity: id `n + copy * COPY_STRIDE` is row `n` of
// that copy. A request for a new copy misses every cache at every level, yet costs PostgreSQL what any page does.

import type { Ids } from './types.ts';

/** Larger than any seeded id. */
export const COPY_STRIDE = 32_768;

export function getCopyOffset(id: number): number {
  return id - (id % COPY_STRIDE);
}

/** Adds `offset` to the `idColumns` of seeded rows, in place, which moves them into that copy. */
export function shiftIds<Column extends string, Row extends Record<Column, number>>(
  rows: Row[],
  idColumns: Column[],
  offset: number,
): Row[] {
  for (const row of rows as Record<Column, number>[]) for (const column of idColumns) row[column] += offset;
  return rows;
}

/** Wraps the batch function `load`, so that it also accepts the ids of every copy. */
export function createCopyLoader<Column extends string, Row extends Record<Column, number>>(
  load: (ids: Ids) => Promise<Row[]>,
  idColumns: Column[],
): (ids: Ids) => Promise<Row[]> {
  async function loadCopy(offset: number, ids: Ids): Promise<Row[]> {
    const rows = await load(ids.filter((id) => getCopyOffset(id) === offset).map((id) => id - offset));
    return shiftIds(rows, idColumns, offset);
  }

  return async (ids) => {
    const offsets = [...new Set(ids.map(getCopyOffset))];
    return (await Promise.all(offsets.map((offset) => loadCopy(offset, ids)))).flat();
  };
}
