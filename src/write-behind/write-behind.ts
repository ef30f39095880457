import { setTimeout as sleep } from 'node:timers/promises';
import type { Id } from '../cache/invalidation/tags.ts';
import type { Core } from '../larder/core.ts';
import { getCore } from '../larder/larder.ts';
import type { Larder } from '../larder/larder.ts';
import { formatScopeId } from '../larder/targets.ts';
import type { Definitions, Loaders } from '../loaders/definitions.ts';
import { RETRY_INTERVAL_MS } from '../store/circuit-breaker.ts';
import { RedisStore } from '../store/redis-store.ts';
import { createConfigError, LarderError } from '../utils/errors.ts';
import type { Fields } from '../utils/objects.ts';
import { Flusher } from './flusher.ts';
import type { RowPatch, Write } from './format.ts';
import { resolveWriteBehindSettings } from './options.ts';
import type { WriteBehindOptions, WriteBehindSettings } from './options.ts';
import { PendingWriteOverlay } from './overlay.ts';
import { WriteQueue } from './queue.ts';
import type { FailedWrite } from './queue.ts';
import { RowMapper } from './row-mapper.ts';
import { createOriginSink, createQueueSink } from './sinks.ts';
import { WriteBatcher } from './write-batcher.ts';

/** Attempts to reach Redis at start-up. Enough for a slow first connection. */
const MAX_STARTUP_ATTEMPTS = 20;

export interface WriteBehind<Row = Fields, Key = Id> {
  /** Resolves once the write is in Redis. From then on, loaders on every instance see it. */
  set(id: Key, values: Partial<Row>, partition?: Id): Promise<void>;
  /** Like `set`, but adds integers to columns. */
  increment(id: Key, amounts: Write<Row>['increment'], partition?: Id): Promise<void>;

  /** Writes all due rows to the origin now. Rejects if any write fails. */
  flush(): Promise<void>;
  /** Resolves to the number of rows with pending writes, including parked rows. */
  pending(): Promise<number>;

  /** Resolves to up to 500 parked writes. Loaders still apply them, and they block later writes to their rows. */
  failed(): Promise<FailedWrite<Row>[]>;
  /** Resets the attempt count of parked writes, and makes them due. */
  requeue(writes: readonly FailedWrite<Row>[]): Promise<void>;
  /** Permanently deletes parked writes. */
  discard(writes: readonly FailedWrite<Row>[]): Promise<void>;
}

type WriteBehindRow<Loader> = Loader extends { load(key: never): Promise<infer Row> }
  ? NonNullable<Row>
  : never;
type WriteBehindKey<Loader> = Loader extends { load(key: infer Key): unknown } ? Key : never;

const registeredTypes = new WeakMap<Core, Set<string>>();

/** Queues writes to the rows of `loader` in Redis, and flushes them in batches. Call it before `useLarder`. */
export async function writeBehind<D extends Definitions, Name extends keyof D & string>(
  larder: Larder<D>,
  loader: Name,
  options: WriteBehindOptions<WriteBehindRow<Loaders<D>[Name]>>,
): Promise<WriteBehind<WriteBehindRow<Loaders<D>[Name]>, WriteBehindKey<Loaders<D>[Name]>>> {
  const core = getCore(larder);
  return (await startWriteBehind(
    core,
    resolveWriteBehindSettings(core, loader, options as WriteBehindOptions),
  )) as never;
}

async function startWriteBehind(core: Core, settings: WriteBehindSettings): Promise<WriteBehind> {
  const { store, writer } = core.cache;
  const queue =
    store instanceof RedisStore
      ? new WriteQueue(store.connection, core.settings.namespace, settings)
      : undefined;
  if (queue) await verifyEvictionPolicy(queue);
  registerType(core, settings);
  if (queue) installOverlay(core, settings, queue);

  const rows = new RowMapper(core, settings);
  const batcher = new WriteBatcher(
    rows,
    queue ? createQueueSink(core, settings, rows, queue) : createOriginSink(core, settings, rows),
  );
  const flusher = queue && new Flusher(core, settings, rows, queue);
  core.closers.add(async () => {
    await batcher.close();
    await flusher?.close();
  });

  const createWriteMethod = (kind: keyof RowPatch) => async (id: Id, values: unknown, partition?: Id) =>
    batcher.add(id, formatScopeId('partition', partition), rows.createPatch(kind, values));
  return {
    set: createWriteMethod('set'),
    increment: createWriteMethod('add'),
    flush: async () => flusher?.flush(),
    pending: async () => (await queue?.read([], undefined))?.backlog ?? 0,
    failed: async () => (await queue?.listParked()) ?? [],
    requeue: async (writes) => queue?.requeue(writes),
    async discard(writes) {
      const intent = await writer.announceWrite();
      try {
        await queue?.discard(writes);
      } finally {
        await writer.publish(rows.createChanges(writes), intent);
      }
    },
  };
}

/** An unavailable Redis does not fail start-up, because every write repeats this check. */
async function verifyEvictionPolicy(queue: WriteQueue): Promise<void> {
  for (let attempt = 0; attempt < MAX_STARTUP_ATTEMPTS; attempt++) {
    try {
      await queue.enqueue([]);
      return;
    } catch (error) {
      if (!(error instanceof LarderError && error.code === 'LARDER_UNAVAILABLE')) throw error;
      await sleep(RETRY_INTERVAL_MS);
    }
  }
}

function registerType(core: Core, { type, location }: WriteBehindSettings): void {
  if (core.servers.size > 0)
    throw createConfigError(location, 'await writeBehind() before creating the server.');
  const types = registeredTypes.getOrInsertComputed(core, () => new Set());
  if (types.has(type))
    throw createConfigError(location, `type ${type} already has a write-behind. Reuse it.`);
  types.add(type);
}

function installOverlay(core: Core, settings: WriteBehindSettings, queue: WriteQueue): void {
  const overlay = new PendingWriteOverlay(core, settings, queue);
  core.redefine(settings.type, (source) => overlay.wrapDefinition(source));
}
