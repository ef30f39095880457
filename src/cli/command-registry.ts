import type { CliCommand, CliOption } from './command.ts';

export const COMMON_OPTIONS: Readonly<Record<string, CliOption>> = {
  json: { help: 'Print JSON, one line for each result' },
  help: { short: 'h', help: 'Print this help' },
};

const REDIS_OPTIONS: Readonly<Record<string, CliOption>> = {
  redis: { value: 'URL', help: 'Redis, or any node of a Cluster (default: $REDIS_URL)' },
  namespace: { value: 'NAME', help: "The app's `namespace` (default: larder)" },
  'key-prefix': { value: 'TEXT', help: "The `keyPrefix` of the app's ioredis client" },
};

const sample: CliOption = { value: 'KEYS', help: 'Number of keys to sample on each server (default: 10000)' };
const strict: CliOption = { help: 'Exit with 1 on warnings too' };

/** Each command is imported on demand, so that the help needs neither ioredis nor graphql. */
export const COMMANDS: Readonly<Record<string, CliCommand>> = {
  doctor: {
    summary: 'Check Redis, and print a fix for each problem',
    options: {
      sample,
      strict,
      database: {
        value: 'URL',
        help: 'Also list the tables of this PostgreSQL database that are not watched',
      },
      ...REDIS_OPTIONS,
    },
    load: () => import('./commands/doctor.ts'),
  },
  stats: {
    summary: 'Show the log, and the entries in Redis by loader, field and version',
    options: { sample, ...REDIS_OPTIONS },
    load: () => import('./commands/stats.ts'),
  },
  tail: {
    summary: 'Follow changes, expiries and evictions as they happen',
    options: { last: { value: 'N', help: 'Start with the last N records of the log' }, ...REDIS_OPTIONS },
    load: () => import('./commands/tail.ts'),
  },
  invalidate: {
    summary: 'Invalidate tags, such as Product:7, Product or home, on every instance',
    operands: '[TAG...]',
    options: {
      prefix: { value: 'TEXT', multiple: true, help: 'Every tag that starts with this' },
      all: { help: 'Everything' },
      partition: { value: 'ID', help: 'In this partition only' },
      config: { value: 'MODULE', help: "The app's options, if tags need its `entityOf` or `decodeId`" },
      ...REDIS_OPTIONS,
    },
    load: () => import('./commands/invalidate.ts'),
  },
  purge: {
    summary: 'Free the memory of entries from before the cache was last emptied',
    options: {
      'older-than': { value: 'SECONDS', help: 'Also entries older than this' },
      version: { value: 'HASH', multiple: true, help: 'Also entries of this version, as `stats` lists it' },
      all: { help: 'Every entry' },
      'dry-run': { help: 'Count, and remove nothing' },
      ...REDIS_OPTIONS,
    },
    load: () => import('./commands/purge.ts'),
  },
  warm: {
    summary: 'Send the queries in .graphql files, or directories of them, to a running server',
    operands: 'FILE...',
    options: {
      url: { value: 'URL', help: "The server's GraphQL endpoint (required)" },
      header: { value: "'NAME: VALUE'", multiple: true, short: 'H', help: 'Send this header' },
      variables: { value: 'FILE', help: 'JSON: an object of variables, or a list with one for each request' },
      concurrency: { value: 'N', help: 'Requests in flight at once (default: 4)' },
    },
    load: () => import('./commands/warm.ts'),
  },
  postgres: {
    summary: "Print the SQL that installs watchPostgres's log and triggers, or removes them",
    options: {
      except: { value: 'TABLE', multiple: true, help: 'Exclude a table: jobs, public.jobs or queue.*' },
      role: {
        value: 'NAME',
        multiple: true,
        help: "Let the app's role read the log, if another role installs it",
      },
      remove: { help: 'Print the SQL that removes everything' },
    },
    load: () => import('./commands/postgres.ts'),
  },
  check: {
    summary: "Print each field's policy, and the errors that start-up would report",
    operands: 'FILE...',
    options: {
      config: { value: 'MODULE', help: "A module whose default export holds the app's options" },
      strict,
    },
    load: () => import('./commands/check.ts'),
  },
};
