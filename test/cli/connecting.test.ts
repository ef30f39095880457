import { expect, onTestFinished, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { startCluster, waitUntil } from '../support/servers/index.ts';
import {
  createIdRange,
  createShopInstance,
  runCommand,
  runJsonCommand,
  startCli,
  startDedicatedRedis,
  toRedisArgs,
} from './support.ts';

const redis = setUpRedis();

const PASSWORD = 'hunter2/p@ss';
const ENCODED = encodeURIComponent(PASSWORD);

test('takes REDIS_URL, host:port, a database, and options before the command', async () => {
  const { url, host, port } = redis.server;
  await createShopInstance({ redis: `${url}/3` }).readProducts([1, 2]);
  const { output, exited } = startCli(['--json', 'stats'], { env: { REDIS_URL: ` ${url}/3\n` } });
  expect(await exited).toBe(0);
  expect(JSON.parse(output.stdout).entries).toBe(2);
  expect(await runJsonCommand('--redis', `${host}:${port}`, 'stats')).toMatchObject({
    code: 0,
    entries: 0,
    log: null,
  });
});

test("finds an app's keys where SELECT is refused, and does not fall back to database 0", async () => {
  const { redis: url, namespace } = redis.createOptions();
  const [inZero, inMissing] = [
    createShopInstance({ redis: url, namespace }),
    createShopInstance({ redis: `${url}/99`, namespace }),
  ];
  await inZero.readProducts([1, 2, 3]);
  await inMissing.readProducts([1, 2]);
  expect(
    await runJsonCommand('purge', '--all', ...toRedisArgs({ redis: `${url}/99`, namespace })),
  ).toMatchObject({
    removed: 2,
  });
  expect(await runJsonCommand('stats', ...toRedisArgs({ redis: url, namespace }))).toMatchObject({
    entries: 3,
  });
});

test('follows a client with a keyPrefix, pattern characters and all', async () => {
  const { namespace, redis: url } = redis.createOptions();
  const app = createShopInstance({ redis: redis.server.createClient({ keyPrefix: 'a[1]*:' }), namespace });
  await app.readProducts([1, 2]);
  await createShopInstance({
    redis: redis.server.createClient({ keyPrefix: 'a1:' }),
    namespace,
  }).readProducts([1, 2, 3]);
  const args = [...toRedisArgs({ redis: url, namespace }), '--key-prefix', 'a[1]*:'];

  expect((await runCommand('invalidate', 'Product:1', ...args)).code).toBe(0);
  expect(await app.readProducts([1, 2])).toEqual([1]);
  expect(await runJsonCommand('purge', '--all', ...args)).toMatchObject({ removed: 2 });
  expect(
    await runJsonCommand('stats', ...toRedisArgs({ redis: `${url}?keyPrefix=a1:`, namespace })),
  ).toMatchObject({
    entries: 3,
  });
});

test('stats, tail and a dry run write nothing, and doctor leaves nothing, with a log or without', async () => {
  const server = await startDedicatedRedis();
  const admin = server.createClient();
  const writes = async () => /rdb_changes_since_last_save:(\d+)/.exec(await admin.info())![1];
  async function runReadOnlyCommands() {
    const contents = async () => [
      (await admin.keys('*')).toSorted(),
      await admin.xrange('larder:{log}:changes', '-', '+'),
    ];
    const found = await contents();
    expect((await runCommand('doctor', '--redis', server.url)).code).toBe(0);
    expect(await contents()).toEqual(found);

    const before = await writes();
    for (const args of [['stats'], ['purge', '--all', '--dry-run']]) {
      expect((await runCommand(...args, '--redis', server.url)).code).toBe(0);
    }
    const tail = startCli(['tail', '--redis', server.url]);
    await waitUntil('it follows', () => tail.output.stderr.includes('Following'));
    expect(await tail.stop()).toBe(0);
    expect(await writes()).toBe(before);
  }
  await runReadOnlyCommands();

  // After a restart, the next instance to read the log starts an epoch.
  const app = createShopInstance({ redis: server.url });
  await app.readProducts([1]);
  await app.larder.close();
  await admin.save();
  await server.restart();
  await runReadOnlyCommands();
});

test('says where Redis is dead or frozen, and not with what password', async () => {
  const server = await startDedicatedRedis({ password: PASSWORD });
  const messagePrefix = `larder: Cannot connect to Redis at ${server.host}:${server.port}: `;
  server.freeze();
  const frozen = await runCommand('doctor', '--redis', server.url);
  expect(frozen).toMatchObject({ code: 3, stderr: `${messagePrefix}Command timed out\n` });
  await server.kill();
  const dead = await runCommand('invalidate', 'Product', '--redis', server.url);
  expect(dead).toMatchObject({
    code: 3,
    stderr: expect.stringContaining(`${messagePrefix}connect ECONNREFUSED`),
  });
});

test('no password is printed: right, wrong, misplaced, malformed or in the slow log', async () => {
  const server = await startDedicatedRedis({ password: PASSWORD, args: ['--slowlog-log-slower-than', '0'] });
  const address = `${server.host}:${server.port}`;
  await server.createClient().set('key', PASSWORD);
  const attempts: [args: string[], code: number, says: string][] = [
    [['doctor', '--redis', server.url], 0, 'slow commands'],
    [['stats', '--redis', `redis://${address}?password=${ENCODED}`], 0, address],
    [['stats', '--redis', `redis://:hunter2@${address}`], 3, 'WRONGPASS'],
    [['stats', '--redis', `redis://${address}`], 3, 'password'],
    [['stats', '--redis', `redis://:${PASSWORD}@${address}`], 2, 'percent-encoded'],
    [['stats', '--redis', `redis://${address}/hunter2@${address}`], 2, 'percent-encoded'],
    [['stats', '--redis', `redis://:hunter2%zz@${address}`], 2, 'percent-encoded'],
    [['stats', '--redis', `:hunter2@${address}`], 2, 'redis://'],
    [['stats', `--redis:${server.url}`], 2, 'Unknown option'],
    [['stats', '--sample', server.url], 2, 'must be an integer'],
    [['stats', '-a', PASSWORD], 2, 'Unknown option'],
    [['invalidate', server.url, '--redis', server.url], 2, 'Pass it with --redis'],
    [['check', `http://user:${ENCODED}@${address}`], 2, 'Cannot read'],
    [[server.url], 2, 'Expected a command'],
  ];
  for (const [args, code, says] of attempts) {
    for (const format of [[], ['--json']]) {
      const result = await runCommand(...args, ...format);
      expect(result, args.join(' ')).toMatchObject({ code, all: expect.stringContaining(says) });
      expect(result.all).not.toContain('hunter2');
    }
  }
});

test('nor by a Redis that repeats the commands it does not know', async () => {
  const { host, port } = await startDedicatedRedis({
    config: ['rename-command AUTH ""', 'rename-command HELLO ""'],
  });
  const { code, all } = await runCommand('stats', '--redis', `redis://:${ENCODED}@${host}:${port}`);
  expect(code).toBe(3);
  expect(all).not.toContain('hunter2');
});

test('finds a Cluster from one node, and works on every shard', async () => {
  const cluster = await startCluster({ password: PASSWORD, args: ['--notify-keyspace-events', 'Exe'] });
  onTestFinished(() => cluster.stop());
  const client = cluster.createClient();
  const app = createShopInstance({ redis: client });
  await app.readProducts(createIdRange(300));
  const logOwner = await cluster.getOwner(await cluster.getSlot('{log}'));
  const [seed, other] = cluster.nodes.filter((node) => node !== logOwner);
  const args = ['--redis', seed!.url];

  const stats = await runJsonCommand('stats', ...args);
  expect([stats.entries, stats.servers.length]).toEqual([300, 3]);

  const tail = startCli(['tail', ...args]);
  await waitUntil('it follows', () => tail.output.stderr.includes('Following'));
  expect((await runCommand('invalidate', 'Product:7', ...args)).code).toBe(0);
  expect(await app.readProducts([6, 7])).toEqual([7]);
  const [key] = await other!.createClient().keys('larder:cache:*');
  await client.pexpire(key!, 1);
  await waitUntil('both show', async () => {
    await client.exists(key!);
    return tail.output.stdout.includes('Product:7') && tail.output.stdout.includes(key!);
  });
  await tail.stop();

  const balance = async () =>
    (await runJsonCommand('doctor', ...args)).findings.find(({ check }: any) => check === 'shard balance');
  expect(await balance()).toMatchObject({ level: 'ok' });
  expect(await runJsonCommand('purge', '--all', ...args)).toMatchObject({ code: 0, removed: 299 });
  await client.mset(createIdRange(300).flatMap((i) => [`{crowded}${i}`, i]));
  expect(await balance()).toMatchObject({ level: 'warning' });

  await other!.kill();
  const { code, findings } = await runJsonCommand('doctor', ...args);
  expect(code).toBe(1);
  expect(findings).toContainEqual(
    expect.objectContaining({
      check: 'reachability',
      level: 'problem',
      server: `${other!.host}:${other!.port}`,
    }),
  );
}, 60_000);
