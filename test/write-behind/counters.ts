import * as library from 'graphql-larder';
import type { LarderOptions } from 'graphql-larder';
import { writeBehind } from 'graphql-larder/write-behind';
import type { Write, WriteBehindOptions } from 'graphql-larder/write-behind';
import { onTestFinished } from 'vitest';
import { simulateIo } from '../support/harness.ts';

export interface Counter {
  id: string;
  team: string;
  views: number;
  note: unknown;
  sequence: number;
}

type WriteHook = (batch: readonly Write<Counter>[]) => unknown;

/** A table whose ids ignore case, with hooks on either side of each read and write. */
export class CounterTable {
  readonly rows = new Map<string, Counter>();
  readonly batches: (readonly Write<Counter>[])[] = [];
  reads = 0;
  beforeRead?: () => unknown;
  afterRead?: () => unknown;
  beforeWrite?: WriteHook;
  afterWrite?: WriteHook;

  constructor(
    ids: readonly (string | number)[] = [1, 2, 3],
    partitions: (string | undefined)[] = [undefined],
  ) {
    for (const partition of partitions) for (const id of ids) this.insert(`${id}`, partition);
  }

  insert(id: string, partition?: string) {
    this.rows.set(getRowKey(id, partition), { id, team: 'red', views: 0, note: null, sequence: 0 });
  }

  getRow(id: string | number, partition?: string) {
    return this.rows.get(getRowKey(id, partition))!;
  }

  async read(select: () => (Counter | undefined)[]) {
    this.reads++;
    await simulateIo(await this.beforeRead?.());
    const rows = structuredClone(select().filter((row) => row !== undefined));
    await simulateIo(await this.afterRead?.());
    return rows;
  }

  readonly write = async (batch: readonly Write<Counter>[]) => {
    this.batches.push(batch);
    await simulateIo(await this.beforeWrite?.(batch));
    for (const { id, partition, sequence, set, increment } of batch) {
      const row = this.getRow(id, partition);
      if (!row || row.sequence >= sequence) continue;
      Object.assign(row, { views: row.views + (increment.views ?? 0) }, set, { sequence });
    }
    await simulateIo(await this.afterWrite?.(batch));
  };
}

function getRowKey(id: string | number, partition: string | undefined) {
  return `${partition}/${id}`.toLowerCase();
}

const CURRENT = { ...library, writeBehind };

export function createCounterLarder(
  table: CounterTable,
  options: Omit<LarderOptions, 'loaders'>,
  build = CURRENT,
) {
  const { createLarder, many, one } = build;
  const warnings: string[] = [];
  const larder = createLarder({
    logger: { warn: (message) => warnings.push(message) },
    ...options,
    loaders: {
      counter: one({
        type: 'Counter',
        ttl: 300,
        load: (ids: readonly (string | number)[], partition) =>
          table.read(() => ids.map((id) => table.getRow(id, partition))),
        save: async ({ id, team }: { id: number; team: string }) => ({
          ...Object.assign(table.getRow(id), { team }),
        }),
      }),
      team: many({
        type: 'Counter',
        by: 'team',
        ttl: 300,
        load: (teams: readonly string[]) =>
          table.read(() => [...table.rows.values()].filter((row) => teams.includes(row.team))),
      }),
    },
  });
  onTestFinished(() => larder.close());
  return Object.assign(larder, { warnings });
}

/** One instance. Unless `interval` is given, it sends batches only when a test flushes or closes it. */
export async function createInstance(
  table: CounterTable,
  options: Omit<LarderOptions, 'loaders'>,
  overrides: Partial<WriteBehindOptions<Counter>> = {},
  build = CURRENT,
) {
  const larder = createCounterLarder(table, options, build);
  const behind = await build.writeBehind(larder, 'counter', {
    sequence: 'sequence',
    write: table.write,
    interval: 3_600_000,
    ...overrides,
  });
  const load = async (id: string | number, partition?: string) =>
    (await larder.loaders(partition).counter.load(id))!;
  const views = async (id: string | number, partition?: string) => (await load(id, partition)).views;
  return { ...behind, larder, load, views };
}

/** A hook that runs for its first call only. */
export function onFirstCall(hook: () => unknown) {
  let done = false;
  return () => (done ? undefined : ((done = true), hook()));
}

export function rejectWith(message: string) {
  return () => Promise.reject(new Error(message));
}

/** A server that is stopped when the test ends. */
export async function stopAfterTest<T extends { stop(): Promise<void> }>(starting: Promise<T>) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}
