// The validation that a real app's resolvers do, so that the benchmark includes its cost.

export function parseId(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new Error(`An id must be a positive integer; received "${text}".`);
}

/** For a row that a foreign key references. */
export function requireRow<Row>(row: Row | null): Row {
  if (row) return row;
  throw new Error('A foreign key references a missing row.');
}
