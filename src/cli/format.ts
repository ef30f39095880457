import type { Change } from '../cache/invalidation/changes.ts';

/** Returns one line per row, with the columns aligned. */
export function formatTable(rows: readonly (readonly string[])[]): string[] {
  const widths: number[] = [];
  for (const row of rows) row.forEach((cell, i) => (widths[i] = Math.max(widths[i] ?? 0, cell.length)));
  return rows.map((row) =>
    row
      .map((cell, i) => cell.padEnd(widths[i]!))
      .join('  ')
      .trimEnd(),
  );
}

export function formatCount(amount: number, singular: string, plural = `${singular}s`): string {
  return `${amount.toLocaleString('en')} ${amount === 1 ? singular : plural}`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

export function describeChange(change: Change): string {
  const partitionSuffix = change.partition === undefined ? '' : ` in partition ${change.partition}`;
  if (!('type' in change))
    return (change.prefix === '' ? 'everything' : `${change.prefix}…`) + partitionSuffix;
  if (change.ids) return `${change.type} (${formatCount(change.ids.length, 'id')})${partitionSuffix}`;
  return (change.id === undefined ? change.type : `${change.type}:${change.id}`) + partitionSuffix;
}
