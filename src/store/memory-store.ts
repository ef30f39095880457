import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { LOG_PAGE_RECORDS, MAX_LOG_BYTES, MAX_LOG_RECORDS } from './store.ts';
import type { CompareAndSet, CompareAndSetResult, LogPage, LogPosition, Store } from './store.ts';

/** Memory overhead per record: the key object, the Buffer and the map slot. */
const OVERHEAD_BYTES = 330;

/** The in-process store, for a server that runs as a single process. */
export class MemoryStore implements Store {
  readonly reachable = true;
  readonly trusted = true;
  readonly shared = false;

  readonly #records: LRUCache<string, Buffer>;
  readonly #epoch = randomUUID();
  readonly #log = new Map<number, string>();
  readonly #intents = new Map<string, number>();
  #head = 0;
  #logBytes = 0;

  constructor(maxBytes: number) {
    this.#records = new LRUCache({
      maxSize: maxBytes,
      sizeCalculation: (record, key) => record.length + key.length + OVERHEAD_BYTES,
      ttlResolution: 0,
    });
  }

  async compareAndSet(operations: readonly CompareAndSet[]): Promise<CompareAndSetResult[]> {
    return operations.map(({ key, expectedPrefix, writeId, body, ttl }) => {
      const current = this.#records.get(key);
      if (current && current.toString('latin1', 0, expectedPrefix?.length ?? 0) !== expectedPrefix)
        return current;
      if (ttl === 0) {
        this.#records.delete(key);
      } else {
        // Not from Node's Buffer pool, where one small record would retain a whole slab.
        const record = Buffer.allocUnsafeSlow(writeId.length + (body?.length ?? 0));
        record.write(writeId, 'latin1');
        if (body) record.set(body, writeId.length);
        this.#records.set(key, record, { ttl });
      }
      return current ? 'replaced' : 'vacant';
    });
  }

  async readTail(known: LogPosition): Promise<LogPage> {
    const expired = [...this.#intents.keys()].filter((id) => this.#intents.get(id)! <= performance.now());
    if (expired.length > 0) await this.append('', expired);
    const head = { epoch: this.#epoch, seq: this.#head };
    return { ...head, records: await this.readHistory(head, known.epoch === head.epoch ? known.seq : 0) };
  }

  async readHistory(from: LogPosition, after: number): Promise<readonly string[]> {
    const records: string[] = [];
    if (from.epoch !== this.#epoch) return records;
    for (let seq = from.seq; seq > after && records.length < LOG_PAGE_RECORDS; seq--) {
      const record = this.#log.get(seq);
      if (record === undefined) break;
      records.push(record);
    }
    return records;
  }

  async append(record: string, intents: readonly string[]): Promise<LogPosition> {
    this.#log.set(++this.#head, record);
    this.#logBytes += record.length;
    while (this.#log.size > MAX_LOG_RECORDS || this.#logBytes > MAX_LOG_BYTES) {
      const oldest = this.#head - this.#log.size + 1;
      this.#logBytes -= this.#log.get(oldest)!.length;
      this.#log.delete(oldest);
    }
    for (const intent of intents) this.#intents.delete(intent);
    return { epoch: this.#epoch, seq: this.#head };
  }

  async setIntent(intent: string, ttl: number): Promise<void> {
    if (ttl === 0) this.#intents.delete(intent);
    else this.#intents.set(intent, performance.now() + ttl);
  }

  async close(): Promise<void> {
    this.#records.clear();
  }
}
