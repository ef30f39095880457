import { createRequire } from 'node:module';
import { versionInfo } from 'graphql';
import { expect, test } from 'vitest';
import { createUncachedServer, setUpRedis } from '../support/harness.ts';

const redis = setUpRedis();

test("the harness, which is outside this package, imports this package's versions", () => {
  expect(versionInfo.major).toBe(16);
  expect(createUncachedServer({ typeDefs: 'type Query { id: ID }' }).yoga.version).toMatch(/^5\./);
  expect(redis.server.createClient()).toBeInstanceOf(createRequire(import.meta.url)('ioredis'));
});
