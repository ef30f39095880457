import { randomUUID } from 'node:crypto';
import { isIP } from 'node:net';
import { Cluster, Redis, type ClusterOptions, type RedisOptions } from 'ioredis';
import { noop } from '../utils/promises.ts';
import { RETRY_INTERVAL_MS, SOCKET_TIMEOUT_MS } from './circuit-breaker.ts';
import { SET_MARKER } from './scripts.ts';

export type RedisClient = Redis | Cluster;

const SOCKET_OPTIONS = {
  disconnectTimeout: RETRY_INTERVAL_MS,
  // The ready check needs INFO, which an ACL may deny. A server that is still loading rejects commands anyway.
  enableReadyCheck: false,
  // If a proxy resets the socket during CLIENT SETINFO, ioredis 5 reports `ready` and stops reconnecting.
  disableClientInfo: true,
  connectionName: undefined,
  stringNumbers: false,
  // A gateway may drop an idle socket without notifying either peer.
  keepAlive: 15_000,
} satisfies RedisOptions;

const QUEUE_OPTIONS = { lazyConnect: false, enableOfflineQueue: true, enableAutoPipelining: false };

const STANDALONE_OPTIONS = {
  ...SOCKET_OPTIONS,
  ...QUEUE_OPTIONS,
  retryStrategy: () => RETRY_INTERVAL_MS,
  maxRetriesPerRequest: 0,
  // A blocked event loop would trigger it. The circuit breaker times out a dead socket instead.
  connectTimeout: 0,
  // After a failover behind one host name, the old primary responds as a replica.
  reconnectOnError: (error) => error.message.includes('READONLY'),
} satisfies RedisOptions;

const SENTINEL_OPTIONS = {
  ...STANDALONE_OPTIONS,
  connectTimeout: SOCKET_TIMEOUT_MS,
  sentinelCommandTimeout: SOCKET_TIMEOUT_MS,
  sentinelRetryStrategy: () => RETRY_INTERVAL_MS,
  // A primary that Sentinel has replaced keeps responding for seconds.
  failoverDetector: true,
} satisfies RedisOptions;

const CLUSTER_OPTIONS = {
  ...QUEUE_OPTIONS,
  enableReadyCheck: false,
  scaleReads: 'master',
  clusterRetryStrategy: () => RETRY_INTERVAL_MS,
} satisfies ClusterOptions;

const CLUSTER_NODE_OPTIONS = { ...SOCKET_OPTIONS, connectTimeout: SOCKET_TIMEOUT_MS } satisfies RedisOptions;

/** Whether `error` is a permanent rejection of a command, as opposed to a timeout or a busy or loading server. */
export function isPermanentReplyError(error: Error): boolean {
  return error.name === 'ReplyError' && /^(ERR|NOPERM) (?!max number)/.test(error.message);
}

/** Whether `error` is a Cluster node's reply for a key that another node serves. */
export function isRedirectError(error: Error): boolean {
  return /^(MOVED|ASK) /.test(error.message);
}

/** Whether `client` is iterating over seed nodes or Sentinels. Replacing it would restart the iteration. */
export function isDiscoveringServers(client: RedisClient): boolean {
  return client.status === 'connecting' && ('nodes' in client || Boolean(client.options.sentinels));
}

/** Returns the user's client, or an unconnected one with the URL's options. `family: 0` allows IPv6-only hosts. */
export function toRedisClient(redis: string | RedisClient): RedisClient {
  return typeof redis === 'string' ? new Redis(redis, { lazyConnect: true, family: 0 }) : redis;
}

/**
 * Opens a dedicated connection with the options of `template`. The user's client may back off for seconds
 * between connection attempts, during which other instances would read without this instance's changes.
 */
function openClient(template: RedisClient, overrides: RedisOptions = {}): RedisClient {
  if ('nodes' in template) {
    return template.duplicate([], {
      ...CLUSTER_OPTIONS,
      redisOptions: { ...template.options.redisOptions, ...CLUSTER_NODE_OPTIONS },
    });
  }
  const settings = template.options.sentinels
    ? SENTINEL_OPTIONS
    : { ...STANDALONE_OPTIONS, tls: getTlsOptions(template.options) };
  const client = template.duplicate({ ...settings, ...overrides });
  // Short-lived tokens are renewed by changing the client's options.
  return client.on('reconnecting', () => (client.options.password = template.options.password));
}

/** Opens the Cluster that has a node at the address in `options`. */
function openCluster(options: RedisOptions): Cluster {
  const { host, port, username, password, family, keyPrefix, db } = options;
  return new Cluster([{ host, port }], {
    ...CLUSTER_OPTIONS,
    keyPrefix,
    redisOptions: { ...CLUSTER_NODE_OPTIONS, username, password, family, db, tls: getTlsOptions(options) },
  });
}

/** Node sends no SNI unless `servername` is set, and an ingress routes by SNI. */
export function getTlsOptions({ tls, host }: RedisOptions): RedisOptions['tls'] {
  return tls && host && !isIP(host) ? { servername: host, ...(typeof tls === 'object' && tls) } : tls;
}

/** The connection parameters of one Redis: the user's options, and the topology detected since. */
export class RedisEndpoint {
  /** Whether support for the configured database index is known. Until then, no command may be sent. */
  databaseVerified: boolean;
  /** Whether the keys of one command must share a hash slot. Undefined until a probe has detected it. */
  sharded: boolean | undefined;
  /** True once a command was redirected (MOVED or ASK), which shows that the address is a Cluster node. */
  isClusterNode = false;
  /** The key prefix that replaces the database index, if SELECT does not work. */
  databasePrefix = '';

  readonly #template: RedisClient;
  readonly #namespace: string;
  #verification: Promise<void> | undefined;

  constructor(redis: string | RedisClient, namespace: string) {
    this.#template = toRedisClient(redis);
    this.#namespace = namespace;
    this.databaseVerified = 'nodes' in this.#template || !this.#template.options.db;
  }

  openClient(): RedisClient {
    const template = this.#template;
    if ('nodes' in template) return openClient(template);
    const keyPrefix = this.databasePrefix + (template.options.keyPrefix ?? '');
    const overrides = this.databasePrefix ? { db: 0, keyPrefix } : {};
    if (this.isClusterNode) return openCluster({ ...template.options, ...overrides });
    return openClient(template, overrides);
  }

  verifyDatabase(): Promise<void> {
    return (this.#verification ??= this.#verifyDatabase().finally(() => (this.#verification = undefined)));
  }

  async #verifyDatabase(): Promise<void> {
    const template = this.#template as Redis;
    const client = openClient(template, { db: 0, commandTimeout: SOCKET_TIMEOUT_MS }) as Redis;
    client.on('error', noop);
    try {
      this.databasePrefix = await detectDatabasePrefix(client, template.options.db!, this.#namespace);
      this.databaseVerified = true;
    } finally {
      client.disconnect();
    }
  }
}

/**
 * Many hosted services have one database, and reject or ignore SELECT. Apps on `/1` and `/2` would then share
 * keys, so this returns a key prefix that replaces `db`. The prefix is empty if SELECT works.
 *
 * Leaves `client` in an unspecified database.
 */
export async function detectDatabasePrefix(client: Redis, db: number, namespace: string): Promise<string> {
  const trySelect = (index: number): Promise<boolean> =>
    client.select(index).then(
      () => true,
      (error: Error) => (isPermanentReplyError(error) ? false : Promise.reject(error)),
    );
  if (!(await trySelect(db))) return `db${db}:`;
  const key = `${namespace}:{log}:mark:${randomUUID()}`;
  try {
    const commands = [client.eval(SET_MARKER.lua, 1, key), trySelect(0), client.mget(key)] as const;
    const [, selectedDefault, [marker]] = await Promise.all(commands);
    return selectedDefault && marker !== null ? `db${db}:` : '';
  } catch (error) {
    // A Cluster node accepts SELECT only if it has that database, as with Valkey's `cluster-databases`.
    if (isRedirectError(error as Error)) return '';
    throw error;
  }
}

/** Validates a URL, `host:port` or socket path. The message never quotes `address`, which may contain a password. */
export function getAddressError(address: string): string | undefined {
  if (/^(\/(?!\/)[^@]+|[\w.-]+:\d+)$/.test(address)) return undefined;
  const url = /^(rediss?:)?\/\//.test(address) ? URL.parse(address, 'redis://base') : null;
  if (!url?.hostname)
    return 'expected a URL such as redis://localhost:6379, with any password percent-encoded.';
  if (!hasWellFormedCredentials(url)) {
    return 'expected a URL such as redis://localhost:6379. Its password has an unencoded %, /, ? or #, which must be percent-encoded: % as %25.';
  }
  if (!/^\/?\d*$/.test(url.pathname) || !/^\d*$/.test(url.searchParams.get('db') ?? '')) {
    return "the URL's database must be a number, as in redis://localhost/1. To keep apps apart by name, set `namespace`.";
  }
  return undefined;
}

/**
 * A password with an unencoded `/`, `?` or `#` can yield a URL that parses, with the start of the password as its
 * port and the rest in its path. An `@` after the host reveals this, unless it is in a query parameter's value.
 */
export function hasWellFormedCredentials(url: URL): boolean {
  try {
    decodeURIComponent(`${url.username}:${url.password}`);
  } catch {
    return false;
  }
  return !(url.pathname + url.search.split('=', 1)[0]! + url.hash).includes('@');
}
