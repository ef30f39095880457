import { readFileSync } from 'node:fs';
import { GraphQLError } from 'graphql';
import type { GraphQLSchema } from 'graphql';

export const readAppFile = (name: string) => readFileSync(new URL(name, import.meta.url), 'utf8');

export interface Viewer {
  id: number;
  isStaff: boolean;
}

/** An app that contains no cache-specific code. */
export interface OrmApp {
  schema: GraphQLSchema;
  /** The ORM, which resolvers find in `context.db`. */
  db: object;
  /** A write from outside GraphQL, as a REST handler would make it. */
  renameMember(id: number, name: string): Promise<unknown>;
}

/** Member 1 is on the staff. */
export function parseViewer(header: string | null): Viewer | null {
  return header ? { id: Number(header), isStaff: header === '1' } : null;
}

export function assertAllowed(isAllowed: unknown): asserts isAllowed {
  if (!isAllowed) throw new GraphQLError('Not authorized');
}
