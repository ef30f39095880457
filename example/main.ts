import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { connectDatabase, createEmbeddedDatabase } from './database.ts';
import { isLoopback, createLoopbackAuthorizer } from './loopback.ts';
import { openShop } from './server.ts';
import { REPORT_PATH, SALE_PATH } from './strategies/routes.ts';

const { DATABASE_URL, REDIS_URL, HOST, PORT } = process.env;
const host = HOST || '127.0.0.1';

const database = DATABASE_URL ? connectDatabase(DATABASE_URL) : await createEmbeddedDatabase();
const settings = {
  ...(REDIS_URL && { redis: REDIS_URL }),
  // Each process has a new embedded database, so it must not read another process's entries from Redis.
  ...(!DATABASE_URL && { namespace: `shop-${randomUUID()}` }),
};
const shop = await openShop(database, settings, createLoopbackAuthorizer(host));

const server = createServer(shop.yoga.requestListener).listen(Number(PORT || 4000), host);
await once(server, 'listening');

const { address, port } = server.address() as AddressInfo;
const origin = `http://${isIPv6(address) ? `[${address}]` : address}:${port}`;
console.log(
  `Database:  ${DATABASE_URL ? 'PostgreSQL' : 'PGlite, in this process (set DATABASE_URL for a server)'}`,
);
console.log(`Cache:     ${REDIS_URL ? 'Redis' : 'in this process (set REDIS_URL to share it)'}`);
if (REDIS_URL && settings.namespace) console.log(`Namespace: ${settings.namespace}`);
console.log(`GraphiQL:  ${origin}${shop.yoga.graphqlEndpoint}`);
console.log(`Inspector: ${isLoopback(host) ? `${origin}/larder` : 'off, because HOST is not loopback'}`);
console.log(`Report:    ${origin}${REPORT_PATH}`);
console.log(`Sale:      curl -X POST ${origin}${SALE_PATH}`);

await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
await once(server.close(), 'close');
await shop.close();
await database.close();
