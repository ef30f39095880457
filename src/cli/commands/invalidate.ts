import { randomInt } from 'node:crypto';
import { encodeRecord, limitChanges } from '../../cache/invalidation/changes.ts';
import type { Change } from '../../cache/invalidation/changes.ts';
import { parseTarget } from '../../larder/targets.ts';
import { EntityRegistry } from '../../loaders/entities.ts';
import { parseTagInput } from '../../purge/tag-input.ts';
import type { PurgeItem } from '../../purge/tag-input.ts';
import { APPEND } from '../../store/scripts.ts';
import { loadAppConfig, resolveAppSettings } from '../app-config.ts';
import type { Invocation } from '../command.ts';
import { CliError, EXIT } from '../exit.ts';
import type { ExitCode } from '../exit.ts';
import { describeChange } from '../format.ts';
import { formatMissingLog, NAMESPACE_HINT, readLogHead } from '../log.ts';
import { withRedis } from '../redis.ts';
import { getUnusedTagWarnings } from '../unused-tags.ts';

export async function runCommand(invocation: Invocation): Promise<ExitCode> {
  const { purges, changes } = await parseRequest(invocation);
  return withRedis(invocation, async (redis) => {
    // An append would create a log that no app reads, and report success.
    if (!(await readLogHead(redis)))
      throw new CliError('failed', `${formatMissingLog(redis)} ${NAMESPACE_HINT}`);

    // Bypasses the store, which treats an error reply as an outage and retries.
    const keys = redis.keyspace.appendKeys;
    const args = [randomInt(100, 1000), 'ask', encodeRecord(changes)];
    const [epoch, seq] = (await redis.client.eval(APPEND.lua, keys.length, ...keys, ...args)) as [
      string,
      number,
    ];
    const warnings = await getUnusedTagWarnings(redis, purges);
    const described = limitChanges(purges.map(({ change }) => change))
      .map(describeChange)
      .join(', ');
    invocation.terminal.printResult({ epoch, seq, changes, warnings }, [
      `Invalidated ${described} (change ${seq}).`,
      ...warnings.map((warning) => `warning: ${warning}`),
    ]);
    return EXIT.ok;
  });
}

async function parseRequest(
  invocation: Invocation,
): Promise<{ purges: PurgeItem[]; changes: readonly Change[] }> {
  const { operands, flags } = invocation;
  if (operands.some((tag) => tag.trim() === ''))
    throw new CliError('usage', 'A tag is empty. Is a variable unset?');
  const tags = flags.has('all') ? [...operands, '*'] : operands;
  const prefixes = flags.getStrings('prefix');
  if (tags.length + prefixes.length === 0) {
    throw new CliError('usage', 'Nothing to invalidate. Pass tags, --prefix or --all.');
  }

  const entities = new EntityRegistry(resolveAppSettings(await loadAppConfig(invocation)), {});
  const partition = flags.getString('partition');
  const parsedTags = tags.map((tag) => parseTagInput(entities, tag, partition));
  const byPrefix = prefixes.map((prefix) => ({
    text: `${prefix}*`,
    change: parseTarget(entities, { prefix, partition }),
  }));
  return {
    purges: [...parsedTags.flatMap(({ purges }) => purges), ...byPrefix],
    changes: limitChanges([
      ...parsedTags.flatMap(({ targets }) => targets).map((target) => parseTarget(entities, target)),
      ...byPrefix.map(({ change }) => change),
    ]),
  };
}
