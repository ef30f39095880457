import type { ExecutionResult } from 'graphql';
import type { Plugin } from 'graphql-yoga';
import type { RegisteredServer } from '../../larder/server.ts';
import { noop } from '../../utils/promises.ts';

export const PURPOSE = Symbol('larder.purpose');

type Yoga = Parameters<NonNullable<Plugin['onYogaInit']>>[0]['yoga'];

interface YogaInternals {
  readonly log?: unknown;
  readonly handle: (request: Request, context: object, fetchAPI: unknown) => Response | Promise<Response>;
}

/** Returns a function that sends warm-up queries through the server's context factory and plugins, in process. */
export function createWarmFunction(yoga: Yoga): RegisteredServer['warm'] {
  return async ({ headers, ...params }, purpose) => {
    const request = new yoga.fetchAPI.Request(`http://localhost${yoga.graphqlEndpoint}`, {
      method: 'POST',
      headers: { ...headers, 'content-type': 'application/json', accept: 'application/json' },
      body: JSON.stringify(params),
    });
    // Yoga 6 takes its logger from the context, and a third argument.
    const { log, handle } = yoga as unknown as YogaInternals;
    const response = await handle(request, { [PURPOSE]: purpose, waitUntil: noop, log }, yoga.fetchAPI);
    return ((await response.json()) as ExecutionResult).errors ?? [];
  };
}
