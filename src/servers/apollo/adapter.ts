import type { ApolloServer, HeaderMap, HTTPGraphQLResponse } from '@apollo/server';
import { ApolloServerPluginCacheControlDisabled } from '@apollo/server/plugin/disabled';
import type { SessionPurpose } from '../../cache/read-through/session.ts';
import { getOuterResponse, type HttpOptions } from '../../graphql/http.ts';
import type { SchemaOptions } from '../../graphql/schema/options.ts';
import { ServerBinding } from '../../graphql/server-binding.ts';
import type { Core } from '../../larder/core.ts';
import type { WarmOperation } from '../../larder/server.ts';
import { createConfigError } from '../../utils/errors.ts';
import type { Fields } from '../../utils/objects.ts';
import type { MaybePromise } from '../../utils/promises.ts';
import { APOLLO } from './behavior.ts';
import { EXCHANGE, finishOperations, type ApolloExchange } from './exchange.ts';
import { ApolloExecutor, type ServerConfig } from './executor.ts';
import { addCachingHeaders } from './headers.ts';
import { LazyData } from './lazy-data.ts';

export interface ApolloOptions<Context> extends SchemaOptions<Context> {
  readonly http?: HttpOptions;
  /** Creates the context of a query that `larder.warm` sends. An ApolloServer has no access to the usual factory. */
  readonly warmContext?: (headers: Readonly<Record<string, string>>) => MaybePromise<Context>;
}

type ExecuteHttp = ApolloServer['executeHTTPGraphQLRequest'];
type ExecuteDirect = (
  ...call: Parameters<ApolloServer['executeOperation']>
) => ReturnType<ApolloServer['executeOperation']>;

const MISSING_RESPONSE_WARNING =
  "http.maxAge has no effect, because the context has no `res` or `reply`. Return Node's response or Fastify's reply " +
  'from the context function, so that a cookie set by middleware cannot be sent with a public response.';

/** Connects one ApolloServer to a larder. Construct the server from `serverConfig`, and then pass it to `install`. */
export class ApolloAdapter {
  readonly serverConfig: ServerConfig;

  readonly #binding: ServerBinding;
  readonly #httpOptions: HttpOptions;
  readonly #warmContext: ApolloOptions<object>['warmContext'];

  constructor(
    core: Core,
    { http = {}, warmContext, ...options }: ApolloOptions<object>,
    config: ServerConfig,
  ) {
    validateServerConfig(config);
    this.#binding = new ServerBinding(core, options, APOLLO);
    this.#httpOptions = http;
    this.#warmContext = warmContext;
    const executor = new ApolloExecutor(this.#binding, config);
    // Apollo's cache control plugin hooks every field, and lets proxies serve data that a mutation has changed.
    const plugins = [
      executor.createPlugin(),
      ApolloServerPluginCacheControlDisabled(),
      ...(config.plugins ?? []),
    ];
    this.serverConfig = {
      ...config,
      schema: undefined,
      typeDefs: undefined,
      resolvers: undefined,
      gateway: executor.createGateway(plugins),
      plugins,
      stringifyResult: config.stringifyResult ?? LazyData.stringify,
    };
  }

  /** Wraps the two methods by which a request enters `server`. */
  install(server: ApolloServer): void {
    const executeHttp = server.executeHTTPGraphQLRequest.bind(server);
    const executeDirect: ExecuteDirect = server.executeOperation.bind(server);
    const wrappedDirect: ExecuteDirect = (...call) => this.#executeDirect(executeDirect, 'request', call);
    server.executeHTTPGraphQLRequest = (call) => this.#executeHttp(executeHttp, call);
    server.executeOperation = wrappedDirect;
    this.#binding.start((operation, purpose) => this.#warmQuery(executeDirect, operation, purpose));
  }

  async #executeHttp(execute: ExecuteHttp, call: Parameters<ExecuteHttp>[0]): Promise<HTTPGraphQLResponse> {
    const { cache } = this.#binding.core;
    // The start position precedes the context function, which may open a transaction whose snapshot resolvers read.
    const exchange: ApolloExchange = {
      startPosition: this.#binding.getStartPosition(),
      purpose: 'request',
      operations: [],
      serializedData: [],
    };
    const request = { ...call.httpGraphQLRequest, [EXCHANGE]: exchange };
    let context!: object;
    const response = await execute({
      httpGraphQLRequest: request,
      context: async () => (context = (await call.context()) ?? {}),
    });
    if (exchange.operations.length === 0) return response;
    await finishOperations(exchange);
    // A serverless function that is frozen after its response would otherwise keep its locks until they expire.
    const { waitUntil } = context as { waitUntil?: (work: unknown) => void };
    const pendingWork = waitUntil && cache.getPendingWork();
    if (pendingWork) waitUntil(pendingWork);
    if (this.#httpOptions.maxAge && !getOuterResponse(context)) cache.warnOnce(MISSING_RESPONSE_WARNING);
    return addCachingHeaders(response, this.#httpOptions, { request, context, exchange });
  }

  async #executeDirect(
    execute: ExecuteDirect,
    purpose: SessionPurpose,
    [request, options]: Parameters<ExecuteDirect>,
  ): ReturnType<ExecuteDirect> {
    const exchange: ApolloExchange = {
      startPosition: this.#binding.getStartPosition(),
      purpose,
      operations: [],
    };
    try {
      return await execute({ ...request, [EXCHANGE]: exchange } as typeof request, options);
    } finally {
      await finishOperations(exchange);
    }
  }

  async #warmQuery(
    execute: ExecuteDirect,
    { headers, ...params }: WarmOperation,
    purpose: SessionPurpose,
  ): Promise<readonly { message: string }[]> {
    if (!this.#warmContext) {
      throw createConfigError(
        'withLarder',
        'options.warmContext is required by larder.warm; received undefined.',
      );
    }
    const headerMap = new Map(new Headers(headers)) as HeaderMap;
    const request = { ...params, http: { method: 'POST', headers: headerMap, search: '', body: params } };
    const contextValue = await this.#warmContext(Object.fromEntries(headerMap));
    const { body } = await this.#executeDirect(execute, purpose, [request, { contextValue }]);
    return (body.kind === 'single' && body.singleResult.errors) || [];
  }
}

function validateServerConfig({ gateway, plugins = [] }: ServerConfig): void {
  if (gateway) {
    throw createConfigError(
      'withLarder',
      'config.gateway is not supported: a gateway runs no resolvers, so nothing can be cached. Cache in the subgraphs.',
    );
  }
  const isCacheControl = (plugin: Fields): boolean =>
    plugin.__internal_plugin_id__ === 'CacheControl' && !plugin.__is_disabled_plugin__;
  if ((plugins as Fields[]).some(isCacheControl)) {
    throw createConfigError(
      'withLarder',
      'config.plugins must not contain ApolloServerPluginCacheControl. Replace its `defaultMaxAge` with ' +
        'options.defaultTtl, and its header with options.http.maxAge.',
    );
  }
}
