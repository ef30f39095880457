// mercurius-cache stores what single resolvers return. Each has a key function, as its README advises for speed,
// and the keys let parents share a brand or an author. Only prices and scores change during a run, so only the
// entries that hold a product or a post have references.
//
// Request-specific fields of a row are left to their DataLoaders: for `inWishlist`, an entry for each user and product is
// no faster in memory, and half as fast on Redis.

import type { Edge, FeedArguments } from '../apps/feed/resolvers.ts';
import type { CommentRow, EventRow, PostRow } from '../apps/feed/rows.ts';
import type { NamedRow, ProductRow, ReviewRow, WishlistRow } from '../apps/shop/rows.ts';
import type { AppName, RequestContext } from '../apps/types.ts';

interface ResolverCall<Parent = unknown, Arguments = { id: string; first: number }> {
  self: Parent;
  arg: Arguments;
  ctx: RequestContext;
}

const getProductTag = ({ id }: ProductRow): string => `Product:${id}`;
const getListTags = (_call: unknown, _key: string, products: ProductRow[]): string[] =>
  products.map(getProductTag);

const categoryPolicies = {
  products: { key: ({ self }: ResolverCall<NamedRow>) => `${self.id}`, references: getListTags },
};

const productPolicies = {
  brand: { key: ({ self }: ResolverCall<ProductRow>) => `${self.brandId}` },
  reviews: { key: ({ self }: ResolverCall<ProductRow>) => `${self.id}` },
};

const shop = {
  Query: {
    categories: { key: ({ arg }: ResolverCall) => `${arg.first}` },
    category: { key: ({ arg }: ResolverCall) => arg.id },
    product: {
      key: ({ arg }: ResolverCall) => arg.id,
      references: (_call: unknown, _key: string, product: ProductRow | null) =>
        product && [getProductTag(product)],
    },
    viewer: { key: ({ ctx }: ResolverCall) => `${ctx.viewer?.id}` },
    department: { key: ({ arg }: ResolverCall) => arg.id },
    offers: { key: ({ arg }: ResolverCall<unknown, { categoryId: string }>) => arg.categoryId },
    wishlist: { key: ({ ctx }: ResolverCall) => `${ctx.viewer?.id}` },
  },
  Category: categoryPolicies,
  Department: categoryPolicies,
  Product: productPolicies,
  Offer: productPolicies,
  Review: {
    author: { key: ({ self }: ResolverCall<ReviewRow>) => `${self.authorId}` },
  },
  Wishlist: {
    products: { key: ({ self }: ResolverCall<WishlistRow>) => `${self.id}`, references: getListTags },
  },
  Mutation: {
    setPrice: { invalidate: (_parent: unknown, { id }: ResolverCall['arg']) => [`Product:${id}`] },
  },
};

const feed = {
  Query: {
    feed: {
      key: ({ arg }: ResolverCall<unknown, FeedArguments>) => `${arg.topicId}:${arg.first}:${arg.after}`,
    },
    viewer: { key: ({ ctx }: ResolverCall) => `${ctx.viewer?.id}` },
    topic: { key: ({ arg }: ResolverCall) => arg.id },
  },
  Topic: {
    feed: {
      key: ({ self, arg }: ResolverCall<{ id: string }, FeedArguments>) =>
        `${self.id}:${arg.first}:${arg.after}`,
    },
  },
  FeedEdge: {
    node: {
      key: ({ self }: ResolverCall<Edge>) => `${self.entry.id}`,
      references: (_call: unknown, _key: string, item: PostRow | EventRow) =>
        item.kind === 'Post' ? [`Post:${item.id}`] : null,
    },
  },
  Post: {
    author: { key: ({ self }: ResolverCall<PostRow>) => `${self.authorId}` },
    comments: { key: ({ self }: ResolverCall<PostRow>) => `${self.id}` },
  },
  Event: {
    host: { key: ({ self }: ResolverCall<EventRow>) => `${self.hostId}` },
  },
  Comment: {
    author: { key: ({ self }: ResolverCall<CommentRow>) => `${self.authorId}` },
  },
  Mutation: {
    setScore: { invalidate: (_parent: unknown, { id }: ResolverCall['arg']) => [`Post:${id}`] },
  },
};

export const policies: Record<AppName, object> = { shop, feed };
