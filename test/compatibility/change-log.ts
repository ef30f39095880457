// Operations on the change log in Redis. record.ts runs them on the releases, and the tests on the current code.
import { hash } from 'node:crypto';
import { getReplicationId } from './library.ts';
import type { Library, Store } from './library.ts';

const UNUSUAL_IDS = {
  'an accented id': 'Ünï-Code 007',
  'a long id': 'É'.repeat(5000),
  'an id of punctuation': `${'-'.repeat(5000)}x`,
};

const ROWS = [
  { id: '1', team: 'red' },
  { id: '2', team: 'green' },
  ...Object.values(UNUSUAL_IDS).map((id) => ({ id, team: 'grey' })),
];

/** `onOriginRead` is called whenever a loader misses. */
function createApp(
  { createLarder, many, one }: Library,
  store: Store,
  version: string,
  onOriginRead = () => {},
) {
  function selectRows(column: 'id' | 'team', values: readonly string[]) {
    onOriginRead();
    return ROWS.filter((row) => values.includes(row[column]));
  }
  return createLarder({
    ...store.options,
    version,
    logger: { warn() {} },
    loaders: {
      counter: one({
        type: 'Counter',
        ttl: 300,
        load: (ids: readonly string[]) => selectRows('id', ids),
        save: (row: (typeof ROWS)[number]) => row,
      }),
      team: many({
        type: 'Counter',
        by: 'team',
        ttl: 300,
        load: (teams: readonly string[]) => selectRows('team', teams),
      }),
    },
  });
}

type App = ReturnType<typeof createApp>;

export interface Expectation {
  /** The entries that must miss after the change. */
  invalidates: string[];
  /** The entries that must still hit. */
  keeps: string[];
}

/** Counter 1 moves from the red team to the blue one. */
const MOVED_ROW = { id: '1', team: 'blue' };
const MOVE = { invalidates: ['row 1', 'red team', 'blue team'], keeps: ['row 2', 'tag Album'] };

export const CHANGES: Record<string, Expectation & { run(app: App): Promise<unknown> }> = {
  'an id': { ...MOVE, run: (app) => app.invalidate('Counter:1') },
  'a row': { ...MOVE, run: (app) => app.invalidate({ type: 'Counter', row: MOVED_ROW }) },
  'a save': { ...MOVE, run: (app) => app.loaders().counter.save(MOVED_ROW) },
  'a type': {
    invalidates: [...MOVE.invalidates, 'row 2'],
    keeps: ['tag Album'],
    run: (app) => app.invalidate('Counter'),
  },
  everything: {
    invalidates: [...MOVE.invalidates, 'row 2', 'tag Album'],
    keeps: [],
    run: (app) => app.invalidate('*'),
  },
  ...Object.fromEntries(
    Object.entries(UNUSUAL_IDS).map(([name, id]) => [
      name,
      {
        invalidates: [name],
        keeps: ['tag Album'],
        run: (app: App) => app.invalidate({ type: 'Counter', id }),
      },
    ]),
  ),
};

const getLogKey = (store: Store) => `${store.options.namespace}:{log}:changes`;

/** Runs `action`, and returns the records that it appended. It throws if a stream entry has other fields. */
export async function captureRecords(store: Store, action: () => Promise<unknown>) {
  const previousLength = await store.client.xlen(getLogKey(store));
  await action();
  const entries = await store.client.xrange(getLogKey(store), '-', '+');
  const [epoch] = entries[0]![0].split('-');
  const server = (await getReplicationId(store)).slice(0, 12);
  for (const [index, [id, fields]] of entries.entries()) {
    if (id !== `${epoch}-${index}` || fields.slice(0, -1).join() !== `server,${server},changes`) {
      throw new Error(`The stream entry ${id} has an unexpected id or fields: ${fields.join(' ')}`);
    }
  }
  // The entry at index 0 only starts the epoch.
  return entries.slice(Math.max(previousLength, 1)).map(([, fields]) => fields[3]!);
}

/** Appends `record` to an existing log, as another instance would. */
export async function appendRecord(store: Store, record: string) {
  const [id, fields] = (await store.client.xrevrange(getLogKey(store), '+', '-', 'COUNT', 1))[0]!;
  const [epoch, sequence] = id.split('-');
  await store.client.xadd(getLogKey(store), `${epoch}-${Number(sequence) + 1}`, ...fields.with(3, record));
}

/** Returns the records that `library` appends for the change `name`. */
export async function writeChange(library: Library, store: Store, name: string) {
  const app = createApp(library, store, 'writer');
  try {
    return await captureRecords(store, () => CHANGES[name]!.run(app));
  } finally {
    await app.close();
  }
}

/** Fills a cache, appends `record` to its log, and returns the names of the entries that then miss. */
export async function listInvalidatedEntries(library: Library, store: Store, record: string) {
  let originReadCount = 0;
  const app = createApp(library, store, 'reader', () => originReadCount++);
  const remember = (key: string, tags?: string[]) =>
    app.remember(key, { ttl: 300, tags }, () => ++originReadCount);
  const entries: Record<string, () => Promise<unknown>> = {
    untagged: () => remember('untagged'),
    'tag Album': () => remember('tagged', ['Album']),
  };
  for (const id of ['1', '2']) entries[`row ${id}`] = () => app.loaders().counter.load(id);
  for (const team of ['red', 'blue']) entries[`${team} team`] = () => app.loaders().team.load(team);
  for (const [name, id] of Object.entries(UNUSUAL_IDS)) entries[name] = () => app.loaders().counter.load(id);

  async function listMisses() {
    const misses = [];
    for (const [name, readEntry] of Object.entries(entries)) {
      const previousCount = originReadCount;
      await readEntry();
      if (originReadCount > previousCount) misses.push(name);
    }
    return misses;
  }

  try {
    await listMisses();
    const misses = await listMisses();
    if (misses.length > 0) throw new Error(`These entries missed before the change: ${misses.join(', ')}`);
    await appendRecord(store, record);
    return await listMisses();
  } finally {
    await app.close();
  }
}

const ID_CHARACTERS = '00:: -ßΣİ😀a\u0301'.match(/./gu)!;
const REPEAT_COUNTS = [1, 1, 1, 2, 100, 255, 700];

/** A pseudo-random id of up to 12 runs of one character. It uses no library, so that it never changes. */
function generateId(seed: number) {
  const bytes = hash('sha512', String(seed), 'buffer');
  return Array.from({ length: bytes[63]! % 13 }, (_, run) => {
    const [kind, repeat] = [bytes[run * 4]!, bytes[run * 4 + 1]!];
    const value = bytes.readUInt16BE(run * 4 + 2);
    const character =
      kind % 2 ? ID_CHARACTERS[value % ID_CHARACTERS.length]! : String.fromCodePoint(value % 0xd800);
    return character.repeat(REPEAT_COUNTS[repeat % REPEAT_COUNTS.length]!);
  }).join('');
}

/** For each of 20 groups of 100 generated ids, the hash of their normalized forms. */
export function hashNormalizedIds(normalizeId: (id: string) => string) {
  return Array.from({ length: 20 }, (_, group) => {
    const ids = Array.from({ length: 100 }, (_, index) => normalizeId(generateId(group * 100 + index)));
    return hash('sha256', JSON.stringify(ids));
  });
}
