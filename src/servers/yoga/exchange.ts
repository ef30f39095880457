import type { Plugin } from 'graphql-yoga';
import type { RequestStartPosition } from '../../cache/invalidation/change-log.ts';
import type { ExecutionContext } from '../../graphql/executor/execution-context.ts';
import type { SerializedResult } from '../../graphql/field-cache/result.ts';
import { computeEtag, getOuterResponse, matchesEtag, setFreshnessHeaders } from '../../graphql/http.ts';
import { noop, type MaybePromise } from '../../utils/promises.ts';

export const EXCHANGE = Symbol('larder.exchange');
export const OPERATION = Symbol('larder.operation');

/** One HTTP request, which a batch's operations share. */
export class Exchange {
  readonly startPosition: RequestStartPosition;
  readonly operations: ExecutionContext[] = [];
  headers: Record<string, string> | undefined;
  /** The result, if it is serialized JSON and will be the whole body. */
  serializedResult: SerializedResult | undefined;
  /** The response has been returned to the server, though a streamed body may still be in progress. */
  hasResponded = false;

  constructor(startPosition: RequestStartPosition) {
    this.startPosition = startPosition;
  }
}

/** Returns the HTTP exchange of `context`, until its response is returned. There is none over a WebSocket. */
export function getExchange(context: unknown): Exchange | undefined {
  const exchange = (context as { [EXCHANGE]?: Exchange } | null | undefined)?.[EXCHANGE];
  return exchange?.hasResponded ? undefined : exchange;
}

export function getOperation(context: unknown): ExecutionContext | undefined {
  return (context as { [OPERATION]?: ExecutionContext } | null | undefined)?.[OPERATION];
}

/**
 * Logs a mutation's changes at the last point before its response is sent, since another plugin may commit a
 * transaction at any earlier point. In the opposite order, this race is possible:
 *
 * 1. The changes are logged.
 * 2. A read misses, loads the old row, and caches it at a log position after the change.
 * 3. The transaction commits, and nothing invalidates that entry.
 *
 * The last point is the last plugin's hook or, if a plugin wraps that phase in `instrumentation`, a wrapper outside
 * that plugin's. A server without such a plugin gets no wrappers, and so avoids their cost.
 *
 * Returns those wrappers, for a plugin that precedes all the user's: its instrumentation wraps theirs.
 */
export function createCommitHooks(plugins: readonly Plugin[]): Plugin {
  const isInstrumented = (phase: 'execute' | 'operation' | 'request'): boolean =>
    plugins.some((plugin) => plugin.instrumentation?.[phase]);
  const hooks = isInstrumented('request') ? createRequestWrapper() : {};
  for (const phase of ['execute', 'operation'] as const) {
    if (isInstrumented(phase)) (hooks.instrumentation ??= {})[phase] = wrapOperation;
  }
  return hooks;
}

export function finishOperation(context: unknown): Promise<void> | undefined {
  return getOperation(context)?.mutation?.publish();
}

async function wrapOperation({ context }: { context: unknown }, wrapped: () => unknown): Promise<void> {
  let willRespond = false;
  try {
    await wrapped();
    // Not reached on an abort, after which there is no response to wait for.
    willRespond = getExchange(context) !== undefined;
  } finally {
    if (!willRespond) await finishOperation(context);
  }
}

function createRequestWrapper(): Plugin {
  const contexts = new WeakMap<Request, object>();
  return {
    onRequest: ({ request, serverContext }) => void contexts.set(request, serverContext),
    instrumentation: {
      async request({ request }, wrapped) {
        try {
          await wrapped();
        } finally {
          await closeExchange(contexts.get(request));
        }
      },
    },
  };
}

export function closeExchange(serverContext: unknown): MaybePromise<void> {
  const exchange = getExchange(serverContext);
  if (!exchange) return undefined;
  exchange.hasResponded = true;
  if (!exchange.operations.some(({ mutation }) => mutation)) return undefined;
  return Promise.all(exchange.operations.flatMap(({ mutation }) => mutation?.publish() ?? [])).then(noop);
}

type ResponsePayload = Parameters<NonNullable<Plugin['onResponse']>>[0];

/** With these media types in `Accept`, Yoga may embed the result's JSON in a stream format. */
const STREAMING_MEDIA_TYPES = /event-stream|multipart|text\/\*/;

/** Whether the result will be the whole body of the response. */
export function isWholeBody({ headers }: Request): boolean {
  return !STREAMING_MEDIA_TYPES.test(headers.get('accept') ?? '');
}

/** Adds the `freshness` headers to a response, unless the server has set its own, and an ETag if the request is a GET. */
export function setHeaders(payload: ResponsePayload, freshness: Record<string, string>): MaybePromise<void> {
  const { request, response, serverContext } = payload;
  const { headers } = response;
  const outerResponse = getOuterResponse(serverContext);
  setFreshnessHeaders(freshness, headers, outerResponse);
  if (request.method !== 'GET' || response.status !== 200) return undefined;
  if (headers.has('etag') || outerResponse?.hasHeader('etag')) return undefined;
  if (!/^application\/[^;]*json/.test(headers.get('content-type') ?? '')) return undefined;
  return addEtag(payload).then((responseWithEtag) => payload.setResponse(responseWithEtag));
}

/** Sets an ETag from the response's body, and returns a 304 if `If-None-Match` contains it. */
async function addEtag({ request, response, fetchAPI }: ResponsePayload): Promise<Response> {
  const body = new Uint8Array(await response.arrayBuffer());
  const etag = computeEtag(body);
  const { headers } = response;
  headers.set('etag', etag);
  if (!matchesEtag(etag, request.headers.get('if-none-match')))
    return new fetchAPI.Response(body, { headers });
  headers.delete('content-length');
  return new fetchAPI.Response(null, { status: 304, headers });
}
