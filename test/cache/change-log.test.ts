import type { LarderOptions } from 'graphql-larder';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { LOG_PAGE_RECORDS } from '../../src/store/store.ts';
import { createLatch, setUpRedis, createTestLarder } from '../support/harness.ts';
import { waitUntil } from '../support/servers/index.ts';

const redis = setUpRedis();
afterEach(() => vi.restoreAllMocks());

async function createTwoInstances(options: LarderOptions = {}) {
  const shared = redis.createOptions();
  const [reader, writer] = [createTestLarder({ ...shared, ...options }), createTestLarder(shared)];
  const { cache } = getCore(reader);
  const { log, store } = cache;
  await log.sync();
  const tail = store.readTail.bind(store);
  const reads = vi.spyOn(store, 'readTail');
  return {
    reader,
    writer,
    cache,
    log,
    reads,
    key: `${shared.namespace}:{log}:changes`,
    latch: () => log.passBarrier(log.getStartPosition()),
    entry: (tag: string) => ({ tags: [tag], position: log.head }),
    /** Holds the reply to the next read of the log. */
    holdReply() {
      const reply = createLatch();
      reads.mockImplementationOnce((known) => tail(known).finally(reply.wait));
      return reply;
    },
  };
}

describe('the barrier', () => {
  test('is one read for requests that arrive together', async () => {
    const { latch, reads } = await createTwoInstances();
    expect(await Promise.all(Array.from({ length: 100 }, async () => latch()))).not.toContain(false);
    expect(reads).toHaveBeenCalledTimes(1);
  });

  test('is never a read that left before the request arrived', async () => {
    const { writer, log, latch, entry, holdReply, reads } = await createTwoInstances();
    const cached = entry('Item:1');
    const reply = holdReply();
    const early = latch();
    await reply.reached;
    await writer.invalidate('Item:1');
    const late = latch();
    reply.open();

    await Promise.all([early, late]);
    expect(log.findInvalidatedTag(cached, undefined)).toBe('Item:1');
    expect(reads).toHaveBeenCalledTimes(2);
  });

  test('is free if a read has left and returned since', async () => {
    const { log } = await createTwoInstances();
    const startPosition = log.getStartPosition();
    await log.sync();
    expect(log.passBarrier(startPosition)).toBe(true);
  });

  test('is never a read made while others could still have unlogged changes', async () => {
    const { writer, cache, log, entry } = await createTwoInstances();
    const cached = entry('Item:1');
    const startPosition = log.getStartPosition();
    const trusted = vi.spyOn(cache.store, 'trusted', 'get').mockReturnValue(false);
    await log.sync();
    await writer.invalidate('Item:1');
    trusted.mockRestore();

    await log.passBarrier(startPosition);
    expect(log.findInvalidatedTag(cached, undefined)).toBe('Item:1');
  });

  test('is never a read made while its own instance had an unlogged change', async () => {
    const { cache, log, entry } = await createTwoInstances();
    const cached = entry('Item:1');
    const retry = createLatch();
    const append = cache.store.append.bind(cache.store);
    vi.spyOn(cache.store, 'append')
      .mockRejectedValueOnce(new Error('lost'))
      .mockImplementationOnce((...args) => retry.wait().then(() => append(...args)));
    await cache.writer.publish([{ type: 'Item', id: '1' }]);
    const startPosition = log.getStartPosition();
    await log.sync();
    expect(cache.isUsable).toBe(false);
    retry.open();
    await waitUntil('the change has landed', () => cache.isUsable);

    await log.passBarrier(startPosition);
    expect(log.findInvalidatedTag(cached, undefined)).toBe('Item:1');
  });

  test('fails when the log cannot be read, and is tried again', async () => {
    const { latch, reads } = await createTwoInstances();
    reads.mockRejectedValueOnce(new Error('down'));
    expect([await latch(), await latch()]).toEqual([false, true]);
  });

  test('is reused within maxStaleness, but not past a write of its own instance', async () => {
    const { reader, log, latch, entry, holdReply } = await createTwoInstances({ maxStaleness: 60_000 });
    const cached = entry('Item:1');
    expect(latch()).toBe(true);
    const reply = holdReply();
    const before = log.sync();
    await reply.reached;
    await reader.invalidate('Item:1');
    reply.open();
    await before;

    await latch();
    expect(log.findInvalidatedTag(cached, undefined)).toBe('Item:1');
  });
});

describe('an instance that has fallen behind', () => {
  test('reads back through several pages, and keeps what they do not invalidate', async () => {
    const { writer, log, entry } = await createTwoInstances();
    const [changed, unaffected] = [entry('Item:0'), entry('Other')];
    await Promise.all(
      Array.from({ length: 2 * LOG_PAGE_RECORDS + 1 }, (_, id) => writer.invalidate(`Item:${id}`)),
    );
    // Catching up has a time limit, which a busy machine must not reach.
    vi.spyOn(performance, 'now').mockReturnValue(performance.now());
    await log.sync();

    expect(log.findInvalidatedTag(changed, undefined)).toBe('Item:0');
    expect(log.findInvalidatedTag(unaffected, undefined)).toBeUndefined();
    expect(unaffected.position).toBe(log.head);
  });

  test('trusts no entry from before a gap', async () => {
    const { writer, log, entry, key } = await createTwoInstances();
    const cached = entry('Other');
    for (const id of [1, 2, 3]) await writer.invalidate(`Item:${id}`);
    await redis.server.createClient().xtrim(key, 'MAXLEN', 1);
    await log.sync();
    expect([log.lowWatermark, log.findInvalidatedTag(cached, undefined)]).toEqual([2, '*']);
  });

  test('trusts no entry from another epoch, whatever its number', async () => {
    const { writer, log, entry, key } = await createTwoInstances();
    await writer.invalidate('Item:1');
    await log.sync();
    const cached = entry('Other');
    await redis.server.createClient().del(key);
    await writer.invalidate('Item:1');
    await log.sync();
    expect([log.head.seq, log.findInvalidatedTag(cached, undefined)]).toEqual([cached.position.seq, '*']);
  });
});
