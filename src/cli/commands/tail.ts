import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import type { LogPosition } from '../../store/store.ts';
import { noop } from '../../utils/promises.ts';
import type { Invocation } from '../command.ts';
import { CliError, EXIT } from '../exit.ts';
import type { ExitCode } from '../exit.ts';
import { describeChange, formatCount } from '../format.ts';
import { parseEntryKey, toPrefixPattern } from '../keys.ts';
import { formatMissingLog, NAMESPACE_HINT, readLogHead, readLogRecords } from '../log.ts';
import { formatAddress, ignoreReplyError, readConfig, withRedis } from '../redis.ts';
import type { RedisTarget } from '../redis.ts';
import type { Terminal } from '../terminal.ts';

/** The log is polled, because a blocking read would detect neither a replaced log nor an unresponsive Redis. */
const POLL_INTERVAL_MS = 100;

const REMOVAL_EVENTS = ['expired', 'evicted'];
const SUBSCRIPTION_DENIED = 'Expiries and evictions are not shown: Redis refused the subscription.';

export function runCommand(invocation: Invocation): Promise<ExitCode> {
  const { flags, terminal, signal } = invocation;
  const last = flags.getInteger('last', 0) ?? 0;
  return withRedis(invocation, async (target) => {
    const head = await readLogHead(target);
    if (!head) terminal.printNotice(`${formatMissingLog(target)} ${NAMESPACE_HINT}`);
    const subscribers = target.servers.map((server) => target.duplicateConnection(server));
    const notices = await Promise.all(
      subscribers.map((subscriber) => watchRemovals(target, subscriber, terminal)),
    );
    for (const notice of new Set(notices)) if (notice) terminal.printNotice(notice);
    terminal.printNotice(`Following "${target.namespace}". Stop with Ctrl-C.`);

    const listening = subscribers.filter((_, i) => notices[i] !== SUBSCRIPTION_DENIED);
    let position = head && { epoch: head.epoch, seq: Math.max(head.seq - last, 0) };
    while (!signal.aborted) {
      position = await printChanges(target, position, terminal);
      const disconnected = listening.find(({ status }) => status === 'end');
      if (disconnected)
        throw new CliError(
          'unreachable',
          `Lost Redis at ${formatAddress(disconnected)}: the connection closed.`,
        );
      await sleep(POLL_INTERVAL_MS, undefined, { signal }).catch(noop);
    }
    return EXIT.ok;
  });
}

/** Prints the records after `position`, and returns the new position. */
async function printChanges(
  target: RedisTarget,
  position: LogPosition | undefined,
  terminal: Terminal,
): Promise<LogPosition | undefined> {
  const head = await readLogHead(target);
  if (!head) return position;
  const { epoch } = head;
  if (epoch !== position?.epoch) printEvent(terminal, 'epoch', { epoch }, `${epoch}: the cache starts cold`);
  let seq = epoch === position?.epoch ? position.seq : 0;
  for await (const record of readLogRecords(target, head, seq)) {
    const missed = record.seq - seq - 1;
    if (missed > 0)
      printEvent(terminal, 'gap', { missed }, `${formatCount(missed, 'record')} no longer in the log`);
    ({ seq } = record);
    printEvent(
      terminal,
      'change',
      record,
      `#${seq} ${record.changes.map(describeChange).join(', ') || 'nothing'}`,
    );
  }
  return { epoch, seq };
}

/** Keyspace notifications are local to each server. Resolves to a notice if some events will not be received. */
async function watchRemovals(
  target: RedisTarget,
  subscriber: Redis,
  terminal: Terminal,
): Promise<string | undefined> {
  const name = 'notify-keyspace-events';
  const setting = (await readConfig(subscriber, name).catch(ignoreReplyError))?.[name];

  function onRemoval(type: string, key: string): void {
    if (!REMOVAL_EVENTS.includes(type) || !(parseEntryKey(target, key) || key === target.keyspace.log))
      return;
    printEvent(terminal, type, { key }, key);
  }

  // Redis can send either of two forms: the event as the channel and the key as the message, or the reverse.
  const byEvent = `__keyevent@${subscriber.options.db ?? 0}__:`;
  const byKey = byEvent.replace('event', 'space');
  subscriber
    .on('message', (channel: string, key: string) => onRemoval(channel.slice(byEvent.length), key))
    .on('pmessage', (_: string, channel: string, type: string) =>
      onRemoval(type, channel.slice(byKey.length)),
    );
  const subscribing =
    setting?.includes('K') && !setting.includes('E')
      ? subscriber.psubscribe(byKey + toPrefixPattern(`${target.namespace}:`))
      : subscriber.subscribe(...REMOVAL_EVENTS.map((type) => byEvent + type));
  if ((await subscribing.catch(ignoreReplyError)) === undefined) return SUBSCRIPTION_DENIED;

  if (setting === undefined) return `Expiries and evictions are shown only if ${name} includes Exe.`;
  const complete = /[EK]/.test(setting) && /[Ax]/.test(setting) && /[Ae]/.test(setting);
  return complete ? undefined : `To see expiries and evictions too, add Exe to ${name} in Redis.`;
}

function printEvent(terminal: Terminal, type: string, details: object, text: string): void {
  const time = new Date().toISOString();
  terminal.printResult({ time, type, ...details }, [`${time}  ${type.padEnd(7)}  ${text}`]);
}
