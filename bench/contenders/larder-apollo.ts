import { ApolloServer } from '@apollo/server';
import { withLarder } from 'graphql-larder/apollo';
import type { App } from '../apps/types.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { serveApollo } from './shared/apollo.ts';
import { createLarderParts } from './shared/larder.ts';

export function startServer(app: App, config: ContenderConfig): Promise<number> {
  const { larder, options, schema, context } = createLarderParts(app, config);
  return serveApollo({ schema, context }, withLarder(ApolloServer, larder, options));
}
