import type { WriteBehind } from 'graphql-larder/write-behind';
import type { Resolvers } from '../generated/strategies.ts';
import { parseId } from '../input.ts';
import { requireReferencedRow } from '../resolvers.ts';
import type { PopularityRow } from '../rows.ts';

export function createStrategyResolvers(popularity: WriteBehind<PopularityRow, number>): Resolvers {
  return {
    Query: {
      bestRated: (_, __, { shop }) => shop.listBestRated(),
    },

    Mutation: {
      renameProduct: (_, { id, name }, { loaders }) => loaders.product.save({ id: parseId(id), name }),
      async viewProduct(_, { id }) {
        await popularity.increment(parseId(id), { views: 1 });
        return true;
      },
    },

    Product: {
      popularity: (product, _, { loaders }) => loaders.popularity.load(product.id).then(requireReferencedRow),
    },
  };
}
