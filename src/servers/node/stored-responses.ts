import type { IncomingMessage, ServerResponse } from 'node:http';
import { LRUCache } from 'lru-cache';
import type { Entry } from '../../cache/codec/entry.ts';
import { SESSION_TYPE } from '../../cache/invalidation/tags.ts';
import type { CacheSession } from '../../cache/read-through/session.ts';
import { READ_PREFIX } from '../../graphql/executor/execution-context.ts';
import type { SerializedResult } from '../../graphql/field-cache/result.ts';
import type { Core } from '../../larder/core.ts';
import type { RequestReads } from '../../tracking/tracking-context.ts';
import type { Installation } from '../yoga/installation.ts';

export interface StoredResponse {
  readonly body: Buffer;
  /** Alternating names and values, as `writeHead` takes them. */
  readonly headers: string[];
  /** Its `Cache-Control`, if that is public. */
  readonly publicCacheControl: string | undefined;
  /** The entries that the body was built from, with their write ids at that time. */
  readonly entries: readonly { readonly name: string; readonly key: string; readonly writeId: string }[];
  /** The time from which a `max-age` in the headers would outlast the entries. */
  readonly expiresAt: number;
  readonly schema: object | undefined;
}

interface RecordedResponse {
  readonly headers?: ReadonlyMap<string, string>;
  readonly response?: StoredResponse | undefined;
  /** If set, this record holds no response. Each has a secondary key, with the values of these request headers. */
  readonly varyNames?: readonly string[];
}

/**
 * These are derived from the body and its entries. Any other header is stored only if two responses had the same
 * value.
 */
const DERIVED_HEADERS = new Set(['content-length', 'cache-control', 'etag', 'surrogate-key']);

/** Every request key has these, so a `Vary` that names no other needs no secondary key. */
const KEY_HEADERS = new Set(['accept', 'origin']);

const OVERHEAD_BYTES = 1000;

/** Whole responses, by request key. A response is valid for exactly as long as the entries that it was built from. */
export class StoredResponses {
  readonly #core: Pick<Core, 'readThrough'>;
  readonly #installation: Installation;
  readonly #responses: LRUCache<string, RecordedResponse>;

  constructor(core: Pick<Core, 'readThrough'>, installation: Installation, maxBytes: number) {
    this.#core = core;
    this.#installation = installation;
    this.#responses = new LRUCache({
      maxSize: Math.max(Math.floor(maxBytes), 1),
      sizeCalculation: ({ response }, key) => OVERHEAD_BYTES + key.length + (response?.body.length ?? 0),
    });
  }

  get(key: string, request: IncomingMessage): StoredResponse | undefined {
    const record = this.#responses.get(key);
    if (!record?.varyNames) return record?.response;
    return this.#responses.get(getSecondaryKey(key, record.varyNames, request))?.response;
  }

  /** Whether a response may be sent to a request that has passed its read barrier. If so, it is counted as a hit. */
  confirmHit({ entries, expiresAt: until, schema }: StoredResponse, session: CacheSession): boolean {
    const { readThrough } = this.#core;
    return (
      schema === this.#installation.schema &&
      readThrough.cache.clock.now() < until &&
      readThrough.confirmHits(session, entries)
    );
  }

  /** Records Yoga's response to a request. A response is stored when it is recorded for the second time. */
  recordResponse(
    requestKey: string,
    outerResponse: ServerResponse,
    result: SerializedResult,
    responseHeaders: Headers,
  ): void {
    const hits = result.getHits();
    const { schema } = this.#installation;
    if (!hits || !schema || responseHeaders.has('set-cookie') || responseHeaders.has('content-encoding'))
      return;
    if (hits.some(({ entry }) => entry.tags.some((tag) => tag.startsWith(SESSION_TYPE)))) return;
    if (hits.some(({ entry }) => this.#readsSelectableService(entry))) return;
    const body = result.toBuffer();
    if (responseHeaders.get('content-length') !== `${body.length}`) return;

    const varyNames = getVaryNames(responseHeaders, outerResponse);
    if (varyNames.includes('*')) return;
    let key = requestKey;
    if (varyNames.length > 0) {
      this.#responses.set(requestKey, { varyNames });
      key = getSecondaryKey(requestKey, varyNames, outerResponse.req);
    }
    const previousHeaders = this.#responses.get(key)?.headers;
    const headers = new Map(
      [...responseHeaders].filter(
        ([name, value]) =>
          !previousHeaders || DERIVED_HEADERS.has(name) || previousHeaders.get(name) === value,
      ),
    );
    const entries = hits.map(({ name, key: entryKey, entry }) => ({
      name,
      key: entryKey,
      writeId: entry.writeId,
    }));
    const cacheControl = responseHeaders.get('cache-control');
    const publicCacheControl = cacheControl?.includes('public') ? cacheControl : undefined;
    const expiresAt = getExpiryTime(hits, cacheControl);
    this.#responses.set(key, {
      headers,
      response: previousHeaders && {
        body,
        headers: [...headers].flat(),
        publicCacheControl,
        entries,
        expiresAt,
        schema,
      },
    });
  }

  /** Whether the context factory could give another request a different service. Only that request's context can tell. */
  #readsSelectableService({ value }: Entry): boolean {
    const { services = [] } = this.#installation.binding.options;
    const { reads } = value as { reads: RequestReads };
    return services.length > 1 && reads.some(([name]) => name.startsWith(READ_PREFIX.service));
  }
}

/** The names in the `Vary` of Yoga's response, and in any that middleware has set, except `KEY_HEADERS`. */
function getVaryNames(responseHeaders: Headers, outerResponse: ServerResponse): string[] {
  const vary = [responseHeaders.get('vary'), outerResponse.getHeader('vary')].join().toLowerCase();
  return vary.split(/[\s,]+/).filter((name) => name !== '' && !KEY_HEADERS.has(name));
}

function getSecondaryKey(key: string, varyNames: readonly string[], { headers }: IncomingMessage): string {
  return JSON.stringify(varyNames.map((name) => [name, headers[name]])) + key;
}

function getExpiryTime(hits: readonly { entry: Entry }[], cacheControl: string | null): number {
  const maxAge = Number(/max-age=(\d+)/.exec(cacheControl ?? '')?.[1] ?? 0);
  return Math.min(...hits.map(({ entry }) => entry.lifetime.expires)) - maxAge * 1000;
}
