/** An unparsed result. Each caller parses it with its own type parsers. */
export interface RawResult<Field extends { readonly name: string } = { readonly name: string }> {
  readonly fields: Field[];
  readonly rows: (string | null)[][];
}

export const keepText = (text: string): string => text;

/** Returns a lower bound on the length of the result as JSON. */
export function estimateSize({ rows }: RawResult): number {
  let size = 0;
  for (const row of rows) for (const text of row) size += (text?.length ?? 0) + 3;
  return size;
}

/**
 * Parses the rows, and converts them to objects unless `rowMode` is "array". It works in place, so that a large
 * result is never in memory twice.
 */
export function parseRows<Field extends { readonly name: string }>(
  { fields, rows }: RawResult<Field>,
  getParser: (field: Field) => (text: string) => unknown,
  rowMode: string | undefined,
): unknown[] {
  const parsers = fields.map(getParser);
  const emptyRow = Object.fromEntries<unknown>(fields.map(({ name }) => [name, null]));
  const parsedRows: unknown[] = rows;
  for (const [index, texts] of rows.entries()) {
    const values: unknown[] = texts;
    for (let i = 0; i < texts.length; i++) if (texts[i] !== null) values[i] = parsers[i]!(texts[i]!);
    if (rowMode === 'array') continue;
    const row = { ...emptyRow };
    for (let i = 0; i < fields.length; i++) row[fields[i]!.name] = values[i];
    parsedRows[index] = row;
  }
  return parsedRows;
}
