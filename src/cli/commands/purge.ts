import pLimit from 'p-limit';
import { Entry, getWriteId } from '../../cache/codec/entry.ts';
import type { LogPosition } from '../../store/store.ts';
import type { Invocation } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { ExitCode } from '../exit.ts';
import { formatBytes, formatCount } from '../format.ts';
import { parseEntryKey, scanEntryKeys } from '../keys.ts';
import { formatMissingLog, NAMESPACE_HINT, readLogHead, readLogRecords } from '../log.ts';
import { withRedis } from '../redis.ts';
import type { RedisTarget } from '../redis.ts';

/** Entries read concurrently. Each may be megabytes, and the app is using this Redis too. */
const CONCURRENCY = 32;

/**
 * Removes only records that have an entry key and decode as an entry, so never a lock, the log or a pending
 * write. If a fill or a lock replaces the record between the read and the UNLINK, the cost is one extra miss.
 */
export function runCommand(invocation: Invocation): Promise<ExitCode> {
  const { flags, terminal } = invocation;
  const versions = flags.getStrings('version');
  const createdBefore = Date.now() - (flags.getInteger('older-than', 0) ?? Infinity) * 1000;
  const dryRun = flags.has('dry-run');

  return withRedis(invocation, async (target) => {
    const lastInvalidateAll = await findLastInvalidateAll(target);
    if (!lastInvalidateAll) terminal.printNotice(`${formatMissingLog(target)} ${NAMESPACE_HINT}`);
    const shouldRemove = ({ position, created }: Entry, version: string): boolean =>
      flags.has('all') ||
      versions.includes(version) ||
      created < createdBefore ||
      position.epoch !== lastInvalidateAll?.epoch ||
      position.seq < lastInvalidateAll.seq;

    const result = { removed: 0, bytes: 0, kept: 0, dryRun };
    async function purgeKey(key: string): Promise<void> {
      const version = parseEntryKey(target, key)?.version;
      if (version === undefined) return;
      // MGET, unlike GET, reads a key of another type as absent.
      const [record] = await target.client.mgetBuffer(key);
      const entry = record && Entry.decode(record, getWriteId(record));
      if (!entry) return;
      if (!shouldRemove(entry, version)) {
        result.kept++;
      } else if (dryRun || (await target.client.unlink(key))) {
        result.removed++;
        result.bytes += record.length;
      }
    }

    const limit = pLimit(CONCURRENCY);
    for (const server of target.servers) {
      for await (const keys of scanEntryKeys(target, server)) await limit.map(keys, purgeKey);
    }
    const removed = `${formatCount(result.removed, 'entry', 'entries')} (${formatBytes(result.bytes)})`;
    terminal.printResult(result, [
      dryRun
        ? `Would remove ${removed} and keep ${result.kept}.`
        : `Removed ${removed} and kept ${result.kept}.`,
    ]);
    return EXIT.ok;
  });
}

/** The position of the last invalidate-all change, or else the start of the epoch. No older entry is served. */
async function findLastInvalidateAll(target: RedisTarget): Promise<LogPosition | undefined> {
  const head = await readLogHead(target);
  if (!head) return undefined;
  let last = 0;
  for await (const { seq, changes } of readLogRecords(target, head, 0)) {
    if (
      changes.some((change) => 'prefix' in change && change.prefix === '' && change.partition === undefined)
    ) {
      last = seq;
    }
  }
  return { epoch: head.epoch, seq: last };
}
