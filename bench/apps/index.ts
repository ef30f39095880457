import type { Database } from './database.ts';
import { createFeedApp } from './feed/app.ts';
import { CopiedFeedDb, FeedDb } from './feed/db.ts';
import { createShopApp } from './shop/app.ts';
import { CopiedShopDb, ShopDb } from './shop/db.ts';
import type { App, AppName } from './types.ts';

/** With `copies`, ids above the seeded range resolve to copies of the app's data. */
export function createApp(name: AppName, database: Database, copies = false): App {
  switch (name) {
    case 'shop':
      return createShopApp(copies ? new CopiedShopDb(database) : new ShopDb(database));
    case 'feed':
      return createFeedApp(copies ? new CopiedFeedDb(database) : new FeedDb(database));
  }
}
