import * as core from 'graphql-larder';
import * as postgres from 'graphql-larder/postgres';
import * as writeBehind from 'graphql-larder/write-behind';
import { createSchema, createYoga } from 'graphql-yoga';
import type { setUpRedis } from '../support/harness.ts';
import type { Library, Store } from './library.ts';

export const CURRENT: Library = { ...core, ...postgres, ...writeBehind, createSchema, createYoga };

export function createStore(redis: ReturnType<typeof setUpRedis>, database = 0): Store {
  const url = redis.server.url + (database ? `/${database}` : '');
  return {
    options: { ...redis.createOptions(), redis: url },
    client: redis.server.createClient({ db: database }),
  };
}
