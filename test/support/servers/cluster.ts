import { Cluster, type ClusterOptions as ClientOptions } from 'ioredis';
import { ServerGroup } from './group.ts';
import type { RedisServer, RedisServerOptions } from './redis.ts';
import { waitUntil } from './wait-until.ts';

const SHARD_COUNT = 3;
const SLOT_COUNT = 16_384;
const NODE_TIMEOUT_MS = 2000;

export interface ClusterOptions extends Pick<RedisServerOptions, 'args' | 'password' | 'binary'> {
  /** Give each primary a replica. */
  replicas?: boolean;
}

export interface RedisCluster extends AsyncDisposable {
  /** The three first primaries, then their replicas in the same order. */
  readonly nodes: readonly RedisServer[];
  /** The first argument of `new Cluster()`. */
  readonly seeds: { host: string; port: number }[];
  /** A new client, closed by `stop`. */
  createClient(options?: ClientOptions): Cluster;
  getSlot(key: string): Promise<number>;
  /** The primary that serves a slot now. */
  getOwner(slot: number): Promise<RedisServer>;
  /**
   * Moves a slot and its keys, by default to the next primary, and returns the new owner. `duringMigration` runs when
   * the keys have moved and the slot has not, which is when clients are sent ASK.
   */
  moveSlot(
    slot: number,
    options?: { to?: RedisServer; duringMigration?: () => Promise<unknown> },
  ): Promise<RedisServer>;
  /** Promotes a primary's replica and returns it. With `kill`, the primary dies first and may lose writes. */
  failover(primary: RedisServer, options?: { kill?: boolean }): Promise<RedisServer>;
  stop(): Promise<void>;
}

type SlotRange = [first: number, last: number, primary: [host: string, port: number]];

export function startCluster({ replicas, ...options }: ClusterOptions = {}): Promise<RedisCluster> {
  return ServerGroup.build(async (group) => {
    const nodes = await group.start(replicas ? SHARD_COUNT * 2 : SHARD_COUNT, {
      ...options,
      // A replica is listed by CLUSTER SLOTS only once its offset has moved, which the primary's ping does.
      config: [
        'cluster-enabled yes',
        `cluster-node-timeout ${NODE_TIMEOUT_MS}`,
        'repl-ping-replica-period 1',
      ],
    });
    const topology = new Topology(group, nodes);
    await topology.formCluster();

    const seeds = nodes.map(({ host, port }) => ({ host, port }));
    return {
      nodes,
      seeds,
      createClient(clientOptions) {
        const redisOptions = { password: options.password, ...clientOptions?.redisOptions };
        return group.registerClient(
          new Cluster(seeds, { ...clientOptions, redisOptions }).on('error', () => {}),
        );
      },
      getSlot: (key) => Promise.any(nodes.map((node) => group.getAdminClient(node).cluster('KEYSLOT', key))),
      getOwner: (slot) => topology.getOwner(slot),
      moveSlot: (slot, { to, duringMigration } = {}) =>
        topology.moveSlot(slot, to, duringMigration, options.password),
      failover: (primary, { kill = false } = {}) => topology.failover(primary, kill),
      stop: () => group.stop(),
      [Symbol.asyncDispose]: () => group.stop(),
    };
  });
}

class Topology {
  readonly #group: ServerGroup;
  readonly #nodes: RedisServer[];

  constructor(group: ServerGroup, nodes: RedisServer[]) {
    this.#group = group;
    this.#nodes = nodes;
  }

  async formCluster(): Promise<void> {
    const nodes = this.#nodes;
    const slots = Array.from({ length: SLOT_COUNT }, (_, slot) => slot);
    for (const [index, node] of nodes.entries()) {
      // Distinct epochs prevent epoch collisions from being resolved while a test already moves slots.
      await this.#sendClusterCommand(node, 'SET-CONFIG-EPOCH', index + 1);
      const nodeSlots = slots.filter((slot) => Math.floor((slot * SHARD_COUNT) / SLOT_COUNT) === index);
      if (nodeSlots.length > 0) await this.#sendClusterCommand(node, 'ADDSLOTS', ...nodeSlots);
      for (const other of nodes.slice(0, index))
        await this.#sendClusterCommand(other, 'MEET', node.host, node.port);
    }
    for (const [index, replica] of nodes.slice(SHARD_COUNT).entries()) {
      const id = await this.#getNodeId(nodes[index]!);
      await waitUntil('a replica knows its primary', () =>
        this.#sendClusterCommand(replica, 'REPLICATE', id),
      );
    }
    for (const [index, replica] of nodes.slice(SHARD_COUNT).entries()) {
      await waitUntil('a replica is in sync', () => this.#group.isReplicating(replica, nodes[index]!));
    }
    for (const node of nodes) {
      await waitUntil('every node knows the roles', async () => {
        const known = String(await this.#sendClusterCommand(node, 'NODES'));
        return (known.match(/\bslave\b/g)?.length ?? 0) === nodes.length - SHARD_COUNT;
      });
    }
    await this.#waitUntilHealthy(nodes);
  }

  async getOwner(slot: number): Promise<RedisServer> {
    return Promise.any(this.#nodes.map((node) => this.#queryOwner(node, slot)));
  }

  async moveSlot(
    slot: number,
    target: RedisServer | undefined,
    duringMigration: (() => Promise<unknown>) | undefined,
    password: string | undefined,
  ): Promise<RedisServer> {
    const from = await this.getOwner(slot);
    const primaries = await this.#filterNodes(async (node) => (await this.#getRole(node)) === 'master');
    const to = target ?? primaries[(primaries.indexOf(from) + 1) % primaries.length]!;
    if (to === from) return to;

    const toId = await this.#getNodeId(to);
    await this.#sendClusterCommand(to, 'SETSLOT', slot, 'IMPORTING', await this.#getNodeId(from));
    await this.#sendClusterCommand(from, 'SETSLOT', slot, 'MIGRATING', toId);
    const source = this.#group.getAdminClient(from);
    const migrate = [to.host, to.port, '', 0, 5000, 'REPLACE', ...(password ? ['AUTH', password] : [])];
    for (;;) {
      const keys = (await source.callBuffer('CLUSTER', 'GETKEYSINSLOT', slot, 500)) as Buffer[];
      if (keys.length === 0) break;
      await source.call('MIGRATE', ...migrate, 'KEYS', ...keys);
    }
    await duringMigration?.();

    for (const node of new Set([to, from, ...primaries])) {
      await this.#sendClusterCommand(node, 'SETSLOT', slot, 'NODE', toId);
    }
    for (const node of await this.#listRunningNodes()) {
      await waitUntil(
        'every node knows the new owner',
        async () => (await this.#queryOwner(node, slot)) === to,
      );
    }
    return to;
  }

  async failover(primary: RedisServer, kill: boolean): Promise<RedisServer> {
    const replica = await waitUntil(
      `port ${primary.port} has a replica (start the cluster with \`replicas: true\`)`,
      async () => {
        const isReplica = async (node: RedisServer): Promise<boolean> =>
          (await this.#group.getReplicationField(node, 'master_port')) === String(primary.port);
        return (await this.#filterNodes(isReplica))[0];
      },
      5000,
    );
    if (kill) await primary.kill();
    else await waitUntil('the replica is in sync', () => this.#group.isReplicating(replica, primary));
    await this.#sendClusterCommand(replica, 'FAILOVER', ...(kill ? ['TAKEOVER'] : [])).catch(
      async (error: unknown) => {
        // The others may have elected it already.
        if ((await this.#getRole(replica)) !== 'master') throw error;
      },
    );

    const running = await this.#listRunningNodes();
    for (const node of running) {
      await waitUntil('every node knows of the promotion', async () => {
        const ranges = (await this.#sendClusterCommand(node, 'SLOTS')) as SlotRange[];
        return ranges.some(([, , [, port]]) => port === replica.port);
      });
    }
    await this.#waitUntilHealthy(running);
    return replica;
  }

  async #queryOwner(node: RedisServer, slot: number): Promise<RedisServer> {
    const ranges = (await this.#sendClusterCommand(node, 'SLOTS')) as SlotRange[];
    const port = ranges.find(([first, last]) => first <= slot && slot <= last)?.[2][1];
    const owner = this.#nodes.find((candidate) => candidate.port === port);
    if (!owner) throw new Error(`No node serves slot ${slot}.`);
    return owner;
  }

  async #waitUntilHealthy(nodes: RedisServer[]): Promise<void> {
    for (const node of nodes) {
      await waitUntil('the cluster is up', async () =>
        String(await this.#sendClusterCommand(node, 'INFO')).includes('cluster_state:ok'),
      );
    }
  }

  #listRunningNodes(): Promise<RedisServer[]> {
    return this.#filterNodes(async (node) => (await this.#getRole(node)) !== undefined);
  }

  async #filterNodes(predicate: (node: RedisServer) => Promise<boolean>): Promise<RedisServer[]> {
    const passed = await Promise.all(this.#nodes.map(predicate));
    return this.#nodes.filter((_, index) => passed[index]);
  }

  #getRole(node: RedisServer): Promise<string | undefined> {
    return this.#group.getReplicationField(node, 'role');
  }

  async #getNodeId(node: RedisServer): Promise<string> {
    return String(await this.#sendClusterCommand(node, 'MYID'));
  }

  #sendClusterCommand(node: RedisServer, ...args: (string | number)[]): Promise<unknown> {
    return this.#group.getAdminClient(node).call('CLUSTER', args);
  }
}
