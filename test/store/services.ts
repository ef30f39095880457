// Simulations of hosted services, built on a real Redis. Each is stopped when its test ends.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import type { AddressInfo, Server, Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import { startRedis, waitUntil } from '../support/servers/index.ts';
import type { RedisServer, RedisServerOptions } from '../support/servers/index.ts';

export async function startDedicatedRedis(options?: RedisServerOptions) {
  const server = await startRedis(options);
  onTestFinished(() => server.stop());
  return server;
}

/** Like a sharded service behind one address, it never redirects, and rejects SELECT and cross-slot commands. */
export async function startOneNodeCluster() {
  const server = await startDedicatedRedis({ config: ['cluster-enabled yes'] });
  const admin = server.createClient();
  await admin.call('CLUSTER', 'ADDSLOTS', ...Array.from({ length: 16_384 }, (_, slot) => slot));
  await waitUntil('it serves', async () => String(await admin.cluster('INFO')).includes('cluster_state:ok'));
  return server;
}

/** Resolves to the URL of a proxy that replies OK to any SELECT, and stays in database 0. */
export async function startSelectIgnoringProxy(server: RedisServer) {
  const rewrite = (text: string) => text.replaceAll(/(select\r\n\$1\r\n)\d/gi, '$10');
  const proxy = createServer((client) => proxySocket(client, server, rewrite));
  return `redis://${server.host}:${await listenOnFreePort(proxy, server.host)}`;
}

export function proxySocket(client: Socket, { host, port }: RedisServer, rewrite = (text: string) => text) {
  const upstream = connect({ host, port });
  client.on('data', (chunk) => upstream.write(rewrite(chunk.toString('latin1')), 'latin1'));
  upstream.pipe(client);
  client.on('error', () => {}).on('close', () => upstream.destroy());
  upstream.on('error', () => {}).on('close', () => client.destroy());
}

export async function listenOnFreePort(server: Server, host: string) {
  await once(server.listen(0, host), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}
