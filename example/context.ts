import type { LarderContext } from 'graphql-larder';
import type { ShopLarder } from './larder.ts';
import type { Shop } from './shop.ts';
import type { Viewer } from './viewer.ts';

/** What the server's context factory provides. */
export interface ShopContext {
  shop: Shop;
  viewer: Viewer | null;
}

/** What resolvers see, once the plugin has added `loaders`. */
export type Context = ShopContext & LarderContext<ShopLarder>;
