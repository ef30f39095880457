import { GraphQLError } from 'graphql';
import type { Resolvers } from './generated/resolvers.ts';
import { validateRange, MAX_INT, parseId } from './input.ts';
import { DEMO_USER_HEADER, type Viewer } from './viewer.ts';

const MAX_FIRST = 100;

// These are the resolvers of any server built on DataLoader: none of them mentions the cache.
export const resolvers: Resolvers = {
  Query: {
    categories: (_, { first }, { shop }) => shop.listCategories(validateRange('first', first, 0, MAX_FIRST)),
    category: (_, { id }, { loaders }) => loaders.category.load(parseId(id)),
    product: (_, { id }, { loaders }) => loaders.product.load(parseId(id)),
    search: (_, { text, first }, { shop }) =>
      shop.searchProducts(text, validateRange('first', first, 0, MAX_FIRST)),
    viewer: (_, __, { loaders, viewer }) => viewer && loaders.user.load(viewer.id),
    wishlist: (_, __, { loaders, viewer }) => viewer && loaders.wishlist.load(viewer.id),
    async department(_, { id }, { loaders, viewer }) {
      if (!(await loaders.user.load(requireViewer(viewer).id)))
        throw new GraphQLError('Departments are for registered shoppers.', {
          extensions: { code: 'FORBIDDEN' },
        });
      return loaders.category.load(parseId(id));
    },
    stock: (_, { categoryId }, { shop }) => shop.getStock(parseId(categoryId, 'categoryId')),
  },

  Mutation: {
    setPrice: (_, { id, price }, { shop }) =>
      shop.setPrice(parseId(id), validateRange('price', price, 0, MAX_INT)),
    addReview: (_, { productId, rating, text }, { shop, viewer }) =>
      shop.addReview({
        productId: parseId(productId, 'productId'),
        authorId: requireViewer(viewer).id,
        rating: validateRange('rating', rating, 1, 5),
        text,
      }),
    deleteReview: (_, { id }, { shop, viewer }) => shop.deleteReview(parseId(id), requireViewer(viewer).id),
    async addToWishlist(_, { productId }, { loaders, shop, viewer }) {
      const { id } = requireViewer(viewer);
      await shop.addWish(id, parseId(productId, 'productId'));
      return loaders.wishlist.load(id);
    },
    async removeFromWishlist(_, { productId }, { loaders, shop, viewer }) {
      const { id } = requireViewer(viewer);
      await shop.removeWish(id, parseId(productId, 'productId'));
      return loaders.wishlist.load(id);
    },
  },

  Category: {
    products: (category, _, { loaders }) => loaders.productsOf.load(category.id),
  },

  Department: {
    products: (category, _, { loaders }) => loaders.productsOf.load(category.id),
  },

  Product: {
    brand: (product, _, { loaders }) => loaders.brand.load(product.brandId).then(requireReferencedRow),
    category: (product, _, { loaders }) =>
      loaders.category.load(product.categoryId).then(requireReferencedRow),
    reviews: (product, _, { loaders }) => loaders.reviewsOf.load(product.id),
    async inWishlist(product, _, { loaders, viewer }) {
      const wishlist = viewer && (await loaders.wishlist.load(viewer.id));
      return wishlist?.productIds.includes(product.id) ?? false;
    },
  },

  Review: {
    author: (review, _, { loaders }) => loaders.user.load(review.authorId).then(requireReferencedRow),
  },

  Wishlist: {
    products: (wishlist, _, { loaders }) =>
      Promise.all(wishlist.productIds.map((id) => loaders.product.load(id).then(requireReferencedRow))),
  },
};

function requireViewer(viewer: Viewer | null): Viewer {
  if (viewer) return viewer;
  throw new GraphQLError(`Sign in first: send the header "${DEMO_USER_HEADER}: 1".`, {
    extensions: { code: 'UNAUTHENTICATED' },
  });
}

export function requireReferencedRow<Row>(row: Row | null): Row {
  if (row) return row;
  throw new Error('A foreign key references a missing row.');
}
