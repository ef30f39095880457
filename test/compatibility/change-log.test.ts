import { describe, expect, test } from 'vitest';
import { normalizeId } from '../../src/cache/invalidation/tags.ts';
import { setUpRedis } from '../support/harness.ts';
import { CHANGES, hashNormalizedIds, listInvalidatedEntries, writeChange } from './change-log.ts';
import { createStore, CURRENT } from './current.ts';
import { expectInvalidated, expectInvalidatedByReleases } from './expect-invalidated.ts';
import changeLog from './fixtures/change-log.json' with { type: 'json' };
import normalizedIds from './fixtures/normalized-ids.json' with { type: 'json' };

const redis = setUpRedis();

describe.for([0, 3])('in Redis database %i', (database) => {
  describe.for(Object.entries(CHANGES))('the record for %s', ([name, expectation]) => {
    const releases = Object.entries<Record<string, string[]>>(changeLog);

    test('has the bytes that each release wrote and read', async () => {
      const records = await writeChange(CURRENT, createStore(redis, database), name);
      for (const [version, written] of releases) expect(records, version).toEqual(written[name]);
      expectInvalidatedByReleases(records[0]!, expectation);
    });

    test.for(releases)('from %s invalidates the changed entries only', async ([, written]) => {
      const store = createStore(redis, database);
      expectInvalidated(await listInvalidatedEntries(CURRENT, store, written[name]![0]!), expectation);
    });
  });
});

test.for(Object.entries(normalizedIds))('ids are normalized for the log as in %s', ([, hashes]) => {
  expect(hashNormalizedIds(normalizeId)).toEqual(hashes);
});
