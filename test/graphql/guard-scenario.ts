// One scenario for every kind of guard: `Query.project` admits members only, and the page beneath it is shared.
import { expect, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import {
  createCachedServer,
  createTestLarder,
  createUncachedServer,
  setUpRedis,
  simulateIo,
} from '../support/harness.ts';
import type { App } from '../support/harness.ts';

export const TYPE_DEFS = /* GraphQL */ `
  type Query {
    project: Project @cacheControl(ttl: 60)
  }
  type Project {
    name: String
    viewerName: String
    hintedViewerName: String @cacheControl(ttl: 60)
    permissions: String @cacheControl(ttl: 60)
    budget: Int @cacheControl(ttl: 60)
    issues: [Issue!] @cacheControl(ttl: 60)
  }
  type Issue {
    title: String
    isMine: Boolean
  }
`;

/** The data and the resolvers of one server. Each test file adds a guard that calls `isMember`. */
function createBackend(roles: Map<string, string>) {
  const calls: string[] = [];
  const viewerNames = new WeakMap<object, string>();
  const recordCall = <T>(name: string, result: T) => (calls.push(name), result);
  return {
    calls,
    isMember: (user: string) => recordCall('guard', simulateIo(roles.has(user))),
    /** Adds the viewer's role as a property, and the viewer's name by identity. */
    getProject(user: string) {
      const project = { name: 'Larder', role: roles.get(user) };
      viewerNames.set(project, user);
      return project;
    },
    Project: {
      viewerName: (project: any) => viewerNames.get(project),
      hintedViewerName: (project: any) => simulateIo(viewerNames.get(project)),
      permissions: (project: any) => recordCall('permissions', simulateIo(`those of ${project.role}`)),
      budget: () => simulateIo(100),
      issues: () => recordCall('issues', simulateIo(['ada', 'cy'].map((assignee) => ({ assignee })))),
    },
    Issue: {
      title: (issue: any) => recordCall('title', `For ${issue.assignee}`),
      isMine: (issue: any, _: unknown, { viewer }: any) => recordCall('isMine', issue.assignee === viewer.id),
    },
  };
}

export type Backend = ReturnType<typeof createBackend>;

interface Server {
  sendQuery(query: string, options: { user?: string | undefined }): Promise<{ data?: any; errors?: any[] }>;
}

/** Without `larder`, it starts the uncached server. */
type StartServer = (
  backend: Backend,
  larder?: ReturnType<typeof createTestLarder>,
) => Server | Promise<Server>;

/** Runs the app on the server of the current Vitest project. */
export function createServerStarter(createApp: (backend: Backend) => App): StartServer {
  return (backend, larder) =>
    larder ? createCachedServer(larder, createApp(backend)) : createUncachedServer(createApp(backend));
}

const PAGE = '{ project { name issues { title } } }';

export function defineGuardTests(startServer: StartServer) {
  const redis = setUpRedis();

  async function deployApp() {
    const roles = new Map(Object.entries({ ada: 'editor', cy: 'editor', di: 'editor', bo: 'reader' }));
    const backend = createBackend(roles);
    const store = redis.createOptions();
    const larders = [createTestLarder(store), createTestLarder(store)];
    const servers: Server[] = [];
    for (const larder of larders) servers.push(await startServer(backend, larder));
    const uncached = await startServer(createBackend(roles));

    async function sendQuery(query: string, user: string | undefined, instanceIndex: number) {
      backend.calls.length = 0;
      const { data, errors } = await servers[instanceIndex]!.sendQuery(query, { user });
      await getCore(larders[instanceIndex]!).cache.waitForBackgroundWork();
      return { data, errors, calls: [...new Set(backend.calls)].sort() };
    }

    async function expectSameAsUncached(query: string, user: string | undefined, instanceIndex: number) {
      const response = await sendQuery(query, user, instanceIndex);
      const expected = await uncached.sendQuery(query, { user });
      const getMessages = (errors: any[] = []) => errors.map(({ message, path }) => `${path}: ${message}`);
      expect(response.data, `${query} for ${user}`).toEqual(expected.data);
      expect(getMessages(response.errors)).toEqual(getMessages(expected.errors));
      expect(response.errors === undefined, `${user} is admitted`).toBe(roles.has(user!));
      expect(response.calls).toContain('guard');
      return response;
    }

    /** Each instance needs a few requests to classify the live fields. */
    async function warmCache(query: string) {
      for (const instanceIndex of [0, 0, 0, 1, 1, 1]) await expectSameAsUncached(query, 'ada', instanceIndex);
    }

    return { roles, sendQuery, expectSameAsUncached, warmCache };
  }

  test.for([
    ['a page', PAGE, ['guard']],
    ['a page with a placeholder', '{ project { issues { title isMine } } }', ['guard', 'isMine']],
    ['a page beside a field that the guard grants', '{ project { budget issues { title } } }', ['guard']],
    [
      "a page beside a field that reads the parent's identity",
      '{ project { viewerName issues { title } } }',
      ['guard'],
    ],
    ['a field that reads the added property', '{ project { permissions } }', ['guard']],
  ] as const)('members with one role share %s', async ([, query, expectedCalls]) => {
    const { expectSameAsUncached, warmCache } = await deployApp();
    await warmCache(query);
    expect((await expectSameAsUncached(query, 'cy', 0)).calls).toEqual(expectedCalls);
    expect((await expectSameAsUncached(query, 'di', 1)).calls).toEqual(expectedCalls);
    for (const user of ['bo', 'outsider', undefined, 'ada'])
      for (const instanceIndex of [0, 1]) await expectSameAsUncached(query, user, instanceIndex);
  });

  test('a member who is removed without an invalidation is denied on a warm cache', async () => {
    const { roles, expectSameAsUncached, warmCache } = await deployApp();
    await warmCache(PAGE);
    roles.delete('ada');
    for (const instanceIndex of [0, 1]) {
      expect((await expectSameAsUncached(PAGE, 'ada', instanceIndex)).data).toEqual({ project: null });
      expect((await expectSameAsUncached(PAGE, 'cy', instanceIndex)).calls).toEqual(['guard']);
    }
  });

  test("a field with a ttl never stores what was attached to its parent's identity", async () => {
    const { sendQuery } = await deployApp();
    for (const instanceIndex of [0, 1]) {
      for (const user of ['ada', 'cy', 'di', 'ada']) {
        const { data } = await sendQuery('{ project { hintedViewerName } }', user, instanceIndex);
        // A render gets a copy of the parent, which is not in the WeakMap.
        expect([user, null]).toContain(data.project.hintedViewerName);
      }
    }
  });
}
