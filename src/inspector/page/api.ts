import type { SourceLocation } from 'graphql';
import type { Explained } from '../../graphql/executor/explain.ts';
import { ACTION_HEADER } from '../protocol.ts';
import type { InspectorAction, InspectorState, PurgeResult } from '../protocol.ts';

/** The timeout of each action. Polls time out quickly, so that a hung server does not appear healthy. */
const TIMEOUT_SECONDS: Readonly<Record<InspectorAction, number>> = { state: 5, purge: 15, explain: 30 };

export interface ResponseError {
  readonly message: string;
  readonly path?: readonly (string | number)[];
  readonly locations?: readonly SourceLocation[];
}

export interface GraphQLResponse {
  readonly data?: Readonly<Record<string, unknown>> | null;
  readonly errors?: readonly ResponseError[];
  readonly extensions?: { readonly larder?: Explained };
}

export interface QueryParams {
  readonly query: string;
  readonly variables: object;
  readonly operationName: string | undefined;
}

/** The request may have been sent, and so may have taken effect. */
export class NoResponseError extends Error {}

export function fetchState(): Promise<InspectorState> {
  return sendAction('state', {});
}

export function purgeTag(tag: string): Promise<PurgeResult> {
  return sendAction('purge', { tag });
}

export async function runQuery(
  endpoint: string,
  params: QueryParams,
  headers: object,
  signal: AbortSignal,
): Promise<GraphQLResponse> {
  const request = createRequest(endpoint, 'explain', params);
  for (const [name, value] of Object.entries(headers)) {
    request.headers.set(name, String(value));
    if (!request.headers.has(name)) throw new Error(`A browser does not let a page set the ${name} header.`);
  }
  const [response, result] = await fetchJson<GraphQLResponse>(request, TIMEOUT_SECONDS.explain, signal);
  if (result.data === undefined && !result.errors) throw createStatusError(response);
  return result;
}

async function sendAction<Body>(action: InspectorAction, body: object): Promise<Body> {
  const request = createRequest(location.href, action, body);
  const [response, result] = await fetchJson<Body & GraphQLResponse>(request, TIMEOUT_SECONDS[action]);
  if (response.ok) return result;
  throw result.errors?.[0] ? new Error(result.errors[0].message) : createStatusError(response);
}

async function fetchJson<Body>(
  request: Request,
  timeoutSeconds: number,
  signal?: AbortSignal,
): Promise<[Response, Body]> {
  const timeout = AbortSignal.timeout(timeoutSeconds * 1000);
  try {
    const response = await fetch(request, { signal: signal ? AbortSignal.any([timeout, signal]) : timeout });
    return [response, await readJsonBody<Body>(response)];
  } catch (error) {
    if (signal?.aborted) throw new NoResponseError('You stopped waiting for the response.');
    if (timeout.aborted)
      throw new NoResponseError(`The server did not respond within ${timeoutSeconds} seconds.`);
    // `fetch` reports a failed or broken connection as a TypeError.
    if (error instanceof TypeError) throw new NoResponseError('The server cannot be reached. Is it running?');
    throw error;
  }
}

function createRequest(url: string, action: InspectorAction, body: object): Request {
  // Resolved against the origin alone, because `fetch` rejects a URL with credentials.
  const { origin, pathname, search } = new URL(url, location.origin);
  if (origin !== location.origin) throw new Error("The endpoint must be on this page's own origin.");
  return new Request(origin + pathname + search, {
    method: 'POST',
    headers: { [ACTION_HEADER]: action, 'content-type': 'application/json', accept: 'application/json' },
    body: JSON.stringify(body),
  });
}

async function readJsonBody<Body>(response: Response): Promise<Body> {
  if (response.headers.get('content-type')?.includes('json')) return (await response.json()) as Body;
  await response.body?.cancel();
  if (!response.ok && response.status !== 406) throw createStatusError(response);
  throw new Error('The response is not plain JSON. Subscriptions, @defer and @stream cannot be shown here.');
}

function createStatusError({ status }: Response): Error {
  return new Error(`The server responded with status ${status}.`);
}
