import { LRUCache } from 'lru-cache';
import type { EntryKind, EntrySubject, LookupEvent } from '../cache/invalidation/events.ts';
import { SESSION_TYPE } from '../cache/invalidation/tags.ts';
import type { MissSummary } from './protocol.ts';

/** Per entry kind. The least recently looked-up subjects are evicted. */
const MAX_SUBJECTS = 1000;
const MAX_REASONS = 8;
const MAX_REPORTED_SUBJECTS = 12;
const MAX_REPORTED_REASONS = 3;

const REASONS = {
  absent: 'not in the cache',
  expired: 'expired',
  invalidated: 'invalidated by a change that is no longer known',
  context: 'its context changed',
  off: 'caching was off',
  outage: 'Redis was unavailable',
};

interface MissCounts extends EntrySubject {
  lookups: number;
  misses: number;
  live: number;
  reasons?: LRUCache<string, { text: string; count: number }>;
  uncached?: string;
}

export function isMiss({ outcome }: LookupEvent): boolean {
  return outcome === 'miss' || outcome === 'bypass';
}

/** Counts the misses of each field and loader, by reason, and the times that it ran live. */
export class MissTracker {
  readonly #countsByKind = new Map<EntryKind, LRUCache<string, MissCounts>>();

  recordLookup(event: LookupEvent): void {
    const counts = this.#getCounts(event);
    counts.lookups++;
    if (event.outcome === 'live') counts.live++;
    if (!isMiss(event)) return;
    counts.misses++;
    const { group, text } = describeMiss(event);
    const reasons = (counts.reasons ??= new LRUCache({ max: MAX_REASONS }));
    const previous = reasons.get(group);
    reasons.set(group, {
      text: !previous || previous.text === text ? text : group,
      count: (previous?.count ?? 0) + 1,
    });
  }

  recordUncached(subject: EntrySubject, reason: string): void {
    this.#getCounts(subject).uncached = reason;
  }

  listTopMisses(): MissSummary[] {
    return [...this.#countsByKind.values()]
      .flatMap((countsByName) => [...countsByName.values()])
      .filter(({ misses, live, uncached }) => misses + live > 0 || uncached)
      .sort((a, b) => b.misses + b.live - (a.misses + a.live) || a.name.localeCompare(b.name))
      .slice(0, MAX_REPORTED_SUBJECTS)
      .map(({ reasons, ...counts }) => ({
        ...counts,
        reasons: [...(reasons?.values() ?? [])]
          .sort((a, b) => b.count - a.count)
          .slice(0, MAX_REPORTED_REASONS),
      }));
  }

  #getCounts({ kind, name }: EntrySubject): MissCounts {
    const countsByName = this.#countsByKind.getOrInsertComputed(
      kind,
      () => new LRUCache<string, MissCounts>({ max: MAX_SUBJECTS }),
    );
    let counts = countsByName.get(name);
    if (!counts) countsByName.set(name, (counts = { kind, name, lookups: 0, misses: 0, live: 0 }));
    return counts;
  }
}

/** Invalidations by entities of one type are counted together, and labelled `group` once they differ. */
function describeMiss({ reason = 'absent', tag, change }: LookupEvent): { group: string; text: string } {
  const ungrouped = (text: string): { group: string; text: string } => ({ group: text, text });
  if (change === undefined) return ungrouped(REASONS[reason]);
  if (tag?.startsWith(SESSION_TYPE)) return ungrouped("invalidated by its session's own mutation");
  return { group: `invalidated by ${change.split(/[: ]/, 1)[0]!} changes`, text: `invalidated by ${change}` };
}
