import type { Redis } from 'ioredis';
import { startRedis, type RedisServer, type RedisServerOptions } from './redis.ts';

/** Long enough for a busy machine, short enough to notice a frozen server. */
const ADMIN_TIMEOUT_MS = 2000;

/** The servers and clients of one topology, which stop together. */
export class ServerGroup {
  readonly #servers: RedisServer[] = [];
  readonly #clients: { disconnect(): void }[] = [];
  readonly #admins = new Map<RedisServer, Redis>();

  /** Runs `build`, and stops what it started if it fails. */
  static async build<T>(build: (group: ServerGroup) => Promise<T>): Promise<T> {
    const group = new ServerGroup();
    try {
      return await build(group);
    } catch (error) {
      await group.stop();
      throw error;
    }
  }

  async start(count: number, options: RedisServerOptions): Promise<RedisServer[]> {
    const started: RedisServer[] = [];
    while (started.length < count) {
      const server = await startRedis(options);
      this.#servers.push(server);
      started.push(server);
    }
    return started;
  }

  registerClient<Client extends { disconnect(): void }>(client: Client): Client {
    this.#clients.push(client);
    return client;
  }

  /** A connection that fails promptly while its server is down, and returns promptly with it. */
  getAdminClient(server: RedisServer): Redis {
    let admin = this.#admins.get(server);
    if (!admin) {
      admin = server.createClient({
        commandTimeout: ADMIN_TIMEOUT_MS,
        maxRetriesPerRequest: 1,
        retryStrategy: () => 25,
      });
      this.#admins.set(server, admin);
    }
    return admin;
  }

  /** A field of INFO replication, or undefined if the server does not answer. */
  async getReplicationField(server: RedisServer, field: string): Promise<string | undefined> {
    const info = await this.getAdminClient(server)
      .info('replication')
      .catch(() => '');
    return new RegExp(`^${field}:(\\S+)`, 'm').exec(info)?.[1];
  }

  async isReplicating(replica: RedisServer, primary: RedisServer): Promise<boolean> {
    return (
      (await this.getReplicationField(replica, 'master_port')) === String(primary.port) &&
      (await this.getReplicationField(replica, 'master_link_status')) === 'up'
    );
  }

  async stop(): Promise<void> {
    for (const client of this.#clients.splice(0)) client.disconnect();
    await Promise.all(this.#servers.map((server) => server.stop()));
  }
}
