import { randomUUID } from 'node:crypto';
import type { GraphQLSchema } from 'graphql';
import { createLarder, larderTypeDefs, useLarder } from 'graphql-larder';
import type { Definition, LarderOptions, PluginOptions } from 'graphql-larder';
import { createSchema, createYoga } from 'graphql-yoga';
import type { Plugin, YogaServerOptions } from 'graphql-yoga';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { startRedis } from './servers/index.ts';
import type { RedisServer } from './servers/index.ts';

/** False if apps run on Apollo Server. vitest.config.ts runs the contract suite once on each server. */
export const ON_YOGA = process.env.LARDER_TEST_SERVER !== 'apollo';

const apolloSupport = ON_YOGA ? undefined : await import('./apollo.ts');

/** One Redis for a test file. Tests are isolated by namespace. */
export function setUpRedis() {
  let server: RedisServer;
  beforeAll(async () => {
    server = await startRedis();
  });
  afterAll(() => server.stop());
  return {
    get server() {
      return server;
    },
    /** Options for larders that share one cache. The deadline is long, so a busy machine is no outage. */
    createOptions: () => ({ redis: server.url, namespace: `test-${randomUUID()}`, deadline: 10_000 }),
  };
}

/**
 * A larder that is closed when the test ends, and that records its warnings. It has a `version`, because
 * without one each server that starts or stops empties the cache.
 */
export function createTestLarder<D extends Record<string, Definition>>(options: LarderOptions<D> = {}) {
  const warnings: string[] = [];
  const logger = { warn: (message: string) => warnings.push(message) };
  const larder = createLarder({ version: 'test', logger, ...options });
  onTestFinished(() => larder.close());
  return Object.assign(larder, { warnings });
}

export interface App {
  typeDefs?: string;
  resolvers?: any;
  /** In place of `typeDefs` and `resolvers`. */
  schema?: GraphQLSchema;
  /** Added to the context, which always has `viewer`: `{ id }` from the `user` header, or null. */
  context?: (initial: any) => object | Promise<object>;
  before?: Plugin<any>[];
  after?: Plugin<any>[];
  yoga?: YogaServerOptions<any, any>;
}

export interface CacheConfig {
  larder: Parameters<typeof useLarder>[0];
  options: PluginOptions<any>;
}

export interface RequestOptions {
  variables?: Record<string, unknown>;
  operationName?: string;
  user?: string | number | undefined;
  headers?: Record<string, string>;
}

/** A server with the cache. Its session is the viewer's id. */
export function createCachedServer(
  larder: Parameters<typeof useLarder>[0],
  app: App,
  options: PluginOptions<any> = {},
) {
  return createServer(app, {
    larder,
    options: { session: (context: any) => context.viewer?.id, ...options },
  });
}

/** The same server without the cache: the oracle. */
export function createUncachedServer(app: App) {
  return createServer(app);
}

function createServer(app: App, cached?: CacheConfig) {
  const schema =
    app.schema ?? createSchema({ typeDefs: [larderTypeDefs, app.typeDefs!], resolvers: app.resolvers });
  const context = async (initial: any) => {
    const id = initial.request?.headers.get('user');
    return { viewer: id ? { id } : null, ...(await app.context?.(initial)) };
  };
  const apollo = apolloSupport?.createApolloServer(schema, app, context, cached);
  const createCachePlugins = () => (cached ? [useLarder(cached.larder, cached.options)] : []);
  const yoga = apollo
    ? ({ fetch: apolloSupport!.skipUnlessYoga } as never)
    : createYoga<any, any>({
        schema,
        context,
        plugins: [...(app.before ?? []), ...createCachePlugins(), ...(app.after ?? [])],
        logging: false,
        maskedErrors: false,
        ...app.yoga,
      });
  const fetch = async (url: string, init: RequestInit = {}) => (apollo ?? yoga).fetch(url, init);

  async function sendQuery(query: string, { user, headers, ...params }: RequestOptions = {}) {
    const response = await fetch('http://localhost/graphql', {
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        ...(user !== undefined && { user: `${user}` }),
        ...headers,
      },
      body: JSON.stringify({ query, ...params }),
    });
    const text = await response.text();
    const body: { data?: any; errors?: any[]; extensions?: any } = JSON.parse(text);
    return { ...body, text, status: response.status, headers: response.headers };
  }

  /** The data of a request that must not fail. */
  async function fetchData(query: string, options?: RequestOptions) {
    const response = await sendQuery(query, options);
    if (response.errors) throw new Error(`${query} failed: ${response.text}`);
    return response.data;
  }

  return { yoga, sendQuery, fetchData };
}

/** A latch: `wait` resolves `reached`, and then blocks until `open` is called. */
export function createLatch() {
  let arrive!: () => void;
  let open!: () => void;
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { reached, open, wait: () => (arrive(), opened) };
}

/** Simulates a database round trip: resolves to `value` in a later event-loop turn. */
export function simulateIo<T>(value?: T): Promise<T> {
  return new Promise((resolve) => setImmediate(() => resolve(value as T)));
}
