// What the event loop reveals about tracked code: whom it may share a batch with, and whether it awaited I/O.
import { createRequire } from 'node:module';

/**
 * The tracked runs of one operation whose entries are shared by the same requests. An ORM or the application's own
 * DataLoader may send one caller's query in another caller's async context, if both call it in one turn of the event
 * loop. So a group's runs start and resume together, in turns that no other code shares. That keeps their batches, and
 * confines those batches to runs that account for each other's reads.
 */
export class TurnGroup {
  static #current: TurnGroup | undefined;

  runningCount = 0;
  requestSpecificReadCount = 0;
  /** In a group of PRIVATE entries, the fingerprint of each value that a run has read from the request. */
  readonly privateReads = new Map<string, string>();
  #nextTurn: Promise<void> | undefined;

  get isCurrent(): boolean {
    return TurnGroup.#current === this;
  }

  /** Returns undefined during one of this group's turns. */
  waitForTurn(): Promise<void> | undefined {
    if (this.isCurrent) return undefined;
    return (this.#nextTurn ??= new Promise((resolve) => {
      setImmediate(() => {
        TurnGroup.#current = this;
        this.#nextTurn = undefined;
        resolve();
      });
      // Node.js runs all ticks and microtasks between two immediates, so this one marks the end of the turn.
      setImmediate(() => (TurnGroup.#current = undefined));
    }));
  }
}

/**
 * Detects whether resolvers awaited anything other than their loads.
 *
 * No I/O can complete within one microtask checkpoint. So code that only ever resumes in the checkpoint in which it
 * started, or in which one of its loads was answered, was not resumed by anything else.
 *
 * That proves nothing while a load is being fetched: in `Promise.all([db.count(), loader.load(id)])`, the count may
 * complete first, unobserved. A resolver is then known to be tracked only if it returned the load's own promise.
 */
export class IoDetector {
  /** The code was resumed by something other than a load. */
  awaitedUntrackedIo = false;

  #checkpoint = -1;
  #lastLoadPromise: unknown;
  #hasFetchedLoad = false;
  #hasOtherPromise = false;
  #isResuming = false;

  /** The code may have awaited something else while a load was being fetched. */
  get mayHaveAwaitedUntrackedIo(): boolean {
    return this.#hasFetchedLoad && this.#hasOtherPromise;
  }

  onStart(): void {
    this.#checkpoint = getCheckpoint();
  }

  onResume(): void {
    this.awaitedUntrackedIo ||= this.#checkpoint !== getCheckpoint();
  }

  onLoadStart(promise: Promise<unknown>): void {
    this.onResume();
    this.#lastLoadPromise = promise;
  }

  /** A batch is answered in a tick, and a checkpoint may end between that tick and the microtask that resumes the code. */
  onLoadEnd(wasFetched: boolean): void {
    this.#hasFetchedLoad ||= wasFetched;
    if (this.#isResuming) return;
    this.#isResuming = true;
    void Promise.resolve().then(() => {
      this.#isResuming = false;
      this.#checkpoint = getCheckpoint();
    });
  }

  /** Returns whether `promise` is something other than a load. */
  onPromiseReturned(promise: unknown): boolean {
    const isOther = promise !== this.#lastLoadPromise;
    this.#hasOtherPromise ||= isOther;
    return isOther;
  }

  /** A property of the parent was a promise. It was created earlier, so it may have awaited anything. */
  onPromiseProperty(): void {
    this.#hasFetchedLoad = this.#hasOtherPromise = true;
  }
}

let checkpoint = 0;
let isCheckpointEndQueued = false;

/** A number that stays the same until the microtask queue is empty. */
export function getCheckpoint(): number {
  if (!isCheckpointEndQueued) {
    isCheckpointEndQueued = true;
    void Promise.resolve().then(() => process.nextTick(endCheckpoint));
  }
  return checkpoint;
}

function endCheckpoint(): void {
  isCheckpointEndQueued = false;
  checkpoint++;
}

/** Drivers that read a database synchronously, and do not report it. */
const SYNCHRONOUS_DRIVER_PATH = /[\\/]node_modules[\\/](better-sqlite3|libsql|lmdb)[\\/]/;
const DRIVER_CHECK_INTERVAL_MS = 1000;

let hasSynchronousDriver = false;
let nextDriverCheckAt = 0;

/** Whether such a driver has been loaded. That a resolver awaited nothing then proves nothing. */
export function isSynchronousDriverLoaded(): boolean {
  if (hasSynchronousDriver || performance.now() < nextDriverCheckAt) return hasSynchronousDriver;
  nextDriverCheckAt = performance.now() + DRIVER_CHECK_INTERVAL_MS;
  const loadedPaths = Object.keys(createRequire(process.execPath).cache);
  return (hasSynchronousDriver = loadedPaths.some((path) => SYNCHRONOUS_DRIVER_PATH.test(path)));
}
