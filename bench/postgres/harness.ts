import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import pg from 'pg';
import { readAppFile } from '../../test/postgres/apps/app.ts';
import { getForkOptions } from '../harness/prepare.ts';
import { Connection } from '../load/connection.ts';
import type { Contender } from './server.ts';

export interface Server {
  readonly port: number;
  /** The statements and log reads that reached the database since the last call. */
  takeCounts(): Promise<{ statements: number; logReads: number }>;
  stop(): Promise<void>;
}

export async function startServer(
  contender: Contender,
  databaseUrl: string,
  redisUrl: string,
): Promise<Server> {
  const child = fork(new URL('server.ts', import.meta.url), [contender, databaseUrl, redisUrl], {
    ...getForkOptions(),
    // Yoga logs each mutation of a book that has been deleted.
    stdio: ['ignore', 'ignore', process.env.DEBUG ? 'inherit' : 'ignore', 'ipc'],
  });
  const exit = once(child, 'exit');
  async function receiveMessage<T>(): Promise<T> {
    const [message] = await Promise.race([once(child, 'message'), exit.then(() => [])]);
    if (message === undefined) throw new Error(`${contender} has exited. Set DEBUG=1 to see why.`);
    return message as T;
  }
  const port = await receiveMessage<number>();
  return {
    port,
    takeCounts: () => (child.send('counts'), receiveMessage()),
    async stop() {
      child.kill('SIGKILL');
      await exit;
    },
  };
}

/** Each contender has its own database, so that only graphql-larder's has triggers. */
export async function createBookshop(serverUrl: string): Promise<string> {
  const name = `shop_${randomUUID().slice(0, 8)}`;
  const url = serverUrl.replace(/\w+$/, name);
  await runSql(serverUrl, `create database ${name}`);
  await runSql(url, readAppFile('bookshop.sql'));
  return url;
}

export async function runSql(url: string, sql: string): Promise<pg.QueryResult> {
  const client = new pg.Client(url);
  await client.connect();
  return client.query(sql).finally(() => client.end());
}

/** A closed loop. Resolves to the request rate per second and the request count. */
export async function generateLoad(
  port: number,
  connections: number,
  seconds: number,
  next: () => Buffer,
): Promise<{ rate: number; requests: number }> {
  const pool = await Promise.all(Array.from({ length: connections }, () => Connection.open(port)));
  const startTime = performance.now();
  let requests = 0;
  await Promise.all(
    pool.map(async (connection) => {
      for (; performance.now() < startTime + seconds * 1000; requests++) await connection.send(next());
      connection.close();
    }),
  );
  return { rate: (requests * 1000) / (performance.now() - startTime), requests };
}
