import { createLarder, many, one } from 'graphql-larder';
import { requireFound } from './input.ts';
import type { Shop } from './shop.ts';

export type Ids = readonly number[];
export type Settings = Omit<NonNullable<Parameters<typeof createLarder>[0]>, 'loaders'>;
export type ShopLarder = ReturnType<typeof createShopLarder>;

const MINUTES = 60;

/** The cache of the shop alone, without what strategies/ adds to it. */
// oxlint-disable-next-line typescript/explicit-function-return-type -- the loaders' types come from `load`
export function createShopLarder(shop: Shop, settings: Settings) {
  return createLarder({ ...settings, loaders: createShopLoaders(shop) });
}

// oxlint-disable-next-line typescript/explicit-function-return-type -- as above
export function createShopLoaders(shop: Shop) {
  // The database is watched, so a change is visible immediately regardless of the TTL, and no loader needs tags.
  return {
    brand: one({ type: 'Brand', ttl: 60 * MINUTES, load: (ids: Ids) => shop.getBrandsByIds(ids) }),
    category: one({ type: 'Category', ttl: 60 * MINUTES, load: (ids: Ids) => shop.getCategoriesByIds(ids) }),
    product: one({
      type: 'Product',
      ttl: 5 * MINUTES,
      load: (ids: Ids) => shop.getProductsByIds(ids),
      save: ({ id, name }: { id: number; name: string }) => shop.renameProduct(id, name).then(requireFound),
    }),
    user: one({ type: 'User', ttl: 5 * MINUTES, load: (ids: Ids) => shop.getUsersByIds(ids) }),
    // The list in a wishlist's row is its own, and comes from no other type.
    wishlist: one({
      type: 'Wishlist',
      tags: [],
      ttl: 5 * MINUTES,
      load: (ids: Ids) => shop.getWishlistsByIds(ids),
    }),
    productsOf: many({
      type: 'Product',
      by: 'categoryId',
      ttl: 5 * MINUTES,
      load: (ids: Ids) => shop.getProductsByCategoryIds(ids),
    }),
    reviewsOf: many({
      type: 'Review',
      by: 'productId',
      ttl: 5 * MINUTES,
      load: (ids: Ids) => shop.getReviewsByProductIds(ids),
    }),
  };
}
