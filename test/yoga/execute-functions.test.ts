import { execute, GraphQLError } from 'graphql';
import type { ExecutionArgs } from 'graphql';
import type { Plugin } from 'graphql-yoga';
import { describe, expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { createUserFixture, PLUGIN_POSITIONS } from './fixture.ts';

const redis = setUpRedis();

const QUERIES = ['{ user(id: 1) { name } }', '{ user(id: 1) { name isMe } }'];

const createDeniedResult = () => ({ errors: [new GraphQLError('Denied')] });
const redact = (result: any) => ({ ...result, data: { user: { ...result.data.user, name: null } } });
const executeAndRedact = async (args: ExecutionArgs) => redact(await execute(args));
const getViewer = (args: ExecutionArgs) => (args.contextValue as any).viewer;

/** Each treats a request with no viewer differently. */
const GUARDS: Record<string, () => Plugin<any>> = {
  'stops the execution': () => ({
    onExecute({ args, setResultAndStopExecution }) {
      if (!getViewer(args)) setResultAndStopExecution(createDeniedResult());
    },
  }),
  'wraps the execute function': () => ({
    onExecute: ({ executeFn, setExecuteFn }) =>
      setExecuteFn((args) => (getViewer(args) ? executeFn(args) : createDeniedResult())),
  }),
  'wraps it through a copy of the payload': () => ({
    onExecute(payload) {
      const copy = { ...payload };
      copy.setExecuteFn((args) => (getViewer(args) ? copy.executeFn(args) : createDeniedResult()));
    },
  }),
  'replaces it with one that checks': () => {
    const executeWithAuthCheck = (args: ExecutionArgs) =>
      getViewer(args) ? execute(args) : createDeniedResult();
    return { onExecute: ({ setExecuteFn }) => setExecuteFn(executeWithAuthCheck) };
  },
  'replaces it with a refusal': () => ({
    onExecute({ args, setExecuteFn }) {
      if (!getViewer(args)) setExecuteFn(createDeniedResult);
    },
  }),
  'replaces it with a closure over the viewer': () => ({
    onExecute: ({ context, setExecuteFn }) =>
      setExecuteFn((args) => (context.viewer ? execute(args) : createDeniedResult())),
  }),
  'chooses between two executors': () => ({
    onExecute: ({ args, setExecuteFn }) => setExecuteFn(getViewer(args) ? execute : executeAndRedact),
  }),
  'replaces it with one that hides an uncached field': () => {
    const executeAndHide = async (args: ExecutionArgs) => {
      const result: any = await execute(args);
      if ('isMe' in result.data.user) result.data.user.isMe = null;
      return result;
    };
    return {
      onExecute({ args, setExecuteFn }) {
        if (!getViewer(args)) setExecuteFn(executeAndHide);
      },
    };
  },
  'edits the result in place': () => ({
    onExecute: ({ args }) => ({
      onExecuteDone({ result }: any) {
        if (!getViewer(args)) result.data.user.name = null;
      },
    }),
  }),
  'replaces the result': () => ({
    onExecutionResult({ result, context, setResult }) {
      if (!(context as any).viewer) setResult(redact(result));
    },
  }),
};

describe.for(PLUGIN_POSITIONS)('listed %s the cache, a plugin', (position) => {
  test.for(Object.keys(GUARDS))('that %s guards a hit as it guards a miss', async (name) => {
    const [userFixture, store] = [createUserFixture(), redis.createOptions()];
    const createApp = () => ({ [position]: [GUARDS[name]!()] });
    const uncached = userFixture.createUncachedServer(createApp());
    // The instances receive the two kinds of request in opposite orders.
    for (const users of [
      [1, undefined, 1, undefined],
      [undefined, 1, undefined, 1],
    ]) {
      const server = userFixture.createCachedServer(store, createApp());
      for (const user of users) {
        for (const query of QUERIES) {
          const { data, errors } = await uncached.sendQuery(query, { user });
          const actual = await server.sendQuery(query, { user });
          expect([actual.data, actual.errors], `${query} for ${user}`).toEqual([data, errors]);
        }
      }
      await server.waitForBackgroundWork();
    }
    expect(userFixture.db.reads).toEqual(['1']);
  });

  test('that installs an executor has it run every request, over cached rows', async () => {
    const userFixture = createUserFixture();
    let runs = 0;
    const executeAndCount = (args: ExecutionArgs) => (runs++, execute(args));
    const server = userFixture.createCachedServer(redis.createOptions(), {
      [position]: [{ onExecute: ({ setExecuteFn }: any) => setExecuteFn(executeAndCount) }],
    });
    await server.fetchData(QUERIES[0]!);
    expect(await server.fetchData(QUERIES[0]!)).toEqual({ user: { name: 'one' } });
    expect([runs, server.hits, userFixture.db.reads]).toEqual([2, [], ['1']]);

    await server.fetchData('mutation { rename(id: 1, name: "uno") { id } }');
    expect(await server.fetchData(QUERIES[0]!)).toEqual({ user: { name: 'uno' } });
  });

  test('that hands the executor a copy of the context has resolvers see that copy', async () => {
    const plugin: Plugin<any> = {
      onExecute: ({ executeFn, setExecuteFn }) =>
        setExecuteFn((args) => executeFn({ ...args, contextValue: { ...args.contextValue, extra: 'seen' } })),
    };
    const server = createUserFixture().createCachedServer(redis.createOptions(), {
      [position]: [plugin],
      typeDefs: 'extend type User { extra: String }',
      resolvers: { User: { extra: (_: unknown, __: unknown, { extra }: any) => extra } },
    });
    const query = '{ user(id: 1) { name extra } }';
    expect(await server.fetchData(query)).toEqual({ user: { name: 'one', extra: 'seen' } });
    expect(await server.fetchData(query)).toEqual({ user: { name: 'one', extra: 'seen' } });
    expect(server.larder.stats().lookups.row.miss).toBe(1);
    expect(await server.fetchData('mutation { rename(id: 1, name: "uno") { extra } }')).toEqual({
      rename: { extra: 'seen' },
    });
    expect(await server.fetchData(query)).toEqual({ user: { name: 'uno', extra: 'seen' } });
  });
});
