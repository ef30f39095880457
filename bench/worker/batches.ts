import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import type { ShopDb } from '../apps/shop/db.ts';
import type { LoadProducts } from '../contenders/types.ts';
import { PRODUCT_COUNT, createIdRange } from '../workloads/dataset.ts';
import type { BatchLoad, Timing } from './protocol.ts';

const ALL_IDS = createIdRange(PRODUCT_COUNT);

export async function fillAndCheckCache(load: LoadProducts, shop: ShopDb): Promise<void> {
  await load(ALL_IDS);
  const expected = (await shop.getProductsByIds(ALL_IDS)).sort((a, b) => a.id - b.id);
  const cached = (await load(ALL_IDS)).map((row) => ({ ...(row as object) }));
  assert.deepEqual(cached, expected, 'The cached rows differ from the database.');
}

export async function loadBatches(
  load: LoadProducts,
  { size, concurrency, seconds }: BatchLoad,
): Promise<Timing> {
  const latencies: number[] = [];
  const start = performance.now();
  let offset = 0;

  async function loadRepeatedly(): Promise<void> {
    while (performance.now() < start + seconds * 1000) {
      const ids = ALL_IDS.slice(offset, offset + size);
      offset = (offset + size) % PRODUCT_COUNT;
      const sentAt = performance.now();
      await load(ids);
      latencies.push(performance.now() - sentAt);
      // Real requests arrive through the event loop. Without this, memory hits would starve timers and sockets.
      await setImmediate();
    }
  }

  await Promise.all(createIdRange(concurrency).map(loadRepeatedly));
  return { seconds: (performance.now() - start) / 1000, latencies };
}
