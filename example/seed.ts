import { readFile } from 'node:fs/promises';
import type { Database } from './database.ts';

/** Creates and fills the `shop` schema, unless it is there already. */
export async function seedDatabase(database: Database): Promise<void> {
  await database.query(await readFile(new URL('seed.sql', import.meta.url), 'utf8'));
}
