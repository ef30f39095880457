import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { describe, expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';

const redis = setUpRedis();

const WORKER_URL = new URL('worker.ts', import.meta.url);
const CACHED = { computeCount: 1, entries: 1, errorCodes: [], warnings: [] };

describe.for(['cluster worker', 'worker thread'])('a %s', (kind) => {
  async function runWorker(options: object) {
    const workerOptions = { execArgv: [], env: { ...process.env, LARDER_OPTIONS: JSON.stringify(options) } };
    const worker =
      kind === 'worker thread' ? new Worker(WORKER_URL, workerOptions) : fork(WORKER_URL, workerOptions);
    const [[report]] = await Promise.all([once(worker, 'message'), once(worker, 'exit')]);
    return report;
  }

  test('without `redis` stores nothing, and says why', async () => {
    expect(await runWorker({})).toEqual({
      computeCount: 2,
      entries: 0,
      errorCodes: ['LARDER_CONFIG', 'LARDER_CONFIG'],
      warnings: [expect.stringContaining(`nothing is cached: \`redis\` is not set, and this is a ${kind}`)],
    });
  });

  test('with `singleInstance` caches', async () => {
    expect(await runWorker({ singleInstance: true })).toEqual(CACHED);
  });

  test('with `redis` caches', async () => {
    expect(await runWorker(redis.createOptions())).toEqual(CACHED);
  });
});
