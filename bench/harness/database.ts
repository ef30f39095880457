import { startPostgres } from '../../test/support/servers/index.ts';
import { connectDatabase } from '../apps/database.ts';
import { readAppFile } from '../apps/files.ts';
import type { AppName } from '../apps/types.ts';
import type { RegisterResource } from './resources.ts';

/** Starts PostgreSQL with an app's data, and returns its URL. */
export async function startDatabase(register: RegisterResource, app: AppName): Promise<string> {
  // All the contenders of a workload run concurrently, each with a pool of 10.
  const { url } = register(await startPostgres({ settings: { max_connections: 200 } }));
  const database = connectDatabase(url);
  await database.query(readAppFile(app, 'seed.sql'));
  // Otherwise autovacuum would do this during a timed round.
  await database.query('vacuum analyze');
  await database.close();
  return url;
}
