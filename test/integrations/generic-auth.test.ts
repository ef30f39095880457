import { REQUIRES_SCOPES_DIRECTIVE_SDL, useGenericAuth } from '@envelop/generic-auth';
import { describe, expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { PLUGIN_POSITIONS } from '../yoga/fixture.ts';
import { expectSameDenials, resolvers, createTypeDefs } from './guarded.ts';

const redis = setUpRedis();

describe.for(PLUGIN_POSITIONS)('useGenericAuth, listed %s the cache,', (position) => {
  test.for([
    ['refuses the operation', true],
    ['leaves fields out', false],
  ] as const)('%s on a hit as on a miss', async ([, rejectUnauthenticated]) => {
    const { hits } = await expectSameDenials(redis.createOptions(), () => ({
      typeDefs: REQUIRES_SCOPES_DIRECTIVE_SDL + createTypeDefs('@requiresScopes(scopes: [["admin"]])'),
      resolvers,
      [position]: [
        useGenericAuth({
          mode: 'protect-granular',
          rejectUnauthenticated,
          resolveUserFn: ({ viewer, role }: any) => viewer && { ...viewer, scope: role },
        }),
      ],
    }));
    // Its guards run outside execution, so guarded fields are cached like any other.
    expect(new Set(hits)).toEqual(new Set(['Query.motto', 'Query.report', 'Query.user', 'Query.payroll']));
  });
});
