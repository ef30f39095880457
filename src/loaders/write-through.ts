import { INVALIDATE_ALL, type Change } from '../cache/invalidation/changes.ts';
import type { Requester } from '../tracking/tracking-context.ts';
import { createConfigError, LarderError } from '../utils/errors.ts';
import { isObject, type Fields } from '../utils/objects.ts';
import { normalizeKey } from './match-rows.ts';
import type { RowSource } from './row-source.ts';

/** Calls a loader's `save`, and passes the change to `onChange`, even if `save` fails. */
export async function saveRow(
  source: RowSource,
  input: unknown,
  partition: string | undefined,
  onChange: (change: Change) => void,
): Promise<Fields> {
  const { definition, entities, name, type } = source;
  if (!definition.save) {
    const problem = 'save() requires a `save` function in the loader definition.';
    throw createConfigError(`loader "${name}"`, problem);
  }
  try {
    const row = await definition.save(input, partition);
    if (!isObject(row) || normalizeKey(source.getRowKey(row)) === undefined) {
      const message = `The save function of loader "${name}" must return the saved row, with its key.`;
      throw new LarderError('LARDER_BAD_ROWS', message);
    }
    onChange({ ...entities.getRowChange(type, row), partition });
    return row;
  } catch (error) {
    onChange({ type, id: entities.getId(type, input), partition });
    throw error;
  }
}

/**
 * Saves a row, logs the change, and caches the row at the position of that change. Writers may reach the
 * log in another order than they reached the origin:
 *
 * 1. A commits, then B commits.
 * 2. B logs change 6, then A logs change 7.
 * 3. A's row would be valid at 7, and wrong. So a row is cached only if nothing that it depends on was
 *    logged between the start of its write and its own change.
 */
export function writeThrough(source: RowSource, input: unknown, requester: Requester): Promise<Fields> {
  return source.readThrough.cache.trackWrite(saveAndCache(source, input, requester));
}

async function saveAndCache(source: RowSource, input: unknown, requester: Requester): Promise<Fields> {
  const { name, readThrough, entities } = source;
  const { cache } = readThrough;
  const { log, writer, events } = cache;
  const session = requester.session.fork(requester.session.purpose === 'off' ? 'off' : 'request');
  const [intent, isCacheUsable] = await Promise.all([writer.announceWrite(), session.passBarrier()]);
  const startPosition = log.head;
  const logged = new Map<number, readonly Change[]>();
  const unsubscribe = events.on((event) => event.type === 'change' && logged.set(event.seq, event.changes));
  try {
    const changes: Change[] = [];
    const startedAt = performance.now();
    const onChange = (change: Change): void => void changes.push(...entities.expandToRelatedTypes(change));
    const [saved] = await Promise.allSettled([saveRow(source, input, session.partition, onChange)]);
    const cost = Math.ceil(performance.now() - startedAt);
    if (log.isWatching) await writer.logCommitted();
    const position = await writer.publish(changes, intent);
    requester.session.resetBarrier();
    if (saved.status === 'rejected') throw saved.reason;
    if (!isCacheUsable) return saved.value;
    const key = source.getRowKey(saved.value);
    if (log.isWatching) {
      // Only the SQL of `load` reveals which tables the row depends on.
      const reader = { cache, session: session.fork('request'), readsOrigin: false };
      await source.read([{ key, text: source.serializeKey(key) }], reader);
      return saved.value;
    }
    if (source.definition.ttl === 0 || !position || !(await log.sync())) return saved.value;
    if (position.epoch !== startPosition.epoch || log.head.epoch !== startPosition.epoch) return saved.value;

    const concurrentChanges = log.createIndex(startPosition.seq);
    for (let seq = startPosition.seq + 1; seq < position.seq; seq++) {
      for (const change of logged.get(seq) ?? [INVALIDATE_ALL]) concurrentChanges.add(change, seq);
    }
    const row = source.createRow(key, saved.value, position, cost, requester);
    const changedTag = concurrentChanges.findChangedTag(startPosition.seq, row.tags, session.partition);
    if ('value' in row && changedTag === undefined) {
      const cacheKey = session.keys.createRowKeyBuilder(name)(source.serializeKey(key));
      await readThrough.put(cacheKey, row, { kind: 'row', name });
    }
    return saved.value;
  } finally {
    unsubscribe();
  }
}
