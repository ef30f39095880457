import type { DatabaseConnection } from '../connection.ts';
import type { SessionTracker } from '../session-identity.ts';
import type { StatementCache } from '../statements.ts';

/** The adapter for a pg Pool or a PGlite. */
export interface DatabaseDriver {
  readonly connection: DatabaseConnection;
  /** Routes the app's statements through `statementCache`. Resolves to a function that removes the interception. */
  intercept(statementCache: StatementCache): Promise<() => void>;
  /** The sessions in which the app's next statement may run. */
  getIdleSessions(): SessionTracker[];
}

/** Returns a function that restores the current methods `names` of `target`. */
export function saveMethods<T extends object>(target: T, names: readonly (keyof T)[]): () => void {
  const descriptors = names.map((name) => [name, Object.getOwnPropertyDescriptor(target, name)] as const);
  return () => {
    for (const [name, descriptor] of descriptors) {
      if (descriptor) Object.defineProperty(target, name, descriptor);
      else delete target[name];
    }
  };
}
