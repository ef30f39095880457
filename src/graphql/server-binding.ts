import { randomUUID } from 'node:crypto';
import { getOperationAST, OperationTypeNode, parse } from 'graphql';
import type { ExecutionArgs, ExecutionResult, GraphQLSchema } from 'graphql';
import type { RequestStartPosition } from '../cache/invalidation/change-log.ts';
import { INVALIDATE_ALL } from '../cache/invalidation/changes.ts';
import type { SessionPurpose } from '../cache/read-through/session.ts';
import type { Core } from '../larder/core.ts';
import { getCommonWarning, type RegisteredServer } from '../larder/server.ts';
import { isLoaderSet } from '../loaders/loader.ts';
import { createConfigError, toError } from '../utils/errors.ts';
import type { Fields } from '../utils/objects.ts';
import type { MaybePromise } from '../utils/promises.ts';
import { executeOperation } from './execute-operation.ts';
import type { ExecuteFunction, ExecutorBehavior } from './executor/behavior.ts';
import { ExecutionContext, type CacheLevel, type ServerSettings } from './executor/execution-context.ts';
import { OperationPlanCache } from './executor/operation-plan.ts';
import { CachedSchema } from './schema/cached-schema.ts';
import { getContextKey, type SchemaOptions } from './schema/options.ts';

const PER_REQUEST_SCHEMA_WARNING =
  'this server picks its schema during a request. Resolvers may hold a tenant in a closure, so each such schema ' +
  'has entries of its own, in each process. To share them, give useLarder a `partition`, or await the schema first.';

const EQUAL_SCHEMAS_WARNING =
  'this larder serves several schemas with the same types and hints. Nothing identifies them across instances, so ' +
  'each has entries of its own, in each process. To share them, use one server with a `partition`, or a larder and ' +
  'a `namespace` for each server.';

/** For each larder and hash, the only schema that has that hash, or null if there have been several. */
const hashOwners = new WeakMap<Core, Map<string, { binding: ServerBinding; schema: GraphQLSchema } | null>>();

/**
 * Connects a larder to one GraphQL server. An adapter calls `start` once, and `attachSchema` for each schema. For each
 * operation it calls `beginOperation` and `execute`, and then `publish` on the context's mutation, if there is one.
 */
export class ServerBinding implements ServerSettings {
  readonly core: Core;
  readonly options: SchemaOptions<object>;
  readonly behavior: ExecutorBehavior;
  readonly contextKey: string;

  readonly #planCaches = new WeakMap<GraphQLSchema, OperationPlanCache>();
  readonly #servedSchemas = new WeakSet<GraphQLSchema>();
  /** For each distinct schema that has been attached, its check of a tag's type. */
  readonly #tagChecks = new Map<string, RegisteredServer['getTagWarning']>();

  constructor(core: Core, options: SchemaOptions<object>, behavior: ExecutorBehavior) {
    this.core = core;
    this.options = options;
    this.behavior = behavior;
    this.contextKey = getContextKey(options);
  }

  /** `warm` sends a query through the server. */
  start(warm: RegisteredServer['warm']): void {
    const getTagWarning = (type: string): string | undefined =>
      getCommonWarning(Array.from(this.#tagChecks.values(), (check) => check(type)));
    this.core.servers.add({ getTagWarning, warm: restrictToQueries(warm) });
    this.core.cache.onServerStart();
  }

  /** Reads and validates a schema's hints, once. For a schema with invalid hints, it throws on every call. */
  attachSchema(schema: GraphQLSchema, isChosenByRequest: boolean): OperationPlanCache {
    return this.#planCaches.getOrInsertComputed(schema, () => {
      const getVersion = (hash: string): string => this.#getSchemaVersion(schema, hash, isChosenByRequest);
      const cached = new CachedSchema(schema, this.core, this.options, getVersion);
      this.#tagChecks.set(Object.keys(schema.getTypeMap()).join(), cached.getTagWarning);
      return new OperationPlanCache(cached);
    });
  }

  /** An adapter takes this as early in a request as it can, so that the request shares a barrier with others. */
  getStartPosition(): RequestStartPosition {
    return this.core.cache.log.getStartPosition();
  }

  /** Puts the operation's loaders in `contextValue`. Over a WebSocket, that may still hold an earlier operation's. */
  beginOperation(
    contextValue: object,
    startPosition: RequestStartPosition = this.getStartPosition(),
    purpose: SessionPurpose = 'request',
  ): ExecutionContext {
    const context = new ExecutionContext(this, contextValue as Fields, startPosition, purpose);
    const existing = context.contextValue[this.contextKey];
    if (existing !== undefined && !isLoaderSet(existing)) throw this.#createKeyConflictError();
    context.contextValue[this.contextKey] = context.loaders;
    return context;
  }

  /** For a server that continues to build its context after `beginOperation`, and so may overwrite the loaders. */
  validateContext(contextValue: object, context: ExecutionContext): void {
    if ((contextValue as Fields)[this.contextKey] !== context.loaders) throw this.#createKeyConflictError();
  }

  /** Runs in place of the server's executor, `serverExecute`. */
  execute(
    context: ExecutionContext,
    args: ExecutionArgs,
    serverExecute: ExecuteFunction,
    cacheLevel: CacheLevel = context.cacheLevel,
  ): MaybePromise<ExecutionResult> {
    const plan = this.attachSchema(args.schema, true).getPlan(args.document, args.operationName);
    this.#servedSchemas.add(args.schema);
    return executeOperation(context, plan, args, serverExecute, cacheLevel);
  }

  #createKeyConflictError(): Error {
    return createConfigError(
      'The context',
      `it already has \`${this.contextKey}\`, which is where useLarder puts its loaders. ` +
        'Rename ours with the option `contextKey`.',
    );
  }

  /**
   * Two schemas may have the same hash and answer differently, through what their resolvers or their servers hold. So a
   * hash identifies a schema across instances only while no other schema of this larder has it.
   */
  #getSchemaVersion(schema: GraphQLSchema, hash: string, isChosenByRequest: boolean): string {
    const { cache } = this.core;
    const owners = hashOwners.getOrInsert(this.core, new Map());
    const owner = owners.get(hash);
    if (owner !== null && isChosenByRequest) {
      if (this.options.partition) return hash;
      cache.warnOnce(PER_REQUEST_SCHEMA_WARNING);
      return randomUUID();
    }
    // The owner gets a new version when it is next used.
    if (owner) owner.binding.#planCaches.delete(owner.schema);
    const hasServed = owner && owner.binding.#servedSchemas.has(owner.schema);
    // At start-up, a plugin may replace a server's schema with a transformed copy.
    if (owner === undefined || (owner?.binding === this && !hasServed)) {
      owners.set(hash, { binding: this, schema });
      return `${hash}0`;
    }
    // Another instance may have given the hash to the other schema, and must not read what the owner stored.
    if (hasServed) cache.log.requireBarrierAfter(cache.writer.publish([INVALIDATE_ALL]));
    owners.set(hash, null);
    cache.warnOnce(EQUAL_SCHEMAS_WARNING);
    return randomUUID();
  }
}

/** Warming must never run a mutation. Any failure is reported as the query's error. */
function restrictToQueries(warm: RegisteredServer['warm']): RegisteredServer['warm'] {
  return async (operation, purpose) => {
    try {
      const type = getOperationAST(parse(operation.query), operation.operationName)?.operation;
      if (type === OperationTypeNode.QUERY) return await warm(operation, purpose);
      return [{ message: 'Only a query can be warmed. Name it in `operationName` if there are several.' }];
    } catch (error) {
      return [toError(error)];
    }
  };
}
