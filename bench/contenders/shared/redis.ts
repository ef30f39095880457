import { Cluster, Redis } from 'ioredis';
import type { RedisTarget } from '../../worker/protocol.ts';

/** Auto-pipelining lets a peer's concurrent commands share round trips, which is ioredis at its fastest. */
export function connectPeer(target: RedisTarget): Redis {
  const options = { enableAutoPipelining: true };
  // The peers' types name only Redis, but the commands they send are the same on a Cluster.
  return typeof target === 'string'
    ? new Redis(target, options)
    : (new Cluster(target, options) as unknown as Redis);
}
