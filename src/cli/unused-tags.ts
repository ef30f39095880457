import { Entry, getWriteId } from '../cache/codec/entry.ts';
import type { PurgeItem } from '../purge/tag-input.ts';
import { TagUsageScanner } from '../purge/tag-usage-scanner.ts';
import { formatCount } from './format.ts';
import { parseEntryKey, scanEntryKeys } from './keys.ts';
import { NAMESPACE_HINT } from './log.ts';
import type { RedisTarget } from './redis.ts';

/** The app is using this Redis too, so the scan stops at the first of these limits. */
const MAX_ENTRIES = 1000;
const MAX_BYTES = 16 * 1024 * 1024;
const MAX_PAGES = 100;

/** Entries read concurrently. Each may be megabytes. */
const CONCURRENCY = 16;

/** Returns a warning for each purge that matches no entry. Never rejects: the purges are already in the log. */
export async function getUnusedTagWarnings(
  target: RedisTarget,
  purges: readonly PurgeItem[],
): Promise<string[]> {
  const scanner = new TagUsageScanner(purges);
  try {
    const { entries, complete } = await scanEntries(target, scanner);
    if (complete && entries === 0) {
      return [`The namespace "${target.namespace}" holds no entries. ${NAMESPACE_HINT}`];
    }
    const noEntry = complete
      ? 'No entry in Redis'
      : `None of the ${formatCount(entries, 'entry', 'entries')} sampled`;
    return scanner.getWarnings(complete, { noEntry, purgeAll: '--all' });
  } catch {
    return ['The tags could not be checked for typos, because reading the entries from Redis failed.'];
  }
}

async function scanEntries(
  target: RedisTarget,
  scanner: TagUsageScanner,
): Promise<{ entries: number; complete: boolean }> {
  let [entries, bytes, pages] = [0, 0, 0];
  const shouldStop = (): boolean =>
    (scanner.finished && entries > 0) || entries >= MAX_ENTRIES || bytes >= MAX_BYTES || pages >= MAX_PAGES;

  async function scanEntry(key: string): Promise<void> {
    // MGET, unlike GET, reads a key of another type as absent.
    const [record] = await target.client.mgetBuffer(key);
    const entry = record && Entry.decode(record, getWriteId(record));
    if (!entry) return;
    entries++;
    bytes += record.length;
    scanner.addTags(entry.tags);
  }

  for (const server of target.servers) {
    for await (const page of scanEntryKeys(target, server)) {
      const keys = page.filter((key) => parseEntryKey(target, key));
      do {
        if (shouldStop()) return { entries, complete: false };
        await Promise.all(keys.splice(0, CONCURRENCY).map(scanEntry));
      } while (keys.length > 0);
      pages++;
    }
  }
  return { entries, complete: true };
}
