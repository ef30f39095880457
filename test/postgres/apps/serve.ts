import { createLarder, useLarder } from 'graphql-larder';
import type { LarderOptions } from 'graphql-larder';
import { watchPostgres } from 'graphql-larder/postgres';
import { createYoga } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import type { Pool } from 'pg';
import { parseViewer } from './app.ts';
import type { OrmApp } from './app.ts';

/** The complete cache set-up for any of the apps. */
export async function addCache(pool: Pool, { db }: OrmApp, options: LarderOptions, lag = 0) {
  const larder = createLarder(options);
  await watchPostgres(larder, pool, { install: true, lag });
  const plugin = useLarder(larder, {
    session: ({ viewer }: any) => viewer?.id,
    services: [db],
    defaultTtl: 300,
  });
  return { larder, plugin };
}

export function createServer({ schema, db }: OrmApp, plugins: Plugin<any>[] = []) {
  return createYoga<any, any>({
    schema,
    context: ({ request }: any) => ({ db, viewer: parseViewer(request.headers.get('user')) }),
    plugins,
    logging: false,
  });
}
