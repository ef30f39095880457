import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { formatChange, type Change, type EntityChange } from './changes.ts';
import {
  getAffectedPrefixes,
  getEntityTag,
  getEquivalentIds,
  getGroupPrefix,
  getGroupTag,
  SESSION_TYPE,
  shortenTag,
  WILDCARD_TAG,
} from './tags.ts';
import type { Tag } from './tags.ts';

/** For each type, the sets of columns by which this instance's loaders group its rows. */
export type Groupings = ReadonlyMap<string, readonly (readonly string[])[]>;

/** For each interface or union, its members, and for each member, its interfaces and unions. */
type RelatedTypes = ReadonlyMap<string, ReadonlySet<string>>;

/** About 90,000 ordinary tags. */
const MAX_TAG_BYTES = 12_000_000;
const TAG_OVERHEAD_BYTES = 100;

/** Prefixes are searched one by one, so there are fewer. */
const MAX_PREFIXES = 1000;

/** Maximum number of types with their own low watermark. Plain tags count as types, so their number is unbounded. */
const MAX_TYPE_WATERMARKS = 1000;

/** An entry with this many tags is checked against the recent changes, if those are fewer. */
const MIN_TAGS_FOR_RECENT_SCAN = 32;
const MIN_RECENT_CHANGES = 500;

type IndexedChange = Readonly<{ seq: number; name: string }>;

/** Each entry's tags, by their short forms. */
const tagMaps = new WeakMap<readonly Tag[], ReadonlyMap<Tag, Tag>>();

/** The key suffix under which every partition's changes are also indexed, for entries that have no partition. */
const ANY_PARTITION = '\0\0';

/**
 * Records when each tag last changed, in bounded memory. Once a change to `Product:7` has been evicted, every
 * Product tag counts as changed at that position. Many changes to one type therefore do not affect other types.
 */
export class ChangeIndex {
  /** Every change after this sequence number is known. */
  lowWatermark: number;

  readonly #groupings: Groupings;
  readonly #relatedTypes: RelatedTypes;
  readonly #tags: LRUCache<string, IndexedChange>;
  /** For each type, the sequence number of its newest evicted change. */
  readonly #typeWatermarks: LRUCache<number, number>;
  /** Iterated newest first. */
  readonly #prefixes: LRUCache<string, IndexedChange & { suffix: string; prefix: string }>;
  /** The most recently changed tags, oldest first. */
  readonly #recent: { seq: number; suffix: string; tag: Tag }[] = [];
  #newestEvictedSeq = 0;
  #newestPrefixSeq = 0;
  #newestPartitionedSeq = 0;

  constructor(groupings: Groupings, lowWatermark: number, relatedTypes: RelatedTypes = new Map()) {
    this.#groupings = groupings;
    this.#relatedTypes = relatedTypes;
    this.lowWatermark = lowWatermark;
    this.#tags = new LRUCache({
      maxSize: MAX_TAG_BYTES,
      sizeCalculation: getChangeSize,
      dispose: ({ seq }, key, reason) => {
        if (reason === 'evict') this.#typeWatermarks.set(hashType(key), (this.#newestEvictedSeq = seq));
      },
    });
    this.#typeWatermarks = new LRUCache({
      max: MAX_TYPE_WATERMARKS,
      dispose: (seq, _, reason) => reason === 'evict' && this.raiseLowWatermark(seq),
    });
    this.#prefixes = new LRUCache({
      max: MAX_PREFIXES,
      dispose: ({ seq }, _, reason) => reason === 'evict' && this.raiseLowWatermark(seq),
    });
  }

  raiseLowWatermark(seq: number): void {
    this.lowWatermark = Math.max(this.lowWatermark, seq);
  }

  /** Changes must be added in the order of the log. */
  add(change: Change, seq: number, name = formatChange(change)): void {
    for (const related of this.#getRelatedChanges(change)) this.add(related, seq, name);
    const indexed = { seq, name };
    const { tags, prefixes } = this.#getAffectedTags(change);
    const suffixes = change.partition === undefined ? [''] : [getSuffix(change.partition), ANY_PARTITION];
    if (change.partition !== undefined) this.#newestPartitionedSeq = seq;
    for (const suffix of suffixes) {
      for (const tag of tags) this.#indexTag(suffix, shortenTag(tag), indexed);
      for (const prefix of prefixes) {
        this.#prefixes.set(suffix + prefix, { seq, name, suffix, prefix });
        this.#newestPrefixSeq = seq;
      }
    }
  }

  /** Returns one of `tags` that changed after `seq`, or `*` if the index does not reach back to `seq`. */
  findChangedTag(seq: number, tags: readonly Tag[], partition: string | undefined): Tag | undefined {
    if (seq < this.lowWatermark) return WILDCARD_TAG;
    const suffix = getSuffix(partition);
    const changed = this.#hasFewerChangesThanTags(seq, tags)
      ? this.#findInRecent(seq, tags, suffix)
      : this.#findInIndex(seq, tags, suffix);
    return changed ?? this.#findByPrefix(seq, tags, suffix)?.tag;
  }

  /** Returns the name of a change after `seq` that affected `tag`, if the index still has one. */
  findCause(seq: number, tag: Tag, partition: string | undefined): string | undefined {
    if (seq < this.lowWatermark) return undefined;
    const suffix = getSuffix(partition);
    const tagChanges = ['', suffix].map((each) => this.#tags.peek(shortenTag(tag) + each));
    const tagChange = tagChanges.find((indexed) => indexed && indexed.seq > seq);
    // Prefixes take precedence: after a change to everything the tag is `*`, which every later change also affects.
    return (this.#findByPrefix(seq, [tag], suffix) ?? tagChange)?.name;
  }

  #findByPrefix(seq: number, tags: readonly Tag[], suffix: string): { tag: Tag; name: string } | undefined {
    if (this.#newestPrefixSeq <= seq) return undefined;
    for (const change of this.#prefixes.values()) {
      if (change.seq <= seq) break;
      if (change.suffix !== '' && change.suffix !== suffix) continue;
      const { prefix, name } = change;
      const tag = prefix === '' ? WILDCARD_TAG : tags.find((each) => matchesPrefix(each, prefix));
      if (tag !== undefined) return { tag, name };
    }
    return undefined;
  }

  #findInIndex(seq: number, tags: readonly Tag[], suffix: string): Tag | undefined {
    const isPartitioned = this.#newestPartitionedSeq > seq;
    const hasEvictions = this.#newestEvictedSeq > seq;
    const hasChanged = (key: string): boolean => (this.#tags.peek(key)?.seq ?? 0) > seq;
    return tags.find((tag) => {
      const key = shortenTag(tag);
      if (hasChanged(key) || (isPartitioned && hasChanged(key + suffix))) return true;
      return hasEvictions && (this.#typeWatermarks.peek(hashType(key)) ?? 0) > seq;
    });
  }

  /** A hot page has hundreds of tags but few unchecked changes, so it is faster to iterate over the changes. */
  #hasFewerChangesThanTags(seq: number, tags: readonly Tag[]): boolean {
    if (tags.length < MIN_TAGS_FOR_RECENT_SCAN) return false;
    const earliest = this.#recent[Math.max(this.#recent.length - tags.length, 0)];
    return earliest !== undefined && earliest.seq <= seq;
  }

  #findInRecent(seq: number, tags: readonly Tag[], suffix: string): Tag | undefined {
    const byShortForm = tagMaps.getOrInsertComputed(tags, indexByShortForm);
    for (let i = this.#recent.length - 1; this.#recent[i]!.seq > seq; i--) {
      const change = this.#recent[i]!;
      const tag = change.suffix === '' || change.suffix === suffix ? byShortForm.get(change.tag) : undefined;
      if (tag !== undefined) return tag;
    }
    return undefined;
  }

  #indexTag(suffix: string, tag: Tag, indexed: IndexedChange): void {
    const { seq } = indexed;
    const key = tag + suffix;
    if (this.#recent.push({ seq, suffix, tag }) === 2 * MIN_RECENT_CHANGES)
      this.#recent.splice(0, MIN_RECENT_CHANGES);
    if (getChangeSize(indexed, key) > MAX_TAG_BYTES) this.raiseLowWatermark(seq);
    else this.#tags.set(key, indexed);
  }

  /** A row of a type may be cached under any related type, and only a reader with a schema knows which those are. */
  #getRelatedChanges(change: Change): EntityChange[] {
    const deriveChanges = (source: EntityChange): EntityChange[] =>
      Array.from(this.#relatedTypes.get(source.type) ?? [], (type) => ({ ...source, type, derived: true }));
    if ('type' in change) return change.derived ? [] : deriveChanges(change);
    const { prefix, partition } = change;
    if (prefix === '') return [];
    const types = [...this.#relatedTypes.keys()].filter((type) => matchesPrefix(type, prefix));
    return types.flatMap((type) => deriveChanges({ type, partition }));
  }

  #getAffectedTags(change: Change): { tags: Tag[]; prefixes: string[] } {
    if (!('type' in change)) return { tags: [WILDCARD_TAG], prefixes: getAffectedPrefixes(change.prefix) };
    const { type, id, ids, columns = {} } = change;
    const tags = type === SESSION_TYPE ? [] : [WILDCARD_TAG, type];
    if (ids) return { tags: tags.concat(ids.map((each) => getEntityTag(type, each))), prefixes: [] };
    if (id === undefined) return { tags, prefixes: [`${type}:`] };
    tags.push(...getEquivalentIds(id).map((each) => getEntityTag(type, each)));
    // A row's previous group depends on the row's own tag. Its new group is derived here.
    const prefixes: string[] = [];
    for (const names of this.#groupings.get(type) ?? []) {
      const values = names.map((name) => (Object.hasOwn(columns, name) ? columns[name] : undefined));
      if (values.includes(null)) continue;
      const by = names.join();
      if (values.includes(undefined)) prefixes.push(getGroupPrefix(type, by));
      else tags.push(...getEquivalentIds(values.join(':')).map((each) => getGroupTag(type, by, each)));
    }
    return { tags, prefixes };
  }
}

/** Hashes the type in `key`, which may have a partition suffix. It is hashed because a plain tag may be long. */
function hashType(key: string): number {
  return crc32(key.split(':', 1)[0]!.split('\0', 1)[0]!);
}

function getChangeSize({ name }: IndexedChange, key: string): number {
  return key.length + name.length + TAG_OVERHEAD_BYTES;
}

function indexByShortForm(tags: readonly Tag[]): ReadonlyMap<Tag, Tag> {
  return new Map(tags.map((tag) => [shortenTag(tag), tag]));
}

function getSuffix(partition: string | undefined): string {
  return partition === undefined ? ANY_PARTITION : `\0${partition}\0`;
}

/** `Product` represents every `Product:…`, which a widened entry no longer lists. */
function matchesPrefix(tag: Tag, prefix: string): boolean {
  return tag.startsWith(prefix) || (prefix[tag.length] === ':' && prefix.startsWith(tag));
}
