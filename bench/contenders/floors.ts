// Lower bounds on the cost of a cache hit: servers that send a constant response.

import { setImmediate } from 'node:timers/promises';
import type { Plugin } from 'graphql-yoga';
import type { App } from '../apps/types.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { createContextFactory } from './shared/context.ts';
import { listenOnLoopback } from './shared/http.ts';
import { createPeerSchema } from './shared/schema.ts';
import { serveYoga } from './shared/yoga.ts';

const JSON_TYPE = 'application/json; charset=utf-8';

/**
 * Yoga still reads the request, looks up the parsed and validated document, and builds the context. It responds to
 * the requests of one event loop iteration together, as a server that waits for Redis does, because each separate
 * socket write pays to wake the client process.
 */
export function startYogaFloor(app: App, config: ContenderConfig): Promise<number> {
  const { body, headers } = createConstantResponse(config);
  let pendingResult: Promise<object> | undefined;
  const execute = (): Promise<object> =>
    (pendingResult ??= setImmediate({ data: {} }).finally(() => (pendingResult = undefined)));
  const plugin: Plugin = {
    onExecute: ({ setExecuteFn }) => setExecuteFn(execute),
    onResultProcess: (event) =>
      event.setResultProcessor((_, { Response }) => new Response(body, { headers }), 'application/json'),
  };
  return serveYoga(config, {
    schema: createPeerSchema(app),
    context: createContextFactory(app),
    plugins: [plugin],
  });
}

export function startHttpFloor(config: ContenderConfig): Promise<number> {
  const { body, headers } = createConstantResponse(config);
  return listenOnLoopback((request, response) => {
    request.resume().on('end', () => response.writeHead(200, headers).end(body));
  });
}

function createConstantResponse({ constantBody = '' }: ContenderConfig): {
  body: Buffer<ArrayBuffer>;
  headers: Record<string, string>;
} {
  const body = Buffer.from(constantBody);
  return { body, headers: { 'content-type': JSON_TYPE, 'content-length': `${body.length}` } };
}
