import { setTimeout as sleep } from 'node:timers/promises';

export interface Item {
  readonly id: number;
  readonly shelf: number;
  /** Goes up by one with each write. */
  readonly version: number;
}

export interface Database {
  items(ids: readonly number[]): Promise<Item[]>;
  onShelves(shelves: readonly number[]): Promise<Item[]>;
  move(id: number, shelf: number): Promise<Item>;
}

export const SHELF_COUNT = 3;

const NORMAL_DELAY_MS = 2;
const SLOW_DELAY_MS = 60;
const SLOW_CALL_RATIO = 0.1;

/** A database that stores every version, with a random delay before and after each operation. */
export class Origin implements Database {
  /** For each item, the shelf of each of its versions. */
  readonly history: number[][];
  reads = 0;
  writes = 0;

  readonly #random: () => number;
  #hold: (() => Promise<void>) | undefined;

  constructor(items: number, random: () => number) {
    this.history = Array.from({ length: items }, (_, id) => [id % SHELF_COUNT]);
    this.#random = random;
  }

  items(ids: readonly number[]): Promise<Item[]> {
    return this.#read((item) => ids.includes(item.id));
  }

  onShelves(shelves: readonly number[]): Promise<Item[]> {
    return this.#read((item) => shelves.includes(item.shelf));
  }

  move(id: number, shelf: number): Promise<Item> {
    this.writes++;
    return this.#call(() => ({ id, shelf, version: this.history[id]!.push(shelf) - 1 }));
  }

  getCurrent(id: number): Item {
    const shelves = this.history[id]!;
    return { id, shelf: shelves.at(-1)!, version: shelves.length - 1 };
  }

  /** Resolves once the next operation has run, to a function that lets that call return. */
  holdNextCall(): Promise<() => void> {
    return new Promise((held) => (this.#hold = () => new Promise((release) => held(release))));
  }

  #read(predicate: (item: Item) => boolean): Promise<Item[]> {
    this.reads++;
    return this.#call(() => this.history.map((_, id) => this.getCurrent(id)).filter(predicate));
  }

  async #call<T>(operation: () => T): Promise<T> {
    const hold = this.#hold;
    this.#hold = undefined;
    await this.#delayRandomly();
    const result = operation();
    await (hold?.() ?? this.#delayRandomly());
    return result;
  }

  #delayRandomly(): Promise<void> {
    return sleep(this.#random() * (this.#random() < SLOW_CALL_RATIO ? SLOW_DELAY_MS : NORMAL_DELAY_MS));
  }
}

/** Numbers in [0, 1) from the Park-Miller generator. */
export function createSeededRandom(seed: number): () => number {
  const modulus = 2 ** 31 - 1;
  let state = seed;
  return () => (state = (state * 48_271) % modulus) / modulus;
}
