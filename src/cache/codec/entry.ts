import { randomBytes } from 'node:crypto';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { LRUCache } from 'lru-cache';
import type * as Msgpackr from 'msgpackr';
import * as plainMsgpackr from 'msgpackr/pack';
import { WRITE_ID_LENGTH, type LogPosition } from '../../store/store.ts';
import { isObject, type Fields } from '../../utils/objects.ts';
import type { Dependent } from '../invalidation/change-log.ts';
import { WILDCARD_TAG, type Tag } from '../invalidation/tags.ts';

/** Part of every key. Incremented whenever an older release would misread an entry. */
export const ENTRY_FORMAT = 3;

/** Maximum encoded size. A larger value is served but not stored. */
export const MAX_ENTRY_BYTES = 8 * 1024 * 1024;

/** Below this size, compression costs more time than it saves in transfer. */
const MIN_COMPRESSED_BYTES = 64 * 1024;

/** From this count, tags are stored as one JSON string: a page has hundreds, and parses them only after a change. */
const MIN_TAGS_FOR_JSON = 8;

/**
 * The first character of a write id is its record's format. A key holds an entry, the lock of the request that is
 * computing it, or a hit-for-pass marker: the last result was uncacheable, so no request should wait.
 */
export const ENTRY = 'E';
/** An entry that records why its key is uncacheable. */
export const MARKER = 'U';
export const LOCK = 'L';
export const HIT_FOR_PASS = 'P';

const PLAIN = 0x99; // msgpack's own first byte, for an array of nine
const DEFLATED = 0x01;

/** This entry point loads no native add-on. Its own type declarations do not resolve. */
const { Packr } = plainMsgpackr as unknown as typeof Msgpackr;

const packr = new Packr({
  useRecords: false,
  moreTypes: true,
  useBigIntExtension: true,
  copyBuffers: true,
  // Without this, an object of more than 65,535 properties throws.
  variableMapSize: true,
  // In an encoded value, `toJSON` is an ordinary property.
  useToJSON: false,
});

/** The content of an entry, as its source computed it. */
export interface EntryData<V> extends Dependent {
  /** Never mutated, and never passed to user code. */
  readonly value: V;
  readonly lifetime: Lifetime;
  /** Milliseconds needed to compute it with an empty cache. */
  readonly cost: number;
  /** True if `value` is not a result, but the reason why the key is uncacheable. */
  readonly isMarker?: boolean;
}

/** The entries in this process, by key. */
export type MemoryTier = LRUCache<string, Entry>;

/** An array of tags, or its JSON until the array is needed. */
type LazyTags = readonly Tag[] | string;

export class Entry<V = unknown> implements EntryData<V> {
  value: V;
  position: LogPosition;
  readonly lifetime: Lifetime;
  readonly cost: number;
  readonly created: number;
  readonly writeId: string;
  /** No refresh is started before this time. */
  refreshFrom = 0;

  #tags: LazyTags;

  constructor(data: Omit<EntryData<V>, 'tags'> & { tags: LazyTags }, created: number, writeId: string) {
    this.value = data.value;
    this.#tags = data.tags;
    this.position = data.position;
    this.lifetime = data.lifetime;
    this.cost = data.cost;
    this.created = created;
    this.writeId = writeId;
  }

  get tags(): readonly Tag[] {
    return typeof this.#tags === 'string' ? (this.#tags = parseTags(this.#tags)) : this.#tags;
  }

  get isMarker(): boolean {
    return this.writeId[0] === MARKER;
  }

  /** The time after which it can no longer be served, even as stale. */
  get keepUntil(): number {
    return Math.max(this.lifetime.revalidateUntil, this.lifetime.errorUntil);
  }

  get halfLife(): number {
    return (this.created + this.lifetime.expires) / 2;
  }

  /** Estimates the heap size of the tags, without parsing them. */
  estimateTagBytes(): number {
    const tags = this.#tags;
    if (typeof tags !== 'string') return tags.reduce((sum, tag) => sum + TAG + tag.length, 0);
    let count = 1;
    for (let offset = 0; (offset = tags.indexOf('","', offset) + 1) > 0;) count++;
    return count * TAG + tags.length;
  }

  /** Copies the value before it is retained: a string in it may be a slice that keeps its whole source alive. */
  detach(): void {
    this.value = packr.unpack(packr.pack(this.value)) as V;
  }

  /** Returns the bytes that follow the write id, or undefined if they exceed `MAX_ENTRY_BYTES`. */
  encode(): Buffer | undefined {
    const { position, lifetime, tags } = this;
    const packed = packr.pack([
      position.epoch,
      position.seq,
      this.created,
      lifetime.expires - this.created,
      lifetime.revalidateUntil - lifetime.expires,
      lifetime.errorUntil - lifetime.expires,
      this.cost,
      tags.length < MIN_TAGS_FOR_JSON ? tags : JSON.stringify(tags),
      this.value,
    ]);
    if (packed.length > MAX_ENTRY_BYTES) return undefined;
    if (packed.length < MIN_COMPRESSED_BYTES) return packed;
    return Buffer.concat([Buffer.of(DEFLATED), deflateRawSync(packed, { level: 1 })]);
  }

  /** Returns undefined unless `record` is a complete entry in this format. */
  static decode<V>(record: Buffer, writeId: string): Entry<V> | undefined {
    try {
      let packed = record.subarray(WRITE_ID_LENGTH);
      if (packed[0] === DEFLATED) {
        packed = inflateRawSync(packed.subarray(1), { maxOutputLength: MAX_ENTRY_BYTES });
      }
      if ((writeId[0] !== ENTRY && writeId[0] !== MARKER) || packed[0] !== PLAIN) return undefined;
      const fields = packr.unpack(packed) as PackedEntry<V>;
      const [epoch, seq, created, ttl, revalidate, error, cost, tags, value] = fields;
      if (!Number.isFinite(seq + created + ttl + revalidate + error + cost)) return undefined;
      if (typeof tags !== 'string' && !tags.every((tag) => typeof tag === 'string')) return undefined;
      const expires = created + ttl;
      const lifetime = { expires, revalidateUntil: expires + revalidate, errorUntil: expires + error };
      return new Entry({ value, tags, position: { epoch, seq }, lifetime, cost }, created, writeId);
    } catch {
      return undefined;
    }
  }
}

type PackedEntry<V> = [string, number, number, number, number, number, number, Tag[] | string, V];

function parseTags(json: string): readonly Tag[] {
  try {
    return [...(JSON.parse(json) as Tag[])];
  } catch {
    return [WILDCARD_TAG];
  }
}

export function getWriteId(record: Buffer): string {
  return record.toString('latin1', 0, WRITE_ID_LENGTH);
}

/** Whether `writeId` is well-formed and has this `format`. Another program's value must not be mistaken for a lock. */
export function hasFormat(writeId: string, format: string): boolean {
  return writeId.startsWith(format) && /^.[\w-]{8}[0-9a-z]{7}$/.test(writeId);
}

/** Generates write ids that are unique across all instances. */
export class WriteIdGenerator {
  readonly #instance = randomBytes(6).toString('base64url');
  #count = 0;

  next(format: string): string {
    return format + this.#instance + (this.#count++).toString(36).padStart(7, '0').slice(-7);
  }
}

/** How long something may be cached, in seconds. */
export interface Freshness {
  readonly ttl: number;
  /** For this long after it expires, an entry is served while it is rebuilt in the background. */
  readonly staleWhileRevalidate?: number;
  /** For this long after it expires, an entry is served if the origin fails. */
  readonly staleIfError?: number;
}

/** `Freshness` as three timestamps, in milliseconds since the Unix epoch. */
export interface Lifetime {
  readonly expires: number;
  readonly revalidateUntil: number;
  readonly errorUntil: number;
}

/** Maximum fraction removed from a ttl at random, so that entries created together do not expire together. */
const JITTER = 0.1;

export const INFINITE_LIFETIME: Lifetime = {
  expires: Infinity,
  revalidateUntil: Infinity,
  errorUntil: Infinity,
};

export function createLifetime(freshness: Freshness, now: number, random: number): Lifetime {
  const expires = now + Math.floor(freshness.ttl * 1000 * (1 - JITTER * random));
  return {
    expires,
    revalidateUntil: expires + (freshness.staleWhileRevalidate ?? 0) * 1000,
    errorUntil: expires + (freshness.staleIfError ?? 0) * 1000,
  };
}

export function getShorterLifetime(a: Lifetime, b: Lifetime): Lifetime {
  return {
    expires: Math.min(a.expires, b.expires),
    revalidateUntil: Math.min(a.revalidateUntil, b.revalidateUntil),
    errorUntil: Math.min(a.errorUntil, b.errorUntil),
  };
}

// Sizes are in bytes, for V8 on 64 bits. test/cache/memory-bound.test.ts checks them against the real heap.

/** An Entry, its lifetime, position and write id, and its slots in the LRU's tables. */
export const ENTRY_BYTES = 370;
/** A tag's string header, and its slots in the entry's array and in the map that a long array gets. */
const TAG = 48;

const SLOT = 8;
const BOXED = 16;
const STRING = 20;
const ARRAY = 48;
const OBJECT = 56;
const DATE = 112;
const BUFFER = 200;

/** An object with more properties than this is a hash table, in which each takes `TABLE_ENTRY`. */
const MAX_FIELDS = 1020;
const TABLE_ENTRY = 48;

/** `{ 404: 1 }` allocates 1.5 slots for each index up to 404, unless the gap between indexes reaches this size. */
const MAX_GAP = 1024;

/** A property name that objects do not share costs a hidden class, as well as its text. */
const NAME = 100;
const MAX_NAMES = 4000;

/** Estimates the heap size of entries. It is accurate for decoded values, which reference no other objects. */
export class EntrySizeEstimator {
  /** Recently seen property names. Column names recur and are counted once; the keys of a map do not recur. */
  readonly #names = new Set<string>();

  estimateSize(entry: Entry, key: string): number {
    return ENTRY_BYTES + estimateString(key) + entry.estimateTagBytes() + this.#estimateValue(entry.value);
  }

  #estimateValue(value: unknown): number {
    if (typeof value === 'string') return estimateString(value);
    if (typeof value === 'number') return value === (value | 0) ? 0 : BOXED;
    if (typeof value === 'bigint') return BOXED + SLOT;
    if (!isObject(value)) return 0;
    if (value instanceof Date) return DATE;
    if (value instanceof Uint8Array) return BUFFER + value.length;
    if (!Array.isArray(value)) return this.#estimateObject(value);
    let bytes = ARRAY;
    for (const item of value) bytes += SLOT + this.#estimateValue(item);
    return bytes;
  }

  #estimateObject(object: Fields): number {
    let [bytes, fields, slots] = [OBJECT, 0, 0];
    for (const name in object) {
      bytes += this.#estimateValue(object[name]);
      const index = name.charCodeAt(0) <= 0x39 && /^(0|[1-9]\d{0,8})$/.test(name) ? Number(name) : NaN;
      if (Number.isNaN(index)) {
        fields++;
        bytes += this.#estimateName(name);
      } else if (index >= slots + MAX_GAP) {
        bytes += TABLE_ENTRY;
      } else if (index >= slots) {
        slots = Math.ceil(1.5 * index) + 17;
      }
    }
    return bytes + slots * SLOT + fields * (fields > MAX_FIELDS ? TABLE_ENTRY : fields > 4 ? SLOT : 0);
  }

  #estimateName(name: string): number {
    if (this.#names.has(name)) return 0;
    if (this.#names.size === MAX_NAMES) this.#names.clear();
    if (name.length < 100) this.#names.add(name);
    return NAME + estimateString(name);
  }
}

/** Adds the size of `buffer`, which lives as long as `entry`, to that entry, if it is still in `memory`. */
export function addBufferSize(buffer: Buffer, memory: MemoryTier, key: string, entry: Entry): void {
  const stored = memory.info(key);
  if (stored?.value !== entry) return;
  // Setting the same value again would keep its old size.
  memory.delete(key);
  memory.set(key, entry, { size: stored.size! + BUFFER + buffer.length });
}

/** The regular expression also flattens a concatenated string, which frees the sources of its sliced parts. */
function estimateString(text: string): number {
  return STRING + (/[\u0100-\uffff]/.test(text) ? 2 : 1) * text.length;
}
