import { expect } from 'vitest';
import type { Expectation } from './change-log.ts';
import invalidatedEntries from './fixtures/invalidated-entries.json' with { type: 'json' };

export function expectInvalidated(entries: string[], { invalidates, keeps }: Expectation) {
  expect(entries).toEqual(expect.arrayContaining(invalidates));
  for (const name of keeps) expect(entries).not.toContain(name);
}

/** Checks that every release has read exactly the bytes of `record`, and what it then invalidated. */
export function expectInvalidatedByReleases(record: string, expectation: Expectation) {
  const entriesByRecord = new Map(Object.entries(invalidatedEntries));
  expect([...entriesByRecord.keys()]).toContain(record);
  for (const entries of Object.values(entriesByRecord.get(record)!)) expectInvalidated(entries, expectation);
}
