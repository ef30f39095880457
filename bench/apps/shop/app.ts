import { readAppFile } from '../files.ts';
import type { App } from '../types.ts';
import type { ShopDb } from './db.ts';
import { resolvers } from './resolvers.ts';

/** Narrow rows in plain lists, where most resolvers return a loader's promise. */
export function createShopApp(db: ShopDb): App {
  return {
    name: 'shop',
    typeDefs: readAppFile('shop', 'schema.graphql'),
    resolvers,
    db,
    loaders: {
      brand: { type: 'Brand', ttl: 3600, load: (ids) => db.getBrandsByIds(ids) },
      category: { type: 'Category', ttl: 3600, load: (ids) => db.getCategoriesByIds(ids) },
      product: { type: 'Product', ttl: 300, load: (ids) => db.getProductsByIds(ids) },
      user: { type: 'User', ttl: 300, load: (ids) => db.getUsersByIds(ids) },
      wishlist: { type: 'Wishlist', ttl: 300, load: (ids) => db.getWishlistsByIds(ids) },
      productsOf: {
        type: 'Product',
        groupBy: 'categoryId',
        ttl: 300,
        load: (ids) => db.getProductsByCategoryIds(ids),
      },
      purchasesOf: {
        type: 'Purchase',
        groupBy: 'userId',
        ttl: 300,
        load: (ids) => db.getPurchasesByUserIds(ids),
      },
      reviewsOf: {
        type: 'Review',
        groupBy: 'productId',
        ttl: 300,
        load: (ids) => db.getReviewsByProductIds(ids),
      },
    },
    requestSpecificFields: ['inWishlist', 'purchased', 'history'],
  };
}
