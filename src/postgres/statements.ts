import { LRUCache } from 'lru-cache';
import { Entry, MAX_ENTRY_BYTES } from '../cache/codec/entry.ts';
import { serializeCanonical, computeHash } from '../cache/codec/keys.ts';
import { EncodeFailure } from '../cache/codec/value-codec.ts';
import type { EncodedValue } from '../cache/codec/value-codec.ts';
import type { LookupOutcome } from '../cache/invalidation/events.ts';
import type { ComputeResult } from '../cache/read-through/lookup-batch.ts';
import type { CacheSession } from '../cache/read-through/session.ts';
import type { Core } from '../larder/core.ts';
import { getTrackingContext, runUntracked } from '../tracking/tracking-context.ts';
import type { TrackingContext } from '../tracking/tracking-context.ts';
import { andThen } from '../utils/promises.ts';
import type { Catalog } from './catalog.ts';
import type { SqlLoadTracker } from './loads.ts';
import type { LogFollower } from './log/follower.ts';
import { estimateSize } from './raw-result.ts';
import type { RawResult } from './raw-result.ts';
import { isConfiguredIdentity, type SessionIdentity, type SessionTracker } from './session-identity.ts';
import { mayBeRelativeTime } from './sql/effects.ts';
import { createUnparsedPlan, isSingleWrite, planStatement, stripComments } from './sql/plan.ts';
import type { StatementPlan } from './sql/plan.ts';
import { getSelectionFromResult, getSelectionTags } from './sql/selection.ts';

/** The capacity of the plan cache, in characters of statement text. */
const MAX_PLAN_CACHE_SIZE = 8_000_000;

/** Code that outlives its request, such as a polling loop, takes a new barrier once the last is this old. */
const MAX_BARRIER_AGE_MS = 1000;

/** A statement sent by the app. */
export interface SqlStatement {
  /** Undefined for a prepared statement that is run by its name alone. */
  readonly text: string | undefined;
  readonly values: unknown;
  /** Set if the form of the call, such as a cursor, makes the statement uncacheable. */
  readonly uncacheableReason: string | undefined;
  /** The identity of the session in which it runs. Undefined if that is unknown. */
  readonly identity: SessionIdentity | undefined;
  /** True if its connection was acquired outside any resolver, so that each request may configure its own. */
  readonly isRequestOwned: boolean;
  /**
   * Statements coalesce only within a route. Otherwise callers that hold all of a pool's clients could deadlock,
   * waiting for a caller that needs one.
   */
  readonly route: string;
  readonly fetch: (values: unknown[], inBackground: boolean) => Promise<FetchedResult>;
}

export interface FetchedResult {
  readonly result: RawResult;
  readonly isCacheable: boolean;
}

interface KeyedPlan extends StatementPlan {
  /** A hash of the text, the catalog and the session. */
  readonly id: string;
  readonly tables: readonly string[];
}

/** An entry stores its result as JSON, so that each hit parses its own copy. */
type StatementRun = ComputeResult<string, RawResult | { readonly error: unknown }>;

export interface StatementCacheOptions {
  readonly follower: LogFollower;
  readonly loadTracker: SqlLoadTracker;
  /** The identity that the pool's options give a new connection. */
  readonly configuredIdentity: SessionIdentity;
  readonly lagMs: number;
}

const WRITE_PLAN: KeyedPlan = { ...createUnparsedPlan('writes'), id: '', tables: [] };
const MISSING_TEXT_PLAN: KeyedPlan = { ...WRITE_PLAN, uncacheableReason: 'was sent without its text' };

/** Handles each intercepted statement: looks it up, adds its tags to a load, or marks its caller uncacheable. */
export class StatementCache {
  readonly #core: Core;
  readonly #follower: LogFollower;
  readonly #loadTracker: SqlLoadTracker;
  readonly #configuredIdentity: SessionIdentity;
  readonly #lagMs: number;
  readonly #plans = new LRUCache<string, KeyedPlan>({
    maxSize: MAX_PLAN_CACHE_SIZE,
    sizeCalculation: (_, text) => text.length + 500,
  });
  #plansCatalog: Catalog;

  constructor(core: Core, { follower, loadTracker, configuredIdentity, lagMs }: StatementCacheOptions) {
    this.#core = core;
    this.#follower = follower;
    this.#loadTracker = loadTracker;
    this.#configuredIdentity = configuredIdentity;
    this.#lagMs = lagMs;
    this.#plansCatalog = follower.catalog;
  }

  get catalog(): Catalog {
    return this.#follower.catalog;
  }

  isConfigured(identity: SessionIdentity): boolean {
    return isConfiguredIdentity(identity, this.#configuredIdentity);
  }

  /** Whether `readThrough` needs the transaction status and the session identity for this statement. */
  needsSession(text: string | undefined): boolean {
    return getTrackingContext()?.requester.readsOrigin === false && this.#getPlan(text).kind === 'query';
  }

  /** Whether `readThrough` is likely to handle this statement. */
  mayCache(text: string | undefined): boolean {
    return this.#getTtl(getTrackingContext()) > 0 && !this.#getPlan(text).uncacheableReason;
  }

  /** Returns the statement's result through the cache, or undefined if the driver must execute it unchanged. */
  readThrough(statement: SqlStatement): Promise<RawResult> | undefined {
    const context = getTrackingContext();
    const { text, values, identity, isRequestOwned } = statement;
    const plan = this.#getPlan(text, identity);
    // A hit on the caller may skip these: later statements are keyed by the session that they actually run in.
    if (plan.kind === 'empty' || (plan.kind === 'session' && !isRequestOwned)) return undefined;
    const uncacheableReason = getUncacheableReason(statement, plan);
    if (uncacheableReason) return this.markUncacheable(text, uncacheableReason, plan);
    this.#loadTracker.onStatement(context, plan.reads, values as unknown[]);
    if (!context || context.requester.readsOrigin) return undefined;

    context.onStatement();
    // The plan may have been made under an outdated catalog.
    if (!this.#follower.isCurrent && context.requester.session.barrier) context.markFailed();
    // These two depend on one execution, so they do not classify the caller as uncacheable.
    if (!identity || mayBeRelativeTime(values)) {
      context.markUncacheable();
      const reason = identity
        ? 'a value may be a relative time, such as "now"'
        : 'its session could not be read';
      return this.#reportStatement(context, text, plan, 'live', reason);
    }
    // The caller's key contains no session, unless the app's `partition` stands for it.
    if (
      (isRequestOwned || !this.isConfigured(identity)) &&
      context.requester.session.partition === undefined
    ) {
      const cause = isRequestOwned
        ? 'used a client that was acquired outside any resolver'
        : "ran with another role, search_path or setting than the pool's `options` and `onConnect` give";
      context.markUncacheable({
        code: 'statement',
        detail: `${cause}. Set \`partition\` if it determines the session`,
      });
    }

    const ttl = this.#getTtl(context);
    const encodedValues = ttl > 0 ? this.#core.cache.codec.encodeValue(values) : undefined;
    if (encodedValues && !(encodedValues instanceof EncodeFailure))
      return runUntracked(() => this.#lookUp(context, statement, plan, encodedValues, ttl));
    if (this.#loadTracker.isLoading(context)) return undefined;
    const reason = encodedValues
      ? `its values cannot be compared: ${encodedValues.reason}`
      : 'its field has no ttl';
    return this.#reportStatement(context, text, plan, 'live', reason);
  }

  /** Marks the result of the current tracking context uncacheable because of this statement. */
  markUncacheable(
    text: string | undefined,
    uncacheableReason: string,
    plan = this.#getPlan(text),
  ): undefined {
    const context = getTrackingContext();
    if (!context || context.requester.readsOrigin) return undefined;
    context.onStatement();
    context.markUncacheable({ code: 'statement', detail: uncacheableReason });
    return this.#reportStatement(context, text, plan, 'live', `it ${uncacheableReason}`);
  }

  /** Called before a statement that bypasses the cache is sent to the database. */
  onSend(text: string | undefined, tracker: SessionTracker): StatementPlan {
    const plan = this.#getPlan(text, tracker.identity);
    // Only a cacheable statement is known to run no function or trigger that could change the session.
    if (plan.kind !== 'empty' && (plan.uncacheableReason || !tracker.identity)) tracker.invalidate();
    return plan;
  }

  /**
   * Called when a statement that may have written, or changed its session, completes. Every later lookup takes a new barrier, in any
   * tracking context, because Prisma may run a mutation's next read in the context of a query.
   */
  onWrite(mayHaveMigrated: boolean): void {
    if (mayHaveMigrated) this.#follower.requireCatalogCheck();
    this.#core.cache.log.requireNewBarrier();
    // The rest of this request may run in a session that it has changed.
    const requester = getTrackingContext()?.requester;
    if (requester && !requester.readsOrigin) requester.session.resetBarrier();
  }

  #getTtl(context: TrackingContext | undefined): number {
    return context && !context.requester.readsOrigin && !this.#loadTracker.isLoading(context)
      ? context.ttl
      : 0;
  }

  #getPlan(originalText: string | undefined, identity = this.#configuredIdentity): KeyedPlan {
    if (originalText === undefined) return MISSING_TEXT_PLAN;
    const text = stripComments(originalText);
    if (isSingleWrite(text)) return WRITE_PLAN;
    const { catalog } = this;
    if (catalog !== this.#plansCatalog) this.#plans.clear();
    this.#plansCatalog = catalog;
    const planKey = identity.key === this.#configuredIdentity.key ? text : `${identity.key}\0${text}`;
    let keyedPlan = this.#plans.get(planKey);
    if (!keyedPlan) {
      const plan = planStatement(text, catalog, identity.searchPath);
      const tables = [...new Set(plan.reads.map((read) => read.name))].sort();
      keyedPlan = { ...plan, id: computeHash(catalog.key + identity.key + serializeCanonical(text)), tables };
      this.#plans.set(planKey, keyedPlan);
    }
    return keyedPlan;
  }

  async #lookUp(
    context: TrackingContext,
    statement: SqlStatement,
    plan: KeyedPlan,
    values: EncodedValue,
    ttl: number,
  ): Promise<RawResult> {
    const core = this.#core;
    const { cache } = core;
    const [name = 'none'] = plan.tables;
    const callerSession = context.requester.session;
    if (
      callerSession.barrier &&
      performance.now() > this.#follower.readAt + this.#lagMs + MAX_BARRIER_AGE_MS
    ) {
      cache.log.requireNewBarrier();
    }

    const fetchResult = async (inBackground: boolean): Promise<StatementRun> => {
      const position = cache.log.readPosition;
      const startedAt = performance.now();
      const parameters = cache.codec.decodeValue(values) as unknown[];
      try {
        const { result, isCacheable } = await statement.fetch(parameters, inBackground);
        if (!isCacheable || !this.#follower.isCurrent) {
          if (!inBackground) context.markFailed();
          return { status: 'uncacheable', result };
        }
        if (estimateSize(result) > MAX_ENTRY_BYTES) {
          cache.warnOnce(
            `a statement on ${name} is not cached: its result exceeds ${MAX_ENTRY_BYTES} bytes.`,
          );
          return { status: 'uncacheable', result };
        }
        const tags = [
          ...new Set(
            plan.reads.flatMap((read) =>
              getSelectionTags(getSelectionFromResult(result.rows, read, parameters)),
            ),
          ),
        ];
        const cost = Math.ceil(performance.now() - startedAt);
        return {
          status: 'cacheable',
          result,
          entry: {
            value: JSON.stringify(result),
            tags,
            position,
            lifetime: cache.createLifetime({ ttl }),
            cost,
          },
        };
      } catch (error) {
        return { status: 'failed', result: { error } };
      }
    };

    // A request may use an entry that was invalidated after its own barrier. A batched statement may belong to a
    // later request than its tracking context does, so it gets its own session, whose barrier is the current head.
    const [lookupResult] = await andThen(callerSession.passBarrier(), (hasPassed) => {
      const lookupSession: CacheSession = hasPassed
        ? core.createSession(callerSession.partition, callerSession.purpose, callerSession.startPosition)
        : callerSession;
      const key = lookupSession.keys.getStatementKey(
        name,
        computeHash(statement.route + plan.id + serializeCanonical(values)),
      );
      return core.readThrough.getOrCompute<string, StatementRun['result']>(lookupSession, [key], {
        kind: 'statement',
        name,
        compute: async (_, computingSession) => [await fetchResult(computingSession !== lookupSession)],
        // Background work gets any client of the pool.
        canRebuild: () => this.isConfigured(statement.identity!),
        onLookup:
          context.requester.observeStatement &&
          ((_, { outcome }) => this.#reportStatement(context, statement.text, plan, outcome)),
      });
    });
    if (lookupResult instanceof Entry) return JSON.parse(lookupResult.value) as RawResult;
    if ('error' in lookupResult!.result) throw lookupResult!.result.error;
    return lookupResult!.result;
  }

  #reportStatement(
    context: TrackingContext,
    sql = '',
    { tables }: KeyedPlan,
    outcome: LookupOutcome,
    reason?: string,
  ): undefined {
    context.requester.observeStatement?.({ sql, tables, outcome, reason });
  }
}

function getUncacheableReason(statement: SqlStatement, plan: StatementPlan): string | undefined {
  if (plan.kind !== 'query') return plan.uncacheableReason;
  if (statement.uncacheableReason) return statement.uncacheableReason;
  if (statement.identity?.hasTemporaryObjects) return 'ran in a session that has temporary objects';
  return Array.isArray(statement.values) ? plan.uncacheableReason : 'has values that are not an array';
}
