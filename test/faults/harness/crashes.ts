import { setTimeout as sleep } from 'node:timers/promises';
import { sendMutation } from '../../freshness/harness/checker.ts';
import { startRedis, waitUntil } from '../../support/servers/index.ts';
import { LONG_TIMEOUT, startWarmRedis } from './data-loss.ts';
import type { Fault, FaultTestRun } from './fault-test-run.ts';

const ALLOWED_STALENESS_MS = 10_000;
const SLOW_READ_MS = 4000;

function readOnAllInstances(testRun: FaultTestRun, id: number) {
  return Promise.all(testRun.instances.map((instance) => testRun.read(instance, 'rendered', id)));
}

function createLockHolderFault(name: string, isKilled: boolean): Fault {
  return {
    name,
    async run(testRun) {
      const redis = await testRun.registerServer(startRedis());
      await testRun.addFourInstances(redis.url, LONG_TIMEOUT);
      const holder = await testRun.startKillableInstance(redis.url, LONG_TIMEOUT);
      await testRun.waitUntilCaching();
      const before = testRun.origin.reads;
      const held = testRun.origin.holdNextCall();
      holder.sendQuery('{ rendered(key: 1) { id } }', {}, 'holder').catch(() => {});
      const release = await held;

      const waiting = readOnAllInstances(testRun, 1);
      await (isKilled ? holder.kill() : sleep(SLOW_READ_MS).then(release));
      await waiting;
      const reads = testRun.origin.reads - before;
      testRun.checkInvariant(reads === (isKilled ? 2 : 1), `${reads} origin reads`);
    },
  };
}

export const CRASH_FAULTS: Fault[] = [
  {
    name: 'A writer killed after its commit; 10 s later',
    async run(testRun) {
      const writer = await testRun.startKillableInstance((await startWarmRedis(testRun)).url, LONG_TIMEOUT);
      const committed = testRun.origin.holdNextCall();
      sendMutation(writer, 0, 1).catch(() => {});
      await committed;
      await writer.kill();

      const written = testRun.origin.getCurrent(0);
      const isWriteVisible = async () => {
        await sleep(200);
        return (await readOnAllInstances(testRun, 0)).every(([item]) => item?.version === written.version);
      };
      // A timeout is ignored here, because `readAll` reports any stale read.
      await waitUntil('the write is seen', isWriteVisible, ALLOWED_STALENESS_MS).catch(() => {});
      testRun.acknowledge(written);
      await testRun.readAll();
    },
  },
  createLockHolderFault('The first to miss a key is killed', true),
  createLockHolderFault('The first to miss a key takes 4 s', false),
];
