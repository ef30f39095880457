import { randomUUID } from 'node:crypto';
import type { LarderOptions } from 'graphql-larder';
import { watchPostgres } from 'graphql-larder/postgres';
import type { WatchOptions } from 'graphql-larder/postgres';
import pg from 'pg';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createCachedServer, createTestLarder } from '../support/harness.ts';
import { startPostgres } from '../support/servers/index.ts';
import type { PostgresServer } from '../support/servers/index.ts';
import { createCountingPool } from './counting-pool.ts';

export const MUSIC_SCHEMA = `
  create table albums (id int primary key, title text not null, tracks int not null default 0);
  create table tracks (id int primary key, album_id int references albums on delete cascade, name text not null);
  insert into albums values (1, 'One'), (2, 'Two');
  insert into tracks values (1, 1, 'a'), (2, 1, 'b'), (3, 2, 'c');`;

/** One PostgreSQL for a test file. Each test makes a database of its own. */
export function usePostgresServer() {
  let server: PostgresServer;
  let admin: pg.Client;
  beforeAll(async () => {
    server = await startPostgres({ settings: { max_prepared_transactions: 2, wal_level: 'logical' } });
    admin = new pg.Client(server.url);
    await admin.connect();
  });
  afterAll(async () => {
    await admin.end();
    await server.stop();
  });

  return async function createDatabase(setup = MUSIC_SCHEMA, template = 'template1') {
    const name = `d${randomUUID().replaceAll('-', '')}`;
    await admin.query(`create database ${name} template ${template}`);
    const getRoleUrl = (role: string) => `postgres://${role}@127.0.0.1:${server.port}/${name}`;
    /** Opens an unwatched connection. */
    async function connect(role = 'postgres') {
      const client = new pg.Client(getRoleUrl(role));
      await client.connect();
      onTestFinished(() => client.end());
      return client;
    }
    const psql = await connect();
    await psql.query(setup);
    return {
      name,
      url: getRoleUrl('postgres'),
      port: server.port,
      binDirectory: server.binDirectory,
      getRoleUrl,
      connect,
      psql,
    };
  };
}

export function createTestPool(url: string, config: pg.PoolConfig = {}) {
  const counting = createCountingPool({ connectionString: url, ...config });
  onTestFinished(() => counting.pool.end());
  return counting;
}

const typeDefs = /* GraphQL */ `
  type Query {
    sql(text: String!, values: String! = "[]"): String @cacheControl(ttl: 600)
    guarded(text: String!, values: String! = "[]"): String @cacheControl(ttl: 600)
    unhinted(text: String!, values: String! = "[]"): String
    run(name: String!): String @cacheControl(ttl: 600)
  }
  type Rate {
    id: ID!
  }
  type Mutation {
    sql(text: String!, values: String! = "[]"): String
    run(name: String!): String
  }
`;

interface WatchedServerOptions {
  larder?: LarderOptions<any>;
  watch?: WatchOptions;
  pool?: pg.PoolConfig;
  plugin?: Parameters<typeof createCachedServer>[2];
  /** Called with the pool before it is watched. */
  prepare?: (pool: pg.Pool) => unknown;
}

/** Starts a server that executes the SQL in its arguments, or one of `scripts`, on a watched pool. */
export async function startWatchedServer(url: string, setup: WatchedServerOptions = {}) {
  const { pool, statements, logReads } = createTestPool(url, setup.pool);
  const larder = createTestLarder({ deadline: 10_000, ...setup.larder });
  await setup.prepare?.(pool);
  await watchPostgres(larder, pool, { install: true, ...setup.watch });
  return { ...createSqlServer(larder, pool, statements, setup.plugin), larder, pool, statements, logReads };
}

export function createSqlServer(
  larder: Parameters<typeof createCachedServer>[0],
  database: { query(text: string, values: any[]): Promise<{ rows: unknown[] }> },
  statements: string[] = [],
  pluginOptions: WatchedServerOptions['plugin'] = {},
) {
  const scripts: Record<string, (context: any) => unknown> = {};
  const sql = async (_: unknown, { text, values }: any) =>
    JSON.stringify((await database.query(text, JSON.parse(values))).rows);
  const run = async (_: unknown, { name }: any, context: any) =>
    JSON.stringify(await scripts[name]!(context));
  function resolveGuarded(parent: unknown, args: unknown, { viewer }: any) {
    if (!viewer) throw new Error('Sign in first');
    return sql(parent, args);
  }
  const resolvers = { Query: { sql, guarded: resolveGuarded, unhinted: sql, run }, Mutation: { sql, run } };
  const server = createCachedServer(larder, { typeDefs, resolvers }, { explain: true, ...pluginOptions });

  async function sendOperation(
    operation: string,
    field: string,
    args: Record<string, string>,
    user?: string,
  ) {
    const before = statements.length;
    const list = Object.entries(args).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
    const { data, errors, extensions } = await server.sendQuery(
      `${operation} { result: ${field}(${list.join()}) }`,
      { user },
    );
    return {
      rows: JSON.parse(data?.result ?? 'null'),
      error: errors?.[0]?.message,
      /** How many statements reached the database. */
      sent: statements.length - before,
      explained: extensions?.larder,
    };
  }
  const createSender =
    (operation: string, field: string) =>
    (text: string, values: unknown[] = [], user?: string) =>
      sendOperation(operation, field, { text, values: JSON.stringify(values) }, user);

  return {
    scripts,
    read: createSender('query', 'sql'),
    readGuarded: createSender('query', 'guarded'),
    readUnhinted: createSender('query', 'unhinted'),
    /** Reads the viewer first, so that the field is live and only its statements are cached. */
    runGuarded(name: string) {
      scripts.guarded = (context) => context.viewer && scripts[name]!(context);
      return sendOperation('query', 'run', { name: 'guarded' }, 'ann');
    },
    mutate: createSender('mutation', 'sql'),
    run: (name: string, operation = 'query', user?: string) =>
      sendOperation(operation, 'run', { name }, user),
  };
}

export type WatchedServer = Awaited<ReturnType<typeof startWatchedServer>>;

/** Reads twice, checks that the second answer came from the cache, and returns its rows. */
export async function warmAndExpectHit(server: WatchedServer, text: string, values?: unknown[]) {
  await server.read(text, values);
  await getCore(server.larder).cache.waitForBackgroundWork();
  const { rows, sent, error } = await server.read(text, values);
  expect({ sent, error }).toEqual({ sent: 0, error: undefined });
  return rows;
}
