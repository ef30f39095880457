import { Cluster, Redis } from 'ioredis';
import type { RedisOptions } from 'ioredis';
import { detectDatabasePrefix, getTlsOptions, toRedisClient } from '../store/client.ts';
import type { RedisClient } from '../store/client.ts';
import { Keyspace } from '../store/redis-store.ts';
import type { Invocation } from './command.ts';
import { CliError } from './exit.ts';
import { getRedisUrl } from './urls.ts';

const TIMEOUT_MS = 3000;

/** The CLI is interactive, so it fails fast and never retries. */
const NO_RETRY_OPTIONS = {
  lazyConnect: true,
  connectTimeout: TIMEOUT_MS,
  commandTimeout: TIMEOUT_MS,
  disconnectTimeout: 0,
  maxRetriesPerRequest: 0,
  retryStrategy: () => null,
  // The ready check needs INFO, which an ACL may deny.
  enableReadyCheck: false,
} satisfies RedisOptions;

/** One app's namespace in a Redis. Keys are fully qualified: the clients have no `keyPrefix`, which SCAN ignores. */
export interface RedisTarget {
  readonly client: RedisClient;
  /** The single server, or each primary of a Cluster. */
  readonly servers: readonly Redis[];
  /** The URL's database index, and the key prefix that replaces it if this Redis does not support SELECT. */
  readonly database: number;
  readonly databasePrefix: string;
  /** Includes `databasePrefix` and the client's key prefix. */
  readonly namespace: string;
  readonly keyspace: Keyspace;
  /** Opens another connection to `server`, which is closed with the others. */
  duplicateConnection(server: Redis): Redis;
}

/** Connects to Redis, runs `callback`, and disconnects. */
export async function withRedis<T>(
  invocation: Invocation,
  callback: (target: RedisTarget) => Promise<T>,
): Promise<T> {
  const { flags, terminal } = invocation;
  const {
    keyPrefix,
    db: database = 0,
    ...urlOptions
  } = (toRedisClient(getRedisUrl(invocation)) as Redis).options;
  const options = { ...urlOptions, ...NO_RETRY_OPTIONS, tls: getTlsOptions(urlOptions) };
  const namespace =
    (flags.getString('key-prefix') ?? keyPrefix ?? '') + (flags.getString('namespace') ?? 'larder');
  terminal.addSecrets(options.password);

  using clients = new DisposableStack();
  // A failed command reports only that the connection is closed. The cause is emitted as an `error` event.
  let cause: Error | undefined;
  function trackClient<C extends RedisClient>(client: C): C {
    (client as NodeJS.EventEmitter).on('error', (error: Error) => (cause ??= error));
    return clients.adopt(client, () => client.disconnect());
  }

  const seed = trackClient(new Redis(options));
  let connected = false;
  try {
    await seed.connect();
    const isCluster = await isClustered(seed);
    if (cause) throw cause;
    const databasePrefix = database === 0 ? '' : await selectDatabase(seed, database, namespace);
    const db = databasePrefix ? 0 : database;
    const client = isCluster ? trackClient(createCluster({ ...options, db })) : seed;
    if (client !== seed) await client.connect();
    connected = true;
    return await callback({
      client,
      servers: client instanceof Cluster ? client.nodes('master').toSorted(compareAddresses) : [seed],
      database,
      databasePrefix,
      namespace: databasePrefix + namespace,
      keyspace: new Keyspace(databasePrefix + namespace),
      duplicateConnection: (server) => trackClient(server.duplicate({ ...NO_RETRY_OPTIONS, db })),
    });
  } catch (error) {
    if (error instanceof CliError) throw error;
    if (connected && isReplyError(error))
      throw new CliError('failed', `Redis refused: ${terminal.redactError(error)}`);
    const action = connected ? 'Lost' : 'Cannot connect to';
    const reason = terminal.redactError(cause ?? error).replace(/^NOAUTH.*/s, 'the URL needs a password.');
    throw new CliError('unreachable', `${action} Redis at ${formatAddress(seed)}: ${reason}`);
  }
}

export function formatAddress({ options }: Redis): string {
  return options.path ?? `${options.host}:${options.port}`;
}

/** Whether `error` is an error reply from Redis, as opposed to a connection failure or a timeout. */
export function isReplyError(error: unknown): boolean {
  return error instanceof Error && error.name === 'ReplyError';
}

/** A `catch` handler that maps an error reply to undefined, and rethrows any other error. */
export function ignoreReplyError(error: unknown): undefined {
  if (isReplyError(error)) return undefined;
  throw error;
}

export async function readInfo(server: Redis): Promise<Readonly<Record<string, string>>> {
  const lines = (await server.info()).matchAll(/^(\w+):(.*)$/gm);
  return Object.fromEntries([...lines].map(([, name, value]) => [name!, value!]));
}

export async function readConfig(server: Redis, pattern: string): Promise<Readonly<Record<string, string>>> {
  return parsePairs(await server.config('GET', pattern));
}

function parsePairs(reply: unknown): Record<string, string> {
  const items = reply as string[];
  return Object.fromEntries(items.flatMap((name, i) => (i % 2 === 0 ? [[name, items[i + 1]!]] : [])));
}

/** Selects the app's database and returns its key prefix. A read-only account cannot detect an ignored SELECT. */
async function selectDatabase(server: Redis, database: number, namespace: string): Promise<string> {
  const prefix = (await detectDatabasePrefix(server, database, namespace).catch(ignoreReplyError)) ?? '';
  if (prefix === '') await server.select(database);
  return prefix;
}

/** No ACL can deny HELLO, but a proxy may not support it. */
async function isClustered(server: Redis): Promise<boolean> {
  const hello = await server.call('HELLO').then(parsePairs, (error: Error) => {
    if (error.message.startsWith('NOAUTH')) throw error;
    return ignoreReplyError(error);
  });
  if (hello?.mode === 'sentinel') {
    throw new CliError('usage', `${formatAddress(server)} is a Sentinel. Use the address of its primary.`);
  }
  if (hello && hello.mode !== 'cluster') return false;
  const slots = await server.cluster('SLOTS').catch(ignoreReplyError);
  // A Cluster of one node does not know its own address, and needs no routing.
  return slots ? slots.some(([, , primary]) => primary?.[0]) : hello !== undefined;
}

function createCluster({ host, port, username, password, tls, family, db }: RedisOptions): Cluster {
  return new Cluster([{ host, port }], {
    lazyConnect: true,
    enableReadyCheck: false,
    clusterRetryStrategy: () => null,
    slotsRefreshTimeout: TIMEOUT_MS,
    // A TLS certificate is issued for the host name, not for the address that it resolves to.
    dnsLookup: (name, callback) => callback(null, name),
    redisOptions: { ...NO_RETRY_OPTIONS, username, password, tls, family, db },
  });
}

function compareAddresses(a: Redis, b: Redis): number {
  return formatAddress(a).localeCompare(formatAddress(b));
}
