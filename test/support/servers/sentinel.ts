import { Redis, type RedisOptions } from 'ioredis';
import { ServerGroup } from './group.ts';
import type { RedisServer, RedisServerOptions } from './redis.ts';
import { waitUntil } from './wait-until.ts';

const NAME = 'larder';
const DOWN_AFTER_MS = 1000;
/** A split vote is retried after twice this. */
const FAILOVER_TIMEOUT_MS = 3000;

export interface SentinelOptions extends Pick<RedisServerOptions, 'args' | 'password' | 'binary'> {
  /** One by default, because several take seconds to find each other and may split their votes. */
  sentinels?: number;
}

export interface SentinelGroup extends AsyncDisposable {
  /** The first primary, then its replica. */
  readonly nodes: readonly RedisServer[];
  readonly sentinels: readonly RedisServer[];
  /** What `new Redis()` needs to find the primary. */
  readonly connection: { name: string; sentinels: { host: string; port: number }[]; password?: string };
  /** A new client that queries the sentinels, closed by `stop`. */
  createClient(options?: RedisOptions): Redis;
  getPrimary(): Promise<RedisServer>;
  getReplica(): Promise<RedisServer>;
  /**
   * Has the replica promoted and returns it. With `kill` the sentinels detect that the primary was killed. Without,
   * the old primary goes on taking writes, which are lost, until they demote it some seconds later.
   */
  failover(options?: { kill?: boolean }): Promise<RedisServer>;
  stop(): Promise<void>;
}

export function startSentinel({
  sentinels: count = 1,
  ...options
}: SentinelOptions = {}): Promise<SentinelGroup> {
  return ServerGroup.build(async (group) => {
    const { password, binary } = options;
    const nodes = await group.start(2, options);
    const [first, second] = nodes as [RedisServer, RedisServer];
    await group.getAdminClient(second).replicaof(first.host, first.port);
    // A sentinel looks for replicas when it starts, and then only every ten seconds.
    await waitUntil('the replica is in sync', () => group.isReplicating(second, first));

    const sentinels = await group.start(count, {
      binary,
      args: ['--sentinel'],
      config: [
        `sentinel monitor ${NAME} ${first.host} ${first.port} ${Math.floor(count / 2) + 1}`,
        `sentinel down-after-milliseconds ${NAME} ${DOWN_AFTER_MS}`,
        `sentinel failover-timeout ${NAME} ${FAILOVER_TIMEOUT_MS}`,
        ...(password ? [`sentinel auth-pass ${NAME} ${JSON.stringify(password)}`] : []),
      ],
    });
    const sendCommand = (sentinel: RedisServer, command: string): Promise<unknown> =>
      group.getAdminClient(sentinel).call('SENTINEL', command, NAME);
    for (const sentinel of sentinels) {
      await waitUntil('a sentinel knows the replica and its peers', async () => {
        const replicas = JSON.stringify(await sendCommand(sentinel, 'REPLICAS'));
        const peers = (await sendCommand(sentinel, 'SENTINELS')) as unknown[];
        return /"master-link-status".{1,2}ok"/.test(replicas) && peers.length === count - 1;
      });
    }

    async function queryPrimary(sentinel: RedisServer): Promise<RedisServer> {
      const [, port] = (await sendCommand(sentinel, 'GET-MASTER-ADDR-BY-NAME')) as [string, string];
      return Number(port) === first.port ? first : second;
    }
    const getPrimary = (): Promise<RedisServer> => Promise.any(sentinels.map(queryPrimary));
    const getReplica = async (): Promise<RedisServer> => ((await getPrimary()) === first ? second : first);

    const connection = {
      name: NAME,
      sentinels: sentinels.map(({ host, port }) => ({ host, port })),
      password,
    };
    return {
      nodes,
      sentinels,
      connection,
      createClient: (clientOptions) =>
        group.registerClient(new Redis({ ...connection, ...clientOptions }).on('error', () => {})),
      getPrimary,
      getReplica,
      async failover({ kill = false } = {}) {
        const [old, next] = [await getPrimary(), await getReplica()];
        await waitUntil('the old primary of an earlier failover is a replica', async () => {
          return (await group.getReplicationField(next, 'role')) === 'slave';
        });
        if (kill) await old.kill();
        else await waitUntil('a sentinel accepts the failover', () => sendCommand(sentinels[0]!, 'FAILOVER'));
        for (const sentinel of sentinels) {
          await waitUntil(
            'every sentinel names the new primary',
            async () => (await queryPrimary(sentinel)) === next,
          );
        }
        return next;
      },
      stop: () => group.stop(),
      [Symbol.asyncDispose]: () => group.stop(),
    };
  });
}
