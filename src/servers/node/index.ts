import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { watchForCookies } from '../../graphql/http.ts';
import { getCore, type Larder } from '../../larder/larder.ts';
import { createConfigError } from '../../utils/errors.ts';
import { isPromise } from '../../utils/promises.ts';
import { validateFunction, validateOptionNames } from '../../utils/validation.ts';
import { getInstallation, ON_RESPONSE } from '../yoga/installation.ts';
import type { Installation, ResponseListener } from '../yoga/installation.ts';
import { StoredResponses } from './stored-responses.ts';

export interface FrontOptions {
  /**
   * Returns whether `request` may be served without the context factory and the plugins. Return true only if they
   * would accept it, and would treat it like every other request for which this returns true.
   */
  readonly allow: (request: IncomingMessage) => boolean;
}

/** What `createYoga` returns. */
export interface YogaListener {
  readonly fetchAPI: { readonly Request: new (url: string) => object };
  requestListener(request: IncomingMessage, response: ServerResponse, ...context: never[]): unknown;
}

/** A longer request is forwarded to Yoga. Real operations are a few kilobytes, and persisted ones far less. */
const MAX_BODY_BYTES = 32 * 1024;

/** The memory limit of stored responses, as a fraction of the larder's `memory` and in addition to it. */
const MEMORY_FRACTION = 0.25;

/**
 * Returns a `node:http` listener to use in front of Yoga. A repeated request whose whole response is public and cached
 * is served from stored bytes, after the read barrier. All other requests are forwarded to Yoga.
 */
export function front(
  larder: Pick<Larder, 'close'>,
  yoga: YogaListener,
  options: FrontOptions,
): RequestListener {
  validateOptionNames('front', options, ['allow']);
  validateFunction('front, allow', options.allow);
  const core = getCore(larder);
  const installation = getInstallation(yoga);
  if (installation?.binding.core !== core) {
    throw createConfigError(
      'front',
      '`yoga` must be a Yoga server whose plugins include useLarder for the same `larder`.',
    );
  }
  validateContextFree(installation);
  const responses = new StoredResponses(core, installation, core.settings.memory * MEMORY_FRACTION);
  // Yoga calls `Object.keys` on a forwarded body, which for a Buffer creates a string for each byte. A stream avoids
  // that, but Yoga cannot pass one to Node's own `Request`.
  const acceptsStream = !(new yoga.fetchAPI.Request('http://localhost') instanceof Request);

  function handleRequest(request: IncomingMessage, response: ServerResponse, body: Buffer | undefined): void {
    const key = getRequestKey(request, body);
    const forwardToYoga = (): void => {
      const onResponse: ResponseListener = (result, headers) =>
        responses.recordResponse(key, response, result, headers);
      // Yoga reads an already consumed body from this property, as it does behind a framework's body parser.
      if (body)
        Object.assign(request, { body: acceptsStream ? Readable.from(body, { objectMode: false }) : body });
      void yoga.requestListener(request, response, { [ON_RESPONSE]: onResponse } as never);
    };
    const stored = responses.get(key, request);
    if (!stored) return forwardToYoga();
    const session = core.createSession(undefined, 'request');
    const sendStoredResponse = (hasPassedBarrier: boolean): void => {
      if (!hasPassedBarrier || !responses.confirmHit(stored, session)) return forwardToYoga();
      if (stored.publicCacheControl) watchForCookies(response, stored.publicCacheControl);
      response.writeHead(200, stored.headers).end(stored.body);
    };
    const barrier = session.passBarrier();
    if (isPromise(barrier)) void barrier.then(sendStoredResponse);
    else sendStoredResponse(barrier);
  }

  return (request, response) => {
    if (!isCandidate(request) || hasOwnHeaders(response) || !isAllowed(options, request, core.cache))
      void yoga.requestListener(request, response);
    else if (request.method === 'GET') handleRequest(request, response, undefined);
    else readBody(request, (body) => handleRequest(request, response, body));
  };
}

function validateContextFree({ binding, schema }: Installation): void {
  const { partition, vary = {}, enabled } = binding.options;
  const contextOptions = [
    partition && '`partition`',
    Object.keys(vary).length > 0 && '`vary`',
    enabled && '`enabled`',
    !schema && 'a schema that is a function or a promise',
  ].filter(Boolean);
  if (contextOptions.length === 0) return;
  throw createConfigError(
    'front',
    `it builds no context, so it cannot serve a server that has ${contextOptions.join(' and ')}.`,
  );
}

/** False for a revalidation, and for a body that a framework has already read or whose length is unknown. */
function isCandidate({ method, headers, readableDidRead }: IncomingMessage): boolean {
  if (method === 'GET') return headers['if-none-match'] === undefined;
  const length = Number(headers['content-length']);
  return method === 'POST' && length > 0 && length <= MAX_BODY_BYTES && !readableDidRead;
}

/** Whether middleware has set a header that a stored response would overwrite, or must not be sent with. */
function hasOwnHeaders(response: ServerResponse): boolean {
  return (
    response.hasHeader('cache-control') || response.hasHeader('set-cookie') || response.hasHeader('etag')
  );
}

/** An uncaught exception here would end the process, whereas one in Yoga fails only its request. */
function isAllowed(
  { allow }: FrontOptions,
  request: IncomingMessage,
  cache: { warnOnce(message: string): void },
): boolean {
  try {
    // A promise from an `async` function would otherwise allow everyone.
    return (allow(request) as unknown) === true;
  } catch {
    cache.warnOnce("the front's `allow` threw, so the request was forwarded to Yoga.");
    return false;
  }
}

/** Calls `onBody` in the caller's async context, not the socket's. Does not call it if the client disconnects first. */
function readBody(request: IncomingMessage, onBody: (body: Buffer) => void): void {
  const length = Number(request.headers['content-length']);
  const chunks: Buffer[] = [];
  const caller = new AsyncResource('larder.front');
  let receivedBytes = 0;
  request.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    receivedBytes += chunk.length;
    if (receivedBytes === length)
      caller.runInAsyncScope(onBody, undefined, chunks.length === 1 ? chunk : Buffer.concat(chunks));
  });
}

/** Includes every part of `request` that Yoga itself responds to. No header can contain the separator, a line break. */
function getRequestKey({ method, url, headers }: IncomingMessage, body: Buffer | undefined): string {
  const { accept = '', origin = '', 'content-type': type = '', 'content-encoding': encoding = '' } = headers;
  const host = String(headers[':authority'] ?? headers.host);
  // A response to a request with credentials has a stricter Cache-Control.
  const hasCredentials = headers.authorization !== undefined || headers.cookie !== undefined;
  return `${method} ${url}\n${host}\n${accept}\n${origin}\n${type}\n${encoding}\n${hasCredentials}\n${body?.toString('latin1') ?? ''}`;
}
