// The protocol between the page and the server. The page's bundle includes this file.
import type { EntryKind } from '../cache/invalidation/events.ts';
import type { Stats } from '../larder/stats.ts';

/** Every request that the page makes names its action in this header, which no form or link can set. */
export const ACTION_HEADER = 'larder-inspector';

/** `explain` is sent to the GraphQL endpoint, and the other actions to the page's own URL. */
export type InspectorAction = 'state' | 'purge' | 'explain';

export const WINDOW_SECONDS = 120;

export interface TimelineCounts {
  readonly hits: number;
  /** Lookups that read the origin, including the two kinds of bypass below. */
  readonly misses: number;
  readonly off: number;
  readonly outage: number;
  /** Calls of a loader's `load`, and SQL statements that missed. */
  readonly loads: number;
  /** Fields whose resolvers ran to produce their JSON entry. */
  readonly renders: number;
  /** Values that a hinted resolver or `remember` computed for an entry of their own. */
  readonly computes: number;
}

export type TimelineCounter = keyof TimelineCounts;

/** The counts for one second with activity. */
export interface TimelineBucket extends TimelineCounts {
  /** Whole seconds before now. */
  readonly ago: number;
  /** Milliseconds to read a batch of keys, from the cache or the origin. */
  readonly latency?: { readonly p50: number; readonly p99: number };
}

export interface MissSummary {
  readonly kind: EntryKind;
  readonly name: string;
  readonly lookups: number;
  readonly misses: number;
  /** Lookups that ran live, which are neither hits nor misses. */
  readonly live: number;
  /** Most frequent first. */
  readonly reasons: readonly { readonly text: string; readonly count: number }[];
  /** Why its result was last served without being cached. */
  readonly uncached?: string;
}

export interface LoggedChange {
  /** Undefined if the log was lost and a new epoch began. */
  readonly seq?: number;
  /** When this instance read the change, as Unix time in milliseconds. */
  readonly seenAt: number;
  /** The first tags of the `count` changes in the record. */
  readonly tags: readonly string[];
  readonly count: number;
}

export interface PurgeResult {
  readonly tags: readonly string[];
  /** One warning for each tag that no scanned entry has. */
  readonly warnings: readonly string[];
}

export interface InspectorState {
  readonly pid: number;
  readonly store: 'redis' | 'process';
  /** Whether requests may use the cache now. */
  readonly usable: boolean;
  readonly stats: Stats;
  readonly seconds: readonly TimelineBucket[];
  readonly missers: readonly MissSummary[];
  /** Newest first. */
  readonly changes: readonly LoggedChange[];
  readonly path: string;
  readonly endpoint: string;
  /** The initial query for an empty editor. */
  readonly starter: string;
}
