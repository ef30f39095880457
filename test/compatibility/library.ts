import type * as Core from 'graphql-larder';
import type * as Postgres from 'graphql-larder/postgres';
import type * as WriteBehind from 'graphql-larder/write-behind';
import type * as Yoga from 'graphql-yoga';
import type { Redis } from 'ioredis';

/** One version's exports: the current code's in the tests, and a release's in record.ts. */
export type Library = typeof Core &
  typeof WriteBehind &
  typeof Postgres &
  Pick<typeof Yoga, 'createSchema' | 'createYoga'>;

/** A namespace in Redis, with a client for the same Redis database. */
export interface Store {
  options: { redis: string; namespace: string; deadline: number };
  client: Redis;
}

/** The value by which the scripts detect a restart or a failover. */
export async function getReplicationId({ client }: Store) {
  return /master_replid:(\w+)/.exec(await client.info('replication'))![1]!;
}
