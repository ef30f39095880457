import type { ExecutionArgs, ExecutionResult, GraphQLLeafType } from 'graphql';
import type { MaybePromise } from '../../utils/promises.ts';

/** The server's own executor. */
export type ExecuteFunction = (args: ExecutionArgs) => MaybePromise<ExecutionResult>;

/** The behaviours in which the servers' executors differ, and which our executor must reproduce. */
export interface ExecutorBehavior {
  /** Converts a value that a resolver threw to an Error. */
  readonly toError: (thrown: unknown) => Error;
  /** Calls whichever of a leaf type's `serialize` and `coerceOutputValue` the executor calls. */
  readonly serializeLeaf: (type: GraphQLLeafType, value: unknown) => unknown;
  /** Converts a value that a scalar's `serialize` threw to an Error. */
  readonly toSerializeError: (thrown: unknown) => Error;
  /** The errors to report for a failed field: `error`, or those it aggregates. Undefined if only the server can tell. */
  readonly getReportedErrors: (error: Error, isNullableField: boolean) => readonly Error[] | undefined;
  /** Whether a resolver may return an async iterable for a list. */
  readonly acceptsAsyncLists: boolean;
  /** Whether an async iterable that throws fails its whole list. Otherwise the error becomes the list's last item. */
  readonly failsWholeAsyncList: boolean;
  /** Whether errors get a `coordinate` property, such as "Post.title". */
  readonly addsErrorCoordinates: (args: ExecutionArgs) => boolean;
  /** The signal that cancels the execution. */
  readonly getAbortSignal: (args: ExecutionArgs) => AbortSignal | undefined;
  /** The result of `info.getAbortSignal()`. `args` is undefined for background work, which is never cancelled. */
  readonly getResolverSignal: (args: ExecutionArgs | undefined) => AbortSignal | undefined;
  /** Whether `info` has `getAbortSignal` and `getAsyncHelpers`. */
  readonly hasInfoHelpers: boolean;
  /** Whether `info` also has that signal as a property. */
  readonly hasInfoSignal: boolean;
}
