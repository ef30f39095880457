import { requireMember } from '../membership.ts';
import type { App, Loader, RequestContext } from '../types.ts';
import { parseId, requireRow } from '../validation.ts';
import type { ShopDb } from './db.ts';
import type { NamedRow, ProductRow, PurchaseRow, ReviewRow, WishlistRow } from './rows.ts';

interface Context extends RequestContext<ShopDb> {
  loaders: {
    brand: Loader<NamedRow | null>;
    category: Loader<NamedRow | null>;
    product: Loader<ProductRow | null>;
    user: Loader<NamedRow | null>;
    wishlist: Loader<WishlistRow | null>;
    productsOf: Loader<ProductRow[]>;
    purchasesOf: Loader<PurchaseRow[]>;
    reviewsOf: Loader<ReviewRow[]>;
  };
}

const categoryResolvers = {
  products: (category: NamedRow, _: unknown, { loaders }: Context) => loaders.productsOf.load(category.id),
};

const productResolvers = {
  brand: (product: ProductRow, _: unknown, { loaders }: Context) =>
    loaders.brand.load(product.brandId).then(requireRow),
  reviews: (product: ProductRow, _: unknown, { loaders }: Context) => loaders.reviewsOf.load(product.id),
};

export const resolvers: App['resolvers'] = {
  Query: {
    categories: (_, { first }: { first: number }, { db }: Context) => db.listCategories(first),
    category: (_, { id }: { id: string }, { loaders }: Context) => loaders.category.load(parseId(id)),
    product: (_, { id }: { id: string }, { loaders }: Context) => loaders.product.load(parseId(id)),
    viewer: (_, __, { loaders, viewer }: Context) => viewer && loaders.user.load(viewer.id),
    wishlist: (_, __, { loaders, viewer }: Context) => viewer && loaders.wishlist.load(viewer.id),
    stock: (_, { categoryId }: { categoryId: string }, { db }: Context) => db.getStock(parseId(categoryId)),
    priceList: (_, { first }: { first: number }, { db }: Context) => db.listProducts(first),
    async department(_, { id }: { id: string }, context: Context) {
      await requireMember(context);
      return context.loaders.category.load(parseId(id));
    },
    async offers(_, { categoryId }: { categoryId: string }, context: Context) {
      await requireMember(context);
      return context.loaders.productsOf.load(parseId(categoryId));
    },
  },

  Mutation: {
    setPrice: (_, { id, price }: { id: string; price: number }, { db }: Context) =>
      db.setPrice(parseId(id), price),
  },

  Category: categoryResolvers,
  Department: categoryResolvers,
  Offer: productResolvers,

  PriceLabel: {
    title: (product: ProductRow) => product.name.toUpperCase(),
    amount: (product: ProductRow) => (product.price / 100).toFixed(2),
  },

  Product: {
    ...productResolvers,
    async inWishlist(product: ProductRow, _, { loaders, viewer }: Context) {
      const wishlist = viewer && (await loaders.wishlist.load(viewer.id));
      return wishlist?.productIds.includes(product.id) ?? false;
    },
    async purchased(product: ProductRow, _, { loaders, viewer }: Context) {
      const viewerPurchases = viewer ? await loaders.purchasesOf.load(viewer.id) : [];
      return viewerPurchases.some(({ productId }) => productId === product.id);
    },
    async history(product: ProductRow, _, { loaders, viewer }: Context) {
      const viewerPurchases = viewer ? await loaders.purchasesOf.load(viewer.id) : [];
      const purchases = viewerPurchases.filter(({ productId }) => productId === product.id);
      return {
        orders: purchases.length,
        units: purchases.reduce((total, { units }) => total + units, 0),
        latest: purchases[0] ?? null,
      };
    },
  },

  Review: {
    author: (review: ReviewRow, _, { loaders }: Context) =>
      loaders.user.load(review.authorId).then(requireRow),
  },

  Wishlist: {
    products: (wishlist: WishlistRow, _, { loaders }: Context) =>
      Promise.all(wishlist.productIds.map((id) => loaders.product.load(id).then(requireRow))),
  },
};
