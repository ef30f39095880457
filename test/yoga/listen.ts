import { once } from 'node:events';
import { createServer } from 'node:http';
import type { RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createClient } from 'graphql-ws';
import { useServer } from 'graphql-ws/use/ws';
import type { YogaServerInstance } from 'graphql-yoga';
import { onTestFinished } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';

type Yoga = YogaServerInstance<any, any>;

/** Serves on loopback until the test ends. */
export async function startHttpServer(yoga: Yoga) {
  const server = createServer(yoga as RequestListener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/graphql` };
}

/** A graphql-ws client of `yoga`, wired as in docs/recipes.md. */
export async function connectWebSocket(yoga: Yoga) {
  const { server, url } = await startHttpServer(yoga);
  const enveloped = new WeakMap<object, ReturnType<Yoga['getEnveloped']>>();
  useServer(
    {
      execute: (args) => enveloped.get(args.contextValue as object)!.execute(args),
      subscribe: (args) => enveloped.get(args.contextValue as object)!.subscribe(args),
      async onSubscribe(connection, _id, params) {
        const run = yoga.getEnveloped({ ...connection, params });
        const document = run.parse(params.query);
        const errors = run.validate(run.schema, document);
        if (errors.length > 0) return errors;
        const contextValue = await run.contextFactory();
        enveloped.set(contextValue, run);
        const { operationName, variables } = params;
        return { schema: run.schema, document, contextValue, operationName, variableValues: variables };
      },
    },
    new WebSocketServer({ server }),
  );
  const client = createClient({ url: url.replace('http', 'ws'), webSocketImpl: WebSocket, lazy: false });
  onTestFinished(() => client.dispose());
  const sendQuery = async (query: string): Promise<any> => (await client.iterate({ query }).next()).value;
  return { client, sendQuery };
}
