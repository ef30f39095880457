import type { EntryKind, EntrySubject, LookupEvent, LookupOutcome } from '../cache/invalidation/events.ts';

/** Maximum number of loaders or fields per kind with their own series. The rest share `OVERFLOW_NAME`. */
export const MAX_NAMES = 200;
const OVERFLOW_NAME = '(other)';

/** The counts for one loader or field. */
export interface SubjectCounts {
  readonly labels: { readonly kind: EntryKind; readonly name: string };
  readonly outcomes: Record<LookupOutcome, number>;
  readonly reasons: Partial<Record<NonNullable<LookupEvent['reason']>, number>>;
  failures: number;
  uncached: number;
  mismatches: number;
}

/**
 * Counts in plain numbers, which a scrape copies: prom-client would hash the labels on every lookup. A subject's
 * counts all start at 0, because PromQL's `increase` misses a series whose first sample is 1.
 */
export class SubjectCounters {
  readonly #countsByKind = new Map<EntryKind, Map<string, SubjectCounts>>();

  getCounts({ kind, name }: EntrySubject): SubjectCounts {
    const countsByName = this.#countsByKind.getOrInsertComputed(kind, () => new Map<string, SubjectCounts>());
    return (
      countsByName.get(name) ??
      countsByName.getOrInsertComputed(countsByName.size < MAX_NAMES ? name : OVERFLOW_NAME, (label) =>
        createCounts(kind, label),
      )
    );
  }

  listCounts(): SubjectCounts[] {
    return [...this.#countsByKind.values()].flatMap((countsByName) => [...countsByName.values()]);
  }
}

function createCounts(kind: EntryKind, name: string): SubjectCounts {
  return {
    labels: { kind, name },
    outcomes: { memory: 0, redis: 0, joined: 0, stale: 0, miss: 0, bypass: 0, live: 0 },
    reasons: {},
    failures: 0,
    uncached: 0,
    mismatches: 0,
  };
}
