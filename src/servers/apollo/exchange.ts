import type { GraphQLRequest } from '@apollo/server';
import type { RequestStartPosition } from '../../cache/invalidation/change-log.ts';
import type { SessionPurpose } from '../../cache/read-through/session.ts';
import type { ExecutionContext } from '../../graphql/executor/execution-context.ts';
import type { LazyData } from './lazy-data.ts';

/**
 * The property of an HTTP request, or of the request passed to `executeOperation`. Apollo's copies of either keep it.
 */
export const EXCHANGE = Symbol('larder.exchange');

/** One call of the server: an HTTP request, which a batch's operations share, or one `executeOperation`. */
export interface ApolloExchange {
  readonly startPosition: RequestStartPosition;
  readonly purpose: SessionPurpose;
  readonly operations: ExecutionContext[];
  /** The data of the operations whose results are serialized JSON. Undefined if the caller expects objects. */
  readonly serializedData?: LazyData[];
}

export function getExchange(request: GraphQLRequest): ApolloExchange {
  const carrier = EXCHANGE in request ? request : request.http;
  return (carrier as unknown as { [EXCHANGE]: ApolloExchange })[EXCHANGE];
}

/**
 * Logs the changes of the exchange's mutations. Apollo runs all plugins' `willSendResponse` concurrently, and any of
 * them may commit a transaction, so this is called after the whole pipeline and not from a hook.
 */
export function finishOperations({ operations }: ApolloExchange): Promise<unknown> | undefined {
  const appends = operations.flatMap((operation) => operation.mutation?.publish() ?? []);
  return appends.length > 0 ? Promise.all(appends) : undefined;
}
