import type { PoolClient } from 'pg';
import { runUntracked } from '../../tracking/tracking-context.ts';
import { noop } from '../../utils/promises.ts';
import { parseJsonResult } from '../connection.ts';
import { SessionTracker } from '../session-identity.ts';
import type { SessionIdentity } from '../session-identity.ts';
import type { FetchedResult, StatementCache } from '../statements.ts';
import { saveMethods } from './driver.ts';
import {
  deliverResult,
  fetchRaw,
  getUncacheableReason,
  parseQueryCall,
  parseResult,
  TEXT_PARSERS,
} from './pool-call.ts';
import type { QueryCall, QueryFunction } from './pool-call.ts';

/** Executes `call` on any client of the pool. The result is cacheable only if that client has `identity`. */
export type PoolFetch = (
  call: QueryCall,
  values: unknown[],
  identity: SessionIdentity,
) => Promise<FetchedResult>;

/**
 * Intercepts the statements of one pool client.
 *
 * A caller may send a statement before the previous one completes, and they must still execute in order. So a
 * SELECT is looked up only after earlier statements complete, when the transaction status and the session identity
 * can be determined, and later statements wait for the lookup.
 */
export class PoolSession {
  readonly client: PoolClient;
  readonly tracker: SessionTracker;
  readonly detach: () => void;
  isCheckedOut = false;
  /** True if the client was checked out by code outside any resolver, such as a context factory. */
  isRequestOwned = false;

  readonly #statementCache: StatementCache;
  readonly #query: QueryFunction;
  readonly #fetchFromPool: PoolFetch;
  /** The text of each named statement. A hit does not prepare it, so a later call by name alone needs the text. */
  readonly #namedTexts = new Map<string, string>();
  /** The incomplete statements, those among them not yet passed to pg, and the completion of the last. */
  #pendingCount = 0;
  #deferredCount = 0;
  #lastCompletion: Promise<unknown> = Promise.resolve();
  /** A migration takes effect at its commit, which may be many statements later. */
  #hasMigrated = false;
  #hasStreamed = false;

  constructor(client: PoolClient, statementCache: StatementCache, fetchFromPool: PoolFetch) {
    this.client = client;
    this.#statementCache = statementCache;
    this.#query = client.query.bind(client) as QueryFunction;
    this.#fetchFromPool = fetchFromPool;
    this.tracker = new SessionTracker({ queryJson: (sql) => this.#queryJson(sql) }, statementCache);
    this.detach = saveMethods(client, ['query']);
    client.query = ((...args: Parameters<QueryFunction>) => this.#intercept(args)) as PoolClient['query'];
  }

  get isIdle(): boolean {
    return !this.isCheckedOut && this.#pendingCount === 0;
  }

  onRelease(): void {
    this.isCheckedOut = this.isRequestOwned = false;
    // A stream's completion is not observed, so its writes are reported on release.
    if (this.#hasStreamed) this.#statementCache.onWrite(false);
    this.#hasStreamed = false;
    // Only a client that stays idle is queried, so a queued caller or a job's next statement is not delayed.
    if (!this.tracker.identity)
      runUntracked(() => setImmediate(() => this.isIdle && void this.tracker.refresh()));
  }

  /** Records the text of a named statement, or supplies it if `call` has only the name. */
  resolveName(call: QueryCall): QueryCall {
    const { name } = call.config;
    if (!name) return call;
    if (call.text === undefined) return { ...call, text: this.#namedTexts.get(name) };
    this.#namedTexts.set(name, call.text);
    return call;
  }

  /** Executes a statement that was looked up under `identity` before it had a client. */
  fetch(call: QueryCall, values: unknown[], identity: SessionIdentity): Promise<FetchedResult> {
    return this.#enqueue(true, async () => {
      await this.tracker.refresh();
      const isCacheable = !this.#inTransaction && this.tracker.identity?.key === identity.key;
      if (!isCacheable) this.tracker.invalidate();
      return { result: await fetchRaw(this.#query, call, values), isCacheable };
    });
  }

  get #inTransaction(): boolean {
    const status = this.client.getTransactionStatus();
    return status === 'T' || status === 'E';
  }

  #intercept(args: Parameters<QueryFunction>): unknown {
    const parsedCall = parseQueryCall(args);
    if (!parsedCall) return this.#query(...args);
    const call = this.resolveName(parsedCall);
    const execute = (): unknown => {
      if (call.config.submit) return this.#submit(call, args);
      const needsSession = this.#statementCache.needsSession(call.text);
      const completion = this.#enqueue(needsSession, () => this.#dispatch(call, args, needsSession));
      // The caller gets a separate promise, so that an unhandled rejection is still reported.
      return deliverResult(call, completion.then());
    };
    // Statements from a `connect` listener belong to no request.
    return this.isCheckedOut ? execute() : runUntracked(execute);
  }

  /** Starts `task` after all deferred statements, and after all earlier statements if `isOrdered` is true. */
  #enqueue<T>(isOrdered: boolean, task: () => Promise<T>): Promise<T> {
    const mustWait = this.#deferredCount > 0 || (isOrdered && this.#pendingCount > 0);
    const result = mustWait ? this.#deferLaterStatements(this.#lastCompletion.then(task)) : task();
    this.#pendingCount++;
    const completion = result.finally(() => this.#pendingCount--);
    this.#lastCompletion = completion.then(noop, noop);
    return completion;
  }

  #deferLaterStatements<T>(promise: Promise<T>): Promise<T> {
    this.#deferredCount++;
    return promise.finally(() => this.#deferredCount--);
  }

  #dispatch(call: QueryCall, args: Parameters<QueryFunction>, needsSession: boolean): Promise<unknown> {
    const { identity } = this.tracker;
    if (needsSession && !identity && !this.#inTransaction)
      return this.#deferLaterStatements(this.tracker.refresh().then(() => this.#dispatch(call, args, false)));

    const raw = this.#statementCache.readThrough({
      text: call.text,
      values: call.values ?? [],
      uncacheableReason: this.#inTransaction
        ? 'is in a transaction'
        : getUncacheableReason(call, this.client),
      identity,
      isRequestOwned: this.isRequestOwned,
      route: 'client',
      // Background work may outlive the checkout.
      fetch: async (values, inBackground) =>
        inBackground
          ? this.#fetchFromPool(call, values, identity!)
          : { result: await fetchRaw(this.#query, call, values), isCacheable: true },
    });
    if (raw) return this.#deferLaterStatements(raw).then((result) => parseResult(result, call, this.client));

    const { writes, migrates } = this.#statementCache.onSend(call.text, this.tracker);
    const result = this.#send(call, args);
    if (!writes) return result;
    return result.finally(() => {
      this.#hasMigrated ||= migrates;
      this.#statementCache.onWrite(this.#hasMigrated);
      this.#hasMigrated &&= this.#inTransaction;
    });
  }

  /** Passes a cursor or a stream to pg. */
  #submit({ config, text }: QueryCall, args: Parameters<QueryFunction>): unknown {
    this.#statementCache.markUncacheable(text, 'is read through a cursor');
    const send = (): void => {
      const { writes } = this.#statementCache.onSend(text, this.tracker);
      this.#hasStreamed ||= writes;
      this.#query(...args);
    };
    if (this.#deferredCount > 0) void this.#enqueue(false, async () => send());
    else send();
    return config;
  }

  #send(
    { config, text, callback }: QueryCall,
    [original, values]: Parameters<QueryFunction>,
  ): Promise<unknown> {
    const statement = config.text === undefined && text !== undefined ? { ...config, text } : original;
    if (!callback) return this.#query(statement, values) as Promise<unknown>;
    return new Promise((resolve, reject) => {
      this.#query(statement, values, (error: Error | null, result: unknown) =>
        error ? reject(error) : resolve(result),
      );
    });
  }

  async #queryJson<T>(text: string): Promise<T | undefined> {
    if (this.#inTransaction) throw new Error('a transaction is open on the client');
    const result = runUntracked(() => this.#query({ text, types: TEXT_PARSERS }));
    return parseJsonResult(await (result as Promise<{ rows: unknown[] }>));
  }
}
