import type { HTTPGraphQLRequest, HTTPGraphQLResponse } from '@apollo/server';
import {
  computeEtag,
  getFreshnessHeaders,
  getOuterResponse,
  matchesEtag,
  NO_STORE,
  setFreshnessHeaders,
} from '../../graphql/http.ts';
import type { HttpOptions } from '../../graphql/http.ts';
import type { ApolloExchange } from './exchange.ts';

interface ResponseSource {
  readonly request: HTTPGraphQLRequest;
  readonly context: object;
  readonly exchange: ApolloExchange;
}

/** Adds the caching headers to `response`, and an ETag if the request is a GET. The result may be a 304. */
export function addCachingHeaders(
  response: HTTPGraphQLResponse,
  http: HttpOptions,
  { request, context, exchange: { operations, serializedData: ready = [] } }: ResponseSource,
): HTTPGraphQLResponse {
  const { headers, body, status = 200 } = response;
  const outerResponse = getOuterResponse(context);
  const results = operations.map((_, i) => ready[i]?.sentResult);
  // Without Node's response, the headers that middleware has set are unknown, and only `no-store` is always safe.
  setFreshnessHeaders(
    outerResponse ? getFreshnessHeaders(http, request.headers, operations, results) : NO_STORE,
    headers,
    outerResponse,
  );

  if (request.method !== 'GET' || status !== 200 || body.kind !== 'complete') return response;
  if (headers.has('etag') || outerResponse?.hasHeader('etag')) return response;
  const etag = computeEtag(body.string);
  headers.set('etag', etag);
  if (!matchesEtag(etag, request.headers.get('if-none-match'))) return response;
  return { status: 304, headers, body: { kind: 'complete', string: '' } };
}
