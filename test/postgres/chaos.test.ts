import { expect, test } from 'vitest';
import { LogFollower } from '../../src/postgres/log/follower.ts';
import { DatabaseFaultRun } from './harness/fault-run.ts';
import { DATABASE_FAULTS } from './harness/faults.ts';

// The short version of `npm run chaos -- postgres`.
for (const fault of DATABASE_FAULTS) {
  test(fault.name, { timeout: 120_000 }, async () => {
    const { stale, failed, violations } = await DatabaseFaultRun.run(fault, 150);
    expect({ stale, failed, violations }).toEqual({ stale: [], failed: [], violations: [] });
  });
}

test('the checker catches a build that reads Redis before the database', { timeout: 120_000 }, async () => {
  const { read } = LogFollower.prototype;
  const { stale, failed } = await DatabaseFaultRun.run(
    {
      name: 'Redis first',
      async run(faultRun) {
        await faultRun.startInstances();
        LogFollower.prototype.read = async function (tail) {
          await tail();
          await read.call(this, async () => {});
        };
        try {
          await faultRun.run({
            readers: 2,
            writers: 2,
            readsPerRace: 0,
            pauseMs: 5,
            done: () => faultRun.stale.length > 0 || faultRun.reads > 20_000,
          });
        } finally {
          LogFollower.prototype.read = read;
        }
      },
    },
    0,
  );
  expect(failed).toEqual([]);
  expect(stale).not.toEqual([]);
});
