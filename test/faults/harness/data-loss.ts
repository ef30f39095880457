import type { Redis } from 'ioredis';
import { startRedis } from '../../support/servers/index.ts';
import type { RedisServer } from '../../support/servers/index.ts';
import type { Fault, FaultTestRun } from './fault-test-run.ts';

export const LOG_KEY = 'larder:{log}:changes';

/** Redis stays up, so a busy machine should not turn the fault into an outage. */
export const LONG_TIMEOUT = { deadline: 10_000 };

const EVICTION_POLICIES = ['allkeys', 'volatile'].flatMap((keys) =>
  ['lru', 'lfu', 'random'].map((order) => `${keys}-${order}`),
);

/** Calls `injectFault` between writes and the reads that must see them, and then again under traffic. */
function createDataLossFault(
  name: string,
  injectFault: (admin: Redis) => Promise<unknown>,
  isLarderOnly = false,
): Fault {
  return {
    name,
    isLarderOnly,
    async run(testRun) {
      const admin = (await startWarmRedis(testRun)).createClient();
      await testRun.writeAll();
      await injectFault(admin);
      await testRun.readAll();
      await testRun.runTraffic(() => injectFault(admin));
    },
  };
}

function createMemoryPressureFault(name: string, policies: string[]): Fault {
  return {
    name,
    async run(testRun) {
      const admin = (await startWarmRedis(testRun)).createClient();
      const used = Number(/used_memory:(\d+)/.exec(await admin.info('memory'))![1]);
      let count = 0;
      const writeFillerKey = () => admin.set(`other:${count++}`, 'x'.repeat(2000), 'EX', 6000);
      for (const policy of policies) {
        await admin.config('SET', 'maxmemory-policy', policy);
        await admin.config('SET', 'maxmemory', used + 100_000);
        await testRun.runTraffic(() => Promise.allSettled(Array.from({ length: 300 }, writeFillerKey)));
        // Redis is now so far above `maxmemory` that every write fails.
        if (policy === 'noeviction') await admin.config('SET', 'maxmemory', 1);
        await testRun.writeAll();
        await testRun.readAll(testRun.instances.slice(2));
      }
      const reachedMaxMemory = /evicted_keys:[1-9]|errorstat_OOM/.test(await admin.info());
      testRun.checkInvariant(reachedMaxMemory, 'Redis never reached maxmemory');
      await admin.config('SET', 'maxmemory', 0);
    },
  };
}

export async function startWarmRedis(testRun: FaultTestRun): Promise<RedisServer> {
  const redis = await testRun.registerServer(startRedis());
  await testRun.addFourInstances(redis.url, LONG_TIMEOUT);
  await testRun.warmCaches();
  return redis;
}

async function corruptValues(admin: Redis): Promise<void> {
  const corruptions = [
    (key: string, value: Buffer) => admin.set(key, value.subarray(0, -3)),
    (key: string, value: Buffer) => admin.set(key, value.subarray(0, 9)),
    (key: string) => admin.set(key, ''),
    (key: string) => admin.set(key, '{"written":"by another program"}'),
    (key: string) => admin.multi().del(key).lpush(key, 'a list').exec(),
  ];
  for (const [index, key] of (await admin.keys('*')).entries()) {
    const value = await admin.getBuffer(key).catch(() => null);
    if (value) await corruptions[index % corruptions.length]!(key, value);
  }
}

export const DATA_LOSS_FAULTS: Fault[] = [
  createDataLossFault('FLUSHALL', (admin) => admin.flushall()),
  createDataLossFault('SCRIPT FLUSH', (admin) => admin.script('FLUSH')),
  createDataLossFault('The log evicted', (admin) => admin.del(LOG_KEY), true),
  createDataLossFault(
    'The log trimmed past idle instances',
    (admin) => admin.xtrim(LOG_KEY, 'MAXLEN', 1),
    true,
  ),
  createDataLossFault('Truncated and foreign values', corruptValues),
  {
    name: 'Restart from an older snapshot',
    async run(testRun) {
      const redis = await startWarmRedis(testRun);
      await redis.createClient().save();
      await testRun.writeAll();
      await redis.restart();
      await testRun.addInstance(redis.url);
      await testRun.warmCaches();
    },
  },
  createMemoryPressureFault('Memory pressure, each policy that evicts', [
    ...EVICTION_POLICIES,
    'volatile-ttl',
  ]),
  createMemoryPressureFault('Memory full, noeviction', ['noeviction']),
];
