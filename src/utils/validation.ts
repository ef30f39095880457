import { createConfigError, type LarderError } from './errors.ts';
import { isRecord, type Fields } from './objects.ts';
import { truncateText } from './text.ts';

/** The default upper bound of an integer. It is GraphQL's largest Int: 68 years in seconds. */
const MAX = 2 ** 31 - 1;

/** Rejects a misspelt option, which would otherwise be ignored silently. */
export function validateOptionNames(location: string, options: object, known: readonly string[]): void {
  validateObject(location, options, 'options');
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw createConfigError(location, `unknown option "${unknown}"; expected one of: ${known.join(', ')}.`);
  }
}

export function validateObject(location: string, value: unknown, parameter: string): asserts value is Fields {
  if (!isRecord(value)) {
    throw createConfigError(location, `${parameter} must be an object; received ${formatType(value)}.`);
  }
}

export function validateInteger(location: string, value: unknown, unit: string, min = 0, max = MAX): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  throw createValueError(location, `an integer number of ${unit} from ${min} to ${max}`, value);
}

export function validateFunction(location: string, value: unknown): void {
  if (typeof value !== 'function') {
    throw createConfigError(location, `must be a function; received ${formatType(value)}.`);
  }
}

/** The message quotes a primitive `value`, so use this only for a parameter that cannot hold a credential. */
export function createValueError(location: string, expected: string, value: unknown): LarderError {
  return createConfigError(location, `must be ${expected}; received ${formatValue(value)}.`);
}

/** Formats a primitive as a literal, and any other value as its type. */
export function formatValue(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(truncateText(value));
  if (typeof value === 'bigint') return `${value}n`;
  return typeof value === 'number' || typeof value === 'boolean' ? String(value) : formatType(value);
}

/** Names the type of `value` without revealing its content. */
export function formatType(value: unknown): string {
  if (value === null) return 'null';
  if (value instanceof Promise) return 'promise';
  return Array.isArray(value) ? 'array' : typeof value;
}
