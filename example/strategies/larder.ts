import { createLarder, one } from 'graphql-larder';
import type { LarderContext } from 'graphql-larder';
import type { ShopContext } from '../context.ts';
import { type Ids, type Settings, createShopLoaders } from '../larder.ts';
import type { Shop } from '../shop.ts';

export type FullLarder = ReturnType<typeof createFullLarder>;
export type FullContext = ShopContext & LarderContext<FullLarder>;

// oxlint-disable-next-line typescript/explicit-function-return-type -- the loaders' types come from `load`
export function createFullLarder(shop: Shop, settings: Settings) {
  const popularity = one({ type: 'Popularity', ttl: 300, load: (ids: Ids) => shop.getPopularityByIds(ids) });
  return createLarder({ ...settings, loaders: { ...createShopLoaders(shop), popularity } });
}
