import { IncomingMessage, ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import { ApolloServer, HeaderMap } from '@apollo/server';
import { ApolloServerPluginCacheControlDisabled } from '@apollo/server/plugin/disabled';
import type { GraphQLSchema } from 'graphql';
import { withLarder } from 'graphql-larder/apollo';
import { expect, TestRunner } from 'vitest';
import type { App, CacheConfig } from './harness.ts';

type Context = (initial: object) => Promise<object>;

/** Ends a contract test that uses Yoga's own hooks. It is reported as skipped, and test/apollo has its counterpart. */
export function skipUnlessYoga(): never {
  return TestRunner.getCurrentTest()!.context.skip("it uses Yoga's own hooks");
}

/** An app on Apollo Server, behind the same `fetch` as Yoga's. Its context has `request`, as Yoga's does. */
export function createApolloServer(schema: GraphQLSchema, app: App, context: Context, cached?: CacheConfig) {
  const wrappers = [...(app.before ?? []), ...(app.after ?? [])].map(({ instrumentation, ...hooks }) => {
    if (instrumentation?.request && Object.keys(hooks).length === 0) return instrumentation.request;
    return skipUnlessYoga();
  });
  const createContext = async (request: Request) => {
    const initial = { request, res: new ServerResponse(new IncomingMessage(new Socket())) };
    return { ...initial, ...(await context(initial)) };
  };
  const warmContext = (headers: HeadersInit) => createContext(new Request('http://localhost', { headers }));
  const Server = cached
    ? withLarder<any>(ApolloServer, cached.larder, { warmContext, ...cached.options })
    : ApolloServer;
  const server = new Server<any>({
    schema,
    csrfPrevention: false,
    plugins: [ApolloServerPluginCacheControlDisabled()],
    logger: { ...console, debug() {}, info() {} },
  });
  const started = server.start();

  async function handleRequest(request: Request) {
    const { method, url } = request;
    const body = method === 'POST' ? await request.json() : undefined;
    const { status, ...response } = await server.executeHTTPGraphQLRequest({
      httpGraphQLRequest: {
        method,
        body,
        search: new URL(url).search,
        headers: new HeaderMap(request.headers),
      },
      context: () => createContext(request),
    });
    const text = (response.body as { string: string }).string;
    // Apollo ends its JSON with a line break, and Yoga does not.
    if (status !== 304) expect(text.at(-1)).toBe('\n');
    return new Response(text.slice(0, -1) || null, { status, headers: [...response.headers] });
  }

  async function fetch(url: string, init?: RequestInit) {
    await started;
    const request = new Request(url, init);
    let response!: Response;
    const runWithWrappers = wrappers.reduceRight<() => Promise<void>>(
      (inner, wrap) => async () => wrap({ request }, inner),
      async () => void (response = await handleRequest(request)),
    );
    await runWithWrappers();
    return response;
  }

  return { fetch };
}
