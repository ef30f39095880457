import { setTimeout as sleep } from 'node:timers/promises';
import type { Instance } from './instance.ts';
import { Origin, createSeededRandom, SHELF_COUNT } from './origin.ts';
import type { Item } from './origin.ts';

const ITEM = '{ id shelf version }';

/** The ways to read. The key of a `list` is a shelf, and any other is an item's id. */
const READS = {
  row: { field: `row(key: $key) ${ITEM}` },
  group: { field: `group(key: $key) ${ITEM}`, list: true },
  // The alias `then` leaves the query to the server's executor, which uses field values.
  value: { field: `slot(key: $key) { then: __typename item ${ITEM} }` },
  beneathLiveParent: { field: `slot(key: $key) { item ${ITEM} }` },
  rendered: { field: `rendered(key: $key) ${ITEM}` },
  renderedGroup: { field: `renderedGroup(key: $key) ${ITEM}`, list: true },
  untrackedList: { field: `search(key: $key) ${ITEM}`, list: true },
  placeholders: { field: 'renderedGroup(key: $key) { id shelf version seenBy }', list: true },
  early: { field: `early(key: $key) ${ITEM}` },
  revalidated: { field: `revalidated(key: $key) ${ITEM}` },
  renderedRevalidated: { field: `renderedRevalidated(key: $key) ${ITEM}` },
  remembered: { field: `remembered(key: $key) ${ITEM}` },
};

export type ReadKind = keyof typeof READS;
/** No instance is notified of an `outside` write. */
export type WriteKind = 'mutation' | 'saveInMutation' | 'save' | 'invalidate' | 'outside';

export interface CheckerOptions {
  readonly seed: number;
  readonly itemCount: number;
  /** The default is an in-memory origin. */
  readonly origin?: Origin;
  readonly reads?: readonly ReadKind[] | undefined;
  readonly writes?: readonly WriteKind[] | undefined;
  /** A request that takes longer than this has failed. */
  readonly requestTimeoutMs?: number;
}

export interface TrafficOptions {
  readonly readers: number;
  readonly writers: number;
  /** Each writer stages one race for this many reads in all, so the mix is the same on any machine. */
  readonly readsPerRace: number;
  readonly pauseMs?: number;
  readonly done: () => boolean;
}

/**
 * Checks the freshness guarantee: a read that starts after a write was acknowledged sees that write or a later one.
 * One process issues both, so "after" needs no clock.
 */
export class FreshnessChecker {
  readonly origin: Origin;
  readonly instances: Instance[] = [];
  readonly stale: string[] = [];
  readonly failed: string[] = [];
  reads = 0;
  slowestMs = 0;

  readonly #reads: readonly ReadKind[];
  readonly #writes: readonly WriteKind[];
  readonly #requestTimeoutMs: number;
  readonly #random: () => number;
  /** For each item, the newest version whose write was acknowledged. */
  readonly #acknowledgedVersions: number[];

  constructor({ seed, itemCount, origin, reads, writes, requestTimeoutMs = 20_000 }: CheckerOptions) {
    this.origin = origin ?? new Origin(itemCount, createSeededRandom(seed));
    this.#random = createSeededRandom(seed + 1);
    this.#acknowledgedVersions = this.origin.history.map(() => 0);
    this.#reads = reads ?? (Object.keys(READS) as ReadKind[]);
    this.#writes = writes ?? ['mutation', 'saveInMutation', 'save', 'invalidate'];
    this.#requestTimeoutMs = requestTimeoutMs;
  }

  /** Reads and writes at random. Low ids are written most, and the last never, so that its entries age. */
  async run({ readers, writers, readsPerRace, pauseMs, done }: TrafficOptions): Promise<void> {
    const read = async () => {
      while (!done()) {
        const kind = this.#pickRandom(this.#reads);
        await this.read(this.#pickRandom(this.instances), kind, this.#pickRandom(this.#listKeys(kind)));
        if (pauseMs) await sleep(pauseMs);
      }
    };
    const write = async () => {
      for (let nextRaceAt = 0; !done(); await sleep(1)) {
        if (this.reads < nextRaceAt) continue;
        nextRaceAt = this.reads + 2 * readsPerRace * this.#random();
        const id = Math.floor(this.#random() ** 3 * (this.#acknowledgedVersions.length - 1));
        await this.#runRace(id);
      }
    };
    await Promise.all([...Array.from({ length: readers }, read), ...Array.from({ length: writers }, write)]);
  }

  /** Reads every key with every kind of read. */
  async readAll(instances = this.instances): Promise<void> {
    const reads = this.#reads.flatMap((kind) => this.#listKeys(kind).map((key) => ({ kind, key })));
    await Promise.all(instances.flatMap((each) => reads.map(({ kind, key }) => this.read(each, kind, key))));
  }

  /** Changes every item. */
  async writeAll(instance = this.instances[0]!): Promise<void> {
    await Promise.all(this.#acknowledgedVersions.map((_, id) => this.write(instance, id, 'mutation')));
  }

  async read(instance: Instance, kind: ReadKind, key: number): Promise<Item[]> {
    const minVersions = [...this.#acknowledgedVersions];
    const user = `user-${this.reads++}`;
    const found = await this.#runRequest(`${kind}(${key})`, async () => {
      const query = `query ($key: Int!) { result: ${READS[kind].field} }`;
      const result = await fetchResult(instance, query, { key }, user);
      const items: (Item & { seenBy?: string })[] = [result.item ?? result].flat();
      if (items.some(({ seenBy = user }) => seenBy !== user)) throw new Error("another user's answer");
      return items;
    });
    const violation = found && this.#findViolation(found, minVersions, key, 'list' in READS[kind]);
    if (violation)
      this.stale.push(`${kind}(${key}) on instance ${this.instances.indexOf(instance)}: ${violation}`);
    return found ?? [];
  }

  async write(instance: Instance, id: number, kind: WriteKind): Promise<void> {
    const shelf = Math.floor(this.#random() * SHELF_COUNT);
    const item = await this.#runRequest(`${kind}(${id})`, async (): Promise<Item | undefined> => {
      if (kind === 'save') return instance.save(id, shelf);
      if (kind === 'outside') return this.origin.move(id, shelf);
      if (kind !== 'invalidate')
        return sendMutation(instance, id, shelf, kind === 'mutation' ? 'move' : 'save');
      const moved = await this.origin.move(id, shelf);
      // If `invalidate` rejects, freshness is not guaranteed.
      return instance.invalidate(id).then(
        () => moved,
        () => undefined,
      );
    });
    if (item) this.acknowledge(item);
  }

  /** From now on, anything older is stale. */
  acknowledge({ id, version }: Item): void {
    this.#acknowledgedVersions[id] = Math.max(this.#acknowledgedVersions[id]!, version);
  }

  /** The stale-set race: a miss is in progress while its item changes again. */
  async #runRace(id: number): Promise<void> {
    const [reader, kind] = [this.#pickRandom(this.instances), this.#pickRandom(this.#reads)];
    const write = () => this.write(this.#pickRandom(this.instances), id, this.#pickRandom(this.#writes));
    const read = () => this.read(reader, kind, 'list' in READS[kind] ? this.origin.getCurrent(id).shelf : id);
    await write();
    await Promise.all([read(), write().then(read)]);
    await read();
  }

  #findViolation(items: Item[], minVersions: number[], key: number, list: boolean): string | undefined {
    const { history } = this.origin;
    for (const { id, shelf, version } of items) {
      if ((list ? shelf : id) !== key || history[id]![version] !== shelf) return `item ${id} is wrong`;
      if (version < minVersions[id]!)
        return `item ${id} is at version ${version}, after ${minVersions[id]} answered`;
    }
    if (!list) return undefined;
    const missing = history.findIndex(
      (shelves, id) =>
        !items.some((item) => item.id === id) &&
        shelves.slice(minVersions[id]).every((shelf) => shelf === key),
    );
    return missing < 0 ? undefined : `item ${missing} is missing`;
  }

  async #runRequest<T>(label: string, request: () => Promise<T>): Promise<T | undefined> {
    const started = performance.now();
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(new Error('no answer')), this.#requestTimeoutMs);
    });
    try {
      return await Promise.race([request(), timeout]);
    } catch (error) {
      this.failed.push(`${label}: ${(error as Error).message}`);
      return undefined;
    } finally {
      clearTimeout(timer);
      this.slowestMs = Math.max(this.slowestMs, performance.now() - started);
    }
  }

  #listKeys(kind: ReadKind): number[] {
    return 'list' in READS[kind]
      ? [...new Array(SHELF_COUNT).keys()]
      : [...this.#acknowledgedVersions.keys()];
  }

  #pickRandom<T>(choices: readonly T[]): T {
    return choices[Math.floor(this.#random() * choices.length)]!;
  }
}

export function sendMutation(instance: Instance, id: number, shelf: number, field = 'move'): Promise<Item> {
  const query = `mutation ($id: Int!, $shelf: Int!) { result: ${field}(id: $id, shelf: $shelf) ${ITEM} }`;
  return fetchResult(instance, query, { id, shelf }, 'writer');
}

async function fetchResult(instance: Instance, query: string, variables: object, user: string): Promise<any> {
  const { data, errors } = await instance.sendQuery(query, variables, user);
  if (errors) throw new Error(errors[0]!.message);
  return data.result;
}
