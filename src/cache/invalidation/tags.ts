import { crc32 } from 'node:zlib';
import { isObject } from '../../utils/objects.ts';

/**
 * A tag is something an entry depends on:
 *
 *     Product                    any Product
 *     Product:7                  one Product
 *     Review:[productId]7        the Reviews whose productId is 7
 *     *                          anything at all
 *
 * A plain tag needs no rules of its own. `home` reads as a type and `team:5` as an entity, so a process
 * that has no schema derives the same tags as one that has.
 */
export type Tag = string;

export const WILDCARD_TAG: Tag = '*';

/** The type of a session's tag. No aggregate depends on a session, so its changes do not affect `*`. */
export const SESSION_TYPE = '$session';

/** Any change to a watched database. */
export const DATABASE_TAG: Tag = '$database';

/** While a database is watched, every entry has this tag unless it depends only on that database's SQL. */
export const UNWATCHED_TAG: Tag = '$unwatched';

/** An entry with more tags than this depends on whole types instead. */
export const MAX_TAGS = 5000;

/** Long enough for a UUID. A longer id is hashed in the log and in the change index, to bound their size. */
const MAX_UNHASHED_LENGTH = 40;

export function getEntityTag(type: string, id: string): Tag {
  return `${type}:${normalizeId(id)}`;
}

/** Returns an id of bounded length whose entity tag has the same `shortenTag` result as that of `id`. */
export function shortenId(id: string): string {
  return id.length <= MAX_UNHASHED_LENGTH ? id : hashIfLong(normalizeId(id));
}

/** Returns a tag of bounded length. Tags that collide share their invalidations, which is safe. */
export function shortenTag(tag: Tag): Tag {
  if (tag.length <= MAX_UNHASHED_LENGTH) return tag;
  const { type, id } = splitTag(tag);
  return id === undefined ? tag : `${type}:${hashIfLong(id)}`;
}

function hashIfLong(text: string): string {
  return text.length <= MAX_UNHASHED_LENGTH ? text : `#${crc32(text).toString(36)}`;
}

/** Returns the common prefix of the tags of all groups by `columns`. */
export function getGroupPrefix(type: string, columns: string): string {
  return `${type}:[${columns}]`;
}

export function getGroupTag(type: string, columns: string, value: string): Tag {
  return getGroupPrefix(type, columns) + normalizeId(value);
}

/** Splits `Type:id` at its first colon. The id may contain further colons. */
export function splitTag(text: string): { type: string; id?: string } {
  const colon = text.indexOf(':');
  return colon < 0 ? { type: text } : { type: text.slice(0, colon), id: text.slice(colon + 1) };
}

/** A plain tag starts with a lowercase letter, which distinguishes it from a misspelt type name. */
export function isTypeName(tag: string): boolean {
  return /^[A-Z]\w*$/.test(tag);
}

export function getTagPrefix(text: string): string {
  const { type, id } = splitTag(text);
  return id === undefined ? type : `${type}:${normalizePrefix(id)}`;
}

/** The rows that match an id prefix may have moved to any group. */
export function getAffectedPrefixes(prefix: string): string[] {
  const { type, id } = splitTag(prefix);
  return id ? [getTagPrefix(prefix), `${type}:[`] : [getTagPrefix(prefix)];
}

export function limitTags(tags: readonly Tag[]): readonly Tag[] {
  if (tags.length <= MAX_TAGS) return tags;
  const sessions = new Set(tags.filter((tag) => tag.startsWith(SESSION_TYPE)));
  const types = new Set(tags.filter((tag) => !sessions.has(tag)).map((tag) => splitTag(tag).type));
  return [...sessions, ...(sessions.size + types.size <= MAX_TAGS ? types : [WILDCARD_TAG])];
}

export type Id = string | number | bigint;

/** Normalized ids are truncated to this length. Ids that then collide share their invalidations, which is safe. */
const MAX_NORMALIZED_LENGTH = 200;

/** A long id is normalized in chunks, up to the length limit: normalizing a long run of accents is quadratic. */
const CHUNK_PATTERN = /.{1,256}/gsu;

/** Returns the same string for `7`, `"7"` and `7n`, or undefined for a value that cannot be an id. */
export function formatId(id: unknown): string | undefined {
  if (typeof id === 'string') return id;
  if (typeof id === 'number' || typeof id === 'bigint' || typeof id === 'boolean') return String(id);
  if (!isObject(id) || Array.isArray(id)) return undefined;
  if (id instanceof Date) return id.toJSON() ?? undefined;
  if (id instanceof Uint8Array) return Buffer.from(id).toString('hex');
  // An ObjectId or a decimal has its own `toString`.
  const { toString } = id as { toString?: () => string };
  const hasOwnFormat = typeof toString === 'function' && toString !== Object.prototype.toString;
  return hasOwnFormat ? toString.call(id) : undefined;
}

/**
 * Removes what a database may ignore when it compares ids: case, accents, padding, leading zeros and the
 * punctuation of a UUID. Ids with the same normalized form share a tag, never an entry. The log stores normalized
 * ids, so the algorithm must be the same in every version.
 */
export function normalizeId(text: string, maxLength = MAX_NORMALIZED_LENGTH): string {
  if (/^[1-9a-z][0-9a-z]{0,63}$/.test(text)) return text;
  let normalized = '';
  for (const [chunk] of text.matchAll(CHUNK_PATTERN)) {
    normalized += chunk
      .normalize('NFKD')
      .toLowerCase()
      .replace(/[\p{M}\s{}+-]+/gu, '')
      .replaceAll('ς', 'σ')
      .replaceAll('ß', 'ss');
    if (normalized.length > maxLength && (normalized = stripLeadingZeros(normalized)).length > maxLength)
      break;
  }
  // A lone surrogate would be read back from Redis as another character, and so as another tag.
  return stripLeadingZeros(normalized).slice(0, maxLength).toWellFormed();
}

function stripLeadingZeros(text: string): string {
  return text.replace(/(^|:)0+(?=[^:])/g, '$1');
}

/** Returns the common prefix of the normalized forms of all ids that start with `prefix`. */
export function normalizePrefix(prefix: string): string {
  return normalizeId(prefix).replace(/(^|:)0$/, '$1');
}

/** Returns an id of bounded length that has the same normalized form as `text`. */
export function truncateId(text: string): string {
  return text.length > MAX_NORMALIZED_LENGTH ? normalizeId(text) : text;
}

/**
 * Only the database knows which strings its collation treats as equal: "Bjørn" may equal "Bjorn" or "Bjoern", and
 * "7.00" may equal 7. A change to an id that is not plain therefore also changes this id. Every entry that such a
 * row could newly belong to depends on it.
 */
export const NON_PLAIN_ID = '?';

/** Returns the ids that a change to `id` affects. */
export function getEquivalentIds(id: string): string[] {
  return isPlainId(id) ? [id] : [id, NON_PLAIN_ID];
}

/** Whether an id is made only of ASCII letters, digits and hyphens, with colons between its parts. */
export function isPlainId(text: string): boolean {
  return text.length <= MAX_NORMALIZED_LENGTH && /^[a-z\d:-]+$/i.test(text);
}
