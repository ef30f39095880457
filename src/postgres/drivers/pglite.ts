import { runUntracked } from '../../tracking/tracking-context.ts';
import { parseJsonResult } from '../connection.ts';
import type { DatabaseConnection } from '../connection.ts';
import { keepText, parseRows } from '../raw-result.ts';
import type { RawResult } from '../raw-result.ts';
import { SessionTracker } from '../session-identity.ts';
import type { StatementCache } from '../statements.ts';
import { saveMethods } from './driver.ts';
import type { DatabaseDriver } from './driver.ts';

type PGliteParsers = Record<number | string, ((text: string, type?: number) => unknown) | undefined>;

interface PGliteQueryOptions {
  readonly rowMode?: string;
  readonly parsers?: PGliteParsers;
}

interface PGliteField {
  readonly name: string;
  readonly dataTypeID: number;
}

interface PGliteQueryable {
  query(text: string, values?: unknown[], options?: object): Promise<{ rows: unknown[] }>;
  exec(script: string, options?: object): Promise<unknown>;
}

/** The subset of PGlite that the driver uses, so that the types do not require that package. */
export interface PGliteLike extends PGliteQueryable {
  readonly parsers: PGliteParsers;
  transaction<T>(callback: (transaction: PGliteTransaction) => Promise<T>): Promise<T>;
  isInTransaction(): boolean;
}

interface PGliteTransaction extends PGliteQueryable {
  sql(strings: TemplateStringsArray, ...values: unknown[]): Promise<unknown>;
}

/** PGlite has one session, which the barrier shares with the app. */
export class PGliteDriver implements DatabaseDriver {
  readonly connection: DatabaseConnection;

  readonly #database: PGliteLike;
  readonly #query: PGliteQueryable['query'];
  /** The number of active `transaction` calls. Other callers' statements queue behind them. */
  #transactionCount = 0;
  #tracker: SessionTracker | undefined;

  constructor(database: PGliteLike) {
    const exec = database.exec.bind(database);
    this.#database = database;
    this.#query = database.query.bind(database);
    this.connection = {
      queryJson: async (sql, values = []) => {
        this.#assertNoTransaction();
        const result = await this.#query(sql, [...values]);
        this.#assertNoTransaction();
        return parseJsonResult(result);
      },
      executeScript: (script) => exec(script),
      close: async () => {},
    };
  }

  async intercept(statementCache: StatementCache): Promise<() => void> {
    const database = this.#database;
    const exec = database.exec.bind(database);
    const transaction = database.transaction.bind(database);
    const restore = saveMethods(database, ['query', 'exec', 'transaction']);
    const tracker = (this.#tracker = new SessionTracker(this.connection, statementCache));
    let hasMigrated = false;

    /** Executes a statement that bypasses the cache. */
    const sendStatement = async <T>(text: string, run: () => Promise<T>): Promise<T> => {
      const { writes, migrates } = statementCache.onSend(text, tracker);
      try {
        return await run();
      } finally {
        hasMigrated ||= migrates;
        if (writes) statementCache.onWrite(hasMigrated);
        hasMigrated &&= database.isInTransaction();
      }
    };
    const sendUncacheable = <T>(reason: string, text: string, run: () => Promise<T>): Promise<T> => {
      statementCache.markUncacheable(text, reason);
      return sendStatement(text, run);
    };

    database.query = async (text, values = [], options: PGliteQueryOptions = {}) => {
      const hasSupportedOptions = Object.keys(options).every(
        (name) => name === 'rowMode' || name === 'parsers',
      );
      if (!tracker.identity && statementCache.needsSession(text)) await runUntracked(() => tracker.refresh());
      const { identity } = tracker;
      const raw = statementCache.readThrough({
        text,
        values,
        uncacheableReason: this.#inExplicitTransaction
          ? 'is in a transaction'
          : hasSupportedOptions
            ? undefined
            : 'has options other than rowMode and parsers',
        identity,
        isRequestOwned: false,
        route: 'pglite',
        fetch: async (parameters) => {
          // Other callers share the session, and may change it before the statement executes.
          await tracker.refresh();
          const identityAtSend = tracker.identity;
          const result = await this.#fetchRaw(text, parameters);
          return {
            result,
            isCacheable: identityAtSend?.key === identity!.key && tracker.identity === identityAtSend,
          };
        },
      });
      return raw
        ? this.#parseResult(await raw, options)
        : sendStatement(text, () => this.#query(text, values, options));
    };

    database.exec = (script, options) =>
      sendUncacheable('is run by exec()', script, () => exec(script, options));

    database.transaction = async <T>(
      callback: (transaction: PGliteTransaction) => Promise<T>,
    ): Promise<T> => {
      this.#transactionCount++;
      try {
        return await transaction((transactionHandle) => {
          const original = { ...transactionHandle };
          const reason = 'is in a transaction';
          transactionHandle.query = (text, ...rest) =>
            sendUncacheable(reason, text, () => original.query(text, ...rest));
          transactionHandle.exec = (script, options) =>
            sendUncacheable(reason, script, () => original.exec(script, options));
          transactionHandle.sql = (strings, ...values) =>
            sendUncacheable(reason, strings.join(' x '), () => original.sql(strings, ...values));
          return callback(transactionHandle);
        });
      } finally {
        this.#transactionCount--;
        statementCache.onWrite(hasMigrated);
        hasMigrated = false;
      }
    };
    return restore;
  }

  getIdleSessions(): SessionTracker[] {
    return this.#tracker ? [this.#tracker] : [];
  }

  /** Whether the app has sent an explicit BEGIN. Every statement then runs in that transaction. */
  get #inExplicitTransaction(): boolean {
    return this.#transactionCount === 0 && this.#database.isInTransaction();
  }

  #assertNoTransaction(): void {
    if (this.#inExplicitTransaction) throw new Error('a transaction is open on its only connection');
  }

  async #fetchRaw(text: string, values: unknown[]): Promise<RawResult> {
    const parsers = Object.fromEntries(Object.keys(this.#database.parsers).map((type) => [type, keepText]));
    const result = await runUntracked(() => this.#query(text, values, { rowMode: 'array', parsers }));
    const { fields, rows } = result as RawResult;
    return { fields, rows };
  }

  #parseResult(raw: RawResult, { parsers, rowMode }: PGliteQueryOptions): { rows: unknown[] } {
    const getParser = ({ dataTypeID }: PGliteField): ((text: string) => unknown) => {
      const parse = parsers?.[dataTypeID] ?? this.#database.parsers[dataTypeID];
      return parse ? (text) => parse(text, dataTypeID) : keepText;
    };
    const rows = parseRows(raw as RawResult<PGliteField>, getParser, rowMode);
    const result = { rows, fields: raw.fields, command: 'SELECT', affectedRows: 0, rowCount: rows.length };
    return result;
  }
}
