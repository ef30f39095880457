import type { GraphQLSchema } from 'graphql';
import { one } from 'graphql-larder';
import type { PluginOptions } from 'graphql-larder';
import { expect } from 'vitest';
import {
  createCachedServer,
  simulateIo,
  createUncachedServer,
  createTestLarder,
} from '../support/harness.ts';
import type { App } from '../support/harness.ts';
import { trackHits } from '../yoga/fixture.ts';

/**
 * Each auth library guards the same schema: `salary`, `report` and `payroll` are for admins only.
 * `payroll` is PRIVATE, and `report` is what a guarded field should not be: hinted as if it were public.
 */
export const createTypeDefs = (guard = '') => /* GraphQL */ `
  type User @cacheControl(ttl: 60) {
    id: ID!
    name: String
    salary: Int ${guard}
  }
  type Query {
    user(id: ID!): User
    motto: String @cacheControl(ttl: 60)
    report: String @cacheControl(ttl: 60) ${guard}
    payroll: Int @cacheControl(ttl: 60, scope: PRIVATE) ${guard}
  }
`;

export const resolvers = {
  Query: {
    user: (_: unknown, { id }: any, { loaders }: any) => loaders.user.load(id),
    motto: () => simulateIo('open to all'),
    report: () => simulateIo('secret'),
    payroll: () => simulateIo(200),
  },
};

const QUERIES = [
  '{ motto }',
  '{ report }',
  '{ user(id: 1) { name salary } }',
  '{ motto report user(id: 1) { ...pay } } fragment pay on User { name pay: salary }',
  // The first guard to run stores its result in the request, where the second reads it.
  '{ report payroll }',
  '{ user(id: 1) { salary } payroll }',
  '{ payroll }',
];

/** User 1 is an admin, and then is not, by a new token and no mutation. */
const REQUESTERS = [
  { user: 1, headers: { role: 'admin' } },
  { user: 2, headers: { role: 'guest' } },
  {},
  { user: 1, headers: { role: 'guest' } },
];

/** Asserts that a guarded server responds as it does uncached, whichever user warmed it, and reads its row once. */
export async function expectSameDenials(
  store: object,
  app: () => App & { schema?: GraphQLSchema },
  options: PluginOptions<any> = {},
) {
  let reads = 0;
  const createRow = (id: unknown) => ({ id, name: 'one', salary: 100 });
  const loaders = {
    user: one({ type: 'User', ttl: 60, load: (ids) => (reads++, simulateIo(ids.map(createRow))) }),
  };
  const context = ({ request }: any) => ({ role: request.headers.get('role') });
  const uncached = createUncachedServer({
    ...app(),
    context: (initial) => ({
      ...context(initial),
      loaders: { user: { load: (id: string) => simulateIo(createRow(id)) } },
    }),
  });
  const servers = [1, 2].map(() => {
    const larder = createTestLarder({ ...store, loaders });
    return { ...createCachedServer(larder, { ...app(), context }, options), ...trackHits(larder) };
  });
  const summarizeResponse = ({
    status,
    data,
    errors = [],
  }: Awaited<ReturnType<typeof uncached.sendQuery>>) => ({
    status,
    data,
    errors: errors.map((error) => JSON.stringify(error)).sort(),
  });

  for (const query of QUERIES) {
    for (const server of servers) {
      for (const requester of [...REQUESTERS, ...REQUESTERS]) {
        const expected = summarizeResponse(await uncached.sendQuery(query, requester));
        const isAllowed = requester.headers?.role === 'admin' || query === '{ motto }';
        expect(expected.errors.length === 0, `the guard on ${query}`).toBe(isAllowed);
        expect(
          summarizeResponse(await server.sendQuery(query, requester)),
          `${query} for ${JSON.stringify(requester)}`,
        ).toEqual(expected);
      }
      await server.waitForBackgroundWork();
    }
  }
  expect(reads).toBe(1);
  return servers[1]!;
}
