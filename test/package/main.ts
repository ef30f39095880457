import { expectCachedOnServer } from './server.ts';
import { createShop } from './shop.ts';

// CommonJS has no top-level await. A rejection ends the process with an error.
void expectCachedOnServer(createShop()).then(() => console.log('passed'));
