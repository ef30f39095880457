/** A connection for the library's own statements, which are neither cached nor intercepted. */
export interface DatabaseConnection {
  /**
   * Parses the `result` column of the first row, which must be JSON cast to text so that the app's type parsers do
   * not apply. Returns undefined if there is no row.
   */
  queryJson<T>(sql: string, values?: readonly unknown[]): Promise<T | undefined>;
  /** Runs several statements as one transaction. */
  executeScript(script: string): Promise<unknown>;
  close(): Promise<void>;
}

export function parseJsonResult<T>({ rows }: { rows: readonly unknown[] }): T | undefined {
  const row = rows[0] as { result: string } | undefined;
  return row && (JSON.parse(row.result) as T);
}
