import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import type { RedisClient } from '../../src/store/client.ts';
import { MemoryStore } from '../../src/store/memory-store.ts';
import { RedisStore } from '../../src/store/redis-store.ts';
import { LOG_PAGE_RECORDS } from '../../src/store/store.ts';
import type { CompareAndSet, LogPosition, Store } from '../../src/store/store.ts';
import { ACL_RULE } from '../faults/harness/topologies.ts';
import { startCluster, startRedis, waitUntil } from '../support/servers/index.ts';

interface Backend {
  openStore(): Store;
  stop(): Promise<void>;
}

function createRedisBackend(redis: string | RedisClient, server: Pick<Backend, 'stop'>): Backend {
  return {
    openStore: () =>
      new RedisStore({ redis, namespace: randomUUID(), commandTimeoutMs: 10_000, onStateChange() {} }),
    stop: () => server.stop(),
  };
}

const BACKENDS: Record<string, () => Promise<Backend>> = {
  'in process': async () => ({ openStore: () => new MemoryStore(16_000_000), stop: async () => {} }),
  Redis: () => startRedis({ password: 'p@ss/word' }).then((server) => createRedisBackend(server.url, server)),
  'Redis, from a client with unusual settings': async () => {
    const server = await startRedis();
    const settings = { keyPrefix: 'app:', db: 3, stringNumbers: true, enableOfflineQueue: false };
    return createRedisBackend(
      server.createClient({ ...settings, lazyConnect: true, enableAutoPipelining: true }),
      server,
    );
  },
  'Cluster, as a confined user': async () => {
    const rule = `${ACL_RULE.replace('larder', 'app')} +info +cluster|slots +asking`;
    const cluster = await startCluster({ args: `--user app on >secret ${rule}`.split(' ') });
    const redisOptions = { username: 'app', password: 'secret' };
    return createRedisBackend(
      cluster.createClient({ keyPrefix: 'app:', lazyConnect: true, redisOptions }),
      cluster,
    );
  },
};

const INVALID_POSITION: LogPosition = { epoch: '', seq: -1 };
const [A, B] = ['A'.repeat(16), 'B'.repeat(16)];

describe.for(Object.keys(BACKENDS))('the store, %s', (name) => {
  let backend: Backend;
  let store: Store;
  beforeAll(async () => {
    backend = await BACKENDS[name]!();
  });
  afterAll(() => backend.stop());
  beforeEach(() => {
    store = backend.openStore();
    return () => store.close();
  });

  async function compareAndSet(overrides: Partial<CompareAndSet>) {
    const [result] = await store.compareAndSet([
      { key: 'k', expectedPrefix: undefined, writeId: A, ttl: 60_000, ...overrides },
    ]);
    return typeof result === 'string' ? result : result!.toString('latin1');
  }
  const readRecord = () => compareAndSet({ ttl: 0 });

  describe('swap', () => {
    test('fills a vacant key, whatever it expected', async () => {
      expect(await compareAndSet({ expectedPrefix: B })).toBe('vacant');
      expect(await readRecord()).toBe(A);
    });

    test('returns a record that it did not expect, and leaves it', async () => {
      await compareAndSet({});
      expect(await compareAndSet({ writeId: B })).toBe(A);
      expect(await compareAndSet({ writeId: B, expectedPrefix: B })).toBe(A);
      expect(await compareAndSet({ expectedPrefix: B, ttl: 0 })).toBe(A);
    });

    test('replaces or deletes the record that it expected', async () => {
      await compareAndSet({ body: Buffer.from('body') });
      expect(await compareAndSet({ writeId: B, expectedPrefix: A })).toBe('replaced');
      expect(await compareAndSet({ expectedPrefix: B, ttl: 0 })).toBe('replaced');
      expect(await readRecord()).toBe('vacant');
    });

    test('replaces anything when it expects the empty string', async () => {
      await compareAndSet({});
      expect(await compareAndSet({ writeId: B, expectedPrefix: '' })).toBe('replaced');
      expect(await readRecord()).toBe(B);
    });

    test('keeps every byte, in a write id and in a large body', async () => {
      const writeId = '\xff\0\r\n'.repeat(4);
      const body = Buffer.alloc(1_000_000, Buffer.from([...new Array(256).keys()]));
      await compareAndSet({ writeId, body });
      expect((await readRecord()) === writeId + body.toString('latin1')).toBe(true);
      expect(await compareAndSet({ expectedPrefix: writeId })).toBe('replaced');
    });

    test('lets one of many claims win', async () => {
      const results = await Promise.all(Array.from({ length: 50 }, () => compareAndSet({})));
      expect(results.filter((result) => result === 'vacant')).toHaveLength(1);
    });

    test('answers a large batch in order, and an empty one', async () => {
      const operations = Array.from({ length: 10_000 }, (_, i) => {
        return { key: `k${i}`, expectedPrefix: undefined, writeId: String(i).padStart(16), ttl: 60_000 };
      });
      await store.compareAndSet(operations.filter((_, i) => i % 2 === 1));
      expect((await store.compareAndSet(operations)).map(String)).toEqual(
        operations.map((s, i) => (i % 2 ? s.writeId : 'vacant')),
      );
      expect(await store.compareAndSet([])).toEqual([]);
    });

    test('takes a fraction of a millisecond, or decades', async () => {
      expect(await compareAndSet({ ttl: 0.5 })).toBe('vacant');
      await waitUntil('the record expires', async () => (await readRecord()) === 'vacant');
      await compareAndSet({ ttl: 2 ** 31 * 1000 });
      expect(await readRecord()).toBe(A);
    });
  });

  describe('log', () => {
    test('starts empty, and keeps its epoch', async () => {
      const first = await store.readTail(INVALID_POSITION);
      expect(first).toEqual({ epoch: expect.stringMatching(/./), seq: 0, records: [] });
      expect(await store.readTail(first)).toEqual(first);
    });

    test('gives the records after a position, newest first', async () => {
      const { epoch } = await store.append('one', []);
      await store.append('twö 二', []);
      expect(await store.append('three', [])).toEqual({ epoch, seq: 3 });
      expect(await store.readTail({ epoch, seq: 1 })).toEqual({
        epoch,
        seq: 3,
        records: ['three', 'twö 二'],
      });
      expect((await store.readTail({ epoch: '1', seq: 2 })).records).toHaveLength(3);
    });

    test('numbers concurrent appends without gaps, and reads them a page at a time', async () => {
      const records = Array.from({ length: LOG_PAGE_RECORDS + 20 }, (_, i) => `r${i}`);
      const positions = await Promise.all(records.map((record) => store.append(record, [])));
      const logged: string[] = [];
      positions.forEach(({ seq }, i) => (logged[records.length - seq] = records[i]!));

      const page = await store.readTail(INVALID_POSITION);
      expect(page.records).toEqual(logged.slice(0, LOG_PAGE_RECORDS));
      expect(await store.readHistory({ epoch: page.epoch, seq: 20 }, 5)).toEqual(
        logged.slice(LOG_PAGE_RECORDS, -5),
      );
      expect(await store.readHistory({ epoch: '1', seq: 20 }, 0)).toEqual([]);
    });

    test('logs an empty record, once, when an intent expires', async () => {
      const start = await store.readTail(INVALID_POSITION);
      await store.setIntent('write', 1);
      await waitUntil('the intent expires', async () => (await store.readTail(start)).seq > 0);
      expect(await store.readTail(start)).toMatchObject({ seq: 1, records: [''] });
    });

    test('logs nothing for an intent that was cleared, withdrawn or renewed', async () => {
      for (const intent of ['cleared', 'withdrawn', 'renewed']) await store.setIntent(intent, 1);
      await compareAndSet({ ttl: 5 });
      await waitUntil('their time has passed', async () => (await readRecord()) === 'vacant');
      await store.append('change', ['cleared']);
      await store.setIntent('withdrawn', 0);
      await store.setIntent('renewed', 60_000);
      expect((await store.readTail(INVALID_POSITION)).records).toEqual(['change']);
    });
  });
});
