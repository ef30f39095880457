import { createLarder, many, one } from 'graphql-larder';
import { expect, test } from 'vitest';
import { createTestLarder } from '../support/harness.ts';

const row = { type: 'User', ttl: 60, load: () => [] };
const createLoaderOptions = (options: object, define: (options: any) => unknown = one) => ({
  loaders: { user: define({ ...row, ...options }) },
});

test.each<[string, unknown]>([
  ['createLarder: options must be an object', 'redis://localhost'],
  ['createLarder: options must be an object', null],
  ['createLarder: unknown option "ttl"', { ttl: 60 }],
  ['redis: the value is empty. Is an environment variable unset?', { redis: undefined }],
  ['redis: the value is empty', { redis: '' }],
  ['redis: expected a URL such as', { redis: 'http://user:secret@localhost' }],
  ['redis: expected a URL such as', { redis: 'redis://:secret/#@localhost' }],
  ['Its password has an unencoded %', { redis: 'redis://:secret%zz@localhost' }],
  ['Its password has an unencoded %', { redis: 'rediss://app:secret100%@localhost' }],
  ["redis: the URL's database must be a number", { redis: 'redis://:secret@localhost/cache' }],
  ["redis: the URL's database must be a number", { redis: 'redis://:secret@localhost?db=cache' }],
  [
    'redis: must be a URL, or an ioredis Redis or Cluster client',
    { redis: { host: 'localhost', password: 'secret' } },
  ],
  ['namespace: must be 1 to 100', { namespace: 'a{b}' }],
  ['namespace: must be 1 to 100', { namespace: '' }],
  ['version: must be a string; received promise', { version: Promise.resolve('1') }],
  [
    'memory: must be an integer number of bytes from 0 to 9007199254740991; received "64mb"',
    { memory: '64mb' },
  ],
  [
    'deadline: must be an integer number of milliseconds from 10 to 2147483647; received 0.2',
    { deadline: 0.2 },
  ],
  [
    'maxStaleness: must be an integer number of milliseconds from 0 to 2147483647; received -1',
    { maxStaleness: -1 },
  ],
  [
    'replicaLag: must be an integer number of milliseconds from 0 to 2147483647; received NaN',
    { replicaLag: NaN },
  ],
  ['maxLoads: must be an integer number of loads from 1 to 2147483647; received 0', { maxLoads: 0 }],
  [
    'maxQueuedLoads: must be an integer number of loads from 0 to 2147483647; received null',
    { maxQueuedLoads: null },
  ],
  [
    'maxRebuilds: must be an integer number of rebuilds a second from 0 to 2147483647; received 1.5',
    { maxRebuilds: 1.5 },
  ],
  ['verify: must be a number from 0 to 1', { verify: 5 }],
  ['strictWrites: must be a boolean', { strictWrites: 'false' }],
  ['logger.warn: must be a function', { logger: {} }],
  ['classes: must be an array', { classes: Date }],
  ['classes: each element must be a class', { classes: [undefined] }],
  ['classes: each element must be a class', { classes: [{ class: URL, encode: String, decode: undefined }] }],
  ['decodeId: must be a function', { decodeId: true }],
  ['options.idFields must be an object', { idFields: ['sku'] }],
  ['idFields.User: must be a column name', { idFields: { User: [] } }],
  ['entityOf.Me: must be a type name', { entityOf: { Me: ['User'] } }],
  ['entityOf.Me: "Viewer" is itself an alias', { entityOf: { Me: 'Viewer', Viewer: 'User' } }],
  ['options.loaders must be an object', { loaders: [one(row)] }],
  ['options.loaders must be an object', { loaders: () => ({}) }],
  ['loader "user": must be the result of one', { loaders: { user: row } }],
  ['loader "user": unknown option "maxAge"', createLoaderOptions({ maxAge: 1 })],
  ['loader "user": `type` must be', createLoaderOptions({ type: 'User:1' })],
  [
    'loader "user", ttl: must be an integer number of seconds from 0 to 2147483647; received undefined',
    createLoaderOptions({ ttl: undefined }),
  ],
  [
    'loader "user", ttl: must be an integer number of seconds from 0 to 2147483647; received -1',
    createLoaderOptions({ ttl: -1 }),
  ],
  [
    'loader "user", ttl: must be an integer number of seconds from 0 to 2147483647; received 0.5',
    createLoaderOptions({ ttl: 0.5 }),
  ],
  [
    'loader "user", staleIfError: must be an integer number of seconds from 0 to 2147483647; received Infinity',
    createLoaderOptions({ staleIfError: Infinity }),
  ],
  ['loader "user", load: must be a function', createLoaderOptions({ load: undefined })],
  ['loader "user": `tags` must be an array', createLoaderOptions({ tags: 'Brand' })],
  ['loader "user", by: must be a column', createLoaderOptions({}, many)],
  ['loader "user": unknown option "save"', createLoaderOptions({ by: 'team', save: () => ({}) }, many)],
])('%s', (message, options) => {
  const create = () => createLarder(options as never);
  expect(create).toThrow(message);
  expect(create).toThrow(
    expect.objectContaining({ code: 'LARDER_CONFIG', message: expect.not.stringContaining('secret') }),
  );
});

test('an option that is undefined takes its default', async () => {
  const larder = createTestLarder({ version: undefined, memory: undefined, loaders: undefined });
  await larder.remember('key', { ttl: 60 }, () => 1);
  expect(larder.stats().memory.entries).toBe(1);
});

test.each<[string, (larder: any) => unknown]>([
  ['remember: options must be an object', (larder) => larder.remember('key', () => 1)],
  [
    'remember, ttl: must be an integer number of seconds from 0 to 2147483647; received undefined',
    (larder) => larder.remember('key', {}, () => 1),
  ],
  [
    'remember: `tags` must be an array',
    (larder) => larder.remember('key', { ttl: 1, tags: [undefined] }, () => 1),
  ],
  ['remember: key must be', (larder) => larder.remember({ id: 1 }, { ttl: 1 }, () => 1)],
  ['partition: must be a string', (larder) => larder.loaders(Promise.resolve('a'))],
  ['withLock, name: must be a non-empty string', (larder) => larder.withLock('', () => 1)],
  ['withLock: unknown option "timeout"', (larder) => larder.withLock('a', () => 1, { timeout: 1 })],
  ['warm: unknown loader "users"', (larder) => larder.warm({ loaders: { users: [1] } })],
  ['warm: the keys of "user" must be an array', (larder) => larder.warm({ loaders: { user: '12' } })],
  ['warm: operations need a server', (larder) => larder.warm({ operations: [{ query: '{ a }' }] })],
  [
    'warm, concurrency: must be an integer number of jobs from 1 to 2147483647; received 0',
    (larder) => larder.warm({}, { concurrency: 0 }),
  ],
  ['keepWarm, every: must be a number of seconds', (larder) => larder.keepWarm('a', {}, {})],
  ['keepWarm: unknown loader', (larder) => larder.keepWarm('a', { loaders: { users: [] } }, { every: 1 })],
  ['keepWarm: unknown option "limit"', (larder) => larder.keepWarm('a', {}, { every: 1, limit: 1 })],
  ['on: must be a function', (larder) => larder.on('lookup', () => {})],
])('%s', async (message, call) => {
  await expect(async () => call(createTestLarder({ loaders: { user: one(row) } }))).rejects.toThrow(message);
});
