// Apollo takes a single result from a gateway's executor. So for `@defer` and `@stream` the initial result passes
// through its pipeline as that single result, and this module attaches the subsequent ones and runs their hooks.
import type {
  ApolloServerOptions,
  ApolloServerPlugin,
  BaseContext,
  GraphQLRequestContext,
  GraphQLRequestListener,
} from '@apollo/server';
import { GraphQLError } from 'graphql';
import type {
  FormattedSubsequentIncrementalExecutionResult as FormattedPayload,
  GraphQLFormattedError,
  InitialIncrementalExecutionResult,
  SubsequentIncrementalExecutionResult as Payload,
} from 'graphql';
import type { ExecutionContext } from '../../graphql/executor/execution-context.ts';
import { noop } from '../../utils/promises.ts';

type RequestContext = GraphQLRequestContext<BaseContext>;
type Listener = GraphQLRequestListener<BaseContext>;
type ErrorOptions = Pick<
  ApolloServerOptions<BaseContext>,
  'formatError' | 'includeStacktraceInErrorResponses' | 'nodeEnv'
>;

/** An incremental result. It is async iterable because that is how the core recognises a streamed response. */
export class IncrementalResult {
  readonly initialResult: InitialIncrementalExecutionResult;
  readonly subsequentResults: AsyncGenerator<Payload, void, void>;

  constructor(results: Pick<IncrementalResult, 'initialResult' | 'subsequentResults'>) {
    this.initialResult = results.initialResult;
    this.subsequentResults = results.subsequentResults;
  }

  [Symbol.asyncIterator](): AsyncIterator<Payload> {
    return this.subsequentResults;
  }
}

export class IncrementalDelivery {
  readonly #formatError: NonNullable<ErrorOptions['formatError']>;
  readonly #includesStacktrace: boolean;
  /** The results of each request's `requestDidStart` hooks, in the order of the plugins. */
  readonly #listeners = new WeakMap<RequestContext, Promise<Listener | void>[]>();
  #trackedPluginCount = 0;

  constructor(options: ErrorOptions) {
    const nodeEnv = options.nodeEnv ?? process.env.NODE_ENV;
    this.#formatError = options.formatError ?? ((formatted) => formatted);
    this.#includesStacktrace =
      options.includeStacktraceInErrorResponses ?? (nodeEnv !== 'production' && nodeEnv !== 'test');
  }

  /** Replaces each plugin, once, with a proxy that records the listener which it returns for each request. */
  trackListeners(plugins: ApolloServerPlugin[]): void {
    while (this.#trackedPluginCount < plugins.length) {
      const index = this.#trackedPluginCount++;
      plugins[index] = this.#createPluginProxy(plugins[index]!);
    }
  }

  #createPluginProxy(plugin: ApolloServerPlugin): ApolloServerPlugin {
    const requestDidStart: ApolloServerPlugin['requestDidStart'] = (requestContext) => {
      const listener = Promise.resolve(plugin.requestDidStart?.(requestContext));
      this.#listeners.getOrInsert(requestContext, []).push(listener);
      return listener;
    };
    return new Proxy(Object.create(plugin) as ApolloServerPlugin, {
      get(_, key) {
        const member: unknown = key === 'requestDidStart' ? requestDidStart : Reflect.get(plugin, key);
        // The plugin may have private fields, so `this` must not be the proxy.
        return typeof member === 'function' ? (member.bind(plugin) as unknown) : member;
      },
    });
  }

  /** Makes the response incremental. It must run before any other plugin's `willSendResponse`. */
  attachToResponse(
    requestContext: RequestContext,
    result: IncrementalResult,
    operation: ExecutionContext,
  ): void {
    const { response } = requestContext;
    const close = (): Promise<unknown> => result.subsequentResults.return().catch(noop);
    // A plugin's hook has thrown, and Apollo has replaced the initial result with that error.
    if (response.body?.kind !== 'single' || !('hasNext' in response.body.singleResult)) return void close();
    const payloads = this.#generatePayloads(requestContext, result, operation);
    // A generator's own `return` would wait for a pending payload, and does nothing before the first `next`.
    const subsequentResults: AsyncGenerator<FormattedPayload, void, void> = {
      [Symbol.asyncIterator]: () => subsequentResults,
      [Symbol.asyncDispose]: () => subsequentResults.return().then(noop),
      next: () => payloads.next(),
      throw: (error) => close().then(() => payloads.throw(error)),
      return: () => close().then(() => payloads.return()),
    };
    response.body = {
      kind: 'incremental',
      initialResult: response.body.singleResult as InitialIncrementalExecutionResult,
      subsequentResults,
    };
  }

  async *#generatePayloads(
    requestContext: RequestContext,
    { initialResult, subsequentResults }: IncrementalResult,
    operation: ExecutionContext,
  ): AsyncGenerator<FormattedPayload, void> {
    const pendingIds = new Set(initialResult.pending.map(({ id }) => id));
    const signal = requestContext.request.http?.signal;
    try {
      for await (const payload of subsequentResults) {
        for (const { id } of payload.pending ?? []) pendingIds.add(id);
        for (const { id } of payload.completed ?? []) pendingIds.delete(id);
        const formatted = await this.#formatPayload(requestContext, payload);
        // A deferred resolver of a mutation, or a plugin's hook, may have written since the initial result was sent.
        if (!payload.hasNext) await operation.mutation?.publish();
        yield formatted;
      }
    } catch (error) {
      if (!signal?.aborted) throw error;
      const errors = [
        new GraphQLError('The request was aborted before it finished.', {
          cause: signal.reason,
          extensions: { code: 'REQUEST_ABORTED' },
        }),
      ];
      const completed = Array.from(pendingIds, (id) => ({ id, errors }));
      yield await this.#formatPayload(requestContext, { hasNext: false, completed });
    } finally {
      await operation.mutation?.publish();
    }
  }

  async #formatPayload(requestContext: RequestContext, payload: Payload): Promise<FormattedPayload> {
    const listeners = await Promise.all(this.#listeners.get(requestContext) ?? []);
    const formatted: Record<string, unknown> = { ...payload };
    for (const key of ['incremental', 'completed'] as const) {
      if (!payload[key]) continue;
      const parts: object[] = (formatted[key] = []);
      for (const part of payload[key]) {
        const { errors } = part;
        if (errors) {
          await Promise.all(
            listeners.map(async (listener) =>
              listener?.didEncounterSubsequentErrors?.(requestContext as never, errors),
            ),
          );
        }
        parts.push(errors ? { ...part, errors: errors.map((error) => this.#formatForClient(error)) } : part);
      }
    }
    const result = formatted as unknown as FormattedPayload;
    await Promise.all(
      listeners.map(async (listener) =>
        listener?.willSendSubsequentPayload?.(requestContext as never, result),
      ),
    );
    return result;
  }

  /** Follows Apollo's documented error format, since Apollo does not export the function that applies it. */
  #formatForClient(error: GraphQLError): GraphQLFormattedError {
    const code = 'INTERNAL_SERVER_ERROR';
    const { http: _http, ...extensions } = error.extensions;
    extensions.code ??= code;
    if (this.#includesStacktrace) extensions.stacktrace = error.stack?.split('\n');
    try {
      return this.#formatError({ ...error.toJSON(), extensions }, error);
    } catch {
      return { message: 'Internal server error', extensions: { code } };
    }
  }
}
