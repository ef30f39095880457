import type { PGlite } from '@electric-sql/pglite';
import pg from 'pg';

/** The part of PostgreSQL that the shop uses, which a server and PGlite both provide. */
export interface Database {
  /** The argument of `watchPostgres`. */
  readonly client: pg.Pool | PGlite;
  query<Row>(sql: string, values?: unknown[]): Promise<Row[]>;
  close(): Promise<void>;
}

export function connectDatabase(url: string): Database {
  const pool = new pg.Pool({ connectionString: url });
  // The pool replaces an idle connection that breaks, but with no listener its error would crash the process.
  pool.on('error', (error) => console.error(`Lost a database connection: ${error.message}`));
  return {
    client: pool,
    query: async (sql, values) => (await pool.query(sql, values)).rows,
    close: () => pool.end(),
  };
}

/** PostgreSQL inside this process. Its data lasts until the process exits. */
export async function createEmbeddedDatabase(): Promise<Database> {
  const { PGlite } = await import('@electric-sql/pglite');
  const pglite = await PGlite.create();
  return {
    client: pglite,
    query: async <Row>(sql: string, values?: unknown[]) => (await pglite.query<Row>(sql, values)).rows,
    close: () => pglite.close(),
  };
}
