import type DataLoader from 'dataloader';
import { useLarder } from 'graphql-larder';
import { createShopApp } from '../apps/shop/app.ts';
import type { ShopDb } from '../apps/shop/db.ts';
import type { App } from '../apps/types.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { createLarderParts, createAppLarder, type LarderOverrides } from './shared/larder.ts';
import { serveYoga } from './shared/yoga.ts';
import type { LoadProducts } from './types.ts';

export function startServer(app: App, config: ContenderConfig, overrides?: LarderOverrides): Promise<number> {
  const { larder, options, schema, context } = createLarderParts(app, config, overrides);
  return serveYoga(config, { schema, context, plugins: [useLarder(larder, options)] });
}

export function openLoaders(shop: ShopDb, config: ContenderConfig): LoadProducts {
  const larder = createAppLarder(createShopApp(shop), config);
  return (ids) => (larder.loaders().product as DataLoader<number, unknown>).loadMany(ids);
}
