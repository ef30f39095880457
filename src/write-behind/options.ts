import { inspect } from 'node:util';
import type { Core } from '../larder/core.ts';
import type { RowSource } from '../loaders/row-source.ts';
import { createConfigError } from '../utils/errors.ts';
import { isObject } from '../utils/objects.ts';
import type { Fields } from '../utils/objects.ts';
import { validateFunction, validateInteger, validateOptionNames } from '../utils/validation.ts';
import type { Write } from './format.ts';

export interface WriteBehindOptions<Row = Fields> {
  /** The column in which `write` stores each row's last sequence number. Loaders must select it. */
  readonly sequence: keyof Row & string;
  /**
   * Atomically applies each write and stores its `sequence`, unless the row's sequence is already at least that.
   * A batch has one write per row, and may be delivered more than once.
   */
  readonly write: (batch: readonly Write<Row>[]) => unknown;
  /** Milliseconds between batches. */
  readonly interval?: number;
  /** Timeout in milliseconds for a call of `write`, and for the lease of the instance that made it. */
  readonly timeout?: number;
  /** Number of failed single-row attempts after which a row is parked. */
  readonly attempts?: number;
  /** Maximum number of rows with pending writes. */
  readonly maxPending?: number;
  /** Declares that Redis does not evict persistent keys, for a server that denies INFO. */
  readonly assumeNoEviction?: boolean;
}

export interface WriteBehindSettings extends Required<WriteBehindOptions> {
  readonly source: RowSource;
  readonly type: string;
  /** The prefix of its error and log messages. */
  readonly location: string;
}

const DEFAULTS = { interval: 1000, timeout: 10_000, attempts: 20, maxPending: 100_000 };

export function resolveWriteBehindSettings(
  core: Core,
  loader: string,
  options: WriteBehindOptions,
): WriteBehindSettings {
  const location = `write-behind of loader "${loader}"`;
  const source = core.sources.find((candidate) => candidate.name === loader);
  if (!source || source.definition.by !== undefined) {
    throw createConfigError(location, '`loader` must name a loader of this larder that loads by id.');
  }
  if (!isObject(options))
    throw createConfigError(
      location,
      `options must be an object with \`sequence\` and \`write\`; received ${inspect(options)}.`,
    );
  validateOptionNames(location, options, ['sequence', 'write', 'assumeNoEviction', ...Object.keys(DEFAULTS)]);
  const { sequence, write, assumeNoEviction = false } = options;
  if (typeof sequence !== 'string' || sequence === '') {
    throw createConfigError(
      location,
      `options.sequence must name the column that stores a row's last sequence number; received ${inspect(sequence)}.`,
    );
  }
  validateFunction(`${location}, write`, write);
  if (typeof assumeNoEviction !== 'boolean') {
    throw createConfigError(
      `${location}, assumeNoEviction`,
      `expected a boolean; received ${inspect(assumeNoEviction)}.`,
    );
  }
  const resolveInteger = (name: keyof typeof DEFAULTS, unit: string): number =>
    validateInteger(`${location}, ${name}`, options[name] ?? DEFAULTS[name], unit, 1);
  return {
    source,
    type: source.type,
    location,
    sequence,
    write,
    assumeNoEviction,
    interval: resolveInteger('interval', 'milliseconds'),
    timeout: resolveInteger('timeout', 'milliseconds'),
    attempts: resolveInteger('attempts', 'attempts'),
    maxPending: resolveInteger('maxPending', 'rows'),
  };
}
