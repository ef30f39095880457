import type { GraphQLSchema } from 'graphql';
import type { Plugin, YogaInitialContext } from 'graphql-yoga';
import type { SessionPurpose } from '../../cache/read-through/session.ts';
import type { ExecutionContext } from '../../graphql/executor/execution-context.ts';
import { SerializedResult } from '../../graphql/field-cache/result.ts';
import { getFreshnessHeaders, validateHttpOptions, type HttpOptions } from '../../graphql/http.ts';
import { validateSchemaOptions, type SchemaOptions } from '../../graphql/schema/options.ts';
import { ServerBinding } from '../../graphql/server-binding.ts';
import { getCore, type Larder } from '../../larder/larder.ts';
import { createConfigError } from '../../utils/errors.ts';
import { andThen } from '../../utils/promises.ts';
import { validateObject } from '../../utils/validation.ts';
import {
  closeExchange,
  createCommitHooks,
  EXCHANGE,
  Exchange,
  finishOperation,
  getExchange,
  getOperation,
  isWholeBody,
  OPERATION,
  setHeaders,
} from './exchange.ts';
import { installExecutor, wrapExecutor, YOGA } from './executor-installer.ts';
import { createInlineTracePlugins } from './inline-trace.ts';
import { INSTALLATION, ON_RESPONSE, type Installation, type ResponseListener } from './installation.ts';
import { createWarmFunction, PURPOSE } from './warm.ts';

export interface PluginOptions<Context> extends SchemaOptions<Context> {
  readonly http?: HttpOptions;
  /** A plugin that installs an executor only for speed, such as graphql-jit's. Cached fields then skip that executor. */
  readonly replaceExecutor?: object;
  /** The result of `useApolloInlineTrace()`. Pass it here: in `plugins` it would make every field uncacheable. */
  readonly inlineTrace?: object;
}

interface ContextState {
  [EXCHANGE]?: Exchange;
  [OPERATION]?: ExecutionContext;
  [PURPOSE]?: SessionPurpose;
  [ON_RESPONSE]?: ResponseListener;
  log?: object;
  params?: object;
}

const installedPlugins = new WeakSet<object>();

/** Caches a Yoga server's queries in `larder`, and adds `loaders` to its context. */
// oxlint-disable-next-line typescript/no-explicit-any -- Yoga does not tell a plugin what the context factory returns
export function useLarder<Context = Record<string, any>>(
  larder: Pick<Larder, 'close'>,
  options: PluginOptions<Context & YogaInitialContext> = {},
): Plugin {
  const { http = {}, replaceExecutor, inlineTrace, ...schemaOptions } = options as PluginOptions<object>;
  validateSchemaOptions(options, ['http', 'replaceExecutor', 'inlineTrace']);
  if (inlineTrace !== undefined)
    validateObject('inlineTrace', inlineTrace, 'the result of useApolloInlineTrace()');
  validateHttpOptions(http);
  const core = getCore(larder);
  // Only the last plugin sees the final schema, context and result.
  return {
    onPluginInit({ plugins }) {
      if (plugins.some((plugin) => installedPlugins.has(plugin)))
        throw createConfigError('useLarder', 'the plugin must appear in `plugins` only once.');
      const binding = new ServerBinding(core, schemaOptions, YOGA);
      const lastPlugin = createLastPlugin(binding, http, replaceExecutor) as (typeof plugins)[number];
      installedPlugins.add(lastPlugin);
      plugins.push(lastPlugin);
      if (!inlineTrace) return;
      if (plugins.includes(inlineTrace)) {
        const problem = 'the plugin in options.inlineTrace must not also be in `plugins`.';
        throw createConfigError('inlineTrace', problem);
      }
      plugins.push(...(createInlineTracePlugins(inlineTrace) as typeof plugins));
    },
  };
}

function createLastPlugin(binding: ServerBinding, http: HttpOptions, replacedPlugin?: object): Plugin {
  const { cache } = binding.core;
  let commitHooks: Plugin;
  let schema: GraphQLSchema | undefined;
  /** True between our first and our last `onEnveloped`, which is when Yoga resolves a per-request schema. */
  let isEnveloping = false;
  let isChosenByRequests = false;
  /** The class of the server's logger. Yoga 5 has none in its contexts. */
  let loggerClass: unknown;
  const installation: Installation = { binding, schema };

  return {
    onPluginInit(payload) {
      const plugins = payload.plugins as Plugin[];
      commitHooks = createCommitHooks(plugins);
      // Yoga installs its own executor with the first of its plugins, which precedes all the user's.
      const engineIndex = plugins.findIndex((plugin) => plugin.onExecute);
      const onEnveloped = (): void => void (isEnveloping = true);
      plugins[engineIndex] = installExecutor(binding, plugins[engineIndex]!, { ...commitHooks, onEnveloped });
      if (!replacedPlugin) return;
      const replacedIndex = plugins.indexOf(replacedPlugin);
      if (replacedIndex < 0) {
        const problem = "options.replaceExecutor must be an element of the server's `plugins`.";
        throw createConfigError('replaceExecutor', problem);
      }
      plugins[replacedIndex] = installExecutor(binding, replacedPlugin);
    },

    onYogaInit({ yoga }) {
      Object.assign(yoga, { [INSTALLATION]: installation });
      loggerClass = (yoga as unknown as ContextState).log?.constructor;
      binding.start(createWarmFunction(yoga));
    },

    onSchemaChange(change) {
      schema = change.schema as GraphQLSchema;
      isChosenByRequests ||= isEnveloping;
      installation.schema = isChosenByRequests ? undefined : schema;
      binding.attachSchema(schema, isEnveloping);
    },

    onRequest({ serverContext }) {
      (serverContext as ContextState)[EXCHANGE] = new Exchange(binding.getStartPosition());
    },

    onEnveloped({ context }) {
      isEnveloping = false;
      if (!context || !schema) return;
      // Throws again for an invalid schema, whose mutations would otherwise run without invalidating.
      binding.attachSchema(schema, true);
      const state = context as ContextState;
      const exchange = getExchange(state);
      const operation = binding.beginOperation(context, exchange?.startPosition, state[PURPOSE]);
      state[OPERATION] = operation;
      // The context factory runs later, so a `log` that it returns is the application's own value.
      if (loggerClass && state.log?.constructor === loggerClass) operation.serverLogger = state.log;
      operation.serverParams = state.params;
      exchange?.operations.push(operation);
    },

    onContextBuilding({ context }) {
      const operation = getOperation(context);
      if (!operation) return;
      binding.validateContext(context, operation);
      operation.isContextBuilt = true;
    },

    // Each event of a subscription must be fresh.
    onSubscribe: ({ args }) => getOperation(args.contextValue)?.bypassCache(),

    onExecute(payload) {
      const context = payload.args.contextValue;
      const operation = getOperation(context);
      if (!operation) return undefined;
      wrapExecutor(binding, operation, payload);
      return {
        onExecuteDone({ result }) {
          if (!operation.mutation) return undefined;
          const onNext = (next: { result: object }): Promise<void> | undefined =>
            'hasNext' in next.result && next.result.hasNext ? undefined : finishOperation(context);
          const streamHooks = Symbol.asyncIterator in result ? { onNext } : undefined;
          const isLastPoint = !commitHooks.instrumentation?.execute && !getExchange(context);
          return andThen(isLastPoint ? finishOperation(context) : undefined, () => streamHooks);
        },
      };
    },

    onExecutionResult: ({ context }) => (getExchange(context) ? undefined : finishOperation(context)),

    onResultProcess({ request, result, serverContext }) {
      const exchange = getExchange(serverContext);
      if (!exchange) return;
      exchange.headers = getFreshnessHeaders(http, request.headers, exchange.operations, result);
      if (result instanceof SerializedResult && isWholeBody(request))
        (exchange.serializedResult = result).sendAsBytes();
    },

    onResponse(payload) {
      const { serverContext, response } = payload;
      const { headers, serializedResult: ready } = getExchange(serverContext) ?? {};
      return andThen(commitHooks.instrumentation?.request ? undefined : closeExchange(serverContext), () => {
        // A serverless function that is frozen after its response would otherwise keep its locks until they expire.
        const pendingWork = cache.getPendingWork();
        if (pendingWork) serverContext.waitUntil?.(pendingWork as Promise<void>);
        const onResponse =
          ready && response.status === 200 ? (serverContext as ContextState)[ON_RESPONSE] : undefined;
        return andThen(headers && setHeaders(payload, headers), () => onResponse?.(ready!, response.headers));
      });
    },
  };
}
