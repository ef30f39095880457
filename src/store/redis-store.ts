import { randomInt } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { toError } from '../utils/errors.ts';
import { noop } from '../utils/promises.ts';
import { RedisEndpoint, type RedisClient } from './client.ts';
import { Connection, type ConnectionOptions } from './connection.ts';
import { HeartbeatMonitor } from './heartbeat.ts';
import { RestartDetector } from './restart-detector.ts';
import * as scripts from './scripts.ts';
import { createDeletion } from './store.ts';
import type { CompareAndSet, CompareAndSetResult, LogPage, LogPosition, Store } from './store.ts';

/** Maximum number of appends queued in the client while Redis is unreachable. */
const MAX_QUEUED_APPENDS = 1000;

/** A script's reply starts with a log position and a flag. */
type LogReply = [epoch: Buffer, seq: number, flag: 0 | 1, ...records: Buffer[]];

type BreakerOptions = Pick<ConnectionOptions, 'commandTimeoutMs' | 'onStateChange'>;

interface RedisStoreOptions extends BreakerOptions {
  readonly redis: string | RedisClient;
  readonly namespace: string;
  readonly maxStaleness?: number;
}

export class RedisStore implements Store {
  readonly shared = true;
  /** The log's connection. */
  readonly connection: Connection;
  readonly entries: RedisEntryStore;
  readonly keyspace: Keyspace;
  foundNoLog = false;

  readonly #heartbeat: HeartbeatMonitor;
  readonly #restartDetector: RestartDetector;
  #queuedAppendCount = 0;
  /** The connection generation in which INFO was last denied. INFO is not retried in that generation. */
  #infoDeniedGeneration = -1;
  /** The epoch of the last reply. An epoch's ID is its start time, so later epochs sort later. */
  #epoch = '';

  constructor({ redis, namespace, commandTimeoutMs, maxStaleness = 0, onStateChange }: RedisStoreOptions) {
    const endpoint = new RedisEndpoint(redis, namespace);
    this.keyspace = new Keyspace(namespace);
    this.connection = new Connection({
      endpoint,
      commandTimeoutMs,
      probe: () => this.#heartbeat.probe(),
      tripsOnDisconnect: () => !this.#heartbeat.idle,
      onStateChange: (state, cause) => {
        if (cause) this.entries.connection.breaker.trip(cause);
        onStateChange(state, cause);
      },
    });
    this.entries = new RedisEntryStore(this.keyspace, endpoint, {
      commandTimeoutMs,
      onStateChange: (_, cause) =>
        cause && this.reachable && onStateChange(this.connection.breaker.state, cause),
    });
    const { heartbeatKeys, log } = this.keyspace;
    this.#heartbeat = new HeartbeatMonitor(this.connection, heartbeatKeys, commandTimeoutMs, maxStaleness);
    this.#restartDetector = new RestartDetector(this.connection, log);
  }

  get reachable(): boolean {
    return this.connection.breaker.state !== 'open';
  }

  get trusted(): boolean {
    return this.connection.breaker.state === 'closed';
  }

  compareAndSet(operations: readonly CompareAndSet[]): Promise<CompareAndSetResult[]> {
    return this.entries.compareAndSet(operations);
  }

  async readTail(known: LogPosition): Promise<LogPage> {
    this.#heartbeat.markActive();
    const page = await this.#readValidTail(known);
    const outageCheck = this.#heartbeat.takeOutageCheck();
    return outageCheck && (await outageCheck) ? { ...page, followsOutage: true } : page;
  }

  /**
   * The script detects a restart or a failover by the server's replication ID. Two cases of data loss remain to
   * be detected here: on a server that reports no ID, and the return of an earlier epoch, as after SWAPDB. Both
   * call again with `suspectEpoch`, which the script ends unless another instance already has.
   */
  async #readValidTail(known: LogPosition, suspectEpoch = ''): Promise<LogPage> {
    const args = [...this.#getLogArguments(), known.epoch, known.seq, suspectEpoch];
    const reply = await this.connection.runScript<LogReply>(scripts.READ_TAIL, this.keyspace.logKeys, args);
    const [epochBytes, seq, hasServerId, ...records] = reply;
    const epoch = epochBytes.toString();
    if (!suspectEpoch && epoch < this.#epoch) return this.#readValidTail(known, epoch);
    this.#epoch = epoch;
    if (!hasServerId) {
      this.#infoDeniedGeneration = this.connection.generation;
      if (!(await this.#restartDetector.isEpochIntact(epoch))) return this.#readValidTail(known, epoch);
    }
    return { epoch, seq, records: records.map(String) };
  }

  async readHistory({ epoch, seq }: LogPosition, after: number): Promise<readonly string[]> {
    const keys = [this.keyspace.log];
    const records = await this.connection.runScript<Buffer[]>(scripts.READ_HISTORY, keys, [
      epoch,
      seq,
      after,
    ]);
    return records.map(String);
  }

  async append(record: string, intents: readonly string[], after?: LogPosition): Promise<LogPosition> {
    this.#heartbeat.markActive();
    const keys = this.keyspace.appendKeys;
    const args = [...this.#getLogArguments(), record, ...intents];
    if (after) args.push(`${after.epoch}-${after.seq}`);
    const append = after ? scripts.APPEND_IF_HEAD : scripts.APPEND;
    // A paused Redis executes the commands in its socket buffer before any read that is sent after it resumes.
    if (!this.reachable && this.#queuedAppendCount < MAX_QUEUED_APPENDS) {
      this.#queuedAppendCount++;
      const queued = this.connection.sendScript(append, keys, args);
      void queued.catch(noop).finally(() => this.#queuedAppendCount--);
    }
    this.connection.corkSocket();
    const [epochBytes, seq, logExisted] = await this.connection.runScript<LogReply>(append, keys, args);
    if (!logExisted && this.#epoch === '') this.foundNoLog = true;
    const position = { epoch: epochBytes.toString(), seq };
    if (position.epoch < this.#epoch) await this.#readValidTail(position, position.epoch);
    else this.#epoch = position.epoch;
    return position;
  }

  async setIntent(intent: string, ttl: number): Promise<void> {
    this.#heartbeat.markActive();
    this.connection.corkSocket();
    await this.connection.runScript(scripts.SET_INTENT, this.keyspace.logKeys, [intent, ttl]);
  }

  async close(): Promise<void> {
    await this.#heartbeat.stop();
    this.entries.connection.close();
    this.connection.close();
  }

  #getLogArguments(): [number, string] {
    return [randomInt(100, 1000), this.#infoDeniedGeneration === this.connection.generation ? '' : 'ask'];
  }
}

/** Limits of one chunk, which has one timeout. They are well below those of Lua's stack and of managed services. */
const MAX_CHUNK_KEYS = 1000;
const MAX_CHUNK_BYTES = 512 * 1024;

type BatchReply = (Buffer | number)[];

/**
 * The entries and locks in Redis. They have their own connection and circuit breaker, so that neither a large
 * batch nor an unavailable shard can block an append to the log.
 */
class RedisEntryStore {
  readonly connection: Connection;

  readonly #keyspace: Keyspace;
  readonly #endpoint: RedisEndpoint;
  #firstProbe: Promise<void> | undefined;

  constructor(keyspace: Keyspace, endpoint: RedisEndpoint, options: BreakerOptions) {
    this.#keyspace = keyspace;
    this.#endpoint = endpoint;
    // Hosted services close idle sockets, and this one is idle while all reads hit the memory tier.
    const tripsOnDisconnect = (): boolean => false;
    this.connection = new Connection({ ...options, endpoint, probe: () => this.#probe(), tripsOnDisconnect });
    this.#firstProbe = this.#probe()
      .catch((error: unknown) => this.connection.breaker.trip(toError(error)))
      .finally(() => (this.#firstProbe = undefined));
  }

  /** Not async: that would retain every operation and its body until Redis replies. */
  compareAndSet(operations: readonly CompareAndSet[]): Promise<CompareAndSetResult[]> {
    const isOneChunk = findChunkEnd(operations, 0) === operations.length;
    return isOneChunk && !this.#firstProbe ? this.#send(operations) : this.#sendInChunks(operations);
  }

  /** Sequential, because otherwise the last chunk would spend its timeout queued behind the others. */
  async #sendInChunks(operations: readonly CompareAndSet[]): Promise<CompareAndSetResult[]> {
    const probing = this.#firstProbe;
    if (probing) await this.connection.breaker.run(() => probing);
    const results: CompareAndSetResult[] = [];
    while (results.length < operations.length) {
      const chunk = operations.slice(results.length, findChunkEnd(operations, results.length));
      results.push(...(await this.#send(chunk)));
    }
    return results;
  }

  /** Sends one command for each hash slot. */
  #send(operations: readonly CompareAndSet[]): Promise<CompareAndSetResult[]> {
    const { entryPrefix, probeKeys: slotPrefixes } = this.#keyspace;
    const indexesByPrefix = Map.groupBy(operations.keys(), (index) =>
      this.#endpoint.sharded ? slotPrefixes[crc32(operations[index]!.key) % HASH_TAGS.length]! : entryPrefix,
    );
    this.connection.corkSocket();
    const calls = Array.from(indexesByPrefix, ([prefix, indexes]) => {
      const group = indexes.map((index) => operations[index]!);
      const keys = group.map(({ key }) => prefix + key);
      const args = [scripts.packOperations(group)];
      return this.connection.runScript<BatchReply>(scripts.COMPARE_AND_SET, keys, args);
    });
    return mergeReplies(calls, [...indexesByPrefix.values()]);
  }

  /** Detects sharding behind a single URL: a sharded Redis rejects a command whose keys span several slots. */
  async #probe(): Promise<void> {
    const sendNoOps = (keys: readonly string[]): Promise<unknown> => {
      const noOps = scripts.packOperations(keys.map((key) => createDeletion(key)));
      return this.connection.sendScript(scripts.COMPARE_AND_SET, keys, [noOps]);
    };
    const { probeKeys } = this.#keyspace;
    this.#endpoint.sharded ||=
      this.connection.client.isCluster || (await failsWithCrossSlotError(sendNoOps(probeKeys)));
    if (this.#endpoint.sharded) await Promise.all(probeKeys.map((key) => sendNoOps([key])));
  }
}

export function failsWithCrossSlotError(call: Promise<unknown>): Promise<boolean> {
  return call.then(
    () => false,
    (error: Error) => /CROSSSLOT|same (hash )?slot/i.test(error.message) || Promise.reject(error),
  );
}

function findChunkEnd(operations: readonly CompareAndSet[], start: number): number {
  const limit = Math.min(start + MAX_CHUNK_KEYS, operations.length);
  let end = start;
  for (let bytes = 0; end < limit && bytes < MAX_CHUNK_BYTES; end++)
    bytes += operations[end]!.body?.length ?? 0;
  return end;
}

/** Returns the results in the order of their batch. `indexes` has each call's indexes in that batch. */
async function mergeReplies(
  calls: Promise<BatchReply>[],
  indexes: number[][],
): Promise<CompareAndSetResult[]> {
  const results: CompareAndSetResult[] = [];
  for (const [call, replies] of (await Promise.all(calls)).entries()) {
    replies.forEach((reply, i) => {
      results[indexes[call]![i]!] =
        typeof reply === 'number' ? scripts.COMPARE_AND_SET_RESULTS[reply]! : reply;
    });
  }
  return results;
}

/**
 * Hash tags whose slots are evenly distributed over a Cluster. A batch needs one command per tag that it uses,
 * so more tags would reach more shards at the cost of more commands.
 */
const HASH_TAGS = '18 5x dj 3r d2 pv uh iy ly h9 uv q6 9s 5f dt ha'.split(' ');

/** The Redis keys of one namespace. */
export class Keyspace {
  readonly log: string;
  readonly intents: string;
  /** The key prefix of every entry and lock. */
  readonly entryPrefix: string;
  /** An unused key in each slot that holds entries on a sharded Redis. It is the prefix of that slot's keys. */
  readonly probeKeys: string[];
  /** The KEYS of the log scripts, the append scripts and the heartbeat script. */
  readonly logKeys: readonly string[];
  readonly appendKeys: readonly string[];
  readonly heartbeatKeys: readonly string[];

  constructor(namespace: string) {
    this.log = `${namespace}:{log}:changes`;
    this.intents = `${namespace}:{log}:intents`;
    this.entryPrefix = `${namespace}:cache:`;
    this.probeKeys = HASH_TAGS.map((tag) => `${this.entryPrefix}{${tag}}`);
    this.logKeys = [this.log, this.intents];
    this.appendKeys = [...this.logKeys, `${namespace}:{log}:size`];
    this.heartbeatKeys = [`${namespace}:{log}:instances`, `${namespace}:{log}:overdue`];
  }
}
