import type { SessionPurpose } from '../cache/read-through/session.ts';

/** A GraphQL request to fill the cache with. */
export interface WarmOperation {
  readonly query: string;
  readonly variables?: Readonly<Record<string, unknown>>;
  readonly operationName?: string;
  /** For the context factory: a tenant, a locale, a token. */
  readonly headers?: Readonly<Record<string, string>>;
}

/** A larder's interface to one of the GraphQL servers that use it. */
export interface RegisteredServer {
  /** Returns a warning if `type` is not in the server's schemas, such as `Prodcut` or `products`. */
  readonly getTagWarning: (type: string) => string | undefined;
  /** Sends a query through the server. Resolves to the response's errors. */
  warm(operation: WarmOperation, purpose: SessionPurpose): Promise<readonly { message: string }[]>;
}

/** Returns a warning only if every schema has one. */
export function getCommonWarning(warnings: readonly (string | undefined)[]): string | undefined {
  return warnings.includes(undefined) ? undefined : warnings[0];
}
