import { locatedError, versionInfo } from 'graphql';
import type { ExecutorBehavior } from '../../graphql/executor/behavior.ts';
import { getCancellation } from './cancellation.ts';

const IS_GRAPHQL_17 = versionInfo.major >= 17;

/** The behaviour of the graphql package's own executor, which Apollo Server runs. */
export const APOLLO: ExecutorBehavior = {
  toError,
  serializeLeaf: (type, value) => (IS_GRAPHQL_17 ? type.coerceOutputValue(value) : type.serialize(value)),
  toSerializeError: toError,
  getReportedErrors: (error) => [error],
  acceptsAsyncLists: IS_GRAPHQL_17,
  failsWholeAsyncList: true,
  addsErrorCoordinates: () => false,
  getAbortSignal: (args) => getCancellation(args).signal,
  getResolverSignal: (args) =>
    args ? getCancellation(args).getResolverSignal() : new AbortController().signal,
  hasInfoHelpers: IS_GRAPHQL_17,
  hasInfoSignal: false,
};

function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : locatedError(thrown, undefined).originalError!;
}
