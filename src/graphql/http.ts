// HTTP caching: Cache-Control, Surrogate-Key and ETag.
import { hash } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type { EntryData } from '../cache/codec/entry.ts';
import { SESSION_TYPE, splitTag, WILDCARD_TAG } from '../cache/invalidation/tags.ts';
import { createConfigError } from '../utils/errors.ts';
import { validateInteger, validateOptionNames } from '../utils/validation.ts';
import type { ExecutionContext } from './executor/execution-context.ts';
import { SerializedResult } from './field-cache/result.ts';

export interface HttpOptions {
  /**
   * Lets browsers and CDNs keep a wholly cached response for up to this many seconds. No mutation
   * invalidates them, so for that long they may be stale.
   */
  readonly maxAge?: number;
  /** Lists a public response's tags in `Surrogate-Key`, for a CDN that purges by key. */
  readonly surrogateKeys?: boolean;
}

/** Fastly ignores a longer surrogate key, and every key after it. */
const MAX_KEY_BYTES = 1024;

/** No shared cache may store it, and a browser must revalidate, which the ETag makes cheap. */
export const REVALIDATE = { 'cache-control': 'private, no-cache' };
export const NO_STORE = { 'cache-control': 'no-store' };

export function validateHttpOptions(options: HttpOptions): void {
  validateOptionNames('http', options, ['maxAge', 'surrogateKeys']);
  if (options.maxAge !== undefined) validateInteger('http.maxAge', options.maxAge, 'seconds');
  if (options.surrogateKeys && !options.maxAge) {
    const problem = 'no CDN stores a response without `http.maxAge`. Set that too.';
    throw createConfigError('http.surrogateKeys', problem);
  }
}

/** The caching headers of a response. For a batch, the strictest of its operations decides. */
export function getFreshnessHeaders(
  options: HttpOptions,
  requestHeaders: Pick<Headers, 'has'>,
  operations: readonly ExecutionContext[],
  result: unknown,
): Record<string, string> {
  if (operations.some(({ mutation }) => mutation)) return NO_STORE;
  const entries = options.maxAge ? getResponseEntries([result].flat()) : undefined;
  if (!entries?.length) return REVALIDATE;
  // A proxy cannot see what a session, a partition or a variant was read from. Nor can it run the check that a
  // context factory or a plugin may have made of the request's credentials.
  const hasCredentials = requestHeaders.has('authorization') || requestHeaders.has('cookie');
  if (hasCredentials || !operations.every(({ isAnonymous }) => isAnonymous)) return REVALIDATE;

  const now = Date.now();
  const remainingMs = Math.min(...entries.map((entry) => entry.lifetime.expires - now));
  const maxAge = Math.max(Math.min(options.maxAge!, Math.floor(remainingMs / 1000)), 0);
  const headers = { 'cache-control': `public, max-age=${maxAge}` };
  return options.surrogateKeys ? { ...headers, 'surrogate-key': formatSurrogateKeys(entries) } : headers;
}

/** The entries behind a response, if it consists of nothing else. */
function getResponseEntries(results: readonly unknown[]): EntryData<unknown>[] | undefined {
  const isPlain = (result: unknown): result is SerializedResult =>
    result instanceof SerializedResult && !result.errors && !result.extensions;
  const roots = results.flatMap((result) => (isPlain(result) ? result.getRootEntries() : undefined));
  return roots.every((root) => root !== undefined) ? roots.map(({ entry }) => entry) : undefined;
}

/** A group becomes its type, which is all that a purge can name. So does an entity whose key is too long. */
function formatSurrogateKeys(entries: readonly EntryData<unknown>[]): string {
  const tags = entries.flatMap((entry) => entry.tags).filter((tag) => !tag.startsWith(SESSION_TYPE));
  const keys = tags.map((tag) => {
    const { type, id } = splitTag(tag.toWellFormed());
    const name = encodeURIComponent(type);
    const candidates =
      id === undefined || id.startsWith('[') ? [name] : [`${name}:${encodeURIComponent(id)}`, name];
    return candidates.find((key) => key.length <= MAX_KEY_BYTES) ?? WILDCARD_TAG;
  });
  return [...new Set(keys)].join(' ');
}

/** By default nginx answers 502 past 4 KB of headers. This leaves room for those that are added after ours. */
const MAX_HEADERS_BYTES = 3000;

interface ResponseHeaders extends Iterable<[string, string]> {
  has(name: string): boolean;
  get(name: string): string | null | undefined;
  set(name: string, value: string): unknown;
}

/** Node's response or Fastify's reply. It holds what middleware has set, and the server's headers will overwrite that. */
type OuterResponse = Pick<ServerResponse, 'hasHeader' | 'getHeaders'> & { readonly raw?: ServerResponse };

/** Servers and their frameworks put it in the context as `reply` or as `res`. */
export function getOuterResponse(context: object): OuterResponse | undefined {
  const { reply, res } = context as Partial<Record<'reply' | 'res', Partial<OuterResponse>>>;
  return (reply?.hasHeader ? reply : res?.hasHeader ? res : undefined) as OuterResponse | undefined;
}

/** Adds the result of `getFreshnessHeaders` to a response, unless a plugin or middleware has set `Cache-Control`. */
export function setFreshnessHeaders(
  freshnessHeaders: Record<string, string>,
  headers: ResponseHeaders,
  outer: OuterResponse | undefined,
): void {
  if (headers.has('cache-control') || outer?.hasHeader('cache-control')) return;
  const isPublic = freshnessHeaders !== REVALIDATE && freshnessHeaders !== NO_STORE;
  const hasCookie = isPublic && (headers.has('set-cookie') || outer?.hasHeader('set-cookie'));
  const { 'cache-control': cacheControl, 'surrogate-key': keys } = freshnessHeaders;
  headers.set('cache-control', hasCookie ? REVALIDATE['cache-control'] : cacheControl!);
  if (!isPublic || hasCookie) return;

  const outerHeaders = outer?.getHeaders() ?? {};
  const getValues = (name: string): string[] =>
    [outerHeaders[name] ?? [], headers.get(name) ?? []].flat().map(String);
  // One URL has several media types, a page for browsers among them.
  const varies = [...getValues('vary'), 'Accept'].flatMap((list) => list.split(','));
  headers.set('vary', [...new Set(varies.map((name) => name.trim()))].join(', '));
  if (keys !== undefined) {
    const freeBytes = MAX_HEADERS_BYTES - [...Object.entries(outerHeaders), ...headers].join(': ').length;
    const ownKeys = shortenSurrogateKeys(keys, freeBytes);
    headers.set('surrogate-key', [...getValues('surrogate-key'), ownKeys].join(' '));
  }
  if (outer) watchForCookies(outer.raw ?? (outer as ServerResponse), cacheControl!);
}

/** The ETag of a body. It is weak, so that it survives compression on the way. */
export function computeEtag(body: string | Uint8Array): string {
  return `W/"${hash('sha256', body, 'base64url').slice(0, 27)}"`;
}

/** Whether a request with this `If-None-Match` has the body already. */
export function matchesEtag(etag: string, ifNoneMatch: string | null | undefined): boolean {
  return ifNoneMatch?.includes(etag.slice('W/'.length)) === true || ifNoneMatch?.trim() === '*';
}

/** If the surrogate keys do not fit, entities are widened to their types, and then the types to `*`. */
function shortenSurrogateKeys(keys: string, maxLength: number): string {
  if (keys.length <= maxLength) return keys;
  const types = [...new Set(keys.split(' ').map((key) => key.split(':', 1)[0]))].join(' ');
  return types.length <= maxLength ? types : WILDCARD_TAG;
}

/** Session middleware sets its cookie only when the headers are sent. The response must then stop being public. */
export function watchForCookies(response: ServerResponse, cacheControl: string): void {
  const setHeader = response.setHeader?.bind(response);
  if (!setHeader || response.headersSent) return;
  // Once a header has been set, Node also passes those that `writeHead` is given through `setHeader`.
  setHeader('cache-control', cacheControl);
  response.setHeader = (name, value) => {
    setHeader(name, value);
    const wouldLeak =
      response.hasHeader('set-cookie') && response.getHeader('cache-control') === cacheControl;
    return wouldLeak ? setHeader('cache-control', REVALIDATE['cache-control']) : response;
  };
}
