import { setTimeout as sleep } from 'node:timers/promises';
import { IDLE_TIMEOUT_MS } from '../../../src/store/heartbeat.ts';
import { startCluster, startSentinel, waitUntil } from '../../support/servers/index.ts';
import { LOG_KEY } from './data-loss.ts';
import type { Fault, FaultTestRun } from './fault-test-run.ts';
import type { Address } from './host.ts';
import { LONG_OUTAGE_MS, startProxiedRedis } from './outages.ts';

interface Outage {
  readonly address: Address;
  /** Returns the number of instances that are listed in Redis as active. */
  countActive(): Promise<number>;
  start(): unknown;
  end(): unknown;
  /** The writer resumes only during the outage, so it is not listed, and Redis shows no sign of that outage. */
  readonly isWriterIdle?: boolean;
}

const INSTANCES_KEY = 'larder:{log}:instances';

/**
 * Four instances fill their caches and become idle. The first resumes before the outage, and writes during it. The
 * second resumes during the outage. The others resume just as it ends, when those writes may not be logged yet.
 */
function createIdleFault(name: string, prepare: (testRun: FaultTestRun) => Promise<Outage>): Fault {
  return {
    name: `Idle instances resume: ${name}`,
    isLarderOnly: true,
    async run(testRun) {
      const outage = await prepare(testRun);
      await testRun.addFourInstances(outage.address);
      await testRun.warmCaches();
      await sleep(IDLE_TIMEOUT_MS);
      await waitUntil('every instance is idle', async () => (await outage.countActive()) === 0);

      const [writer, earlyReader, ...lateReaders] = testRun.instances;
      if (!outage.isWriterIdle) {
        await waitUntil('the writer is active', async () => {
          await testRun.readAll([writer!]);
          return (await outage.countActive()) === 1;
        });
      }
      await outage.start();
      await Promise.all([testRun.writeAll(writer), sleep(LONG_OUTAGE_MS)]);
      await testRun.readAll([earlyReader!]);
      await outage.end();
      await testRun.readAll(lateReaders);
      await testRun.warmCaches();
    },
  };
}

type ProxiedRedis = Awaited<ReturnType<typeof startProxiedRedis>>;

function createStandaloneFault(
  name: string,
  start: (servers: ProxiedRedis) => unknown,
  end: (servers: ProxiedRedis) => unknown,
  { isWriterIdle = false } = {},
): Fault {
  return createIdleFault(name, async (testRun) => {
    const servers = await startProxiedRedis(testRun);
    const admin = servers.redis.createClient();
    return {
      address: servers.url,
      countActive: () => admin.zcard(INSTANCES_KEY),
      start: () => start(servers),
      end: () => end(servers),
      isWriterIdle,
    };
  });
}

const clearProxyFaults = ({ proxy }: ProxiedRedis) => proxy.clearFaults();

const requireReplicas =
  (count: number) =>
  ({ redis }: ProxiedRedis) =>
    redis.createClient().config('SET', 'min-replicas-to-write', count);

export const IDLE_FAULTS: Fault[] = [
  createStandaloneFault(
    'Redis killed; back with its old data',
    ({ redis }) =>
      redis
        .createClient()
        .save()
        .then(() => redis.kill()),
    ({ redis }) => redis.restart(),
  ),
  createStandaloneFault(
    'Redis frozen',
    ({ redis }) => redis.freeze(),
    ({ redis }) => redis.unfreeze(),
  ),
  createStandaloneFault('Redis slow', ({ proxy }) => proxy.delay(300), clearProxyFaults),
  createStandaloneFault('network down', ({ proxy }) => proxy.disconnect(), clearProxyFaults),
  createStandaloneFault(
    'network down, the writer idle too',
    ({ proxy }) => proxy.disconnect(),
    clearProxyFaults,
    { isWriterIdle: true },
  ),
  createStandaloneFault('packets dropped', ({ proxy }) => proxy.blackHole(), clearProxyFaults),
  createStandaloneFault('Redis refuses writes', requireReplicas(1), requireReplicas(0)),
  createIdleFault('Cluster failover', async (testRun) => {
    const cluster = await testRun.registerServer(startCluster({ replicas: true }));
    const primary = await cluster.getOwner(await cluster.getSlot(LOG_KEY));
    const admin = cluster.createClient();
    return {
      address: cluster.seeds,
      countActive: () => admin.zcard(INSTANCES_KEY),
      start: () => primary.kill(),
      end: () =>
        waitUntil(
          'there is a new primary',
          async () => (await cluster.getOwner(await cluster.getSlot(LOG_KEY))) !== primary,
        ),
    };
  }),
  createIdleFault('Sentinel failover', async (testRun) => {
    const group = await testRun.registerServer(startSentinel());
    const primary = await group.getPrimary();
    const admin = primary.createClient();
    return {
      address: group.connection,
      countActive: () => admin.zcard(INSTANCES_KEY),
      start: () => primary.freeze(),
      end: () => waitUntil('there is a new primary', async () => (await group.getPrimary()) !== primary),
    };
  }),
];
