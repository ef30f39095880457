import { isDeepStrictEqual } from 'node:util';
import { createConfigError, LarderError } from '../utils/errors.ts';
import type { Fields } from '../utils/objects.ts';

/** The version of the keys and their contents. An instance never modifies a queue with another version. */
export const FORMAT_VERSION = 1;

/** Identifies one row of the origin. */
export interface RowAddress {
  readonly id: string;
  readonly partition: string | undefined;
}

/** The update for one row. No column is in both `set` and `increment`. */
export interface Write<Row = Fields> extends RowAddress {
  /** Increases with each write to the row, and is unchanged when a write is retried. */
  readonly sequence: number;
  readonly set: Partial<Row>;
  readonly increment: { readonly [Column in keyof Row]?: number };
}

/** Every value is a string, which Lua's cjson preserves without rounding. `add` applies after `set`. */
export interface RowPatch {
  readonly set: Readonly<Record<string, string>>;
  readonly add: Readonly<Record<string, string>>;
}

export function encodeAddress({ id, partition }: RowAddress): string {
  return JSON.stringify([partition ?? null, id]);
}

export function decodeAddress(text: string): RowAddress {
  const [partition, id] = JSON.parse(text) as [string | null, string];
  return { id, partition: partition ?? undefined };
}

/** A row's record: the patches of one or more writes merged, and the sequence number of the last. */
interface QueueRecord extends RowPatch {
  readonly sequence: string;
  /** The same writes, in groups that must be sent to the origin separately. See `PARTS` in scripts.ts. */
  readonly parts?: readonly QueueRecord[];
}

/** A sealed record is always one write. */
export function decodeSealedRecord(address: RowAddress, text: string): Write {
  const record = JSON.parse(text) as QueueRecord;
  return toWrite(address, Number(record.sequence), record);
}

/** The writes that an open record will be sent as, oldest first. */
export function decodeOpenRecord(address: RowAddress, text: string): Write[] {
  const record = JSON.parse(text) as QueueRecord;
  const parts = record.parts?.at(-1)?.sequence === record.sequence ? record.parts : [record];
  return parts.map((part) => toWrite(address, Number(part.sequence), part));
}

export function toWrite(address: RowAddress, sequence: number, patch: RowPatch): Write {
  const set: Fields = {};
  const increment: Record<string, number> = {};
  for (const [column, text] of Object.entries(patch.set)) set[column] = decodeColumnValue(text);
  for (const [column, amount] of Object.entries(patch.add)) {
    if (Object.hasOwn(set, column)) set[column] = addToCounter(set[column], Number(amount), column);
    else increment[column] = Number(amount);
  }
  return { ...address, sequence, set, increment };
}

export function encodeColumnValue(value: unknown, column: string): string {
  if (typeof value === 'bigint') return `bigint:${value}`;
  if (value instanceof Date && !Number.isNaN(value.getTime())) return `date:${value.toISOString()}`;
  try {
    const json = JSON.stringify(value);
    if (isDeepStrictEqual(JSON.parse(json), value)) return `json:${json}`;
  } catch {
    // Rejected below, like any other value that does not survive a JSON round trip.
  }
  throw createConfigError(
    `write-behind, column "${column}"`,
    `expected a JSON value, a valid Date or a bigint; received ${typeof value} that JSON does not preserve.`,
  );
}

function decodeColumnValue(text: string): unknown {
  const body = text.slice(text.indexOf(':') + 1);
  if (text.startsWith('bigint:')) return BigInt(body);
  return text.startsWith('date:') ? new Date(body) : JSON.parse(body);
}

/** Adds `amount` to `value` and preserves its type: drivers return a 64-bit column as a string or a bigint. */
export function addToCounter(value: unknown, amount: number, column: string): unknown {
  if (value == null || typeof value === 'number') return (value ?? 0) + amount;
  if (typeof value === 'bigint') return value + BigInt(amount);
  if (typeof value === 'string' && /^-?\d+$/.test(value)) return String(BigInt(value) + BigInt(amount));
  throw new LarderError(
    'LARDER_BAD_ROWS',
    `Column "${column}" cannot be incremented: expected a number, a bigint or an integer string; received ${typeof value}.`,
  );
}
