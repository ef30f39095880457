import type { Pool, PoolClient, PoolConfig } from 'pg';
import { getTrackingContext, runUntracked } from '../../tracking/tracking-context.ts';
import { createConfigError } from '../../utils/errors.ts';
import { noop } from '../../utils/promises.ts';
import { parseJsonResult } from '../connection.ts';
import type { DatabaseConnection } from '../connection.ts';
import type { SessionIdentity, SessionTracker } from '../session-identity.ts';
import type { FetchedResult, StatementCache } from '../statements.ts';
import { saveMethods } from './driver.ts';
import type { DatabaseDriver } from './driver.ts';
import { parseQueryCall, deliverResult, getUncacheableReason, parseResult } from './pool-call.ts';
import type { QueryCall, QueryFunction } from './pool-call.ts';
import { PoolSession } from './pool-session.ts';

/** Bounds a query on an unresponsive connection. Requests time out much earlier. */
const CONNECTION_TIMEOUT_MS = 10_000;

/** Uses a separate single-connection pool, so that the barrier never queues behind the app's statements. */
function createDedicatedConnection(pool: Pool): DatabaseConnection {
  const { options } = pool;
  const dedicatedPool = new (pool.constructor as new (config: PoolConfig) => Pool)({
    ...options,
    // The property is not enumerable, so the spread omits it.
    password: options.password,
    max: 1,
    min: 0,
    maxUses: undefined,
    idleTimeoutMillis: 60_000,
    connectionTimeoutMillis: CONNECTION_TIMEOUT_MS,
    query_timeout: CONNECTION_TIMEOUT_MS,
    allowExitOnIdle: true,
    types: { getTypeParser: () => String },
  });
  // The pool replaces an idle connection that breaks.
  dedicatedPool.on('error', noop);
  return {
    async queryJson(sql, values) {
      // The catalog queries have no parameters. JIT compilation would take seconds, far longer than their execution.
      const text = values ? sql : `set local jit = off; ${sql}`;
      const results = await runUntracked(() => dedicatedPool.query(text, values && [...values]));
      return parseJsonResult([results].flat().at(-1)!);
    },
    executeScript: (script) => dedicatedPool.query(script),
    close: () => dedicatedPool.end(),
  };
}

export class PoolDriver implements DatabaseDriver {
  readonly connection: DatabaseConnection;

  readonly #pool: Pool;
  #interceptor: PoolInterceptor | undefined;

  constructor(pool: Pool) {
    this.#pool = pool;
    this.connection = createDedicatedConnection(pool);
  }

  async intercept(statementCache: StatementCache): Promise<() => void> {
    const client = await this.#pool.connect();
    try {
      // Without the status, a read inside a transaction could be cached with that transaction's uncommitted writes.
      if (typeof client.getTransactionStatus !== 'function') {
        throw createConfigError(
          'watchPostgres',
          "the pool's clients have no getTransactionStatus(). Use a Pool from pg 8.23 or later.",
        );
      }
      const interceptor = (this.#interceptor = new PoolInterceptor(this.#pool, statementCache, client));
      await interceptor.lastSession.tracker.refresh();
      return interceptor.detach;
    } finally {
      client.release();
    }
  }

  getIdleSessions(): SessionTracker[] {
    return this.#interceptor?.getIdleSessions() ?? [];
  }
}

type ConnectCallback = (error: Error | undefined, client: PoolClient | undefined, release: unknown) => void;

/** Intercepts a pool's `query` and `connect`, and keeps a `PoolSession` for each of its clients. */
class PoolInterceptor {
  readonly detach: () => void;
  /** The most recently acquired session. A hit that has no client uses its identity and its type parsers. */
  lastSession: PoolSession;

  readonly #pool: Pool;
  readonly #statementCache: StatementCache;
  readonly #query: QueryFunction;
  readonly #connect: Pool['connect'];
  readonly #sessions = new Map<PoolClient, PoolSession>();

  constructor(pool: Pool, statementCache: StatementCache, firstClient: PoolClient) {
    this.#pool = pool;
    this.#statementCache = statementCache;
    this.#query = pool.query.bind(pool) as QueryFunction;
    this.#connect = pool.connect.bind(pool);
    this.lastSession = this.#getSession(firstClient);

    const onConnect = (client: PoolClient): void => void this.#getSession(client);
    const onAcquire = (client: PoolClient): void => {
      this.lastSession = this.#getSession(client);
      this.lastSession.isCheckedOut = true;
    };
    const onRelease = (_error: unknown, client: PoolClient): void => this.#sessions.get(client)?.onRelease();
    const onRemove = (client: PoolClient): void => void this.#sessions.delete(client);
    // These two run before the app's own listeners, whose statements may change the session.
    pool.prependListener('connect', onConnect).prependListener('acquire', onAcquire);
    pool.on('release', onRelease).on('remove', onRemove);

    const restoreMethods = saveMethods(pool, ['query', 'connect']);
    pool.connect = ((callback?: ConnectCallback) => this.#interceptConnect(callback)) as Pool['connect'];
    pool.query = ((...args: Parameters<QueryFunction>) => this.#interceptQuery(args)) as Pool['query'];
    this.detach = () => {
      restoreMethods();
      pool
        .off('connect', onConnect)
        .off('acquire', onAcquire)
        .off('release', onRelease)
        .off('remove', onRemove);
      for (const session of this.#sessions.values()) session.detach();
    };
  }

  getIdleSessions(): SessionTracker[] {
    return [...this.#sessions.values()].filter(({ isIdle }) => isIdle).map(({ tracker }) => tracker);
  }

  #getSession(client: PoolClient): PoolSession {
    return this.#sessions.getOrInsertComputed(
      client,
      () => new PoolSession(client, this.#statementCache, this.#fetch),
    );
  }

  #interceptConnect(callback: ConnectCallback | undefined): unknown {
    const context = getTrackingContext();
    const setOwner = (client: PoolClient): PoolClient => {
      const session = this.#sessions.get(client);
      if (session) session.isRequestOwned = !context;
      return client;
    };
    if (!callback) return this.#connect().then(setOwner);
    // A saturated pool invokes the callback in the async context of the releasing caller. `pool.query` uses this form.
    return this.#connect((error, client, release) => {
      const invoke = (): void => callback(error, client && setOwner(client), release);
      return context ? context.run(invoke) : runUntracked(invoke);
    });
  }

  #interceptQuery(args: Parameters<QueryFunction>): unknown {
    const call = parseQueryCall(args);
    if (!call || call.config.submit || !this.#statementCache.mayCache(call.text)) return this.#query(...args);
    if (call.config.name) for (const session of this.#sessions.values()) session.resolveName(call);
    const identity = this.#getCommonIdentity();
    if (identity) return this.#lookUp(call, args, identity);

    const result = Promise.all(this.getIdleSessions().map((tracker) => tracker.refresh())).then(() => {
      const refreshedIdentity = this.#getCommonIdentity();
      // Without a common identity, the statement is looked up on the client that the pool assigns to it.
      return refreshedIdentity ? this.#lookUp(call, args, refreshedIdentity) : this.#query(...args);
    });
    return call.callback ? undefined : result;
  }

  #lookUp(call: QueryCall, args: Parameters<QueryFunction>, identity: SessionIdentity): unknown {
    const { client } = this.lastSession;
    const raw = this.#statementCache.readThrough({
      text: call.text,
      values: call.values ?? [],
      uncacheableReason: getUncacheableReason(call, client),
      identity,
      isRequestOwned: false,
      route: 'pool',
      fetch: (values) => this.#fetch(call, values, identity),
    });
    if (!raw) return runUntracked(() => this.#query(...args));
    return deliverResult(
      call,
      raw.then((result) => parseResult(result, call, client)),
    );
  }

  /** Returns the identity that `pool.query` would run under, if that is known without acquiring a client. */
  #getCommonIdentity(): SessionIdentity | undefined {
    // The app's own `acquire` listener may change any session.
    if (this.#pool.listenerCount('acquire') > 1) return undefined;
    let identity = this.lastSession.tracker.identity;
    let knownIdleCount = 0;
    for (const { tracker, isIdle } of this.#sessions.values()) {
      if (tracker.lastIdentity && !this.#statementCache.isConfigured(tracker.lastIdentity)) return undefined;
      if (isIdle && tracker.identity) knownIdleCount++;
      identity ??= tracker.identity;
    }
    // `lastSession` may have been removed from the pool, so the loop may not have checked it.
    const isCommon =
      identity && this.#statementCache.isConfigured(identity) && knownIdleCount >= this.#pool.idleCount;
    return isCommon ? identity : undefined;
  }

  /** Like `pool.query`, it discards the client after an error. */
  readonly #fetch = async (
    call: QueryCall,
    values: unknown[],
    identity: SessionIdentity,
  ): Promise<FetchedResult> => {
    const client = await this.#connect();
    let hasFailed = true;
    // A connection error rejects the statement too.
    client.on('error', noop);
    try {
      const fetched = await this.#getSession(client).fetch(call, values, identity);
      hasFailed = false;
      return fetched;
    } finally {
      client.off('error', noop).release(hasFailed);
    }
  };
}
