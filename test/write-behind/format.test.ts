import { expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { CounterTable, createInstance, rejectWith } from './counters.ts';

const redis = setUpRedis();

// What instances already deployed have left in Redis, and expect to find. A change needs a new format number.
const ROW = '["x","1"]';
const FORMAT_1 = {
  meta: { format: '1', sequence: '4000000000000003' },
  sealed: {
    [ROW]: {
      sequence: '4000000000000002',
      set: { note: 'date:1970-01-01T00:00:00.005Z' },
      add: { views: '2' },
    },
  },
  open: { [ROW]: { sequence: '4000000000000003', set: { views: 'json:7', note: 'bigint:8' }, add: {} } },
  failures: { [ROW]: { attempts: 1, error: 'refused' } },
};

function createQueueFixture() {
  const shared = redis.createOptions();
  const key = (name: string) => `${shared.namespace}:behind:{Counter}:${name}`;
  return { shared, key, client: redis.server.createClient(), table: new CounterTable([1], ['x']) };
}

test('writes format 1', async () => {
  const { shared, key, client, table } = createQueueFixture();
  await client.hset(key('meta'), 'sequence', '4000000000000000');
  const a = await createInstance(table, shared, { attempts: 1 });
  table.beforeWrite = rejectWith('refused');
  await a.set(1, { note: new Date(5) }, 'x');
  await a.increment(1, { views: 2 }, 'x');
  await expect(a.flush()).rejects.toThrow('refused');
  await a.set(1, { views: 7, note: 8n }, 'x');

  expect(await client.hgetall(key('meta'))).toMatchObject(FORMAT_1.meta);
  for (const name of ['sealed', 'open', 'failures'] as const) {
    expect({ [ROW]: JSON.parse((await client.hget(key(name), ROW))!) }).toEqual(FORMAT_1[name]);
    expect(await client.pttl(key(name))).toBe(-1);
  }
  expect(await client.zrangebyscore(key('due'), '+inf', '+inf')).toEqual([ROW]);
});

test('reads format 1', async () => {
  const { shared, key, client, table } = createQueueFixture();
  await client.hset(key('meta'), FORMAT_1.meta);
  for (const name of ['sealed', 'open', 'failures'] as const) {
    await client.hset(key(name), ROW, JSON.stringify(FORMAT_1[name][ROW]));
  }
  await client.zadd(key('due'), '+inf', ROW);

  const a = await createInstance(table, shared);
  expect(await a.load(1, 'x')).toMatchObject({ views: 7, note: 8n });
  await a.requeue(await a.failed());
  await a.flush();
  expect(table.batches.flat()).toEqual([
    { id: '1', partition: 'x', sequence: 4e15 + 2, set: { note: new Date(5) }, increment: { views: 2 } },
    { id: '1', partition: 'x', sequence: 4e15 + 3, set: { views: 7, note: 8n }, increment: {} },
  ]);
  expect(await client.keys(key('*'))).toEqual([key('meta')]);
});

test('leaves a queue in a later format untouched', async () => {
  const { shared, key, client, table } = createQueueFixture();
  const a = await createInstance(table, shared);
  await a.increment(1, { views: 1 }, 'x');
  await client.hset(key('meta'), 'format', '2');
  const before = await client.hgetall(key('open'));
  for (const call of [
    () => a.increment(1, { views: 1 }, 'x'),
    a.flush,
    () => a.load(1, 'x'),
    () => createInstance(table, shared),
  ]) {
    await expect(call()).rejects.toThrow('a format from a later graphql-larder');
  }
  expect(await client.hgetall(key('open'))).toEqual(before);
  expect(table.batches).toEqual([]);
});
