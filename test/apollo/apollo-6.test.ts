import { ApolloServer, HeaderMap } from '@apollo/server';
import { ApolloServerPluginCacheControlDisabled } from '@apollo/server/plugin/disabled';
import { GraphQLError, versionInfo } from 'graphql';
import { larderTypeDefs } from 'graphql-larder';
import { withLarder } from 'graphql-larder/apollo';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createLatch, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

const TYPE_DEFS = /* GraphQL */ `
  directive @defer(if: Boolean! = true, label: String) on FRAGMENT_SPREAD | INLINE_FRAGMENT
  directive @stream(if: Boolean! = true, label: String, initialCount: Int! = 0) on FIELD
  type Query {
    name(suffix: String = ""): String @cacheControl(ttl: 60) @cacheTag(tags: ["name"])
    slow: String @cacheControl(ttl: 60)
    numbers: [Int]
    failure: String
    requiredFailure: String!
  }
  type Payload {
    name: String
    rename(to: String!): String
  }
  type Mutation {
    rename(to: String!): Payload @invalidates(tags: ["name"])
  }
`;

/** Starts a server with its own data. Without `isCached`, it is the same app after `withLarder` has been removed. */
async function startServer(isCached: boolean, config: { plugins?: any[]; [option: string]: unknown } = {}) {
  const state = { name: 'Ada', calls: [] as string[], beforeResolve: (): unknown => undefined };
  const rename = async (to: string) => {
    state.calls.push(`rename ${to}`);
    await state.beforeResolve();
    return (state.name = to);
  };
  const fail = () => Promise.reject(new GraphQLError('Secret.', { extensions: { http: { status: 418 } } }));
  const resolvers = {
    Query: {
      name: (_: unknown, { suffix }: any) => (state.calls.push('name'), simulateIo(state.name + suffix)),
      async slow(_: unknown, __: unknown, ___: unknown, info: any) {
        const signal = info.getAbortSignal();
        await state.beforeResolve();
        return signal.aborted ? 'partial' : 'complete';
      },
      numbers: () => [1, 2, 3],
      failure: fail,
      requiredFailure: fail,
    },
    Payload: { rename: (_: unknown, { to }: any) => rename(to) },
    Mutation: { rename: async (_: unknown, { to }: any) => ({ name: await rename(to) }) },
  };
  const Server = isCached ? withLarder(ApolloServer, createTestLarder(redis.createOptions())) : ApolloServer;
  const server = new Server({
    ...config,
    typeDefs: [larderTypeDefs, TYPE_DEFS],
    resolvers,
    plugins: [ApolloServerPluginCacheControlDisabled(), ...(config.plugins ?? [])],
  });
  await server.start();
  onTestFinished(() => server.stop());

  const sendRequest = (query: string, signal?: AbortSignal) => {
    const headers = new HeaderMap([
      ['content-type', 'application/json'],
      ['accept', 'application/json, multipart/mixed; incrementalSpec=v0.2'],
    ]);
    const httpGraphQLRequest = { method: 'POST', headers, search: '', body: { query }, signal };
    return server.executeHTTPGraphQLRequest({ httpGraphQLRequest, context: async () => ({}) });
  };
  const fetchText = async (query: string, signal?: AbortSignal) => {
    const { status = 200, body } = await sendRequest(query, signal);
    return `${status} ${body.kind === 'complete' ? body.string : (await Array.fromAsync(body.asyncIterator)).join('')}`;
  };
  return { state, sendRequest, fetchText };
}

type TestServer = Awaited<ReturnType<typeof startServer>>;

/** Runs `scenario` with the cache and without it, and returns the result that both must produce. */
async function expectSameAsUncached<T>(scenario: (server: TestServer) => Promise<T>, config = {}) {
  const expected = await scenario(await startServer(false, config));
  expect(await scenario(await startServer(true, config))).toEqual(expected);
  return expected;
}

test('an app that follows the docs starts and responds after `withLarder` is removed', async () => {
  expect(await expectSameAsUncached(({ fetchText }) => fetchText('{ name }'))).toContain('Ada');
});

describe.runIf(versionInfo.major >= 17)('incremental delivery', () => {
  test.for([
    '{ __typename ... @defer(label: "later") { name } }',
    '{ name numbers @stream(initialCount: 1) }',
    '{ name ... @defer { failure } }',
    '{ name ... @defer { requiredFailure } }',
    '{ failure ... @defer { name } }',
  ])('of %s equals the uncached response', async (query) => {
    const [text] = await expectSameAsUncached(async ({ fetchText }) => [
      await fetchText(query),
      await fetchText(query),
    ]);
    expect(text).toContain('"hasNext":false');
  });

  test('leaves other queries cached, and takes a deferred root field from the cache', async () => {
    const { fetchText, state } = await startServer(true);
    for (const query of ['{ name }', '{ __typename ... @defer { name } }']) {
      await fetchText(query);
      state.calls.length = 0;
      expect(await fetchText(query)).toContain('Ada');
      expect(state.calls).toEqual([]);
    }
  });

  test("runs `formatError` and the plugins' hooks for subsequent payloads", async () => {
    class RecordingPlugin {
      #errorCount = 0;
      async requestDidStart() {
        this.#errorCount = 0;
        return {
          didEncounterSubsequentErrors: async () => ++this.#errorCount,
          willSendSubsequentPayload: async (_: unknown, payload: any) =>
            void (payload.extensions = { errorCount: this.#errorCount }),
        };
      }
    }
    const text = await expectSameAsUncached(({ fetchText }) => fetchText('{ name ... @defer { failure } }'), {
      plugins: [new RecordingPlugin()],
      formatError: (error: object) => ({ ...error, message: 'Masked.' }),
    });
    expect(text).toMatch(/Masked.*"errorCount":1/s);
  });

  test('of a mutation invalidates before its first payload, and again before its last', async () => {
    const { sendRequest, fetchText, state } = await startServer(true);
    await fetchText('{ name }');
    const latch = createLatch();
    state.beforeResolve = () => (state.calls.includes('rename Cy') ? latch.wait() : undefined);
    const { body }: any = await sendRequest(
      'mutation { rename(to: "Bo") { name ... @defer { rename(to: "Cy") } } }',
    );
    const payloads = Array.fromAsync(body.asyncIterator);
    await latch.reached;
    expect(await fetchText('{ name }')).toContain('Bo');
    latch.open();
    await payloads;
    expect(await fetchText('{ name }')).toContain('Cy');
  });
});

describe.runIf(versionInfo.major >= 17)('an abort', () => {
  /** Aborts `query` while a resolver is pending, and then lets that resolver finish. */
  async function abortRequest({ fetchText, state }: TestServer, query: string) {
    const [latch, controller] = [createLatch(), new AbortController()];
    state.beforeResolve = latch.wait;
    const response = fetchText(query, controller.signal);
    await latch.reached;
    controller.abort();
    const text = await response;
    latch.open();
    await simulateIo();
    return text;
  }

  test.for(['{ slow }', '{ __typename ... @defer { slow } }'])(
    'of %s ends the response, and its result is not stored',
    async (query) => {
      const texts = await expectSameAsUncached(async (server) => [
        await abortRequest(server, query),
        await server.fetchText(query),
      ]);
      expect(texts).toEqual([
        expect.stringContaining('REQUEST_ABORTED'),
        expect.stringContaining('complete'),
      ]);
    },
  );

  test('before execution rejects a request that would hit', async () => {
    const text = await expectSameAsUncached(async ({ fetchText }) => {
      await fetchText('{ name }');
      return fetchText('{ name }', AbortSignal.abort());
    });
    expect(text).toContain('REQUEST_ABORTED');
  });

  test('of a mutation skips its remaining fields, and the running one still invalidates', async () => {
    await expectSameAsUncached(async (server) => {
      await server.fetchText('{ name }');
      const text = await abortRequest(
        server,
        'mutation { a: rename(to: "Bo") { name } b: rename(to: "Cy") { name } }',
      );
      await vi.waitFor(async () => expect(await server.fetchText('{ name }')).toContain('Bo'));
      expect(server.state.calls).not.toContain('rename Cy');
      return text;
    });
  });
});

describe.runIf(versionInfo.major >= 17)('the response equals the uncached one with', () => {
  test('fragment arguments', async () => {
    const fetchAll = async ({ fetchText }: TestServer) => {
      const texts = [];
      for (const suffix of ['!', '?', '!']) {
        texts.push(
          await fetchText(
            `{ ...Name(suffix: "${suffix}") } fragment Name($suffix: String) on Query { name(suffix: $suffix) }`,
          ),
        );
      }
      return texts.join();
    };
    const config = { parseOptions: { experimentalFragmentArguments: true } };
    expect(await expectSameAsUncached(fetchAll, config)).toMatch(/Ada!.*Ada\?.*Ada!/s);
  });

  test('`hideSuggestions`', async () => {
    const text = await expectSameAsUncached(
      ({ fetchText }) => fetchText('query ($scope: CacheControlScope = PUBLIK) { name }'),
      { validationOptions: { hideSuggestions: true }, dangerouslyDisableValidation: true },
    );
    expect(text).toContain('PUBLIK');
    expect(text).not.toContain('Did you mean');
  });
});
