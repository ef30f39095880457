import DataLoader from 'dataloader';
import type { ShopDb } from '../apps/shop/db.ts';
import type { ProductRow } from '../apps/shop/rows.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { connectPeer } from './shared/redis.ts';
import { TTL } from './shared/schema.ts';
import type { LoadProducts } from './types.ts';

/** A typical application-level cache: one MGET a batch, and one pipeline to store what was missing. */
export function openLoaders(shop: ShopDb, config: ContenderConfig): LoadProducts {
  const redis = connectPeer(config.redis!);
  const getKey = (id: number): string => `product:${id}`;

  async function loadBatch(ids: readonly number[]): Promise<(ProductRow | null)[]> {
    const jsonValues = await redis.mget(ids.map(getKey));
    const rows = jsonValues.map((text) => (text === null ? null : (JSON.parse(text) as ProductRow)));
    if (!rows.includes(null)) return rows;

    const loadedRows = await shop.getProductsByIds(ids.filter((_, index) => rows[index] === null));
    await redis
      .pipeline(loadedRows.map((row) => ['set', getKey(row.id), JSON.stringify(row), 'EX', TTL]))
      .exec();
    const loadedRowsById = new Map(loadedRows.map((row) => [row.id, row]));
    return ids.map((id, index) => rows[index] ?? loadedRowsById.get(id) ?? null);
  }

  return (ids) => new DataLoader(loadBatch).loadMany(ids);
}
