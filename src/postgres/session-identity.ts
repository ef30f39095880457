import { computeHash } from '../cache/codec/keys.ts';
import { noop } from '../utils/promises.ts';
import type { Catalog } from './catalog.ts';
import type { DatabaseConnection } from './connection.ts';

/** The settings that change how a cacheable statement is parsed, evaluated or formatted. */
const RESULT_SETTINGS = `
  search_path TimeZone timezone_abbreviations DateStyle IntervalStyle extra_float_digits bytea_output xmlbinary
  xmloption client_encoding lc_monetary lc_numeric lc_time default_text_search_config gin_fuzzy_search_limit
  standard_conforming_strings backslash_quote array_nulls transform_null_equals quote_all_identifiers`
  .trim()
  .split(/\s+/);

const IDENTITY_SQL = `
  select json_build_array(
    json_build_array(current_database(), current_user,
      ${RESULT_SETTINGS.map((name) => `current_setting('${name}')`).join(', ')})::text,
    current_schemas(true),
    exists (select from pg_catalog.pg_depend where refclassid = 'pg_catalog.pg_namespace'::regclass
      and refobjid = pg_my_temp_schema())
  )::text as result`;

/** The state of one database session that a statement's result depends on. */
export interface SessionIdentity {
  /** The database, the role and the values of `RESULT_SETTINGS`. */
  readonly settings: string;
  /** The schemas that `search_path` resolves to, without the temporary one. */
  readonly searchPath: readonly string[];
  /** A temporary table, view or type shadows the permanent one of the same name. */
  readonly hasTemporaryObjects: boolean;
  /** Equal for two sessions exactly if the other three properties are. */
  readonly key: string;
}

export async function readSessionIdentity(
  connection: Pick<DatabaseConnection, 'queryJson'>,
): Promise<SessionIdentity> {
  const [settings, schemas, hasTemporaryObjects] =
    (await connection.queryJson<[string, string[], boolean]>(IDENTITY_SQL))!;
  const searchPath = schemas.filter((schema) => !schema.startsWith('pg_temp_'));
  const identity = { settings, searchPath, hasTemporaryObjects };
  return { ...identity, key: computeHash(JSON.stringify(identity)) };
}

/** Whether `identity` is `configured`, which is what the pool's options give a new connection. */
export function isConfiguredIdentity(identity: SessionIdentity, configured: SessionIdentity): boolean {
  return identity.settings === configured.settings && !identity.hasTemporaryObjects;
}

/**
 * Tracks the identity of one connection. Any function, procedure or trigger may change a session, so the identity
 * is never inferred from SQL: it is read from the connection, and discarded by any statement that may have run one.
 */
export class SessionTracker {
  /** The result of the latest read, which may be outdated. */
  lastIdentity: SessionIdentity | undefined;

  readonly #connection: Pick<DatabaseConnection, 'queryJson'>;
  readonly #catalogSource: { readonly catalog: Catalog };
  /** The catalog under which `lastIdentity` is valid. A migration may change what `search_path` resolves to. */
  #validUnder: Catalog | undefined;
  #pendingRead: Promise<void> | undefined;

  constructor(
    connection: Pick<DatabaseConnection, 'queryJson'>,
    catalogSource: { readonly catalog: Catalog },
  ) {
    this.#connection = connection;
    this.#catalogSource = catalogSource;
  }

  /** Undefined if the identity is unknown. */
  get identity(): SessionIdentity | undefined {
    return this.#validUnder === this.#catalogSource.catalog ? this.lastIdentity : undefined;
  }

  /** Must be called when a statement that may change the session is sent. It also discards a read in progress. */
  invalidate(): void {
    this.#validUnder = this.#pendingRead = undefined;
  }

  /** Reads the identity if it is unknown. Never rejects: after a failure, the identity stays unknown. */
  async refresh(): Promise<void> {
    if (!this.identity) await (this.#pendingRead ??= this.#read());
  }

  #read(): Promise<void> {
    const { catalog } = this.#catalogSource;
    const read = readSessionIdentity(this.#connection)
      .catch(noop)
      .then((identity) => {
        if (this.#pendingRead !== read) return;
        this.#pendingRead = undefined;
        if (!identity) return;
        this.lastIdentity = identity;
        this.#validUnder = catalog;
      });
    return read;
  }
}
