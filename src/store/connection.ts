import type { Redis } from 'ioredis';
import { settlesWithin } from '../utils/promises.ts';
import { CircuitBreaker, SOCKET_TIMEOUT_MS, type CircuitBreakerOptions } from './circuit-breaker.ts';
import { isDiscoveringServers, isRedirectError, type RedisClient, type RedisEndpoint } from './client.ts';
import type { LuaScript } from './scripts.ts';

export type ScriptArgument = string | number | Buffer;

/** Its `probe` is a no-op write that tests whether Redis is available. */
export interface ConnectionOptions extends Omit<CircuitBreakerOptions, 'onProbeTimeout'> {
  readonly endpoint: RedisEndpoint;
  /** Whether a closed socket counts as an outage even if no command is pending. */
  readonly tripsOnDisconnect: () => boolean;
}

/** The boundary for all Redis commands. A client that the user passes is only a template: never used or closed. */
export class Connection {
  /** Replaced when its socket times out or it stops reconnecting. */
  client: RedisClient;
  readonly breaker: CircuitBreaker;
  /** Incremented whenever the next command may reach a different server than the previous one. */
  generation = 0;
  /** Number of times that the circuit breaker has opened. */
  outageCount = 0;
  /** When the socket last closed or failed to connect, whether or not that opened the circuit breaker. */
  disconnectedAt = -Infinity;

  readonly #endpoint: RedisEndpoint;
  readonly #tripsOnDisconnect: () => boolean;
  /** Whether `client` is known to use the configured database. */
  #databaseVerified: boolean;
  /** The socket on which SELECT last succeeded. */
  #selectedSocket: unknown;
  #closed = false;

  constructor({ endpoint, commandTimeoutMs, probe, tripsOnDisconnect, onStateChange }: ConnectionOptions) {
    this.#endpoint = endpoint;
    this.#tripsOnDisconnect = tripsOnDisconnect;
    this.#databaseVerified = endpoint.databaseVerified;
    this.client = this.#openClient();
    this.breaker = new CircuitBreaker({
      commandTimeoutMs,
      probe: () => {
        // ioredis stops reconnecting if Sentinel announces a failover while it is connecting.
        if (this.client.status === 'end') this.#reconnect();
        return probe();
      },
      onProbeTimeout: () => this.#reconnect(),
      onStateChange: (state, cause) => {
        if (state === 'open') {
          this.generation++;
          this.outageCount++;
        }
        onStateChange(state, cause);
      },
    });
  }

  /** Runs `script` under the command timeout and the circuit breaker. Strings in the reply are Buffers. */
  runScript<T>(script: LuaScript, keys: readonly string[], args: readonly ScriptArgument[]): Promise<T> {
    return this.breaker.run(() => this.sendScript<T>(script, keys, args));
  }

  /** Runs `script` with no timeout, so no request may wait for the result. */
  sendScript<T>(script: LuaScript, keys: readonly string[], args: readonly ScriptArgument[]): Promise<T> {
    const { client } = this;
    const resend = (): Promise<T> => this.sendScript(script, keys, args);
    if (!this.#databaseVerified) return this.#verifyDatabase().then(resend);
    if (this.#needsSelect(client)) return this.#selectDatabase(client as Redis).then(resend);
    const { name, lua } = script;
    if (!(name in client)) client.defineCommand(name, { lua });
    const commands = client as unknown as Record<string, (args: ScriptArgument[]) => Promise<T>>;
    const reply = commands[`${name}Buffer`]!([keys.length, ...keys, ...args]);
    if (client.isCluster || this.#endpoint.sharded === false) return reply;
    return reply.catch((error: Error) => {
      if (this.#closed || !isRedirectError(error)) throw error;
      if (client === this.client) this.#switchToCluster();
      return resend();
    });
  }

  /** Buffers the commands of this event-loop turn, so that they are sent in one socket write. */
  corkSocket(): void {
    const { client } = this;
    if ('nodes' in client || client.status !== 'ready' || client.stream.writableCorked) return;
    const { stream } = client;
    stream.cork();
    setImmediate(() => stream.uncork());
  }

  close(): void {
    this.#closed = true;
    this.breaker.stop();
    this.client.disconnect();
  }

  async #verifyDatabase(): Promise<void> {
    await this.#endpoint.verifyDatabase();
    if (this.#databaseVerified) return;
    if (this.#endpoint.databasePrefix || this.client.status === 'end') this.#replaceClient().disconnect();
    this.#databaseVerified = true;
  }

  /** ioredis 5 pipelines its queue behind a new socket's SELECT. If that failed, the queue would run in database 0. */
  #needsSelect(client: RedisClient): boolean {
    if ('nodes' in client || !client.options.db) return false;
    return client.status !== 'ready' || client.stream !== this.#selectedSocket;
  }

  async #selectDatabase(client: Redis): Promise<void> {
    await client.select(client.options.db!);
    this.#selectedSocket = client.stream;
  }

  /** Commands that are pending on the previous socket still receive their reply, or their own redirect. */
  #switchToCluster(): void {
    this.#endpoint.isClusterNode = true;
    const previous = this.#replaceClient();
    void settlesWithin(previous.quit(), SOCKET_TIMEOUT_MS).then(() => previous.disconnect());
  }

  #openClient(): RedisClient {
    const client = this.#endpoint.openClient();
    const events: NodeJS.EventEmitter = client;
    const trip = (cause: Error, always = false): void => {
      if (client === this.client && this.#databaseVerified && (always || this.#tripsOnDisconnect()))
        this.breaker.trip(cause);
    };
    const incrementGeneration = (): number => this.generation++;
    let isSelectRefused = false;
    // After a failed SELECT, ioredis would continue in database 0.
    const disconnectOnSelectError = (node: RedisClient): void => {
      (node as NodeJS.EventEmitter).on('error', (error: Error & { command?: { name: string } }) => {
        if (error.command?.name !== 'select') return;
        isSelectRefused = !this.#databaseVerified;
        trip(error, true);
        node.disconnect();
      });
    };
    disconnectOnSelectError(client);
    events.on('error', (error: Error) => trip(error));
    events.on('close', () => {
      if (client === this.client && !isSelectRefused) this.disconnectedAt = performance.now();
      trip(new Error('the connection closed'));
    });
    // The first command also waits for the handshakes. With high latency, each needs a full timeout.
    for (const event of ['connect', 'ready']) events.once(event, () => this.breaker.resetTimeouts());
    events.on('connect', incrementGeneration).on('-node', incrementGeneration);
    events.on('+node', (node: Redis) => disconnectOnSelectError(node.on('connect', incrementGeneration)));
    return client;
  }

  #reconnect(): void {
    if (!isDiscoveringServers(this.client)) this.#replaceClient().disconnect();
  }

  /** Returns the old client. */
  #replaceClient(): RedisClient {
    const previous = this.client;
    if (!this.#closed) this.client = this.#openClient();
    return previous;
  }
}
