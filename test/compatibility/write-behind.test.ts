import { describe, expect, onTestFinished, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { waitUntil } from '../support/servers/index.ts';
import { appendRecord, captureRecords } from './change-log.ts';
import { createStore, CURRENT } from './current.ts';
import deploy from './fixtures/write-behind-deploy.json' with { type: 'json' };
import queues from './fixtures/write-behind.json' with { type: 'json' };
import type { Store } from './library.ts';
import {
  createTable,
  DEPLOY_STEPS,
  PARTITION,
  readQueue,
  restoreQueue,
  runStep,
  startInstance,
  writeEveryRecordKind,
} from './write-behind.ts';
import type { Counter, QueueState } from './write-behind.ts';

const redis = setUpRedis();

async function startCurrentInstance(store: Store, table: Counter[]) {
  const instance = await startInstance(CURRENT, store, table);
  onTestFinished(() => instance.larder.close());
  return instance;
}

/** Lua encodes the records, and the order of their properties depends on the Redis build. */
function parseRecords({ meta, due, ...hashes }: QueueState) {
  const records = Object.entries(hashes).map(([name, hash]) => [
    name,
    Object.entries(hash).map(([row, record]) => [row, JSON.parse(record)]),
  ]);
  return { meta, due, ...Object.fromEntries(records) };
}

describe.for([0, 3])('in Redis database %i', (database) => {
  test.for(Object.entries(queues))(
    'the open, sealed and parked writes of %s are read and delivered',
    async ([, state]) => {
      const [store, table] = [createStore(redis, database), createTable()];
      await restoreQueue(store, state);
      const { queue, loadRow } = await startCurrentInstance(store, table);
      await queue.increment('1', { views: 100 }, PARTITION);

      const expected = [{ views: 112, note: new Date(5) }, { note: 8n }];
      expect([await loadRow('1'), await loadRow('2')]).toMatchObject(expected);
      expect(await queue.failed()).toMatchObject([{ id: '1', increment: { views: 2 }, error: 'refused' }]);
      await queue.requeue(await queue.failed());
      await queue.flush();
      expect(table).toMatchObject(expected);
      expect(await queue.pending()).toBe(0);
    },
  );

  test.for(Object.entries(queues))('the same writes are stored as %s stored them', async ([, state]) => {
    const store = createStore(redis, database);
    await writeEveryRecordKind(await startCurrentInstance(store, createTable()));
    // A release ignores the fields of `meta` that were added after it.
    const expected = { ...parseRecords(state), meta: expect.objectContaining(state.meta) };
    expect(parseRecords(await readQueue(store))).toEqual(expected);
  });
});

test.for([
  ['0.1.0', 'old'],
  ['0.2.0', 'new'],
])(
  'an increment by %s that was delivered, then restored from a snapshot, counts once',
  async ([, instance]) => {
    const {
      step,
      queue: state,
      originRow,
      views,
    } = deploy.find(
      ({ step }, index) =>
        step.instance === instance &&
        step.action === 'increment' &&
        deploy[index - 1]?.step.action === 'flush',
    )!;
    expect(views.old).toBe(originRow.views + step.amount);
    const table = [{ ...originRow, views: views.old, sequence: Number(state.meta.sequence) }];
    const store = createStore(redis);
    await restoreQueue(store, state as QueueState, 'the server before the restart');

    const { queue } = await startCurrentInstance(store, table);
    await queue.increment('1', { views: 1 }, PARTITION);
    await waitUntil('the queue is empty', async () => (await queue.flush(), (await queue.pending()) === 0));
    expect(table[0]!.views).toBe(views.old + 1);
  },
);

// The steps of 0.1.0 are replayed from the fixture. The current code runs those of 0.2.0 and must leave the
// same queue, which is the one that 0.1.0 went on to read, merge into and deliver.
test('during a deploy from 0.1.0, both versions write, read and deliver one queue', async () => {
  expect(deploy.map(({ step }) => step)).toEqual(DEPLOY_STEPS);
  const [store, table] = [createStore(redis), createTable()];
  const instance = await startCurrentInstance(store, table);
  let expectedViews = 0;
  expect((await instance.loadRow('1')).views).toBe(0);
  for (const [index, step] of DEPLOY_STEPS.entries()) {
    const { records, queue, originRow, views } = deploy[index]!;
    const label = `step ${index}: ${step.instance} ${step.action}`;
    if (step.instance === 'new') {
      expect(await captureRecords(store, () => runStep(instance, store, step)), label).toEqual(records);
    } else {
      await restoreQueue(store, queue as QueueState);
      table[0] = { ...originRow };
      for (const record of records) await appendRecord(store, record);
    }
    if (step.action === 'set') expectedViews = step.amount;
    if (step.action === 'increment') expectedViews += step.amount;

    expect(parseRecords(await readQueue(store)), label).toEqual(parseRecords(queue as QueueState));
    expect(table[0], label).toEqual(originRow);
    expect([views.old, (await instance.loadRow('1')).views], label).toEqual([expectedViews, expectedViews]);
  }
  expect(table[0]!.views).toBe(expectedViews);
});
