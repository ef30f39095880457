import { responsePathAsArray } from 'graphql';
import { Entry, type EntryData } from '../../cache/codec/entry.ts';
import type { Change } from '../../cache/invalidation/changes.ts';
import type { LookupEvent, LookupOutcome } from '../../cache/invalidation/events.ts';
import { SESSION_TYPE, UNWATCHED_TAG, WILDCARD_TAG } from '../../cache/invalidation/tags.ts';
import type { Clock } from '../../cache/read-through/cache-state.ts';
import { getChangeTag } from '../../loaders/entities.ts';
import type { ExplainedStatement, ObservedLookup } from '../../tracking/tracking-context.ts';
import { truncateText } from '../../utils/text.ts';
import type { Path } from '../schema/cache-control.ts';
import type { FieldPolicy } from '../schema/policies.ts';

export type ResponsePath = readonly (string | number)[];

/** How one field was answered. */
export interface ExplainedField {
  readonly path: ResponsePath;
  readonly field: string;
  /** The entry that was looked up: the field's JSON, or its resolver's result. */
  readonly kind?: 'rendered' | 'value';
  readonly outcome: LookupOutcome;
  /** Seconds since the entry was computed, and until it expires. */
  readonly age?: number;
  readonly ttl?: number;
  readonly scope?: 'PUBLIC' | 'PRIVATE';
  /** The first hundred of `tagCount`. */
  readonly tags?: readonly string[];
  readonly tagCount?: number;
  /** Why it was not a hit, with the fix if there is one. */
  readonly reason?: string;
  /** Why more changes invalidate it than need to. */
  readonly note?: string;
}

/** How one call of `remember` was answered. */
export interface ExplainedRemember extends Pick<ExplainedField, 'outcome' | 'reason'> {
  readonly key: string;
}

/** `extensions.larder`. */
export interface Explained {
  readonly fields: readonly ExplainedField[];
  /** The first hundred calls of `remember`, if there were any. */
  readonly remembered?: readonly ExplainedRemember[];
  /** For each loader, how many keys had each outcome. */
  readonly loaders: Readonly<Record<string, Partial<Record<LookupOutcome, number>>>>;
  /** The first hundred statements that resolvers sent to a watched database. */
  readonly statements?: readonly ExplainedStatement[];
  /** The tags that a mutation invalidates. */
  readonly invalidates?: readonly string[];
}

/** The maximum number of tags of a field, of statements, and of calls of `remember`. */
const MAX_LISTED = 100;

const MISS_REASONS = {
  absent: 'it was not in the cache',
  expired: 'it had expired',
  invalidated: 'invalidated by a change that is no longer known',
  context: 'the part of the context, or of the operation, that it read has changed',
  off: 'caching is off for this request',
  outage: 'Redis or a watched database is unavailable or has only just come back',
};

/** Collects one operation's `extensions.larder`. */
export class Explanation {
  readonly #clock: Clock;
  readonly #fields: ExplainedField[] = [];
  readonly #loaders = new Map<string, Partial<Record<LookupOutcome, number>>>();
  #remembered: ExplainedRemember[] | undefined;
  #statements: ExplainedStatement[] | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** For a loader's key, or a `remember`. */
  readonly onRowLookup = (lookup: ObservedLookup): void => {
    const { name, key, outcome, liveReason } = lookup;
    if (key === undefined) {
      const counts = this.#loaders.getOrInsert(name, {});
      counts[outcome] = (counts[outcome] ?? 0) + 1;
    } else if ((this.#remembered ??= []).length < MAX_LISTED) {
      const reason = liveReason ?? formatMissReason(lookup);
      this.#remembered.push({ key: truncateText(key), outcome: liveReason ? 'live' : outcome, reason });
    }
  };

  readonly onStatement = (statement: ExplainedStatement): void => {
    if ((this.#statements ??= []).length < MAX_LISTED) this.#statements.push(statement);
  };

  addLookup(path: Path, policy: FieldPolicy, lookup: LookupEvent, entry?: EntryData<unknown>): void {
    if (entry?.isMarker) return this.addLiveField([path], policy, entry.value as string);
    // The code that found the reason reports it.
    if (lookup.outcome === 'live') return;
    const now = this.#clock.now();
    const { name, kind, outcome } = lookup;
    const tags = entry?.tags.filter((tag) => !isSessionTag(tag) && tag !== UNWATCHED_TAG) ?? [];
    this.#fields.push({
      path: responsePathAsArray(path),
      field: name,
      kind: kind as 'rendered' | 'value',
      outcome,
      ...(entry && {
        age: entry instanceof Entry ? Math.max(now - entry.created, 0) / 1000 : 0,
        ttl: (entry.lifetime.expires - now) / 1000,
        scope: entry.tags.some(isSessionTag) ? 'PRIVATE' : 'PUBLIC',
        tags: tags.slice(0, MAX_LISTED),
        tagCount: tags.length,
      }),
      reason: formatMissReason(lookup),
      // With a watched database, no tag would narrow what an untracked field depends on.
      note: entry?.tags.includes(UNWATCHED_TAG) ? undefined : getWildcardNote(tags, policy),
    });
  }

  addLiveField(paths: readonly Path[], { coordinate }: FieldPolicy, reason: string): void {
    for (const path of paths)
      this.#fields.push({ path: responsePathAsArray(path), field: coordinate, outcome: 'live', reason });
  }

  /** A live field is listed once, with the first reason that was found, and without its lookups. */
  createReport(changes: readonly Change[] | undefined): Explained {
    const liveFields = new Map<string, ExplainedField>();
    for (const field of this.#fields)
      if (field.outcome === 'live') liveFields.getOrInsert(field.path.join(), field);
    const fields = this.#fields.filter((field) => (liveFields.get(field.path.join()) ?? field) === field);
    const getRank = ({ path, kind }: ExplainedField): number => 2 * path.length + Number(kind !== 'rendered');
    return {
      fields: fields.toSorted((a, b) => getRank(a) - getRank(b)),
      remembered: this.#remembered,
      loaders: Object.fromEntries(this.#loaders),
      statements: this.#statements,
      invalidates:
        changes && [...new Set(changes.flatMap(getChangeTags))].filter((tag) => !isSessionTag(tag)),
    };
  }
}

function isSessionTag(tag: string): boolean {
  return tag.startsWith(SESSION_TYPE);
}

function getChangeTags(change: Change): string[] {
  if ('id' in change && change.id === '') return [];
  return 'type' in change && change.ids
    ? change.ids.map((id) => getChangeTag({ type: change.type, id }))
    : [getChangeTag(change)];
}

function formatMissReason({ reason, tag, change }: LookupEvent): string | undefined {
  if (change === undefined) return reason && MISS_REASONS[reason];
  return tag && isSessionTag(tag) ? "invalidated by this session's own mutation" : `invalidated by ${change}`;
}

function getWildcardNote(tags: readonly string[], { tags: declared }: FieldPolicy): string | undefined {
  if (!tags.includes(WILDCARD_TAG) || declared?.some(({ text }) => text === WILDCARD_TAG)) return undefined;
  return declared
    ? 'untracked: any change invalidates it. Its own tags are not the cause: a field, a loader or a remember that it uses has none'
    : 'untracked: any change invalidates it. Part of it does not declare what it depends on. Name every type that is read: ' +
        'with @cacheTag on a field that makes its own query, or in the `tags` of a loader or a remember';
}
