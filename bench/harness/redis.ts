import { type RedisServer, startCluster, startProxy, startRedis } from '../../test/support/servers/index.ts';
import type { RedisTarget } from '../worker/protocol.ts';
import type { ServerWorkload } from '../workloads/types.ts';
import type { RegisterResource } from './resources.ts';

export interface MeteredRedis {
  target: RedisTarget;
  /** Commands run so far, counting those inside scripts and not the meter's own. */
  getCommandCount(): Promise<number>;
}

/** Each contender has its own Redis, which isolates its keys and command counts. */
export async function startMeteredRedis(
  register: RegisterResource,
  topology?: ServerWorkload['redis'],
): Promise<MeteredRedis> {
  if (topology === 'cluster') {
    const cluster = register(await startCluster());
    return { target: cluster.seeds, getCommandCount: createCommandCounter(cluster.nodes) };
  }

  const server = register(await startRedis());
  if (topology === 'delayed') {
    const proxy = register(await startProxy(server.port));
    proxy.delay(1);
    return { target: proxy.getProxiedUrl(server.url), getCommandCount: createCommandCounter([server]) };
  }
  return { target: server.url, getCommandCount: createCommandCounter([server]) };
}

function createCommandCounter(servers: readonly RedisServer[]): () => Promise<number> {
  const clients = servers.map((server) => server.createClient());
  let infoCommandCount = 0;
  return async () => {
    let total = -infoCommandCount;
    for (const client of clients) {
      total += Number(/^total_commands_processed:(\d+)/m.exec(await client.info('stats'))?.[1]);
      infoCommandCount++;
    }
    return total;
  };
}
