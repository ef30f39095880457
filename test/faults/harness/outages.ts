import { setTimeout as sleep } from 'node:timers/promises';
import { sendMutation } from '../../freshness/harness/checker.ts';
import { startProxy, startRedis } from '../../support/servers/index.ts';
import type { RedisServer } from '../../support/servers/index.ts';
import type { Fault, FaultTestRun } from './fault-test-run.ts';

/** By now a silent socket has been replaced, and ioredis's default backoff is over a second. */
export const LONG_OUTAGE_MS = 3000;

/** By this age an instance is listed in Redis, so that a new one can tell that it is missing. */
const FIRST_HEARTBEAT_MS = 1000;

export async function startProxiedRedis(testRun: FaultTestRun) {
  const redis = await testRun.registerServer(startRedis());
  const proxy = await testRun.registerServer(startProxy(redis.port));
  return { redis, proxy, url: proxy.getProxiedUrl(redis.url) };
}

/** Reads immediately, on a new instance too, and again when caching has resumed. */
export async function checkRecovery(testRun: FaultTestRun, redis: Pick<RedisServer, 'url'>): Promise<void> {
  await Promise.all([
    testRun.readAll(),
    testRun.addInstance(redis.url).then((fresh) => testRun.readAll([fresh])),
  ]);
  await testRun.warmCaches();
}

export const OUTAGE_FAULTS: Fault[] = [
  {
    name: 'Redis killed; writes; back with its old data',
    async run(testRun) {
      const redis = await testRun.registerServer(startRedis());
      await testRun.addFourInstances(redis.url);
      await testRun.warmCaches();
      await redis.createClient().save();
      await testRun.runTraffic(() => redis.kill());
      await testRun.writeAll();
      await redis.restart();
      await checkRecovery(testRun, redis);
    },
  },
  {
    name: 'Redis frozen under traffic',
    async run(testRun) {
      const redis = await testRun.registerServer(startRedis());
      await testRun.addFourInstances(redis.url);
      await Promise.all([testRun.warmCaches(), sleep(FIRST_HEARTBEAT_MS)]);
      redis.freeze();
      await testRun.runTraffic();
      await testRun.writeAll();
      redis.unfreeze();
      await checkRecovery(testRun, redis);
    },
  },
  {
    name: 'Redis frozen; one instance writes, three idle',
    async run(testRun) {
      const redis = await testRun.registerServer(startRedis());
      await testRun.addFourInstances(redis.url);
      await testRun.warmCaches();
      redis.freeze();
      await Promise.all([testRun.read(testRun.instances[0]!, 'rendered', 0), sleep(LONG_OUTAGE_MS)]);
      await testRun.writeAll();
      redis.unfreeze();
      await testRun.warmCaches();
    },
  },
  {
    name: 'Redis slow (600 ms a call)',
    async run(testRun) {
      const { proxy, url } = await startProxiedRedis(testRun);
      await testRun.addFourInstances(url);
      await testRun.warmCaches();
      proxy.delay(300);
      await testRun.runTraffic();
      await testRun.writeAll();
      proxy.clearFaults();
      await testRun.warmCaches();
    },
  },
  {
    name: 'Redis absent at start-up',
    async run(testRun) {
      const redis = await testRun.registerServer(startRedis());
      await redis.kill();
      await testRun.addFourInstances(redis.url);
      await testRun.runTraffic();
      await redis.restart();
    },
  },
  {
    name: "Network down; writes; the app's own clients",
    async run(testRun) {
      const { proxy, url } = await startProxiedRedis(testRun);
      await testRun.addFourInstances({ host: '127.0.0.1', port: proxy.port });
      await Promise.all([testRun.warmCaches(), sleep(FIRST_HEARTBEAT_MS)]);
      proxy.disconnect();
      await sleep(LONG_OUTAGE_MS);
      await testRun.writeAll();
      proxy.clearFaults();
      await checkRecovery(testRun, { url });
    },
  },
  {
    name: 'Redis refuses writes',
    async run(testRun) {
      const redis = await testRun.registerServer(startRedis());
      const admin = redis.createClient();
      await testRun.addFourInstances(redis.url);
      await testRun.warmCaches();
      await admin.config('SET', 'min-replicas-to-write', 1);
      await testRun.writeAll();
      await testRun.readAll();
      await admin.config('SET', 'min-replicas-to-write', 0);
      await testRun.warmCaches();
    },
  },
  {
    name: 'One instance cut off',
    async run(testRun) {
      const { redis, proxy, url } = await startProxiedRedis(testRun);
      await testRun.addFourInstances(redis.url);
      const isolated = await testRun.addInstance(url);
      await testRun.warmCaches();
      proxy.blackHole();
      await testRun.writeAll();
      await testRun.readAll([isolated]);
      // No other instance can observe this write until its instance reconnects, so it is acknowledged only then.
      const written = await Promise.race([
        sendMutation(isolated, 0, 1),
        sleep(LONG_OUTAGE_MS * 2, undefined, { ref: false }),
      ]);
      proxy.clearFaults();
      await testRun.waitUntilCaching();
      if (written) testRun.acknowledge(written);
      await testRun.readAll();
    },
  },
  {
    name: 'One instance cut off, with strictWrites',
    isLarderOnly: true,
    async run(testRun) {
      const { proxy, url } = await startProxiedRedis(testRun);
      const isolated = await testRun.addInstance(url, { strictWrites: true });
      await testRun.warmCaches();
      proxy.disconnect();
      const attempts = await Promise.allSettled([sendMutation(isolated, 0, 1), isolated.save(0, 1)]);
      testRun.checkInvariant(
        attempts.every(({ status }) => status === 'rejected'),
        'a write was accepted',
      );
      testRun.checkInvariant(testRun.origin.writes === 0, 'a write ran');
      await testRun.readAll();
      proxy.clearFaults();
    },
  },
];
