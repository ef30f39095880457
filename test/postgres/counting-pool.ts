import pg from 'pg';

/** Creates a pool that records the statements sent to the database: the app's, and separately the library's. */
export function createCountingPool(config: pg.PoolConfig) {
  const statements: string[] = [];
  const logReads: string[] = [];
  class Client extends ((config.Client ?? pg.Client) as typeof pg.Client) {
    override query(first: any, ...rest: any[]): any {
      const text: string = first?.text ?? first;
      (/::text as result|graphql_larder/.test(text) ? logReads : statements).push(text);
      return (super.query as any)(first, ...rest);
    }
  }
  const pool = new pg.Pool({ ...config, Client });
  // Tests end servers and connections on purpose.
  pool.on('error', () => {});
  return { pool, statements, logReads };
}
