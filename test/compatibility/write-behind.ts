// Operations on a write-behind queue. record.ts runs them on the releases, and the tests on the current code.
import { getReplicationId } from './library.ts';
import type { Library, Store } from './library.ts';

export interface Counter {
  id: string;
  views: number;
  note: unknown;
  sequence: number;
}

export const PARTITION = 'x';

/** Sequence numbers follow the clock unless they are ahead of it. This one is, so they are reproducible. */
const FIRST_SEQUENCE = '4000000000000000';

export const createTable = (): Counter[] =>
  ['1', '2'].map((id) => ({ id, views: 0, note: null, sequence: 0 }));

const getKey = (store: Store, name: string) => `${store.options.namespace}:behind:{Counter}:${name}`;

/** An instance that writes to `table` only when it is flushed or closed. */
export async function startInstance(library: Library, store: Store, table: Counter[]) {
  await store.client.hsetnx(getKey(store, 'meta'), 'sequence', FIRST_SEQUENCE);
  const origin = { isFailing: false };
  const load = (ids: readonly string[]) => structuredClone(table.filter((row) => ids.includes(row.id)));
  const larder = library.createLarder({
    ...store.options,
    version: 'test',
    logger: { warn() {} },
    loaders: { counter: library.one({ type: 'Counter', ttl: 300, load }) },
  });
  const queue = await library.writeBehind(larder, 'counter', {
    sequence: 'sequence',
    interval: 3_600_000,
    attempts: 1,
    async write(batch) {
      if (origin.isFailing) throw new Error('refused');
      for (const { id, sequence, set, increment } of batch) {
        const row = table.find((each) => each.id === id)!;
        if (row.sequence >= sequence) continue;
        Object.assign(row, { views: row.views + (increment.views ?? 0) }, set, { sequence });
      }
    },
  });
  const loadRow = async (id: string) => (await larder.loaders(PARTITION).counter.load(id))!;
  return { queue, origin, larder, loadRow };
}

export type Instance = Awaited<ReturnType<typeof startInstance>>;

/** Leaves row 1 with a sealed, parked record and an open one, and row 2 with an open one. */
export async function writeEveryRecordKind({ queue, origin }: Instance) {
  origin.isFailing = true;
  await queue.set('1', { note: new Date(5) }, PARTITION);
  await queue.increment('1', { views: 2 }, PARTITION);
  await queue.flush().catch(() => {});
  await queue.increment('1', { views: 10 }, PARTITION);
  await queue.set('2', { note: 8n }, PARTITION);
  origin.isFailing = false;
}

export interface Step {
  /** `old` is 0.1.0, whose records have no `parts`. `new` is 0.2.0 in the fixture, and the current code in the test. */
  instance: 'old' | 'new';
  action: 'increment' | 'set' | 'flush' | 'failover';
  amount: number;
}

/** Each version merges into, overwrites and delivers the other's records, with and without `parts`. */
export const DEPLOY_STEPS = `
  old increment, new increment, old increment, new set, old increment, new flush,
  new increment, old set, new increment, old flush,
  new increment, new failover, new increment, old flush,
  new increment, new failover, new increment, old increment, new flush,
  new increment, new failover, new increment, old increment, new increment, new flush,
  old increment, new failover, new set, new failover, new increment, old set, new increment, old flush,
  old set, new failover, new increment, new failover, new increment, new flush,
  new increment, new failover, new set, old increment, old flush`
  .split(',')
  .map((text, index) => {
    const [instance, action] = text.trim().split(' ');
    return { instance, action, amount: (index + 1) ** 2 } as Step;
  });

export async function runStep({ queue }: Instance, store: Store, { action, amount }: Step) {
  if (action === 'flush') await queue.flush();
  else if (action === 'failover') await store.client.hset(getKey(store, 'meta'), 'server', 'another');
  else await queue[action]('1', { views: amount }, PARTITION);
}

const HASH_NAMES = ['meta', 'open', 'sealed', 'failures'] as const;

/** The hashes, and the sorted set `due`, of one queue. */
export type QueueState = Record<(typeof HASH_NAMES)[number] | 'due', Record<string, string>>;

/** Replaces the replication id of the Redis that a state was read from. */
const THIS_SERVER = '<this server>';

/** Reads a queue, with its timestamps set to 0. */
export async function readQueue(store: Store) {
  const state = {} as QueueState;
  for (const name of HASH_NAMES) {
    const fields = Object.entries(await store.client.hgetall(getKey(store, name)));
    state[name] = Object.fromEntries(fields.toSorted(([a], [b]) => a.localeCompare(b)));
  }
  if (state.meta.active) state.meta.active = '0';
  if (state.meta.server === (await getReplicationId(store))) state.meta.server = THIS_SERVER;
  state.due = {};
  for (const row of (await store.client.zrange(getKey(store, 'due'), '0', '-1')).toSorted()) {
    state.due[row] = (await store.client.zscore(getKey(store, 'due'), row)) === 'inf' ? 'inf' : '0';
  }
  return state;
}

/** Replaces a queue with `state`. A `server` other than the default simulates a restore from a snapshot. */
export async function restoreQueue(store: Store, state: QueueState, server?: string) {
  const { client } = store;
  await client.del([...HASH_NAMES, 'due'].map((name) => getKey(store, name)));
  for (const name of HASH_NAMES) {
    for (const field of Object.entries(state[name])) await client.hset(getKey(store, name), ...field);
  }
  for (const [row, score] of Object.entries(state.due)) await client.zadd(getKey(store, 'due'), score, row);
  if (state.meta.server === THIS_SERVER) {
    await client.hset(getKey(store, 'meta'), 'server', server ?? (await getReplicationId(store)));
  }
}
