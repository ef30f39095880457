import type { Plugin } from 'graphql-yoga';
import { useExecutionCancellation } from 'graphql-yoga';
import pg from 'pg';
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { createCachedServer, createLatch, setUpRedis, createTestLarder } from '../support/harness.ts';
import type { App } from '../support/harness.ts';
import { startPostgres } from '../support/servers/index.ts';
import type { PostgresServer } from '../support/servers/index.ts';
import { sendPost, PLUGIN_POSITIONS, warmAndExpectHit, trackHits } from './fixture.ts';
import { connectWebSocket } from './listen.ts';

const redis = setUpRedis();
let postgres: PostgresServer;
let pool: pg.Pool;

beforeAll(async () => {
  postgres = await startPostgres();
  pool = new pg.Pool({ connectionString: postgres.url });
  await pool.query(`create table users (id int primary key, name text); insert into users values (1, '')`);
});
beforeEach(() => pool.query(`update users set name = 'old'`));
afterAll(async () => {
  await pool.end();
  await postgres.stop();
});

const USER = '{ user(id: 1) { name } }';
const RENAME = 'mutation { rename(id: 1, name: "new") { name } }';

const queryFirstRow = async (db: pg.Pool, sql: string, ...values: unknown[]) =>
  (await db.query(sql, values)).rows[0];

function createInstance(store: object, app: App = {}, ignore = ['tx']) {
  const typeDefs = /* GraphQL */ `
    type User {
      id: ID!
      name: String
    }
    type Query {
      user(id: ID!): User @cacheControl(ttl: 60)
    }
    type Mutation {
      rename(id: ID!, name: String!): User @invalidates
    }
  `;
  const resolvers = {
    Query: {
      user: (_: unknown, { id }: any, { tx }: any) =>
        queryFirstRow(tx, 'select * from users where id = $1', id),
    },
    Mutation: {
      rename: (_: unknown, { id, name }: any, { tx }: any) =>
        queryFirstRow(tx, 'update users set name = $2 where id = $1 returning *', id, name),
    },
  };
  const larder = createTestLarder(store);
  const server = createCachedServer(
    larder,
    { typeDefs, resolvers, context: () => ({ tx: pool }), ...app },
    { ignore },
  );
  return { ...server, ...trackHits(larder) };
}

/** One transaction, whose context holds it as `tx`. */
function createTransaction() {
  let tx: pg.PoolClient;
  return {
    async context() {
      tx = await pool.connect();
      // The first statement fixes what the transaction sees.
      await tx.query('begin isolation level repeatable read; select 1');
      return { tx };
    },
    async commit() {
      await tx.query('commit');
      tx.release();
    },
  };
}

type Commit = () => Promise<void>;

const wrapPhase = (phase: string) => (commit: Commit) => ({
  instrumentation: {
    async [phase](_: unknown, wrapped: () => unknown) {
      try {
        await wrapped();
      } finally {
        await commit();
      }
    },
  },
});

const COMMITS: Record<string, (commit: Commit) => Plugin<any>> = {
  onExecuteDone: (commit) => ({ onExecute: () => ({ onExecuteDone: commit }) }),
  'a wrapper of the execute function': (commit) => ({
    onExecute: ({ executeFn, setExecuteFn }) =>
      setExecuteFn((args) => Promise.resolve(executeFn(args)).finally(commit)),
  }),
  'instrumentation.execute': wrapPhase('execute'),
  onExecutionResult: (commit) => ({ onExecutionResult: commit }),
  'instrumentation.operation': wrapPhase('operation'),
  onResultProcess: (commit) => ({ onResultProcess: commit }),
  'instrumentation.resultProcess': wrapPhase('resultProcess'),
  onResponse: (commit) => ({ onResponse: commit }),
  'instrumentation.request': wrapPhase('request'),
};

describe.for(PLUGIN_POSITIONS)('with a transaction plugin listed %s the cache', (position) => {
  /** Just before the writer commits, another instance reads the old row and caches it. */
  function runCommitRace(
    commitPhase: string,
    app: (plugin: Plugin<any>) => App = (plugin) => ({ [position]: [plugin] }),
  ) {
    const store = redis.createOptions();
    const reader = createInstance(store);
    const { context, commit } = createTransaction();
    const seen: unknown[] = [];
    const plugin = COMMITS[commitPhase]!(async () => {
      try {
        // An instance's first request arrives before it has read the log, so what `tx` gives it is not kept.
        await reader.fetchData(USER);
        seen.push(await warmAndExpectHit(reader, USER));
      } finally {
        await commit();
      }
      seen.push('committed');
    });
    return { reader, seen, writer: createInstance(store, { context, ...app(plugin) }) };
  }
  const RACED = [{ user: { name: 'old' } }, 'committed'];

  test.for(Object.keys(COMMITS))('a read just before a commit in %s is not kept', async (commitPhase) => {
    const { reader, writer, seen } = runCommitRace(commitPhase);
    await writer.fetchData(RENAME);
    expect(seen).toEqual(RACED);
    expect(await reader.fetchData(USER)).toEqual({ user: { name: 'new' } });
  });

  test.for(Object.keys(COMMITS).slice(0, 3))('nor is it over a WebSocket, for %s', async (commitPhase) => {
    const { reader, writer, seen } = runCommitRace(commitPhase);
    await (await connectWebSocket(writer.yoga)).sendQuery(RENAME);
    expect(seen).toEqual(RACED);
    expect(await reader.fetchData(USER)).toEqual({ user: { name: 'new' } });
  });

  test.for(['instrumentation.execute', 'instrumentation.operation', 'instrumentation.request'])(
    'nor is it when the client has gone, for %s',
    async (commitPhase) => {
      const client = new AbortController();
      const abort: Plugin<any> = {
        onExecute: () => ({
          onExecuteDone() {
            client.abort();
            client.signal.throwIfAborted();
          },
        }),
      };
      const { reader, writer, seen } = runCommitRace(commitPhase, (plugin) => ({
        [position]: [useExecutionCancellation(), abort, plugin],
      }));
      await expect(sendPost(writer.yoga, { query: RENAME }, {}, client.signal)).rejects.toThrow(/abort/i);
      await vi.waitFor(() => expect(seen).toEqual(RACED), 10_000);
      await vi.waitFor(
        async () => expect(await reader.fetchData(USER)).toEqual({ user: { name: 'new' } }),
        10_000,
      );
    },
  );
});

test('what a query reads from a snapshot older than a change is served to no later request', async () => {
  const store = redis.createOptions();
  const { context, commit } = createTransaction();
  const opened = createLatch();
  const other = createInstance(store);
  const slow = createInstance(store, {
    context: () => context().finally(opened.wait),
    after: [COMMITS.onExecuteDone!(commit)],
  });
  const reading = slow.fetchData(USER);
  await opened.reached;
  await other.fetchData(RENAME);
  opened.open();
  expect(await reading).toEqual({ user: { name: 'old' } });
  await slow.waitForBackgroundWork();

  for (let i = 0; i < 3; i++) expect(await other.fetchData(USER)).toEqual({ user: { name: 'new' } });
  expect(other.hits).toContain('Query.user');
});

test('a field that reads a transaction that is not in `ignore` stays uncached', async () => {
  const server = createInstance(redis.createOptions(), {}, []);
  await server.fetchData(USER);
  await pool.query(`update users set name = 'unannounced'`);
  expect(await server.fetchData(USER)).toEqual({ user: { name: 'unannounced' } });
});
