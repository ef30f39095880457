import { createRequire } from 'node:module';
import { larderTypeDefs } from 'graphql-larder';
import { createSchema } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import { describe, expect, test } from 'vitest';
import { expectSameDenials, resolvers, createTypeDefs } from '../integrations/guarded.ts';
import { createCachedServer, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';
import { PLUGIN_POSITIONS } from '../yoga/fixture.ts';

// The shield's ES build imports a function that Node's `util` lacks, and the two must be of one kind.
const require = createRequire(import.meta.url);
const { rule, shield } = require('graphql-shield') as typeof import('graphql-shield');
const { applyMiddleware } = require('graphql-middleware') as typeof import('graphql-middleware');

const redis = setUpRedis();

type RuleCache = 'no_cache' | 'contextual' | 'strict';

function applyShield(schema: any, cache: RuleCache) {
  const admin = rule('admin', { cache })((_, __, { role }) => role === 'admin');
  return applyMiddleware(
    schema,
    shield({ Query: { report: admin, payroll: admin }, User: { salary: admin } }),
  );
}

const createUnguardedSchema = (overrides = {}) =>
  createSchema({ typeDefs: [larderTypeDefs, createTypeDefs()], resolvers: [resolvers, overrides] });

describe.for(['no_cache', 'contextual', 'strict'] as const)(
  '%s rules deny on a hit as on a miss',
  (cache) => {
    test('in a guarded schema', async () => {
      await expectSameDenials(redis.createOptions(), () => ({
        schema: applyShield(createUnguardedSchema(), cache),
      }));
    });

    test("with the shield's own state in `ignore`", async () => {
      const createApp = () => ({ schema: applyShield(createUnguardedSchema(), cache) });
      await expectSameDenials(redis.createOptions(), createApp, { ignore: ['_shield'] });
    });

    test.for(PLUGIN_POSITIONS)('applied by a plugin listed %s the cache', async (position) => {
      await expectSameDenials(redis.createOptions(), () => {
        const schema = createUnguardedSchema();
        const plugin: Plugin = {
          onSchemaChange(change) {
            if (change.schema === schema) change.replaceSchema(applyShield(schema, cache));
          },
        };
        return { schema, [position]: [plugin] };
      });
    });
  },
);

test('a rule that a deploy adds holds over a warm Redis, with no `version`', async () => {
  const store = { ...redis.createOptions(), version: '' };
  const open = createTestLarder(store);
  const schema = applyMiddleware(createUnguardedSchema(), shield({}));
  expect(await createCachedServer(open, { schema }).fetchData('{ report }')).toEqual({ report: 'secret' });
  expect(open.stats().memory.entries).toBeGreaterThan(0);
  await open.close();

  const strict = createCachedServer(createTestLarder(store), {
    schema: applyShield(createUnguardedSchema(), 'no_cache'),
  });
  expect((await strict.sendQuery('{ report }')).data).toEqual({ report: null });
});

test('a guarded field that calls `remember` checks every request and reads the origin once', async () => {
  const larder = createTestLarder(redis.createOptions());
  let reads = 0;
  const report = () =>
    larder.remember('report', { ttl: 60, tags: ['User'] }, () => simulateIo(`read ${++reads}`));
  const server = createCachedServer(larder, {
    schema: applyShield(createUnguardedSchema({ Query: { report } }), 'contextual'),
    context: ({ request }) => ({ role: request.headers.get('role') }),
  });
  const fetchReport = async (role: string) =>
    (await server.sendQuery('{ report }', { headers: { role } })).data.report;

  expect([await fetchReport('admin'), await fetchReport('guest'), await fetchReport('admin')]).toEqual([
    'read 1',
    null,
    'read 1',
  ]);
  await larder.invalidate({ type: 'User', id: 1 });
  expect(await fetchReport('admin')).toBe('read 2');
});
