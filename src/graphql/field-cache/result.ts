import type { ExecutionResult, GraphQLError } from 'graphql';
import { addBufferSize, Entry, type EntryData } from '../../cache/codec/entry.ts';
import type { CacheState } from '../../cache/read-through/cache-state.ts';
import type { Fields } from '../../utils/objects.ts';
import { getPropertyLabels, joinFragments, type JsonFragment } from '../executor/executor.ts';
import type { FieldPlan } from '../executor/operation-plan.ts';

/** The entry that is the whole JSON of a root field, with the field's coordinate and the entry's key. */
export interface RootEntry<E = EntryData<object>> {
  readonly name: string;
  readonly key: string;
  readonly entry: E;
}

/** The response body of a query that is exactly one entry. */
const responseBodies = new WeakMap<Entry, Buffer>();

/** `wholeEntries` has an item for each root field that is one whole entry. */
export function createResult(
  cache: CacheState,
  roots: readonly FieldPlan[],
  fragments: readonly JsonFragment[],
  wholeEntries: readonly RootEntry[],
): ExecutionResult {
  const data = joinFragments('{', fragments, '}', getPropertyLabels(roots));
  if (typeof data === 'string') return new SerializedResult(cache, roots, data, wholeEntries);
  return { errors: data.errors, data: JSON.parse(data.json ?? 'null') as Fields | null };
}

/**
 * A result that stays JSON until `data` is read. From then on the parsed objects are authoritative, since their reader
 * may have edited them.
 */
export class SerializedResult implements ExecutionResult {
  declare data?: Fields | null;
  declare errors?: readonly GraphQLError[];
  declare extensions?: Fields;

  readonly #cache: CacheState;
  readonly #roots: readonly FieldPlan[];
  readonly #json: string;
  readonly #rootEntries: readonly RootEntry[] | undefined;
  #data: Fields | null | undefined;
  #isParsed = false;
  #sendsBytes = false;

  static readonly #DATA_PROPERTY: PropertyDescriptor & ThisType<SerializedResult> = {
    enumerable: true,
    configurable: true,
    get() {
      if (!this.#isParsed) this.data = JSON.parse(this.#json) as Fields;
      return this.#data;
    },
    set(data: Fields | null | undefined) {
      this.#isParsed = true;
      this.#data = data;
    },
  };

  constructor(cache: CacheState, roots: readonly FieldPlan[], json: string, entries: readonly RootEntry[]) {
    this.#cache = cache;
    this.#roots = roots;
    this.#json = json;
    this.#rootEntries = entries.length === roots.length ? entries : undefined;
    // An own property, so that a plugin that spreads the result keeps it.
    Object.defineProperty(this, 'data', SerializedResult.#DATA_PROPERTY);
  }

  /** The keys of `data`, without parsing it. */
  getResponseKeys(): string[] {
    return this.#roots.map(({ responseKey }) => responseKey);
  }

  /** Yoga's hook for serialized results. It is called unbound, with this result or a copy. */
  stringify(this: void, result: ExecutionResult): string {
    if (!(#json in result) || result.#isParsed) return JSON.stringify(result);
    const otherKeys = Object.keys(result).filter((key) => key !== 'data');
    if (otherKeys.length === 0)
      return result.#sendsBytes ? (result.#getBody() as never) : `{"data":${result.#json}}`;
    const rest = JSON.stringify(Object.fromEntries(otherKeys.map((key) => [key, result[key as 'errors']])));
    return `{"data":${result.#json}${rest === '{}' ? '}' : `,${rest.slice(1)}`}`;
  }

  /** The entries that make up all of `data`, or undefined if any of it is specific to this request. */
  getRootEntries(): readonly RootEntry[] | undefined {
    return this.#isParsed ? undefined : this.#rootEntries;
  }

  /** The same, if all of them were hits and nothing has been added to the result. */
  getHits(): readonly RootEntry<Entry>[] | undefined {
    const entries = this.getRootEntries();
    const areHits = entries?.every(({ entry }) => entry instanceof Entry) && Object.keys(this).length === 1;
    return areHits ? (entries as readonly RootEntry<Entry>[]) : undefined;
  }

  /** The response body, in a buffer that may be retained. */
  toBuffer(): Buffer {
    const body = this.#getBody();
    return typeof body === 'string' ? toUnpooledBuffer(body) : body;
  }

  /** For a result that will be the whole body of a response. The server can then skip measuring and encoding it. */
  sendAsBytes(): void {
    this.#sendsBytes = true;
  }

  #getBody(): Buffer | string {
    const text = `{"data":${this.#json}}`;
    if (this.#rootEntries?.length !== 1) return text;
    const [{ entry, key }] = this.#rootEntries as [RootEntry];
    // A miss may never be requested again, so only a hit's bytes are kept.
    if (!(entry instanceof Entry)) return text;
    return responseBodies.getOrInsertComputed(entry, () => {
      const body = toUnpooledBuffer(text);
      addBufferSize(body, this.#cache.memory, key, entry);
      return body;
    });
  }
}

/** A small buffer from Node's pool would retain the whole slab. */
function toUnpooledBuffer(text: string): Buffer {
  const bytes = Buffer.allocUnsafeSlow(Buffer.byteLength(text));
  bytes.write(text);
  return bytes;
}
