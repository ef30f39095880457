import type { AsyncLocalStorage } from 'node:async_hooks';
import DataLoader from 'dataloader';
import { many, one } from 'graphql-larder';
import type { Definition, Explained, LarderOptions, PluginOptions } from 'graphql-larder';
import type { Plugin } from 'graphql-yoga';
import { expect, onTestFinished, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import {
  createCachedServer,
  simulateIo,
  createUncachedServer,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';
import type { App, RequestOptions } from '../support/harness.ts';
import { getTextWithoutErrors } from './oracle/compare.ts';

type Row = Record<string, any>;

/** Rows in memory, read as from a database: asynchronously, and as copies. */
export function createTable(...rows: Row[]) {
  const findRow = (id: unknown) => rows.find((row) => String(row.id) === String(id));
  const select = (predicate: (row: Row) => unknown = () => true) =>
    simulateIo(structuredClone(rows.filter(predicate)));
  return {
    rows,
    select,
    get: (id: unknown) => simulateIo(structuredClone(findRow(id) ?? null)),
    selectIn: (column: string, keys: readonly unknown[]) =>
      select((row) => keys.map(String).includes(String(row[column]))),
    put(row: Row) {
      const saved = findRow(row.id) ?? rows[rows.push({ id: row.id }) - 1]!;
      return simulateIo(structuredClone(Object.assign(saved, row, { id: saved.id })));
    },
    remove: (id: unknown) => simulateIo(Boolean(findRow(id) && rows.splice(rows.indexOf(findRow(id)!), 1))),
  };
}

/** Two users with a post each, a third post, and the usual loaders. */
export function createBlog() {
  const users = createTable({ id: 1, name: 'Ada', role: 'admin' }, { id: 2, name: 'Bo', role: 'guest' });
  const posts = createTable(
    { id: 11, title: 'One', authorId: 1 },
    { id: 12, title: 'Two', authorId: 2 },
    { id: 13, title: 'Three', authorId: 2 },
  );
  const loaders = {
    user: one({ type: 'User', ttl: 600, load: (ids) => users.selectIn('id', ids), save: users.put }),
    usersBy: many({ type: 'User', by: 'role', ttl: 600, load: (roles) => users.selectIn('role', roles) }),
    post: one({ type: 'Post', ttl: 600, load: (ids) => posts.selectIn('id', ids) }),
    postsBy: many({ type: 'Post', by: 'authorId', ttl: 600, load: (ids) => posts.selectIn('authorId', ids) }),
  };
  return { users, posts, loaders, db: { users, posts } };
}

/** The types that `createBlog` needs. Tests add to it with `extend type`. */
export const BLOG_TYPE_DEFS = /* GraphQL */ `
  type User {
    id: ID!
    name: String
    role: String
  }
  type Post {
    id: ID!
    title: String
  }
`;

export type Resolver = (parent: any, args: any, context: any, info: any) => unknown;

export interface DeploymentOptions extends App {
  resolvers?: Record<string, Record<string, Resolver>>;
  /** Resolvers to pass on as they are, such as scalars. */
  unlogged?: object;
  loaders?: Record<string, Definition>;
  /** In the context, and listed in `services`. */
  db?: object;
  larder?: LarderOptions;
  plugin?: PluginOptions<any>;
  instances?: number;
}

/** Starts a Redis for the file. Returns a function that deploys an app on it, and an uncached server to compare with. */
export function setUpDeployments() {
  const redis = setUpRedis();

  function deploy({ db, loaders = {}, instances = 2, ...setup }: DeploymentOptions) {
    /** The resolvers and loads that have run, as `Type.field` and `loader(keys)`. */
    const executed: string[] = [];
    const store = { ...redis.createOptions(), ...setup.larder };
    const context = async (initial: any) => ({ db, ...(await setup.context?.(initial)) });
    const logged = mapValues(setup.resolvers ?? {}, (fields, type) =>
      mapValues(fields, (resolve, name): Resolver => {
        if (name.startsWith('__')) return resolve;
        return (...args) => (executed.push(`${type}.${name}`), resolve(...args));
      }),
    );
    const definitions = mapValues(loaders, (definition, name): Definition => {
      const load: Definition['load'] = (keys, partition) => {
        executed.push(`${name}(${keys.join()})`);
        return definition.load(keys, partition);
      };
      return { ...definition, load };
    });

    const larders = Array.from({ length: instances }, () =>
      createTestLarder({ ...store, loaders: definitions }),
    );
    const servers = larders.map((larder) =>
      createCachedServer(
        larder,
        { ...setup, resolvers: { ...logged, ...setup.unlogged }, context },
        { services: db ? [db] : [], explain: true, ...setup.plugin },
      ),
    );
    const uncached = createUncachedServer({
      ...setup,
      resolvers: { ...setup.resolvers, ...setup.unlogged },
      context: async (initial) => ({
        ...(await context(initial)),
        loaders: mapValues(loaders, createUncachedLoader),
      }),
    });
    const waitForBackgroundWork = () =>
      Promise.all(larders.map((larder) => getCore(larder).cache.waitForBackgroundWork()));

    let requestCount = 0;
    /** Queries the instances round-robin, or the one at `instanceIndex`, and waits for their background work. */
    async function sendQuery(
      query: string,
      {
        instanceIndex = requestCount++ % instances,
        ...options
      }: RequestOptions & { instanceIndex?: number } = {},
    ) {
      executed.length = 0;
      const response = await servers[instanceIndex]!.sendQuery(query, options);
      await waitForBackgroundWork();
      const explained: Explained = response.extensions?.larder;
      return { ...response, explained, executed: [...executed] };
    }

    /** Like `sendQuery`, and asserts that the response equals the uncached server's. */
    async function expectSameAsUncached(
      query: string,
      { instanceIndex, ...options }: RequestOptions & { instanceIndex?: number } = {},
    ) {
      const response = await sendQuery(query, { instanceIndex, ...options });
      const expected = await uncached.sendQuery(query, options);
      expect(expected.data, expected.text).not.toBeUndefined();
      expect(JSON.stringify(response.data), query).toBe(JSON.stringify(expected.data));
      expect(sortByPath(response.errors), query).toEqual(sortByPath(expected.errors));
      if (!response.explained)
        expect(getTextWithoutErrors(response), query).toBe(getTextWithoutErrors(expected));
      return response;
    }

    /**
     * Queries twice as each user, so that each looks up every other's entries. Returns what then still
     * runs for user 1, each name once and in alphabetical order.
     */
    async function expectSameForAllUsers(query: string, options: RequestOptions = {}) {
      for (const user of [1, 2, undefined, 2, 1, undefined])
        await expectSameAsUncached(query, { ...options, user });
      return [...new Set((await expectSameAsUncached(query, { ...options, user: 1 })).executed)].sort();
    }

    /** Fills the cache, and asserts that `query` then runs no resolver or load. */
    async function warmAndExpectHit(
      query: string,
      options: RequestOptions & { instanceIndex?: number } = {},
    ) {
      await expectSameAsUncached(query, options);
      expect((await expectSameAsUncached(query, options)).executed, `${query} is cached`).toEqual([]);
    }

    /** Caches `queries`, and returns those that run a resolver or a load again after `change`. */
    async function findInvalidatedQueries(change: string | (() => Promise<unknown>), queries: string[]) {
      for (const query of queries) await expectSameAsUncached(query);
      for (const query of queries)
        expect((await expectSameAsUncached(query)).executed, `${query} is cached`).toEqual([]);
      await (typeof change === 'string' ? sendQuery(change) : change());
      const invalidated = [];
      for (const query of queries)
        if ((await expectSameAsUncached(query)).executed.length > 0) invalidated.push(query);
      return invalidated;
    }

    const getWarnings = () => larders.flatMap((each) => each.warnings);
    const larder = larders[0]!;
    return {
      store,
      definitions,
      larder,
      larders,
      servers,
      uncached,
      executed,
      waitForBackgroundWork,
      sendQuery,
      expectSameAsUncached,
      expectSameForAllUsers,
      warmAndExpectHit,
      findInvalidatedQueries,
      getWarnings,
    };
  }

  return Object.assign(deploy, { redis });
}

/** Runs each request inside `storage`, as nestjs-cls and request-context do. */
export function useStorage<T>(storage: AsyncLocalStorage<T>, getValue: (user: string | null) => T): Plugin {
  return {
    instrumentation: {
      request: ({ request }, wrapped) => storage.run(getValue(request.headers.get('user')), wrapped),
    },
  };
}

/** Freezes `Date` for this test. Returns a function that advances it by `seconds`. */
export function freezeClock() {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  return (seconds: number) => void vi.setSystemTime(Date.now() + seconds * 1000);
}

const sortByPath = (errors?: any[]) => errors?.toSorted((a, b) => `${a.path}`.localeCompare(`${b.path}`));

export function createUncachedLoader({ load, by = 'id', many: isMany }: Definition) {
  return new DataLoader(async (keys: readonly unknown[]) => {
    const rows = (await load(keys, undefined)) as Row[];
    return keys.map((key) => {
      const found = rows.filter((row) => String(row[by as string]) === String(key));
      return isMany ? found : (found[0] ?? null);
    });
  });
}

export function mapValues<T, U>(object: Record<string, T>, map: (value: T, key: string) => U) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));
}
