import type { Tag } from '../../cache/invalidation/tags.ts';
import { canonicalizeKey, getKeyTag, getTableTag } from '../tags.ts';
import type { KeyKind } from '../tags.ts';
import { getValuesAtPath } from './lateral-joins.ts';
import type { SqlOperand, TableRead } from './table-reads.ts';

/** The rows of a table that one run of a statement depends on: those with some values of a key, or all. */
export interface RowSelection {
  readonly table: string;
  readonly key?: SelectedKey;
}

export interface SelectedKey {
  readonly column: string;
  readonly kind: KeyKind;
  readonly values: readonly string[];
  /** The same array for all the columns of a statement that are known to be equal. */
  readonly operands: readonly SqlOperand[];
}

/** Any one condition is sufficient. Uses the first that `isPreferred` accepts, or else the most selective. */
export function getSelection(
  { name, relation, conditions }: TableRead,
  parameters: readonly unknown[],
  isPreferred?: (key: SelectedKey) => boolean,
): RowSelection {
  const keys: SelectedKey[] = [];
  for (const [column, kind] of relation!.keys) {
    const operands = conditions.get(column);
    const values = operands
      ?.flatMap((operand) => getOperandValues(operand, parameters))
      .map((value) => canonicalizeKey(kind, value));
    if (operands && values?.every((value) => value !== undefined))
      keys.push({ column, kind, values, operands });
  }
  return { table: name, key: (isPreferred && keys.find(isPreferred)) ?? keys[0] };
}

/** Like `getSelection`, but also narrows by the joined keys that appear in the result `rows`. */
export function getSelectionFromResult(
  rows: Parameters<typeof getValuesAtPath>[0],
  read: TableRead,
  parameters: readonly unknown[],
): RowSelection {
  const selection = getSelection(read, parameters);
  const { link } = read;
  const kind = link && read.relation!.keys.get(link.column);
  // The other side's type is not known, and text may be compared in ways that ignore case or padding.
  if (selection.key || !kind || kind === 'text') return selection;
  const values = [...new Set(getValuesAtPath(rows, link.path))].map((value) => canonicalizeKey(kind, value));
  if (!values.every((value) => value !== undefined)) return selection;
  return { ...selection, key: { column: link.column, kind, values, operands: [] } };
}

export function getSelectionTags({ table, key }: RowSelection): Tag[] {
  return key
    ? key.values.map((value) => getKeyTag(table, key.column, key.kind, value))
    : [getTableTag(table)];
}

/** A null matches no row. An array passed as a string is not parsed. */
function getOperandValues(operand: SqlOperand, parameters: readonly unknown[]): unknown[] {
  if ('constant' in operand) return [operand.constant];
  const value = parameters[operand.parameter];
  if (Array.isArray(value) !== operand.isArray) return [undefined];
  return [value].flat().filter((item) => item !== null);
}
