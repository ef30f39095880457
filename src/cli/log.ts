// Reads the log with plain commands. The store's own reads are scripts that may start an epoch.
import { decodeRecord } from '../cache/invalidation/changes.ts';
import type { Change } from '../cache/invalidation/changes.ts';
import { LOG_PAGE_RECORDS } from '../store/store.ts';
import type { LogPosition } from '../store/store.ts';
import type { RedisTarget } from './redis.ts';

export interface LogRecord extends LogPosition {
  readonly changes: readonly Change[];
}

export async function readLogHead({ client, keyspace }: RedisTarget): Promise<LogPosition | undefined> {
  const [newest] = await client.xrevrange(keyspace.log, '+', '-', 'COUNT', 1);
  return newest && parseStreamId(newest[0]);
}

/** Yields the records after `after`, up to `head`, that the log still has. Oldest first. */
export async function* readLogRecords(
  target: RedisTarget,
  head: LogPosition,
  after: number,
): AsyncGenerator<LogRecord> {
  const { client, keyspace } = target;
  const { epoch } = head;
  for (let seq = after; seq < head.seq;) {
    const range = [`${epoch}-${seq + 1}`, `${epoch}-${head.seq}`] as const;
    const page = await client.xrange(keyspace.log, ...range, 'COUNT', LOG_PAGE_RECORDS);
    if (page.length === 0) return;
    for (const [id, fields] of page) {
      ({ seq } = parseStreamId(id));
      yield { epoch, seq, changes: decodeRecord(fields[fields.indexOf('changes') + 1] ?? '') };
    }
  }
}

export function formatMissingLog({ namespace }: RedisTarget): string {
  return `No app has used the namespace "${namespace}" on this Redis, or it was flushed since.`;
}

export const NAMESPACE_HINT = "Check that --namespace, --key-prefix and the URL's database are the app's.";

function parseStreamId(id: string): LogPosition {
  const [epoch = '', seq] = id.split('-');
  return { epoch, seq: Number(seq) };
}
