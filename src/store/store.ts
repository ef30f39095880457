/** Every stored record starts with a write ID: ASCII that identifies the record's kind and the write that stored it. */
export const WRITE_ID_LENGTH = 16;

/** Approximate record limit of the log. An instance that lags further behind starts with a cold cache. */
export const MAX_LOG_RECORDS = 50_000;

/** Byte limit of the log. Trimming for this limit retains about half of it. */
export const MAX_LOG_BYTES = 8 * 1024 * 1024;

/** A page of the log ends at this many records, or with the record that exceeds this many bytes. */
export const LOG_PAGE_RECORDS = 500;
export const LOG_PAGE_BYTES = 512 * 1024;

/** Reads, locks, lease renewals, fills and unlocks all use this, so each is safe to run late or twice. */
export interface CompareAndSet {
  readonly key: string;
  /** The write happens if the key is vacant, or if its record starts with this (as latin1). */
  readonly expectedPrefix: string | undefined;
  readonly writeId: string;
  readonly body?: Uint8Array;
  /** In milliseconds. With 0 the write is a delete. */
  readonly ttl: number;
}

/** Without `expectedPrefix` it matches no record, and so only reads `key`. */
export function createDeletion(key: string, expectedPrefix?: string): CompareAndSet {
  return { key, expectedPrefix, writeId: '', ttl: 0 };
}

/** The conflicting record, or the outcome of the write. `full` (out of memory) leaves the key vacant. */
export type CompareAndSetResult = Buffer | 'vacant' | 'replaced' | 'full';

/** Sequence numbers are gapless, and comparable only within one epoch. */
export interface LogPosition {
  readonly epoch: string;
  readonly seq: number;
}

/** Consecutive records, newest first: `records[i]` has the sequence number `seq - i`. */
export interface LogPage extends LogPosition {
  readonly records: readonly string[];
  /** Set on the first page that a new or previously idle instance reads, if an outage may have just ended. */
  readonly followsOutage?: true;
}

export interface Store {
  /** Whether the store responds. While false, only `append` still sends commands. */
  readonly reachable: boolean;
  /** Whether reads can be trusted. After an outage, this becomes true later than `reachable`. */
  readonly trusted: boolean;
  /** Whether the first use of a shared log was an append that found no log, as with a wrong `namespace`. */
  readonly foundNoLog?: boolean;
  /** Whether other processes may write to it. */
  readonly shared: boolean;

  compareAndSet(operations: readonly CompareAndSet[]): Promise<CompareAndSetResult[]>;

  /**
   * Returns the head of the log and up to one page of records after `known`. Starts a new epoch if records may
   * have been lost. If a write intent has expired, appends an empty record, which matches any change.
   */
  readTail(known: LogPosition): Promise<LogPage>;
  /** Returns up to one page of records, from `from` back to `after + 1`. Omits records that the log no longer has. */
  readHistory(from: LogPosition, after: number): Promise<readonly string[]>;
  /**
   * Appends `record` and atomically clears its write `intents`. Resolves to the new head. With `after`, a shared
   * store appends only if `after` is still its head.
   */
  append(record: string, intents: readonly string[], after?: LogPosition): Promise<LogPosition>;
  /** Registers a write intent for `ttl` milliseconds. A `ttl` of 0 removes it. */
  setIntent(intent: string, ttl: number): Promise<void>;

  close(): Promise<void>;
}
