import { computeHash } from '../cache/codec/keys.ts';
import { CATALOG_SQL, FINGERPRINT_SQL } from './catalog-sql.ts';
import type { DatabaseConnection } from './connection.ts';
import type { KeyKind } from './tags.ts';

const NOT_WATCHED = 'is not watched';

export interface CatalogRelation {
  /** The schema-qualified name. */
  readonly name: string;
  /** The defining query, if the relation is a view. */
  readonly definition: string | undefined;
  /** Why reads of the relation are uncacheable, as a predicate: "is unlogged". */
  readonly uncacheableReason: string | undefined;
  /** The key columns that the relation's triggers log, most selective first. */
  readonly keys: ReadonlyMap<string, KeyKind>;
}

/** A value of `pg_type.typcategory`, such as "N" for the numeric types. */
export type TypeCategory = string;

/** A function or an operator that is not immutable, or that has default arguments which may not be. */
export interface FunctionOverload {
  /** Immutable, stable or volatile. */
  readonly volatility: 'i' | 's' | 'v';
  /** True for an extension's function too. */
  readonly isUserDefined: boolean;
  /** The category of each parameter's type. */
  readonly categories: readonly TypeCategory[];
  readonly requiredCount: number;
  readonly isVariadic: boolean;
  /** The default arguments, as a list of SQL expressions. */
  readonly defaults: string | null;
}

interface CatalogListing {
  readonly id: string;
  readonly fingerprint: string;
  readonly viewSearchPath: readonly string[];
  readonly relations: readonly ListedRelation[];
  readonly functions: readonly [string, FunctionOverload[]][];
  readonly operators: readonly [string, FunctionOverload[]][];
  readonly unstableCasts: readonly string[];
  readonly columnCategories: readonly [string, TypeCategory[]][];
  readonly typeCategories: readonly [string, TypeCategory[]][];
  readonly coercions: readonly string[];
}

interface ListedRelation {
  readonly schema: string;
  readonly name: string;
  readonly definition: string | null;
  readonly uncacheableReason: string | null;
  /** Each item has the form `kind:column`. */
  readonly keys: readonly string[] | null;
  readonly logged: readonly string[] | null;
}

/** A snapshot of the system catalogs, used to resolve the names in a statement. */
export class Catalog {
  /** Identifies the database and the installation of its change log. */
  readonly id: string;
  readonly fingerprint: string;
  /** A hash of every input to an entry's key other than the statement and its session. */
  readonly key: string;
  /** The search path under which the definitions of views were printed. */
  readonly viewSearchPath: readonly string[];
  /** Every function name, in any schema. The list is empty if all its overloads are immutable. */
  readonly functions: ReadonlyMap<string, readonly FunctionOverload[]>;
  /** User-defined operators only. The built-in ones depend on nothing but the session's settings. */
  readonly operators: ReadonlyMap<string, readonly FunctionOverload[]>;
  /** The names of the types to which a cast may call a non-immutable user-defined function. */
  readonly unstableCasts: ReadonlySet<string>;
  /** The categories of all columns that have a name, and of all scalar types that have a name. */
  readonly columnCategories: ReadonlyMap<string, readonly TypeCategory[]>;
  readonly typeCategories: ReadonlyMap<string, readonly TypeCategory[]>;
  /** The source and target category of each implicit cast, concatenated. */
  readonly coercions: ReadonlySet<string>;

  readonly #schemas = new Map<string, Map<string, CatalogRelation>>();

  static async read(connection: DatabaseConnection): Promise<Catalog> {
    return new Catalog((await connection.queryJson<CatalogListing>(CATALOG_SQL))!);
  }

  private constructor(listing: CatalogListing) {
    this.id = listing.id;
    this.fingerprint = listing.fingerprint;
    // pg serializes a Date parameter in the process's time zone.
    const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
    this.key = computeHash([this.id, this.fingerprint, timeZone].join());
    this.viewSearchPath = listing.viewSearchPath;
    this.functions = new Map(listing.functions);
    this.operators = new Map(listing.operators);
    this.unstableCasts = new Set(listing.unstableCasts);
    this.columnCategories = new Map(listing.columnCategories);
    this.typeCategories = new Map(listing.typeCategories);
    this.coercions = new Set(listing.coercions);
    for (const listed of listing.relations) {
      this.#schemas
        .getOrInsertComputed(listed.schema, () => new Map())
        .set(listed.name, toCatalogRelation(listed));
    }
  }

  /** Returns this catalog if its fingerprint is unchanged, and a newly read one otherwise. */
  async refresh(connection: DatabaseConnection): Promise<Catalog> {
    const fingerprint = await connection.queryJson<string>(FINGERPRINT_SQL);
    return fingerprint === this.fingerprint ? this : Catalog.read(connection);
  }

  /** Returns the relation `name` from the first of `schemas` that has one. */
  findRelation(schemas: readonly string[], name: string): CatalogRelation | undefined {
    for (const schema of schemas) {
      const relation = this.#schemas.get(schema)?.get(name);
      if (relation) return relation;
    }
    return undefined;
  }

  /** Returns the tables that were watched in `previous`, and whose triggers are now missing or disabled. */
  listUnwatchedSince(previous: Catalog): string[] {
    return [...this.#schemas].flatMap(([schema, relations]) =>
      [...relations].flatMap(([name, relation]) => {
        const before = previous.findRelation([schema], name);
        return relation.uncacheableReason === NOT_WATCHED && before && !before.uncacheableReason
          ? relation.name
          : [];
      }),
    );
  }
}

function toCatalogRelation(listed: ListedRelation): CatalogRelation {
  const { schema, name, definition, uncacheableReason, keys, logged } = listed;
  // After a migration, a trigger may log a column that is gone or has another type.
  const loggedKeys = (keys ?? []).filter((key) => logged?.includes(key));
  return {
    name: `${schema}.${name}`,
    definition: definition ?? undefined,
    uncacheableReason: uncacheableReason ?? (definition === null && !logged ? NOT_WATCHED : undefined),
    keys: new Map(
      loggedKeys.map((key) => [key.slice(key.indexOf(':') + 1), key.slice(0, key.indexOf(':')) as KeyKind]),
    ),
  };
}
