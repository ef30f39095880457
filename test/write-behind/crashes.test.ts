import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Write } from 'graphql-larder/write-behind';
import { expect, onTestFinished, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { RESOLVE_SOURCES } from '../support/node-options.ts';
import { waitUntil } from '../support/servers/index.ts';

const WRITES = 10_000;
const ROWS = 200;
const WRITES_PER_PROCESS = 1700;
const IN_FLIGHT = 20;
const CRASH_POINTS = ['amid writes', 'before the origin commits', 'after the origin commits'] as const;

const redis = setUpRedis();

// Each write increments its own column, so that a lost write and a duplicate cannot cancel out.
test(
  'kill -9 loses none of 10,000 acknowledged writes, and counts none twice',
  { timeout: 120_000 },
  async () => {
    const { redis: url, namespace } = redis.createOptions();
    const sequences = new Map<string, number>();
    const counts = new Map<string, number>();
    const acknowledged: string[] = [];
    const countColumns = { sent: 0, lives: 0, kills: 0, repeats: 0 };

    function commitBatch(batch: Write[]) {
      for (const { id, sequence, increment } of batch) {
        if (sequence <= (sequences.get(id) ?? 0)) {
          countColumns.repeats++;
          continue;
        }
        sequences.set(id, sequence);
        for (const [column, amount] of Object.entries(increment)) {
          counts.set(column, (counts.get(column) ?? 0) + amount!);
        }
      }
    }

    /** Without a crash point, the instance only flushes batches. */
    function runInstance(crashPoint?: (typeof CRASH_POINTS)[number]) {
      const child = fork(new URL('killable-instance.ts', import.meta.url), [url, namespace], {
        execArgv: [RESOLVE_SOURCES],
      });
      onTestFinished(() => void child.kill('SIGKILL'));
      const send = (message: object) => child.send(message, () => {});
      const write = () => send({ id: (++countColumns.sent % ROWS) + 1, column: `write${countColumns.sent}` });
      let remainingWrites = WRITES_PER_PROCESS;
      const crashIfAt = (when: typeof crashPoint) =>
        remainingWrites <= 0 && crashPoint === when && child.kill('SIGKILL') && ++countColumns.kills;

      child.on('message', (message: { acknowledged?: string; batch?: Write[]; call?: number }) => {
        if (message.acknowledged) acknowledged.push(message.acknowledged);
        if (child.killed) return;
        if (message.batch) {
          if (crashIfAt('before the origin commits')) return;
          commitBatch(message.batch);
          if (!crashIfAt('after the origin commits')) send({ written: message.call });
        } else if (message.acknowledged) {
          remainingWrites--;
          if (!crashIfAt('amid writes')) write();
        } else if (crashPoint) {
          for (let i = 0; i < IN_FLIGHT; i++) write();
        }
      });
      return once(child, 'exit');
    }

    await Promise.all(
      [1, 2].map(async () => {
        while (acknowledged.length < WRITES || countColumns.lives < 2 * CRASH_POINTS.length) {
          expect(await runInstance(CRASH_POINTS[countColumns.lives++ % CRASH_POINTS.length])).toEqual([
            null,
            'SIGKILL',
          ]);
        }
      }),
    );
    void runInstance();
    const client = redis.server.createClient();
    await waitUntil(
      'the queue is empty',
      async () => !(await client.exists(`${namespace}:behind:{Counter}:due`)),
    );

    expect(acknowledged.filter((column) => !counts.has(column))).toEqual([]);
    expect([...counts].filter(([, count]) => count !== 1)).toEqual([]);
    expect(countColumns.kills).toBeGreaterThanOrEqual(2 * CRASH_POINTS.length);
    expect(countColumns.repeats).toBeGreaterThan(0);
  },
);
