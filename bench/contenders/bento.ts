import { BentoCache, bentostore } from 'bentocache';
import { memoryDriver } from 'bentocache/drivers/memory';
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis';
import type { ShopDb } from '../apps/shop/db.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { PRODUCT_COUNT } from '../workloads/dataset.ts';
import { createRowLoader } from './shared/plain-loaders.ts';
import { TTL } from './shared/schema.ts';
import type { LoadProducts } from './types.ts';

/** BentoCache reads one key at a time, so a DataLoader batches its misses. */
export function openLoaders(
  shop: ShopDb,
  config: ContenderConfig,
  { memory }: { memory: boolean },
): LoadProducts {
  // Options, not a client: it treats a client from another copy of ioredis as options, and
  // connects to the default port.
  const { hostname: host, port } = new URL(config.redis as string);
  const connection = { host, port: Number(port) };
  const store = bentostore().useL2Layer(
    redisDriver({ connection: { ...connection, enableAutoPipelining: true } }),
  );
  if (memory) {
    // With `serialize` off, callers share one object for each row. It is the fastest setting.
    store
      .useL1Layer(memoryDriver({ maxItems: 2 * PRODUCT_COUNT, serialize: false }))
      .useBus(redisBusDriver({ connection }));
  }
  const bento = new BentoCache({ default: 'shop', stores: { shop: store }, ttl: TTL * 1000 });

  return (ids) => {
    const origin = createRowLoader((missing) => shop.getProductsByIds(missing));
    return Promise.all(
      ids.map((id) => bento.getOrSet({ key: `product:${id}`, factory: () => origin.load(id) })),
    );
  };
}
