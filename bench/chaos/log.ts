import type { Redis } from 'ioredis';
import { ChangeIndex } from '../../src/cache/invalidation/change-index.ts';
import { decodeRecord, encodeRecord } from '../../src/cache/invalidation/changes.ts';
import { RedisStore } from '../../src/store/redis-store.ts';
import { startRedis } from '../../test/support/servers/index.ts';
import { formatInteger, formatTable } from './table.ts';

const DURATION_SECONDS = 3;
const CONCURRENCY = 64;
const NEW_RECORD_COUNT = 10;

const createRecord = (id: number): string =>
  encodeRecord([{ type: 'Product', id: `${id}`, columns: { brandId: '7' } }]);

/**
 * Prints the throughput of one log. One client may saturate before Redis does, so the upper bound is computed
 * from Redis's CPU time.
 */
export async function measureLog(): Promise<void> {
  const redis = await startRedis();
  const admin = redis.createClient();
  const store = new RedisStore({
    redis: redis.url,
    namespace: 'larder',
    commandTimeoutMs: 10_000,
    onStateChange() {},
  });

  async function measureCall(name: string, call: (n: number) => Promise<unknown>): Promise<string[]> {
    const [cpu, startTime] = [await getCpuSeconds(admin), performance.now()];
    let callCount = 0;
    const callRepeatedly = async (): Promise<void> => {
      while (performance.now() < startTime + DURATION_SECONDS * 1000) await call(callCount++);
    };
    await Promise.all(Array.from({ length: CONCURRENCY }, callRepeatedly));
    const seconds = (performance.now() - startTime) / 1000;
    return [
      name,
      formatInteger(callCount / seconds),
      formatInteger(callCount / ((await getCpuSeconds(admin)) - cpu)),
    ];
  }

  const rows = [
    ['Call', 'A second, from one client', "A second of Redis's CPU"],
    await measureCall('Append', (n) => store.append(createRecord(n), [])),
    await measureCall('Mutation (intent and append)', async (n) => {
      await store.setIntent(`${n}`, 6000);
      await store.append(createRecord(n), [`${n}`]);
    }),
  ];
  const head = await store.append(createRecord(0), []);
  rows.push(
    await measureCall('Barrier, nothing new', () => store.readTail(head)),
    await measureCall(`Barrier, ${NEW_RECORD_COUNT} new records`, () =>
      store.readTail({ ...head, seq: head.seq - NEW_RECORD_COUNT }),
    ),
  );
  console.log(formatTable(rows));

  const bytes = await admin.memory('USAGE', store.keyspace.log, 'SAMPLES', 0);
  console.log(
    `\nThe log holds ${formatInteger(await admin.xlen(store.keyspace.log))} records in ${formatInteger(bytes! / 1000)} kB.`,
  );
  console.log(`An instance applies ${formatInteger(measureApplyRate())} records in a second of its CPU.`);
  await store.close();
  await redis.stop();
}

async function getCpuSeconds(admin: Redis): Promise<number> {
  const times = (await admin.info('cpu')).matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm);
  return [...times].reduce((sum, [, seconds]) => sum + Number(seconds), 0);
}

function measureApplyRate(): number {
  const records = Array.from({ length: 300_000 }, (_, n) => createRecord(n));
  const index = new ChangeIndex(new Map([['Product', [['brandId']]]]), 0);
  const before = process.cpuUsage();
  records.forEach((record, seq) => decodeRecord(record).forEach((change) => index.add(change, seq)));
  const { user, system } = process.cpuUsage(before);
  return records.length / ((user + system) / 1e6);
}
