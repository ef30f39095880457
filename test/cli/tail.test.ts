import { expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { waitUntil } from '../support/servers/index.ts';
import { createShopInstance, startCli, startDedicatedRedis, toRedisArgs } from './support.ts';

const redis = setUpRedis();

async function startTail(...args: string[]) {
  const tail = startCli(['tail', ...args]);
  await waitUntil('it follows', () => tail.output.stderr.includes('Following'));
  async function waitForLines(count: number) {
    await waitUntil(`it has printed ${count} lines`, () => tail.output.stdout.split('\n').length > count);
    return tail.output.stdout.trimEnd().split('\n');
  }
  return {
    ...tail,
    waitForLines,
    waitForEvents: async (count: number) => (await waitForLines(count)).map((line) => JSON.parse(line)),
  };
}

test('shows changes from now on, and carries on into a new epoch', async () => {
  const shared = redis.createOptions();
  const { larder } = createShopInstance(shared);
  await larder.invalidate('before');
  const tail = await startTail('--json', ...toRedisArgs(shared));
  await larder.invalidate('Product:7', { prefix: 'team:', partition: 'acme' });
  await tail.waitForLines(1);
  await redis.server.createClient().del(`${shared.namespace}:{log}:changes`);
  await larder.invalidate('after');
  expect(await tail.waitForEvents(3)).toMatchObject([
    {
      type: 'change',
      seq: 2,
      changes: [
        { type: 'Product', id: '7' },
        { prefix: 'team:', partition: 'acme' },
      ],
    },
    { type: 'epoch' },
    { type: 'change', seq: 1, changes: [{ type: 'after' }] },
  ]);
  expect(tail.output.stderr).toContain('add Exe to notify-keyspace-events');
});

test('--last goes back, and says what the log has lost', async () => {
  const shared = redis.createOptions();
  const { larder } = createShopInstance(shared);
  for (const tag of ['a', 'b', 'c', 'd']) await larder.invalidate(tag);
  await redis.server.createClient().xtrim(`${shared.namespace}:{log}:changes`, 'MAXLEN', 2);
  const tail = await startTail('--last', '3', '--json', ...toRedisArgs(shared));
  expect(await tail.waitForEvents(3)).toMatchObject([{ type: 'gap', missed: 1 }, { seq: 3 }, { seq: 4 }]);
});

test('a tag cannot drive the terminal, and JSON still gives its true text', async () => {
  const shared = redis.createOptions();
  const tag = 'a\u001B[2J\r\nb\u009B\u007F\u202Eé';
  await createShopInstance(shared).larder.invalidate(tag);
  const [line] = await (await startTail('--last', '1', ...toRedisArgs(shared))).waitForLines(1);
  expect(line).toContain(String.raw`#1 a\u001b[2J\u000d\u000ab\u009b\u007f\u202e` + 'é');
  const [raw] = await (await startTail('--last', '1', '--json', ...toRedisArgs(shared))).waitForLines(1);
  expect(raw).not.toMatch(/[\p{Cc}\p{Cf}]/u);
  expect(JSON.parse(raw!).changes).toEqual([{ type: tag }]);
});

test.each(['Exe', 'KA'])('shows our expiries and evictions with notifications set to %s', async (flags) => {
  const server = await startDedicatedRedis({
    config: [`notify-keyspace-events ${flags}`, 'maxmemory-policy volatile-lru'],
  });
  const admin = server.createClient({ db: 2 });
  await createShopInstance({ redis: `${server.url}/2` }).readProducts([1, 2]);
  const [first, second] = await admin.keys('larder:cache:*');
  const tail = await startTail('--json', '--redis', `${server.url}/2`);
  await admin.set('theirs', '', 'PX', 1);
  await admin.pexpire(first!, 1);
  await tail.waitForLines(1);
  await admin.config('SET', 'maxmemory', '1');
  expect(await tail.waitForEvents(2)).toMatchObject([
    { type: 'expired', key: first },
    { type: 'evicted', key: second },
  ]);
  expect(tail.output.stderr).not.toContain('notify-keyspace-events');
});

test('ends, and does not fall silent, when its subscription is cut', async () => {
  const tail = await startTail(...toRedisArgs(redis.createOptions()));
  await redis.server.createClient().call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  expect(await tail.exited).toBe(3);
});

test('needs neither CONFIG nor channels, and ends when Redis does', async () => {
  const server = await startDedicatedRedis({
    config: ['user app on >secret resetchannels ~larder:* +@all -@dangerous'],
  });
  const tail = await startTail('--redis', `redis://app:secret@${server.host}:${server.port}`);
  expect(tail.output.stderr).toContain('refused the subscription');
  await createShopInstance({ redis: server.url }).larder.invalidate('Product:7');
  expect((await tail.waitForLines(2))[1]).toMatch(/change +#1 Product:7$/);
  await server.kill();
  expect(await tail.exited).toBe(3);
  expect(tail.output.stderr).toContain('Lost Redis');
});
