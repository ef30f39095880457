import type { DocumentNode, GraphQLSchema } from 'graphql';
import { createYoga, type YogaServerInstance, type YogaServerOptions } from 'graphql-yoga';
import { LRUCache } from 'lru-cache';
import type { RequestContext } from '../../apps/types.ts';
import { USER_HEADER } from '../../apps/viewer.ts';
import type { ContenderConfig } from '../../worker/protocol.ts';
import type { ContextFactory } from './context.ts';
import { listenOnLoopback } from './http.ts';

export type Yoga = YogaServerInstance<object, RequestContext>;

interface ServerOptions {
  schema: GraphQLSchema;
  context: ContextFactory;
  plugins?: YogaServerOptions<object, RequestContext>['plugins'];
}

const TUNED_OPTIONS = {
  logging: 'error',
  cors: false,
  graphiql: false,
  landingPage: false,
  multipart: false,
  // The limiter costs about as much as the rest of a cache hit, and would hide the differences.
  maxRequestBodySize: false,
} as const;

export function serveYoga(config: ContenderConfig, options: ServerOptions): Promise<number> {
  return listenOnLoopback(buildYoga(config, options).requestListener);
}

/** Every contender that runs on Yoga goes through here, so all have the same settings. */
export function buildYoga(config: ContenderConfig, { schema, context, plugins }: ServerOptions): Yoga {
  return createYoga<object, RequestContext>({
    schema,
    context: ({ request }) => context(request.headers.get(USER_HEADER)),
    plugins,
    ...(config.yoga !== 'defaults' && TUNED_OPTIONS),
    ...(config.yoga === 'large-parser-cache' && {
      parserAndValidationCache: { documentCache: new LRUCache<string, DocumentNode>({ max: 10_000 }) },
    }),
  });
}
