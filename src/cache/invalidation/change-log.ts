import { setImmediate as waitForNextTurn, setTimeout as sleep } from 'node:timers/promises';
import { RETRY_INTERVAL_MS } from '../../store/circuit-breaker.ts';
import type { LogPosition, Store } from '../../store/store.ts';
import type { MaybePromise } from '../../utils/promises.ts';
import { ChangeIndex, type Groupings } from './change-index.ts';
import { decodeRecord, formatChange, type Change } from './changes.ts';
import type { EventBus } from './events.ts';
import { UNWATCHED_TAG, WILDCARD_TAG, type Tag } from './tags.ts';

/** Time limit for reading the log's history, on an instance that is new or far behind. */
const CATCH_UP_TIMEOUT_MS = 100;

/** Time that an instance which did not observe an outage allows the others to reconnect and append their changes. */
const RECOVERY_MS = 5 * RETRY_INTERVAL_MS;

/** Before every epoch, so nothing at this position is valid. */
export const INVALID_POSITION: LogPosition = { epoch: '', seq: -1 };

/** An instance's log state when a request started. */
export interface RequestStartPosition {
  readonly position: LogPosition;
  /** The number of log reads sent so far. Only a later read can be this request's barrier. */
  readonly sentReadCount: number;
}

/** A value whose inputs were all read after `position` was known. */
export interface Dependent {
  readonly tags: readonly Tag[];
  position: LogPosition;
}

/** A database with a log of its own, whose changes a barrier must bring into this one. */
export interface UpstreamLog {
  /** Whether, at the last read, a resolver could get a connection whose session is not the configured one. */
  readonly hasChangedSession: boolean;
  /** Resolves once `tail`, which reads this log, has applied every change that the database had committed. */
  read(tail: () => Promise<void>): Promise<void>;
  /** Called with each record that is applied. */
  onRecord(changes: readonly Change[]): void;
  /** This instance may have written, so an earlier read of the database must not be reused. */
  onLocalWrite(): void;
}

export interface ChangeLogOptions {
  readonly store: Store;
  readonly events: EventBus;
  readonly groupings: Groupings;
  readonly maxStaleness: number;
  readonly replicaLag: number;
  /** Called when the entries in memory can no longer be validated against the log. */
  readonly clearMemory: () => void;
}

/** This instance's view of the change log, and the read barrier that updates it. */
export class ChangeLog {
  /** The newest record applied. A new object for each, so most checks compare two references. */
  head = INVALID_POSITION;
  /** Whether a database is watched. */
  isWatching = false;

  readonly #options: ChangeLogOptions;
  readonly #upstreams: UpstreamLog[] = [];
  readonly #relatedTypes = new Map<string, Set<string>>();
  #readAll = (): Promise<void> => this.#readTail();
  #index: ChangeIndex;
  #lastSentRead = 0;
  #lastCompletedRead = 0;
  /** The number of the last read that was sent while an acknowledged write may have been missing from the log. */
  #lastUnusableRead = 0;
  #currentRead: Promise<boolean> | undefined;
  #nextRead: Promise<boolean> | undefined;
  /** An append that must complete before the next read is sent. */
  #requiredAppend: Promise<unknown> | undefined;
  /** The time until which the last read may be reused, and the number of the last read before the last local write. */
  #reusableUntil = 0;
  #lastReadBeforeWrite = 0;
  /** When this instance found signs of an outage that it had not observed. 0 once it has recovered. */
  #recoveryStartedAt = 0;
  /** Heads that replicas may not have reached yet, oldest first, and the newest head that they have reached. */
  #laggingHeads: { readonly head: LogPosition; readonly until: number }[] = [];
  #replicatedHead = INVALID_POSITION;

  constructor(options: ChangeLogOptions) {
    this.#options = options;
    this.#index = this.createIndex(0);
  }

  get lowWatermark(): number {
    return this.#index.lowWatermark;
  }

  /** Whether the log may still lack changes from an outage. See `waitForRecovery`. */
  get isRecovering(): boolean {
    return this.#recoveryStartedAt > 0;
  }

  /** The number of milliseconds that `waitForRecovery` would wait. */
  get recoveryDelayMs(): number {
    return Math.min(Math.max(this.#recoveryStartedAt + RECOVERY_MS - Date.now(), 0), RECOVERY_MS);
  }

  addUpstream(upstream: UpstreamLog): void {
    const tail = this.#readAll;
    this.#readAll = () => upstream.read(tail);
    this.#upstreams.push(upstream);
    this.isWatching = true;
    this.requireNewBarrier();
  }

  /** Whether entries are unusable unless their key has a database session, or a `partition` that stands for one. */
  hasUnkeyedSession(partition: string | undefined): boolean {
    return partition === undefined && this.#upstreams.some((upstream) => upstream.hasChangedSession);
  }

  /** Makes a change to `type` also a change to `relatedType`, whichever process logs it. */
  addRelatedType(type: string, relatedType: string): void {
    const relatedTypes = this.#relatedTypes.getOrInsertComputed(type, () => new Set());
    if (relatedTypes.has(relatedType)) return;
    relatedTypes.add(relatedType);
    // Earlier changes to `type` were indexed, and entries in memory were validated, without this relation.
    if (this.#index.findChangedTag(this.lowWatermark, [type], undefined) === undefined) return;
    this.#index.add({ type: relatedType, derived: true }, this.head.seq);
    this.#options.clearMemory();
  }

  /** Creates an empty index that derives this instance's tags from changes. */
  createIndex(lowWatermark: number): ChangeIndex {
    return new ChangeIndex(this.#options.groupings, lowWatermark, this.#relatedTypes);
  }

  getStartPosition(): RequestStartPosition {
    return { position: this.readPosition, sentReadCount: this.#lastSentRead };
  }

  /** The position to assign to origin reads that start now. */
  get readPosition(): LogPosition {
    if (this.#options.replicaLag === 0) return this.head;
    const now = performance.now();
    while (this.#laggingHeads[0] && this.#laggingHeads[0].until <= now)
      this.#replicatedHead = this.#laggingHeads.shift()!.head;
    return this.#replicatedHead;
  }

  /** Applies every change logged before `startPosition`. Returns false if the log could not be read. */
  passBarrier(startPosition: RequestStartPosition): MaybePromise<boolean> {
    const lastExcludedRead = Math.max(startPosition.sentReadCount, this.#lastUnusableRead);
    if (this.#lastCompletedRead > lastExcludedRead) return true;
    if (this.#reusableUntil > 0 && performance.now() < this.#reusableUntil) return true;
    if (this.#currentRead && this.#lastSentRead > lastExcludedRead) return this.#currentRead;
    return this.sync();
  }

  /** Schedules a read of the log. All callers share it until it is sent. */
  sync(): Promise<boolean> {
    return (this.#nextRead ??= this.#enqueueRead());
  }

  /** Makes the next request read the log regardless of `maxStaleness`, so that it sees this instance's write. */
  onLocalWrite(): void {
    this.#reusableUntil = 0;
    this.#lastReadBeforeWrite = this.#lastSentRead;
    for (const upstream of this.#upstreams) upstream.onLocalWrite();
  }

  /** A write may have been acknowledged before it was logged, so no read sent so far may serve as a barrier. */
  requireNewBarrier(): void {
    this.onLocalWrite();
    this.#lastUnusableRead = this.#lastSentRead;
  }

  /** Makes every later barrier wait for `append`, which no request awaits directly. */
  requireBarrierAfter(append: Promise<unknown>): void {
    this.requireNewBarrier();
    this.#requiredAppend = append;
  }

  /** Whether an entry that was created at this time must not be used until `waitForRecovery` has resolved. */
  predatesRecovery(created: number): boolean {
    return created < this.#recoveryStartedAt;
  }

  /**
   * A new or previously idle instance that finds signs of an outage waits for this before it uses an older entry:
   *
   * 1. Redis is unreachable, and instance A commits a write that it cannot log.
   * 2. Redis returns with its old data. Instance B starts or resumes, and has not observed the outage.
   * 3. A reconnects and logs the write. Without this wait, B would have served the old entry.
   */
  async waitForRecovery(): Promise<void> {
    // A timer may fire up to 1 ms early by the wall clock.
    await sleep(this.recoveryDelayMs + 1);
    await this.sync();
  }

  /** Returns the tag that invalidates `dependent`, if any. The position of a valid one advances to the head. */
  findInvalidatedTag(dependent: Dependent, partition: string | undefined): Tag | undefined {
    const { position } = dependent;
    if (position === this.head) return undefined;
    if (position.epoch !== this.head.epoch) return WILDCARD_TAG;
    if (position.seq > this.head.seq) return undefined;
    const { seq } = position;
    const tag = seq < this.head.seq ? this.#index.findChangedTag(seq, dependent.tags, partition) : undefined;
    if (tag === undefined) dependent.position = this.head;
    return tag;
  }

  /** Returns the name of a change that affected `tag`, which `findInvalidatedTag` returned for `dependent`. */
  findCause({ position }: Dependent, tag: Tag, partition: string | undefined): string | undefined {
    if (position.epoch !== this.head.epoch) return undefined;
    return this.#index.findCause(position.seq, tag, partition);
  }

  /** Sends one read at a time, so that replies apply in order. The requests of one event-loop turn share a read. */
  async #enqueueRead(): Promise<boolean> {
    await this.#currentRead;
    if (this.#options.store.shared) await waitForNextTurn();
    while (this.#requiredAppend) {
      const append = this.#requiredAppend;
      this.#requiredAppend = undefined;
      await append;
    }
    this.#nextRead = undefined;
    return (this.#currentRead = this.#sendRead());
  }

  async #sendRead(): Promise<boolean> {
    const { store, events } = this.#options;
    // A watched database has other writers even if the log has none.
    const maxStaleness = this.isWatching && !store.shared ? 0 : this.#options.maxStaleness;
    const readNumber = ++this.#lastSentRead;
    const sentAt = performance.now();
    try {
      await this.#readAll();
      this.#lastCompletedRead = readNumber;
      if (maxStaleness > 0 && readNumber > this.#lastReadBeforeWrite)
        this.#reusableUntil = sentAt + maxStaleness;
      if (events.hasListeners) events.emit({ type: 'barrier', ms: performance.now() - sentAt });
      return true;
    } catch {
      return false;
    } finally {
      this.#currentRead = undefined;
    }
  }

  async #readTail(): Promise<void> {
    const { store, clearMemory } = this.#options;
    if (!store.trusted) this.requireNewBarrier();
    const endsRecovery = this.isRecovering && this.recoveryDelayMs === 0;
    const page = await store.readTail(this.head);
    if (page.followsOutage) {
      this.#recoveryStartedAt = Date.now();
      clearMemory();
    }
    if (page.epoch !== this.head.epoch || page.seq !== this.head.seq) {
      await this.#catchUp({ epoch: page.epoch, seq: page.seq }, [...page.records]);
    }
    if (endsRecovery && !page.followsOutage) this.#recoveryStartedAt = 0;
  }

  async #catchUp(head: LogPosition, records: string[]): Promise<void> {
    const { store, events, replicaLag } = this.#options;
    const isSameEpoch = head.epoch === this.head.epoch;
    const knownSeq = isSameEpoch ? this.head.seq : 0;
    const until = performance.now() + CATCH_UP_TIMEOUT_MS;
    while (head.seq - records.length > knownSeq && performance.now() < until) {
      const older = await store.readHistory({ epoch: head.epoch, seq: head.seq - records.length }, knownSeq);
      if (older.length === 0) break;
      records.push(...older);
    }

    if (!isSameEpoch) {
      this.#index = this.createIndex(0);
      events.emit({ type: 'epoch', epoch: head.epoch });
    }
    let seq = head.seq - records.length;
    if (seq > knownSeq) this.#index.raiseLowWatermark(seq);
    for (const record of records.reverse()) {
      const changes = decodeRecord(record);
      seq++;
      for (const change of changes) {
        const isUnwatchedOnly = this.isWatching && 'unwatched' in change;
        const { partition } = change;
        const indexed = isUnwatchedOnly ? { type: UNWATCHED_TAG, id: '', partition } : change;
        this.#index.add(indexed, seq, formatChange(change));
      }
      for (const upstream of this.#upstreams) upstream.onRecord(changes);
      if (events.hasListeners) events.emit({ type: 'change', seq, changes });
    }
    this.head = head;
    if (replicaLag > 0) this.#laggingHeads.push({ head, until: performance.now() + replicaLag });
  }
}

/** Returns the position of a value that is derived from two inputs. */
export function getEarlierPosition(a: LogPosition, b: LogPosition): LogPosition {
  if (a === b) return a;
  if (a.epoch !== b.epoch) return INVALID_POSITION;
  return a.seq <= b.seq ? a : b;
}
