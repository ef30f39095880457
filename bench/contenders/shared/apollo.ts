import { ApolloServer, type ApolloServerOptions } from '@apollo/server';
import { startStandaloneServer } from '@apollo/server/standalone';
import type { GraphQLSchema } from 'graphql';
import type { RequestContext } from '../../apps/types.ts';
import { USER_HEADER } from '../../apps/viewer.ts';
import type { AsyncContextFactory } from './context.ts';

interface ServerOptions extends Pick<ApolloServerOptions<RequestContext>, 'cache' | 'plugins'> {
  schema: GraphQLSchema;
  context: AsyncContextFactory;
}

/** Every contender that runs on Apollo Server goes through here, so all have the same settings. */
export async function serveApollo(
  { context, ...options }: ServerOptions,
  Server = ApolloServer,
): Promise<number> {
  const server = new Server<RequestContext>({ ...options, stopOnTerminationSignals: false });
  const { url } = await startStandaloneServer(server, {
    listen: { host: '127.0.0.1', port: 0 },
    context: async ({ req }) => context(req.headers[USER_HEADER] as string | undefined),
  });
  return Number(new URL(url).port);
}
