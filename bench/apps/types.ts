import type { Viewer } from './viewer.ts';

export type AppName = 'shop' | 'feed';
export type Ids = readonly number[];

/** A cache-independent GraphQL API. Every contender serves the same one, through its own kind of loaders. */
export interface App {
  name: AppName;
  /** With graphql-larder's directives, and every mutation's writes declared. */
  typeDefs: string;
  resolvers: Record<string, Record<string, (parent: never, args: never, context: never) => unknown>>;
  /** Runs the app's SQL. Resolvers find it in `context.db`. */
  db: AppDb;
  loaders: Record<string, RowSource>;
  /** Unhinted fields that read the viewer. A response cache needs them marked PRIVATE. */
  requestSpecificFields: string[];
}

export interface AppDb {
  isMember(userId: number): Promise<boolean>;
}

export interface Row {
  id: number;
}

/** What a loader loads: one row for each id or, with `groupBy`, all the rows that have each key in that column. */
export interface RowSource {
  type: string;
  ttl: number;
  groupBy?: string;
  load: (keys: Ids) => Promise<Row[]>;
}

/** What the server's context factory provides. The contender adds `loaders`. */
export interface RequestContext<Db = AppDb> {
  db: Db;
  viewer: Viewer | null;
}

export interface Loader<Value> {
  load(key: number): Promise<Value>;
}
