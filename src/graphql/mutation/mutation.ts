import { defaultFieldResolver, GraphQLError, type ExecutionArgs, type ExecutionResult } from 'graphql';
import type { Change } from '../../cache/invalidation/changes.ts';
import { SESSION_TYPE } from '../../cache/invalidation/tags.ts';
import type { WriteIntent } from '../../cache/invalidation/write-intent.ts';
import type { LoaderKey, RowSource } from '../../loaders/row-source.ts';
import { saveRow } from '../../loaders/write-through.ts';
import { runUntracked, TrackingContext } from '../../tracking/tracking-context.ts';
import { LarderError, toError } from '../../utils/errors.ts';
import { isPlainObject } from '../../utils/objects.ts';
import { isPromise, trackPending } from '../../utils/promises.ts';
import type { ExecuteFunction } from '../executor/behavior.ts';
import type { ExecutionContext, MutationRecorder } from '../executor/execution-context.ts';
import { awaitValues, wrapItemsInPromises } from '../executor/executor.ts';
import { getListDepth } from '../executor/operation-plan.ts';
import { CacheControl } from '../schema/cache-control.ts';
import type { CachedSchema } from '../schema/cached-schema.ts';
import { INTERCEPTOR, type Interceptor, type Resolver, type ResolverCall } from '../schema/resolvers.ts';
import { ChangeCollector, type WriteCall } from './change-collector.ts';

/** If the server has not called `publish` this long after execution, the changes are appended regardless. */
const PUBLISH_TIMEOUT_MS = 2000;

const UNOBSERVED_WARNING =
  'a mutation was answered, but its resolvers were not seen to run, so it counts as changing everything. ' +
  "A plugin that executes it must use the server's schema and context, or a copy of that context.";

/** Runs a mutation on the server's executor. The adapter then calls `context.mutation.publish()`. */
export async function executeMutation(
  context: ExecutionContext,
  schema: CachedSchema,
  args: ExecutionArgs,
  execute: ExecuteFunction,
): Promise<ExecutionResult> {
  const mutation = new Mutation(context, schema, args);
  context.mutation = mutation;
  try {
    return await mutation.execute(() => execute(args));
  } catch (error) {
    if (!(error instanceof LarderError) || error.code !== 'LARDER_UNAVAILABLE') throw error;
    const message = 'The mutation was not run, because the cache could not have been told of it. Try again.';
    return {
      errors: [new GraphQLError(message, { extensions: { code: error.code, http: { status: 503 } } })],
    };
  }
}

/** Owns a mutation's write intent and its append: it collects the changes as resolvers run, and logs them at once. */
class Mutation implements Interceptor, MutationRecorder {
  readonly changes: Change[] = [];

  readonly #context: ExecutionContext;
  readonly #schema: CachedSchema;
  readonly #collector: ChangeCollector;
  readonly #fieldResolver: Resolver;
  /** The fields that are writing now. An abort or a timeout ends the execution, but not these. */
  readonly #runningWrites = new Set<WriteCall>();
  readonly #pending = new Set<Promise<unknown>>();
  readonly #savedKeys = new Map<RowSource, LoaderKey[]>();
  #intent: Promise<WriteIntent> | undefined;
  #publishTimer: NodeJS.Timeout | undefined;
  #hasInterceptedResolver = false;
  #isAborted = false;
  #isPublished = false;

  constructor(context: ExecutionContext, schema: CachedSchema, { fieldResolver }: ExecutionArgs) {
    this.#context = context;
    this.#schema = schema;
    const { entities, cache } = context.server.core;
    this.#collector = new ChangeCollector(schema.entityTypes, entities, cache.log.isWatching);
    this.#fieldResolver = (fieldResolver as Resolver | null | undefined) ?? defaultFieldResolver;
  }

  async execute(runOnServer: () => ReturnType<ExecuteFunction>): Promise<ExecutionResult> {
    const context = this.#context;
    const { cache, sessionId } = context;
    context.bypassCache();
    context.saveRow = (loaderName, input) => this.#saveRow(loaderName, input);
    (context.contextValue as { [INTERCEPTOR]?: Interceptor })[INTERCEPTOR] = this;
    this.#addChanges(sessionId === null ? [] : [{ type: SESSION_TYPE, id: sessionId }]);

    this.#intent = Promise.resolve(await cache.writer.announceWrite());
    try {
      const result = await new TrackingContext(context).run(runOnServer);
      if (!this.#hasInterceptedResolver) this.#assumeUnobservedWrites(result);
      // A plugin that throws may keep the server from ever calling `publish`.
      this.#publishTimer = setTimeout(() => cache.runInBackground(this.publish()), PUBLISH_TIMEOUT_MS);
      return result;
    } catch (error) {
      this.#isAborted = (error as Error | undefined)?.name === 'AbortError';
      await this.publish();
      throw error;
    }
  }

  /**
   * Logs every change so far. It must be awaited after any transaction has committed, and before the response is sent.
   * A second call is harmless.
   *
   * It does not wait for a resolver that the application has timed out. That resolver may have written already, so
   * all that it could change is logged now. It logs again when it ends, and the intent is kept until then.
   */
  async publish(): Promise<void> {
    const { log, writer } = this.#context.cache;
    clearTimeout(this.#publishTimer);
    this.#isPublished = true;
    // No response follows an abort, so there is time to find out exactly what was written.
    if (this.#isAborted && this.#pending.size > 0) return;
    if (log.isWatching) await writer.logCommitted();
    const unfinished = [...this.#runningWrites].flatMap((write) => this.#collector.getPossibleChanges(write));
    const intent = this.#pending.size === 0 ? this.#intent : undefined;
    if (intent) this.#intent = undefined;
    await writer.publishBatched([...this.changes, ...this.#scopeToPartition(unfinished)], await intent);
    await runUntracked(() => this.#cacheSavedRows());
  }

  intercept({ field, resolver, parent, args, context, info }: ResolverCall): unknown {
    this.#hasInterceptedResolver = true;
    const policy = this.#schema.fields.get(field);
    const write = policy?.writes
      ? { policy, parent, args: copyInputs(args), hasDeclaredChanges: false }
      : undefined;
    info.cacheControl = new CacheControl();
    info.cacheControl.invalidate = (tags) => this.#declareChanges(tags, write);
    const resolve = (): unknown => (resolver ?? this.#fieldResolver)(parent, args, context, info);
    return write ? this.#runUnderIntent(() => this.#runWrite(write, resolve)) : resolve();
  }

  /** A denial has no data, and `__typename` has no resolver. Any other data came from resolvers that were not observed. */
  #assumeUnobservedWrites({ data }: ExecutionResult): void {
    const typename = this.#schema.schema.getMutationType()?.name;
    if (Object.values(data ?? {}).every((value) => value === null || value === typename)) return;
    this.#context.cache.warnOnce(UNOBSERVED_WARNING);
    this.#addChanges([this.#collector.undeclaredChange]);
  }

  /** Under `@defer`, or after a timeout, a write may begin or end after the response has been sent. */
  async #runUnderIntent(write: () => Promise<unknown>): Promise<unknown> {
    if (this.#isPublished) await (this.#intent ??= this.#context.cache.writer.announceWrite());
    try {
      return await trackPending(this.#pending, write());
    } finally {
      if (this.#isPublished) await this.publish();
    }
  }

  async #runWrite(write: WriteCall, resolve: () => unknown): Promise<unknown> {
    this.#runningWrites.add(write);
    let result: unknown;
    try {
      const listDepth = getListDepth(write.policy.field.type);
      const results = awaitValues([await resolve()], listDepth, { toError, acceptsAsyncLists: true });
      [result] = await results;
      return isPromise(results) ? wrapItemsInPromises(result) : result;
    } finally {
      this.#runningWrites.delete(write);
      this.#addChanges(this.#collector.getChanges(write, result));
    }
  }

  #saveRow(loaderName: string, input: unknown): Promise<unknown> {
    const { server, session } = this.#context;
    const source = server.core.sources.find(({ name }) => name === loaderName)!;
    return this.#runUnderIntent(async () => {
      const row = await saveRow(source, input, session.partition, (change) => this.#addChanges([change]));
      const key = source.getRowKey(row);
      this.#savedKeys.getOrInsert(source, []).push({ key, text: source.serializeKey(key) });
      return row;
    });
  }

  /** A saved row is read back, and not cached as it was returned: it may since have been rolled back or changed. */
  async #cacheSavedRows(): Promise<void> {
    const { cache, server, session } = this.#context;
    for (const [source, keys] of this.#savedKeys) {
      this.#savedKeys.delete(source);
      if (cache.isUsable)
        await source.read(keys, server.core.createRequester(undefined, session.partition, 'request'));
    }
  }

  #declareChanges(tags: readonly string[], write: WriteCall | undefined): void {
    const { cache, entities } = this.#context.server.core;
    if (write) write.hasDeclaredChanges = true;
    for (const tag of tags) this.#schema.warnIfUnknownTag('invalidates()', tag);
    this.#addChanges(tags.map((tag) => entities.parseChange(tag)));
    // Work that a resolver left running may declare a change after the response has been sent.
    if (this.#isPublished) cache.runInBackground(this.publish());
  }

  #addChanges(changes: readonly Change[]): void {
    for (const change of this.#scopeToPartition(changes)) this.changes.push(change);
  }

  #scopeToPartition(changes: readonly Change[]): Change[] {
    const { session, server } = this.#context;
    return changes.flatMap((change) =>
      server.core.entities.expandToRelatedTypes({ ...change, partition: session.partition }),
    );
  }
}

/** Copies arguments, since a resolver may edit its own. An upload or a date is not copied. */
function copyInputs<T>(value: T): T {
  if (Array.isArray(value)) return value.map(copyInputs) as T;
  if (!isPlainObject(value)) return value;
  const copy = Object.fromEntries(Object.entries(value).map(([name, item]) => [name, copyInputs(item)]));
  return Object.setPrototypeOf(copy, Object.getPrototypeOf(value) as object | null) as T;
}
