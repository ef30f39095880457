import type { GraphQLSchema } from 'graphql';
import { getCore } from '../larder/larder.ts';
import type { Larder } from '../larder/larder.ts';
import { parseTagInput } from '../purge/tag-input.ts';
import { TagUsageScanner } from '../purge/tag-usage-scanner.ts';
import type { PurgeResult } from './protocol.ts';

/** The scan blocks the event loop, so it stops after this many tags. */
const MAX_SCANNED_TAGS = 50_000;

/** Invalidates the tags in `input` on every instance, and warns of those with no entry in this instance's memory. */
export async function purgeTags(
  larder: Pick<Larder, 'invalidate' | 'close'>,
  input: string,
  schema: GraphQLSchema | undefined,
): Promise<PurgeResult> {
  const { cache, entities } = getCore(larder);
  const { purges, targets } = parseTagInput(entities, input);
  const scanner = new TagUsageScanner(purges, Object.keys(schema?.getTypeMap() ?? {}));
  let scannedCount = 0;
  for (const { tags } of cache.memory.values()) {
    if (scanner.finished || scannedCount > MAX_SCANNED_TAGS) break;
    scanner.addTags(tags);
    scannedCount += tags.length;
  }
  await larder.invalidate(...targets);

  const complete = scannedCount <= MAX_SCANNED_TAGS;
  const noEntry = `No ${complete ? '' : 'recently used '}entry in this instance's memory`;
  return {
    tags: purges.map(({ text }) => text),
    warnings: scanner.getWarnings(complete, { noEntry, purgeAll: '*' }),
  };
}
