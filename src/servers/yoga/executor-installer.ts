import { GraphQLError, type ExecutionArgs } from 'graphql';
import type { Plugin } from 'graphql-yoga';
import type { ExecuteFunction, ExecutorBehavior } from '../../graphql/executor/behavior.ts';
import type { ExecutionContext } from '../../graphql/executor/execution-context.ts';
import type { ServerBinding } from '../../graphql/server-binding.ts';
import { isObject } from '../../utils/objects.ts';
import { andThen } from '../../utils/promises.ts';
import { getOperation } from './exchange.ts';

type Payload = Parameters<NonNullable<Plugin['onExecute']>>[0];

const CUSTOM_EXECUTOR_WARNING =
  'a plugin has installed an executor of its own, which may deny requests. So only field values and rows are cached, ' +
  'and no JSON is. If that executor is only for speed, as graphql-jit is, pass its plugin to useLarder as ' +
  "options.replaceExecutor. If it calls no resolvers, as Hive Gateway's does, nothing can be cached: " +
  'use the larder in the subgraphs.';

/** Each operation's replacement execute function, until it is called. */
const pendingExecutors = new WeakMap<ExecutionContext, ExecuteFunction>();

/**
 * Returns a plugin that inherits from `installer`, adds `hooks`, and replaces any executor that `installer` sets. It
 * must take the index of `installer` in the plugin list, since Yoga identifies each plugin by its index.
 *
 * So ours is installed where Yoga installs its own. A plugin that wraps the execute function, perhaps to deny a
 * request, then stays outside the cache and runs on every hit. A plugin that installs another executor discards ours.
 */
export function installExecutor(binding: ServerBinding, installer: Plugin, hooks: Plugin = {}): Plugin {
  const onExecute: Plugin['onExecute'] = (payload) => {
    const operation = getOperation(payload.args.contextValue);
    if (!operation) return installer.onExecute?.(payload);
    const setExecuteFn = (serverExecute: ExecuteFunction): void => {
      const cachedExecute: ExecuteFunction = (args) => {
        pendingExecutors.delete(operation);
        return binding.execute(operation, args, serverExecute);
      };
      pendingExecutors.set(operation, cachedExecute);
      payload.setExecuteFn(cachedExecute);
    };
    return installer.onExecute?.({ ...payload, setExecuteFn });
  };
  return Object.create(installer, Object.getOwnPropertyDescriptors({ ...hooks, onExecute })) as Plugin;
}

/**
 * Wraps the final execute function, so that no plugin can run a mutation unobserved. If that function does not call
 * ours, a query still has field values and rows. It must be called from the last `onExecute` hook.
 */
export function wrapExecutor(binding: ServerBinding, operation: ExecutionContext, payload: Payload): void {
  const { executeFn, setExecuteFn } = payload;
  if (executeFn === pendingExecutors.get(operation)) return;
  setExecuteFn((args: ExecutionArgs) =>
    andThen(binding.execute(operation, args, executeFn as ExecuteFunction, 'values'), (result) => {
      const wasBypassed = pendingExecutors.has(operation) && !operation.mutation;
      if (wasBypassed && 'data' in result && result.data) operation.cache.warnOnce(CUSTOM_EXECUTOR_WARNING);
      return result;
    }),
  );
}

type YogaExecutionArgs = ExecutionArgs & { signal?: AbortSignal; schemaCoordinateInErrors?: boolean };

/** The behaviour of @graphql-tools/executor, which Yoga runs. */
export const YOGA: ExecutorBehavior = {
  toError,
  serializeLeaf: (type, value) => type.serialize(value),
  // A serialization error is a server error, so Yoga masks it even if it is a GraphQLError.
  toSerializeError: (thrown) =>
    thrown instanceof GraphQLError ? new Error(thrown.message) : toError(thrown),
  getReportedErrors(error, isNullableField) {
    // In a list item or a non-null field, how much of an AggregateError is reported depends on the enclosing types.
    if (error instanceof AggregateError && !isNullableField) return undefined;
    const errors = error instanceof AggregateError ? error.errors.map(toError) : [error];
    const endsExecution = errors.some((each) => (each as GraphQLError).extensions?.CRITICAL_ERROR);
    return errors.length === 0 || endsExecution ? undefined : errors;
  },
  acceptsAsyncLists: true,
  failsWholeAsyncList: false,
  addsErrorCoordinates: (args: YogaExecutionArgs) => Boolean(args.schemaCoordinateInErrors),
  getAbortSignal: (args: YogaExecutionArgs) => args.signal,
  getResolverSignal: (args: YogaExecutionArgs | undefined) => args?.signal,
  hasInfoHelpers: true,
  hasInfoSignal: true,
};

/** An error-like object keeps its `name`, `stack` and `cause`, which `maskError` and the log can see. */
function toError(thrown: unknown): Error {
  if (thrown instanceof Error) return thrown;
  if (!isObject(thrown) || typeof thrown.message !== 'string') return new Error(String(thrown));
  const error = new Error(thrown.message, thrown);
  for (const key of ['name', 'stack'] as const) if (typeof thrown[key] === 'string') error[key] = thrown[key];
  return error;
}
