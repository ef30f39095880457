// Runs beside the CommonJS copy of this directory: the larder is created through `require`, and is passed to a
// function that was imported. That function throws for a larder from another copy of the package.
import { useInspector } from 'graphql-larder/inspector';
import { expectCachedOnServer } from './server.ts';
import { createShop } from './shop.ts';

const shop = createShop();
useInspector(shop.larder, { authorize: () => true });
await expectCachedOnServer(shop);
console.log('passed');
