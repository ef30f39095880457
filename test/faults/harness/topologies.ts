import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster, startRedis, startSentinel, waitUntil } from '../../support/servers/index.ts';
import type { RedisCluster, RedisServer } from '../../support/servers/index.ts';
import { LOG_KEY, LONG_TIMEOUT } from './data-loss.ts';
import type { Fault, FaultTestRun } from './fault-test-run.ts';

/** The rule in docs/production.md, without its `+info`. */
export const ACL_RULE =
  '~larder:* -@all +eval +evalsha +mget +set +del +time +xadd +xrevrange +zadd +zrem +zremrangebyscore';

const LAST_SLOT = 16_383;

/** Longer than any instance takes to cache again. */
const RECOVERY_MS = 6000;

/** Prevents `replica` from receiving any further write. */
async function stopReplication(replica: RedisServer): Promise<void> {
  const admin = replica.createClient();
  await admin.config('SET', 'masterauth', 'wrong');
  await admin.call('CLIENT', 'KILL', 'TYPE', 'master');
}

async function startWarmCluster(
  testRun: FaultTestRun,
  replicas: boolean,
): Promise<[RedisCluster, RedisServer]> {
  const cluster = await testRun.registerServer(startCluster({ replicas }));
  await testRun.addFourInstances(cluster.seeds);
  await testRun.warmCaches();
  return [cluster, await cluster.getOwner(await cluster.getSlot(LOG_KEY))];
}

/** Instances find the new primary at different times, and the first must not miss the writes of the last. */
async function freezePrimary(
  testRun: FaultTestRun,
  old: RedisServer,
  getPrimary: () => Promise<RedisServer>,
): Promise<void> {
  old.freeze();
  await testRun.runTraffic(async () => {
    await waitUntil('there is a new primary', async () => (await getPrimary()) !== old);
    await sleep(RECOVERY_MS);
  });
}

export const TOPOLOGY_FAULTS: Fault[] = [
  {
    name: 'Cluster: resharding',
    async run(testRun) {
      const [cluster] = await startWarmCluster(testRun, false);
      const keys = await Promise.all(cluster.nodes.map((node) => node.createClient().randomkey()));
      for (const key of [...keys.filter((each) => each !== null), LOG_KEY]) {
        const slot = await cluster.getSlot(key);
        await testRun.runTraffic(() => cluster.moveSlot(slot, { duringMigration: () => testRun.writeAll() }));
      }
      await testRun.warmCaches();
    },
  },
  {
    name: 'Cluster: failover that loses writes',
    async run(testRun) {
      const [cluster, primary] = await startWarmCluster(testRun, true);
      await stopReplication(cluster.nodes[cluster.nodes.indexOf(primary) + 3]!);
      await testRun.writeAll();
      await cluster.failover(primary, { kill: true });
      await testRun.warmCaches();
      await testRun.runTraffic();
    },
  },
  {
    name: 'Cluster: a shard of entries frozen for good',
    async run(testRun) {
      const [cluster, primary] = await startWarmCluster(testRun, true);
      const slot = (await cluster.getOwner(0)) === primary ? LAST_SLOT : 0;
      await freezePrimary(testRun, await cluster.getOwner(slot), () => cluster.getOwner(slot));
    },
  },
  {
    name: "Cluster: the log's primary frozen for good",
    async run(testRun) {
      const [cluster, primary] = await startWarmCluster(testRun, true);
      const slot = await cluster.getSlot(LOG_KEY);
      await freezePrimary(testRun, primary, () => cluster.getOwner(slot));
    },
  },
  {
    name: 'Sentinel: the primary frozen for good',
    async run(testRun) {
      const group = await testRun.registerServer(startSentinel());
      await testRun.addFourInstances(group.connection);
      await testRun.warmCaches();
      await freezePrimary(testRun, await group.getPrimary(), () => group.getPrimary());
    },
  },
  {
    name: 'Sentinel: failover that loses writes',
    async run(testRun) {
      const group = await testRun.registerServer(startSentinel());
      await testRun.addFourInstances(group.connection);
      await testRun.warmCaches();
      await stopReplication(await group.getReplica());
      await testRun.writeAll();
      await group.failover({ kill: true });
      await testRun.warmCaches();
      await testRun.runTraffic();
    },
  },
  {
    name: 'TLS, a password and a keyPrefix',
    async run(testRun) {
      const password = 'p@ss/word';
      const { host, port, certificate } = await testRun.registerServer(startRedis({ tls: true, password }));
      await testRun.addFourInstances(
        { host, port, password, tls: { ca: certificate!.pem }, keyPrefix: 'app:' },
        LONG_TIMEOUT,
      );
      await testRun.warmCaches();
      await testRun.runTraffic();
    },
  },
  {
    name: 'A confined ACL user; restart from an older snapshot',
    isLarderOnly: true,
    async run(testRun) {
      const redis = await testRun.registerServer(startRedis({ config: [`user app on >secret ${ACL_RULE}`] }));
      await testRun.addFourInstances(redis.url.replace('//', '//app:secret@'), LONG_TIMEOUT);
      await testRun.warmCaches();
      await redis.createClient().save();
      await testRun.writeAll();
      await redis.restart();
      await testRun.warmCaches();
      await testRun.runTraffic();
    },
  },
  {
    name: 'Two versions of the app side by side',
    isLarderOnly: true,
    async run(testRun) {
      const redis = await testRun.registerServer(startRedis());
      for (const version of ['old', 'old', 'new', 'new'])
        await testRun.addInstance(redis.url, { version, ...LONG_TIMEOUT });
      for (const instance of testRun.instances) await testRun.read(instance, 'row', 0);
      testRun.checkInvariant(testRun.origin.reads === 2, 'versions share entries');
      for (const writer of testRun.instances.slice(1, 3)) {
        await testRun.readAll();
        await testRun.writeAll(writer);
      }
      await testRun.readAll();
    },
  },
];
