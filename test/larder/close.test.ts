import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { one } from 'graphql-larder';
import { expect, test } from 'vitest';
import { createFixture } from '../cache/fixture.ts';
import { freezeClock } from '../graphql/deployment.ts';
import { createLatch, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

test('finishes a background refresh', async () => {
  const advance = freezeClock();
  const { createInstance, reads, renameUser, holdNextRead } = createFixture(redis.createOptions(), {
    ttl: 60,
    staleWhileRevalidate: 60,
  });
  const [a, b] = [createInstance(), createInstance()];
  await a.loadName(1);
  renameUser(1, 'new');
  advance(61);
  const rebuild = holdNextRead();
  await a.loadName(1);
  await rebuild.reached;
  const closing = a.close();
  await simulateIo();
  rebuild.open();
  await closing;
  expect([await b.loadName(1), reads.length]).toEqual(['new', 2]);
});

test('finishes an invalidation that nobody awaited, even before the first connection', async () => {
  const { createInstance, renameUser } = createFixture(redis.createOptions());
  const a = createInstance();
  await a.loadName(1);
  renameUser(1, 'new');
  const job = createInstance();
  await Promise.all([job.invalidate('User:1'), job.close()]);
  expect(await a.loadName(1)).toBe('new');
});

test('finishes a save that is under way', async () => {
  const slow = createLatch();
  let row = { id: 1, name: 'old' };
  const save = (name: string) => slow.wait().then(() => (row = { id: 1, name }));
  const options = {
    ...redis.createOptions(),
    loaders: { user: one({ type: 'User', ttl: 60, load: () => [row], save }) },
  };
  const [a, b] = [createTestLarder(options), createTestLarder(options)];
  await b.loaders().user.load(1);
  const saving = a.loaders().user.save('new');
  await slow.reached;
  const closing = a.close();
  await simulateIo();
  slow.open();
  await Promise.all([saving, closing]);
  expect(await b.loaders().user.load(1)).toEqual({ id: 1, name: 'new' });
});

test('afterwards, reads go to the origin and an invalidation is refused', async () => {
  const { createInstance, renameUser } = createFixture(redis.createOptions());
  const a = createInstance();
  await a.loadName(1);
  await Promise.all([a.close(), a.close()]);
  renameUser(1, 'new');
  expect(await a.loadName(1)).toBe('new');
  await expect(a.invalidate('User:1')).rejects.toThrow('this larder is closed');
});

test('leaves a client that was passed in open', async () => {
  const client = redis.server.createClient();
  const a = createFixture({ ...redis.createOptions(), redis: client }).createInstance();
  await a.loadName(1);
  await a.close();
  expect(await client.ping()).toBe('PONG');
});

test('lets the process exit by itself', async () => {
  const script = `
    import { createLarder, one } from ${JSON.stringify(new URL('../../src/index.ts', import.meta.url))};
    const row = { id: 1 };
    const user = one({ type: 'User', ttl: 60, load: () => [row], save: () => row });
    const larder = createLarder({ ...${JSON.stringify(redis.createOptions())}, verify: 1, loaders: { user } });
    larder.keepWarm('all', { loaders: { user: [1] } }, { every: 3600 });
    await larder.withLock('job', () => larder.loaders().user.save(row));
    await larder.loaders().user.load(1);
    await larder.close();
    console.log('closed');`;
  const args = ['--input-type=module', '--eval', script];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 25_000 });
  expect(stdout).toBe('closed\n');
});
