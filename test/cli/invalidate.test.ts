import { expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import {
  createIdRange,
  createShopInstance,
  createTempFiles,
  runCommand,
  runJsonCommand,
  startDedicatedRedis,
  toRedisArgs,
} from './support.ts';

const redis = setUpRedis();

test.each([
  [
    ['Product:1', 'Product:20'],
    [1, 20],
  ],
  [['Product'], [1, 12, 20]],
  [
    ['--prefix', 'Product:1'],
    [1, 12],
  ],
  [['Product:1,Product:20'], [1, 20]],
  [['Product:1, Product:2*'], [1, 20]],
  [['Product*'], [1, 12, 20]],
  [['--all'], [1, 12, 20]],
  [['home'], []],
])('%j reaches every instance, in one append and the same epoch', async (args, reloaded) => {
  const shared = redis.createOptions();
  const [a, b] = [createShopInstance(shared), createShopInstance({ ...shared, version: 'next' })];
  for (const app of [a, b]) await app.readProducts([1, 12, 20]);
  const { epoch } = a.larder.stats().log;
  expect(await runJsonCommand('invalidate', ...args, ...toRedisArgs(shared))).toMatchObject({
    code: 0,
    epoch,
    seq: 1,
  });
  for (const app of [a, b]) expect(await app.readProducts([1, 12, 20])).toEqual(reloaded);
});

test.each([
  ['Product:7', undefined],
  ['Product:007', undefined],
  ['Prod*', undefined],
  ['*', undefined],
  ['Product:8', ''],
  ['Product:7,8', ''],
  ['Prodcut:7', ' Did you mean "Product:7"?'],
  ['product:7', ' Did you mean "Product:7"?'],
  ['products', ' Did you mean "Product"?'],
  ['all', ' To purge everything, use --all.'],
  ['home', ''],
])('%s is reported unless an entry has it', async (tag, advice) => {
  const shared = redis.createOptions();
  await createShopInstance(shared).readProducts([7]);
  const { code, stdout } = await runCommand('invalidate', tag, ...toRedisArgs(shared));
  expect(code).toBe(0);
  expect(stdout.trim().split('\n').slice(1)).toEqual(
    advice === undefined ? [] : [`warning: No entry in Redis has the tag "${tag}".${advice}`],
  );
});

test('in a cache too large to read, only a tag of an unknown type is reported', async () => {
  const shared = redis.createOptions();
  await createShopInstance(shared).readProducts(createIdRange(3000));
  const { warnings } = await runJsonCommand(
    'invalidate',
    'Product:9999',
    'Prodcut:7',
    ...toRedisArgs(shared),
  );
  expect(warnings).toEqual([
    expect.stringMatching(
      /^None of the [\d,]+ entries sampled has the tag "Prodcut:7". Did you mean "Product:7"/,
    ),
  ]);
});

test('a namespace that only a misconfigured job has used is reported', async () => {
  const shared = redis.createOptions();
  await createShopInstance(shared).larder.invalidate('Product:7');
  const { warnings } = await runJsonCommand('invalidate', 'Product:7', ...toRedisArgs(shared));
  expect(warnings).toEqual([expect.stringMatching(/holds no entries\. Check that --namespace/)]);
});

test('a user who may append and not scan still invalidates', async () => {
  const server = await startDedicatedRedis({ config: ['user job on >secret ~* +@all -scan'] });
  const { readProducts } = createShopInstance({ redis: server.url });
  await readProducts([1]);
  const url = `redis://job:secret@${server.host}:${server.port}`;
  expect(await runJsonCommand('invalidate', 'Product:1', '--redis', url)).toMatchObject({
    code: 0,
    warnings: [expect.stringContaining('could not be checked')],
  });
  expect(await readProducts([1])).toEqual([1]);
});

test('--partition spares the others', async () => {
  const shared = redis.createOptions();
  const { readProducts } = createShopInstance(shared);
  await Promise.all([readProducts([1], 'acme'), readProducts([1], 'globex')]);
  const { stdout } = await runCommand('invalidate', '--all', '--partition', 'acme', ...toRedisArgs(shared));
  expect(stdout).toBe('Invalidated everything in partition acme (change 1).\n');
  expect([await readProducts([1], 'acme'), await readProducts([1], 'globex')]).toEqual([[1], []]);
});

test("--config reads a tag as the app's own invalidate would", async () => {
  const shared = redis.createOptions();
  const { readProducts } = createShopInstance({ ...shared, entityOf: { Bargain: 'Product' } });
  await readProducts([1, 2]);
  const path = createTempFiles({
    'app.mjs': "export default { larder: { entityOf: { Bargain: 'Product' } } };",
  });
  await runCommand('invalidate', 'Bargain:2', '--config', path('app.mjs'), ...toRedisArgs(shared));
  expect(await readProducts([1, 2])).toEqual([2]);
});

test('a misspelt namespace fails, and starts no log', async () => {
  const shared = redis.createOptions();
  const result = await runCommand('invalidate', 'Product', ...toRedisArgs(shared));
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('--namespace') });
  expect(await redis.server.createClient().keys(`${shared.namespace}*`)).toEqual([]);
});

test('a refused append fails', async () => {
  const server = await startDedicatedRedis({ config: ['user viewer on >secret ~* +@read +@connection'] });
  await createShopInstance({ redis: server.url }).readProducts([1]);
  const result = await runCommand(
    'invalidate',
    '--all',
    '--redis',
    `redis://viewer:secret@${server.host}:${server.port}`,
  );
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('Redis refused: NOPERM') });
});
