import type { Invocation } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { ExitCode } from '../exit.ts';
import { formatBytes, formatCount, formatTable } from '../format.ts';
import { DEFAULT_SAMPLE_SIZE, mergeSamples, parseEntryKey, sampleKeys } from '../keys.ts';
import type { ParsedEntryKey } from '../keys.ts';
import { formatMissingLog, NAMESPACE_HINT, readLogHead } from '../log.ts';
import { formatAddress, ignoreReplyError, readInfo, withRedis } from '../redis.ts';
import type { RedisTarget } from '../redis.ts';

interface EntryTotals {
  entries: number;
  bytes: number;
}

interface ServerMemoryStats {
  readonly address: string;
  readonly usedMemory: number;
  readonly maxMemory: number;
  readonly evictedKeys: number;
  readonly expiredKeys: number;
}

export function runCommand(invocation: Invocation): Promise<ExitCode> {
  const { flags, terminal } = invocation;
  const limit = flags.getInteger('sample', 1) ?? DEFAULT_SAMPLE_SIZE;
  return withRedis(invocation, async (target) => {
    const { client, keyspace, namespace } = target;
    const [head, records, intents, servers, samples] = await Promise.all([
      readLogHead(target),
      client.xlen(keyspace.log),
      client.zcard(keyspace.intents),
      readServerStats(target),
      Promise.all(target.servers.map((server) => sampleKeys(target, server, limit))),
    ]);
    const { keys, complete } = mergeSamples(samples);
    const entries = keys.flatMap(({ key, bytes }) => {
      const entry = parseEntryKey(target, key);
      return entry ? [{ ...entry, bytes }] : [];
    });
    const bytes = entries.reduce((sum, entry) => sum + entry.bytes, 0);
    const subjects = sumByGroup(entries, ({ kind, name }) => ({ kind, name }));
    const versions = sumByGroup(entries, ({ version }) => ({ version }));
    const log = head ? { epoch: head.epoch, head: head.seq, records, intents } : null;

    if (!log) terminal.printNotice(`${formatMissingLog(target)} ${NAMESPACE_HINT}`);
    terminal.printResult(
      { namespace, log, entries: entries.length, bytes, complete, subjects, versions, servers },
      [
        ...formatTable([
          ['Namespace', namespace],
          ['Log', log ? `${formatCount(log.head, 'change')} in epoch ${log.epoch}` : 'none'],
          ['Write intents', String(intents)],
          [
            'Entries',
            `${entries.length}, ${formatBytes(bytes)}${complete ? '' : ' (a sample: raise --sample for all)'}`,
          ],
          ...servers.map((server) => [server.address, formatServerStats(server)]),
        ]),
        ...formatSection(['KIND', 'NAME'], subjects, ({ kind, name }) => [kind, name]),
        ...formatSection(['VERSION'], versions, ({ version }) => [version]),
      ],
    );
    return EXIT.ok;
  });
}

/** Omits the servers that deny INFO. */
async function readServerStats({ servers }: RedisTarget): Promise<ServerMemoryStats[]> {
  const infos = await Promise.all(servers.map((server) => readInfo(server).catch(ignoreReplyError)));
  return infos.flatMap((info, i) =>
    info
      ? {
          address: formatAddress(servers[i]!),
          usedMemory: Number(info.used_memory),
          maxMemory: Number(info.maxmemory),
          evictedKeys: Number(info.evicted_keys),
          expiredKeys: Number(info.expired_keys),
        }
      : [],
  );
}

function formatServerStats({ usedMemory, maxMemory, evictedKeys, expiredKeys }: ServerMemoryStats): string {
  const limit = maxMemory > 0 ? ` of ${formatBytes(maxMemory)}` : '';
  return `${formatBytes(usedMemory)}${limit} used, ${formatCount(evictedKeys, 'key')} evicted, ${expiredKeys} expired`;
}

/** Sums the entry count and bytes of each group. Sorted by bytes, descending. */
function sumByGroup<G extends object>(
  entries: readonly (ParsedEntryKey & { bytes: number })[],
  getGroup: (entry: ParsedEntryKey) => G,
): (G & EntryTotals)[] {
  const groups = new Map<string, G & EntryTotals>();
  for (const entry of entries) {
    const group = getGroup(entry);
    const total = groups.getOrInsertComputed(JSON.stringify(group), () => ({
      ...group,
      entries: 0,
      bytes: 0,
    }));
    total.entries++;
    total.bytes += entry.bytes;
  }
  return [...groups.values()].toSorted((a, b) => b.bytes - a.bytes);
}

function formatSection<T extends EntryTotals>(
  titles: string[],
  rows: T[],
  getCells: (row: T) => string[],
): string[] {
  const body = rows.map((row) => [...getCells(row), String(row.entries), formatBytes(row.bytes)]);
  return rows.length === 0 ? [] : ['', ...formatTable([[...titles, 'ENTRIES', 'SIZE'], ...body])];
}
