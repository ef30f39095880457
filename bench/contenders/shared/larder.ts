import type { GraphQLSchema } from 'graphql';
import { createLarder, type Definition, type Larder, larderTypeDefs, many, one } from 'graphql-larder';
import { Cluster } from 'ioredis';
import type { App, RequestContext, RowSource } from '../../apps/types.ts';
import type { ContenderConfig } from '../../worker/protocol.ts';
import { type ContextFactory, createContextFactory } from './context.ts';
import { createAppSchema, removeDirectives } from './schema.ts';

type AppLarder = Larder<Record<string, Definition>>;

export interface LarderOverrides {
  maxStaleness?: number;
}

/** What graphql-larder needs on any server. */
interface LarderParts {
  larder: AppLarder;
  options: {
    session: (context: RequestContext) => number | undefined;
    services: object[];
    defaultTtl?: number;
  };
  schema: GraphQLSchema;
  context: ContextFactory;
}

export function createLarderParts(
  app: App,
  config: ContenderConfig,
  overrides?: LarderOverrides,
): LarderParts {
  const typeDefs = removeDirectives(app.typeDefs, config.undeclared ? ['invalidates'] : []);
  return {
    larder: createAppLarder(app, config, overrides),
    options: { session: ({ viewer }) => viewer?.id, services: [app.db], defaultTtl: config.defaultTtl },
    schema: createAppSchema(app, larderTypeDefs, typeDefs),
    context: createContextFactory(app),
  };
}

export function createAppLarder(
  { loaders }: App,
  { redis, memory }: ContenderConfig,
  overrides?: LarderOverrides,
): AppLarder {
  return createLarder({
    version: 'bench',
    loaders: Object.fromEntries(
      Object.entries(loaders).map(([name, source]) => [name, defineLoader(source)]),
    ),
    ...(redis !== undefined && { redis: typeof redis === 'string' ? redis : new Cluster(redis) }),
    ...(memory !== undefined && { memory }),
    ...overrides,
  });
}

function defineLoader({ groupBy, ...source }: RowSource): Definition {
  // The empty `tags` declare that a row is made from nothing else, even if it holds a JSON column.
  const options = { ...source, tags: [] };
  return groupBy ? many({ ...options, by: groupBy }) : one(options);
}
