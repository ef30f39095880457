import { startRedis } from '../../test/support/servers/index.ts';
import { getMedian, type StartUpResult } from '../report/results.ts';
import { withResources } from './resources.ts';
import { Worker } from './worker.ts';

const TYPE_COUNT = 1000;

/** Every timing is in a new process with an empty Redis, as after a deploy. */
export async function measureStartUp(rounds: number): Promise<StartUpResult> {
  const plainTimes: number[] = [];
  const larderTimes: number[] = [];
  while (plainTimes.length < rounds) {
    plainTimes.push(
      await withResources((register) => register(new Worker()).call('timeStartUp', { types: TYPE_COUNT })),
    );
    larderTimes.push(
      await withResources(async (register) => {
        const redis = register(await startRedis());
        return register(new Worker()).call('timeStartUp', { types: TYPE_COUNT, redis: redis.url });
      }),
    );
  }
  return { types: TYPE_COUNT, plainMs: getMedian(plainTimes), larderMs: getMedian(larderTimes) };
}
