import type {
  ApolloServerOptions,
  ApolloServerPlugin,
  BaseContext,
  GraphQLRequest,
  GraphQLRequestListener,
} from '@apollo/server';
import { makeExecutableSchema } from '@graphql-tools/schema';
import type { DocumentNode, ExecutionArgs, ExecutionResult, GraphQLSchema } from 'graphql';
// graphql 16 lacks two of the exports used here, so a named import would fail to link.
import * as graphql from 'graphql';
import type { ExecutionContext } from '../../graphql/executor/execution-context.ts';
import { SerializedResult } from '../../graphql/field-cache/result.ts';
import type { ServerBinding } from '../../graphql/server-binding.ts';
import { andThen, noop, type MaybePromise } from '../../utils/promises.ts';
import { Cancellation, CANCELLATION } from './cancellation.ts';
import { getExchange, type ApolloExchange } from './exchange.ts';
import { FIELD_RESOLVER, FieldHookDetector } from './field-hooks.ts';
import { IncrementalDelivery, IncrementalResult } from './incremental-delivery.ts';
import { LazyData } from './lazy-data.ts';

export type ServerConfig = ApolloServerOptions<BaseContext>;

type RootValueFactory = (document: DocumentNode) => unknown;

const OPERATION_STATE = Symbol('larder.operationState');

const FIELD_HOOK_WARNING =
  'an Apollo plugin hooks willResolveField, which may deny fields. So a request with that hook runs every ' +
  "resolver, and only its loaders' rows are cached. If the hook only measures, as usage reporting's does, " +
  'sample it with `fieldLevelInstrumentation`.';

const REWRAPPED_RESOLVER_WARNING =
  "the schema's resolvers were wrapped after its Apollo Server was created, perhaps to deny fields. So every resolver " +
  "runs, and only the loaders' rows are cached. Wrap them before you create the server.";

/** A router requests a trace from a subgraph with this header. Such a request is meant to run every resolver. */
const TRACE_HEADER = 'apollo-federation-include-trace';

interface OperationState {
  readonly operation: ExecutionContext;
  readonly exchange: ApolloExchange;
  /** Apollo does not pass the request's signal to a gateway's executor. */
  readonly abortSignal: AbortSignal | undefined;
  incrementalResult?: IncrementalResult;
}

interface MarkedContext {
  [OPERATION_STATE]: OperationState;
  [FIELD_RESOLVER]?: ServerConfig['fieldResolver'];
}

/** The argument that Apollo passes to a gateway's executor. */
interface GatewayRequest {
  readonly request: Pick<GraphQLRequest, 'variables' | 'operationName'> & {
    readonly http?: { readonly headers: { has(name: string): boolean } };
  };
  readonly document: DocumentNode;
  readonly context: object;
}

/**
 * Replaces Apollo's executor, by acting as its `gateway`. That is the only public way to do so which keeps the rest of
 * the pipeline: `responseForOperation` would skip `executionDidStart`, `didEncounterErrors` and `formatError`.
 */
export class ApolloExecutor {
  readonly #binding: ServerBinding;
  readonly #config: ServerConfig;
  readonly #schema: GraphQLSchema;
  readonly #hooks: FieldHookDetector;
  /** Undefined unless the schema declares `@defer` or `@stream`. */
  readonly #incrementalDelivery: IncrementalDelivery | undefined;

  constructor(binding: ServerBinding, config: ServerConfig) {
    const { schema, typeDefs, resolvers } = config;
    this.#binding = binding;
    this.#config = config;
    this.#schema = schema ?? makeExecutableSchema({ typeDefs: typeDefs!, resolvers });
    binding.attachSchema(this.#schema, false);
    this.#hooks = FieldHookDetector.getForSchema(this.#schema);
    const isIncremental = this.#schema.getDirective('defer') ?? this.#schema.getDirective('stream');
    this.#incrementalDelivery = isIncremental ? new IncrementalDelivery(config) : undefined;
  }

  /** `plugins` is the server's own array, to which Apollo has added its default plugins by the time of `load`. */
  createGateway(plugins: ApolloServerPlugin[]): NonNullable<ServerConfig['gateway']> {
    // NestJS copies the array before `load`.
    this.#incrementalDelivery?.trackListeners(plugins);
    return {
      onSchemaLoadOrUpdate: (listener) => {
        listener({ apiSchema: this.#schema, coreSupergraphSdl: undefined as never });
        return noop;
      },
      load: () => {
        this.#incrementalDelivery?.trackListeners(plugins);
        return Promise.resolve({ executor: (execution) => this.#execute(execution) });
      },
      stop: () => Promise.resolve(),
    };
  }

  /** It must be the first plugin, so that the others find the loaders in the context. */
  createPlugin(): ApolloServerPlugin {
    const binding = this.#binding;
    const hooks = this.#hooks;
    const delivery = this.#incrementalDelivery;
    return {
      requestDidStart({ request, contextValue }) {
        const exchange = getExchange(request);
        let state: OperationState;
        try {
          const operation = binding.beginOperation(contextValue, exchange.startPosition, exchange.purpose);
          exchange.operations.push(operation);
          state = (contextValue as MarkedContext)[OPERATION_STATE] = {
            operation,
            exchange,
            abortSignal: request.http?.signal,
          };
        } catch (error) {
          // Thrown from here, it would reach neither `formatError` nor the client.
          return Promise.resolve({ didResolveOperation: () => Promise.reject(error as Error) });
        }
        const listener: GraphQLRequestListener<BaseContext> = {};
        if (hooks.isRewrapped === undefined)
          listener.executionDidStart = async () => hooks.detectRewrapping();
        if (delivery) {
          listener.willSendResponse = async (requestContext) => {
            const { incrementalResult, operation } = state;
            if (incrementalResult) delivery.attachToResponse(requestContext, incrementalResult, operation);
          };
        }
        return Promise.resolve(listener);
      },
    };
  }

  async #execute(execution: GatewayRequest): Promise<ExecutionResult> {
    const state = (execution.context as MarkedContext)[OPERATION_STATE];
    const { exchange, abortSignal } = state;
    const cancellation = new Cancellation(abortSignal);
    let result: ExecutionResult;
    try {
      abortSignal?.throwIfAborted();
      result = await this.#runOperation(execution, state, cancellation);
    } catch (error) {
      // Apollo recognises an abort by this class.
      const isAbort = abortSignal?.aborted && error === abortSignal.reason;
      throw isAbort ? new graphql.AbortedGraphQLExecutionError(error, { data: null }) : error;
    } finally {
      cancellation.endExecution();
    }
    if (result instanceof IncrementalResult) return (state.incrementalResult = result).initialResult;
    if (!(result instanceof SerializedResult)) return result;
    const lazyData = exchange.serializedData && new LazyData(result);
    if (lazyData) exchange.serializedData.push(lazyData);
    const data = (lazyData ?? result).data;
    return result.extensions ? { data, extensions: result.extensions } : { data };
  }

  #runOperation(
    { request, document, context }: GatewayRequest,
    { operation, abortSignal }: OperationState,
    cancellation: Cancellation,
  ): MaybePromise<ExecutionResult> {
    const { rootValue, fieldResolver, executionOptions, validationOptions } = this.#config;
    const isHooked = this.#hooks.detectHooks(context);
    this.#binding.validateContext(context, operation);
    if (fieldResolver) (context as MarkedContext)[FIELD_RESOLVER] = fieldResolver;
    const args: ExecutionArgs & { [CANCELLATION]: Cancellation } = {
      schema: this.#schema,
      document,
      rootValue: typeof rootValue === 'function' ? (rootValue as RootValueFactory)(document) : rootValue,
      contextValue: context,
      variableValues: request.variables,
      operationName: request.operationName,
      fieldResolver,
      hideSuggestions: validationOptions?.hideSuggestions,
      abortSignal,
      options: executionOptions,
      [CANCELLATION]: cancellation,
    };

    if (!isHooked && !this.#hooks.isRewrapped) return this.#binding.execute(operation, args, executeAsApollo);
    const isTraced = isHooked && request.http?.headers.has(TRACE_HEADER);
    if (!isTraced)
      this.#binding.core.cache.warnOnce(isHooked ? FIELD_HOOK_WARNING : REWRAPPED_RESOLVER_WARNING);
    // Plugins run before each resolver, where no tracker observes them.
    return this.#binding.execute(operation, args, executeAsApollo, 'rows');
  }
}

function executeAsApollo(args: ExecutionArgs): MaybePromise<ExecutionResult> {
  const execute =
    graphql.versionInfo.major >= 17 ? graphql.experimentalExecuteIncrementally : graphql.execute;
  return andThen(execute(args), (result) =>
    'initialResult' in result ? (new IncrementalResult(result) as ExecutionResult) : result,
  );
}
