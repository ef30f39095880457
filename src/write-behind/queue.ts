import { randomUUID } from 'node:crypto';
import type { Connection, ScriptArgument } from '../store/connection.ts';
import type { LuaScript } from '../store/scripts.ts';
import { createConfigError, LarderError } from '../utils/errors.ts';
import type { Fields } from '../utils/objects.ts';
import {
  decodeAddress,
  decodeOpenRecord,
  decodeSealedRecord,
  encodeAddress,
  FORMAT_VERSION,
} from './format.ts';
import type { RowAddress, RowPatch, Write } from './format.ts';
import type { WriteBehindSettings } from './options.ts';
import {
  ACKNOWLEDGE,
  CLAIM,
  ENQUEUE,
  ENQUEUE_OUTCOMES,
  KEY_SUFFIXES,
  LIST_PARKED,
  READ,
  RECORD_FAILURE,
  RELEASE,
  REQUEUE,
} from './scripts.ts';
import type { QueueProgress } from './scripts.ts';

/** Maximum number of rows per call, to Redis or to the origin. */
export const BATCH_SIZE = 500;

const MAX_BACKOFF_MS = 60_000;
const MAX_ERROR_LENGTH = 500;

const SAFE_POLICIES = 'noeviction or one of the volatile-* policies';

/** How long the eviction policy is cached, where reading it needs a separate command. */
const POLICY_TTL_MS = 10_000;

/** How long an empty queue is assumed to stay empty. Hosted services charge for every poll. */
const EMPTY_STATE_TTL_MS = 60_000;

export interface FailedWrite<Row = Fields> extends Write<Row> {
  readonly attempts: number;
  /** The message of the last attempt's error. */
  readonly error: string;
}

/** Identifies one sealed write. */
export type SealedWriteRef = Pick<Write, 'id' | 'partition' | 'sequence'>;

export type EnqueueOutcome = (typeof ENQUEUE_OUTCOMES)[keyof typeof ENQUEUE_OUTCOMES];

export interface PendingWrites {
  /** Increases whenever any write leaves the queue. */
  readonly acknowledgedCount: number;
  readonly backlog: number;
  /** The writes of each requested id, oldest first. */
  readonly writes: ReadonlyMap<string, readonly Write[]>;
}

type RecordReplies = (Buffer | null)[];

export interface ClaimedBatch {
  readonly writes: readonly Write[];
  /** Whether one of the rows has a further part, which is due as soon as this one is acknowledged. */
  readonly hasMore: boolean;
}

/** One type's pending writes in Redis. Its keys do not include `version`, and share a Cluster slot. */
export class WriteQueue {
  readonly #connection: Connection;
  readonly #settings: WriteBehindSettings;
  readonly #keys: readonly string[];
  #callCount = 0;
  /** The connection generation and the count of sealed records, as of the last `QueueProgress` reply. */
  #lastProgress = { generation: -1, taken: 0 };
  #emptyUntil = 0;
  #policy = { name: '', generation: -1, until: 0 };

  constructor(connection: Connection, namespace: string, settings: WriteBehindSettings) {
    this.#connection = connection;
    this.#settings = settings;
    this.#keys = [...KEY_SUFFIXES, `receipt:${randomUUID()}`].map(
      (name) => `${namespace}:behind:{${settings.type}}:${name}`,
    );
  }

  /** Whether the queue was empty within `EMPTY_STATE_TTL_MS`, and this instance has enqueued nothing since. */
  get wasRecentlyEmpty(): boolean {
    return (
      performance.now() < this.#emptyUntil && this.#lastProgress.generation === this.#connection.generation
    );
  }

  /** Calls must not overlap. With no `writes`, it only checks the eviction policy. */
  async enqueue(writes: readonly (readonly [RowAddress, RowPatch])[]): Promise<EnqueueOutcome[]> {
    const rows = writes.flatMap(([address, patch]) => [encodeAddress(address), JSON.stringify(patch)]);
    const send = (policy: string): Promise<[Buffer]> =>
      this.#runWithRestoreCheck(ENQUEUE, [policy, ++this.#callCount, this.#settings.maxPending, ...rows]);
    const { name, generation, until: expiresAt } = this.#policy;
    const isPolicyCached = generation === this.#connection.generation && performance.now() < expiresAt;
    this.#emptyUntil = 0;
    const [codes] = await send(isPolicyCached ? name : '').catch(async (error: unknown) => {
      if (error instanceof UnknownPolicyError) return send(await this.#queryEvictionPolicy());
      throw error;
    });
    return Array.from(String(codes), (code) => ENQUEUE_OUTCOMES[code as keyof typeof ENQUEUE_OUTCOMES]);
  }

  /**
   * `acknowledgedCount` is from the last script call, so it includes writes that left the queue during earlier
   * ones.
   */
  async read(ids: readonly string[], partition: string | undefined): Promise<PendingWrites> {
    const writes = new Map<string, Write[]>();
    for (let offset = 0; ; offset += BATCH_SIZE) {
      const addresses = ids.slice(offset, offset + BATCH_SIZE).map((id) => ({ id, partition }));
      const [acknowledgedCount, backlog, sealed, open] = await this.#runScript<
        [number, number, RecordReplies, RecordReplies]
      >(READ, addresses.map(encodeAddress));
      addresses.forEach((address, i) => {
        writes.set(address.id, [
          ...(sealed[i] ? [decodeSealedRecord(address, String(sealed[i]))] : []),
          ...(open[i] ? decodeOpenRecord(address, String(open[i])) : []),
        ]);
      });
      if (backlog > 0) this.#emptyUntil = 0;
      if (offset + BATCH_SIZE >= ids.length) return { acknowledgedCount, backlog, writes };
    }
  }

  /**
   * Claims the rows that have been due longest. Unless acknowledged within `leaseMs`, any instance may reclaim
   * them.
   */
  async claimBatch(leaseMs: number): Promise<ClaimedBatch> {
    const [hasMore, rows] = await this.#runWithRestoreCheck<[0 | 1, Buffer[][]]>(CLAIM, [
      BATCH_SIZE,
      leaseMs,
    ]);
    return { writes: rows.map(decodeSealedRow), hasMore: hasMore === 1 };
  }

  async acknowledgeWrites(writes: readonly SealedWriteRef[]): Promise<void> {
    await this.#updateSealedWrites(ACKNOWLEDGE, [''], writes);
  }

  /** Resolves to whether that was the write's last attempt. */
  async recordFailure(write: SealedWriteRef, error: Error): Promise<boolean> {
    const { attempts, interval } = this.#settings;
    const message = error.message.slice(0, MAX_ERROR_LENGTH);
    return (
      (await this.#updateSealedWrites(
        RECORD_FAILURE,
        [message, attempts, interval, MAX_BACKOFF_MS],
        [write],
      )) > 0
    );
  }

  async release(writes: readonly SealedWriteRef[]): Promise<void> {
    await this.#updateSealedWrites(RELEASE, [], writes);
  }

  async listParked(): Promise<FailedWrite[]> {
    const rows = await this.#runScript<Buffer[][]>(LIST_PARKED, [BATCH_SIZE]);
    return rows.map((row) => ({
      ...decodeSealedRow(row),
      ...(JSON.parse(String(row[2])) as Pick<FailedWrite, 'attempts' | 'error'>),
    }));
  }

  async requeue(writes: readonly SealedWriteRef[]): Promise<void> {
    await this.#updateSealedWrites(REQUEUE, [], writes);
    this.#emptyUntil = 0;
  }

  async discard(writes: readonly SealedWriteRef[]): Promise<void> {
    await this.#updateSealedWrites(ACKNOWLEDGE, ['parked'], writes);
  }

  /** Some services deny INFO to scripts but allow it to clients. */
  async #queryEvictionPolicy(): Promise<string> {
    const { breaker, client, generation } = this.#connection;
    const { assumeNoEviction, location } = this.#settings;
    const info = await breaker.run(() =>
      client
        .info('memory')
        .catch((error: Error) => (error.name === 'ReplyError' ? '' : Promise.reject(error))),
    );
    const name = /maxmemory_policy:([a-z]+)/.exec(info)?.[1] ?? (assumeNoEviction ? 'noeviction' : undefined);
    if (name === undefined) {
      throw createConfigError(
        location,
        `Redis does not report its maxmemory-policy. Allow INFO, or make sure that it is ${SAFE_POLICIES} and set \`assumeNoEviction\`.`,
      );
    }
    this.#policy = { name, generation, until: performance.now() + POLICY_TTL_MS };
    return name;
  }

  /** Runs a script that checks whether Redis has reverted to an older copy of the queue. */
  async #runWithRestoreCheck<T extends unknown[]>(
    script: LuaScript,
    args: readonly ScriptArgument[],
  ): Promise<T> {
    const { client, generation } = this.#connection;
    // A command that is queued until the client connects is also sent on a new connection.
    const isNewConnection = generation !== this.#lastProgress.generation || client.status !== 'ready';
    const progressArgs = [isNewConnection ? 'new' : '', this.#lastProgress.taken];
    const [taken, backlog, ...reply] = await this.#runScript<[...QueueProgress, ...T]>(script, [
      ...progressArgs,
      ...args,
    ]);
    this.#lastProgress = { generation, taken: Math.max(taken, this.#lastProgress.taken) };
    this.#emptyUntil = backlog === 0 ? performance.now() + EMPTY_STATE_TTL_MS : 0;
    return reply;
  }

  async #updateSealedWrites(
    script: LuaScript,
    args: readonly ScriptArgument[],
    writes: readonly SealedWriteRef[],
  ): Promise<number> {
    let total = 0;
    for (let offset = 0; offset < writes.length; offset += BATCH_SIZE) {
      const rows = writes
        .slice(offset, offset + BATCH_SIZE)
        .flatMap((write) => [encodeAddress(write), write.sequence]);
      total += (await this.#runScript<[number]>(script, [...args, ...rows]))[0];
    }
    return total;
  }

  async #runScript<T extends unknown[]>(script: LuaScript, args: readonly ScriptArgument[]): Promise<T> {
    const [status, ...reply] = await this.#connection.runScript<[Buffer, ...T]>(script, this.#keys, args);
    if (String(status) === 'ok') return reply;
    throw createStatusError(String(status), this.#settings.location);
  }
}

function decodeSealedRow([row, record]: Buffer[]): Write {
  return decodeSealedRecord(decodeAddress(String(row)), String(record));
}

/** The script could not read the eviction policy, and changed nothing. */
class UnknownPolicyError extends Error {}

function createStatusError(status: string, location: string): Error {
  switch (status) {
    case 'evicts':
      return createConfigError(
        location,
        `Redis may evict pending writes. Set its maxmemory-policy to ${SAFE_POLICIES}.`,
      );
    case 'unknown':
      return new UnknownPolicyError();
    case 'format':
      return createConfigError(
        location,
        `the queue in Redis has a format from a later graphql-larder (this one reads format ${FORMAT_VERSION}). Upgrade.`,
      );
    default:
      return new LarderError(
        'LARDER_UNAVAILABLE',
        'Redis rejected the write: it is out of memory (maxmemory).',
      );
  }
}
