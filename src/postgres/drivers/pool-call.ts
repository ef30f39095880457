import { callbackify } from 'node:util';
import type { CustomTypesConfig, FieldDef, PoolClient, QueryResult } from 'pg';
import { isObject } from '../../utils/objects.ts';
import { keepText, parseRows } from '../raw-result.ts';
import type { RawResult } from '../raw-result.ts';

type QueryCallback = (error: Error | null, result?: unknown) => void;

/** The `query` method of a pool or a client, with all its overloads. */
export type QueryFunction = (config: unknown, values?: unknown, callback?: unknown) => unknown;

interface PgQueryConfig {
  readonly text?: string;
  readonly values?: unknown;
  readonly name?: string;
  readonly rowMode?: string;
  readonly types?: CustomTypesConfig;
  readonly binary?: boolean;
  readonly rows?: number;
  readonly callback?: QueryCallback;
  /** Present on a cursor or a stream. */
  readonly submit?: unknown;
}

/** The arguments of one call of `query`. */
export interface QueryCall {
  readonly config: PgQueryConfig;
  readonly text: string | undefined;
  readonly values: unknown;
  readonly callback: QueryCallback | undefined;
}

/** Returns undefined for arguments that pg rejects. */
export function parseQueryCall([first, second, third]: Parameters<QueryFunction>): QueryCall | undefined {
  if (typeof first !== 'string' && !isObject(first)) return undefined;
  const config: PgQueryConfig = typeof first === 'string' ? { text: first } : first;
  const callback = third ?? (typeof second === 'function' ? second : config.callback);
  if (callback && typeof callback !== 'function') return undefined;
  return {
    config,
    text: typeof config.text === 'string' ? config.text : undefined,
    values: (typeof second !== 'function' && second) || config.values,
    callback: (callback as QueryCallback | undefined) || undefined,
  };
}

/** Returns why the form of `call` makes its result uncacheable, if it does. */
export function getUncacheableReason({ config }: QueryCall, client: PoolClient): string | undefined {
  if (config.submit || config.rows) return 'is read through a cursor';
  if (config.binary || (client as { binary?: boolean }).binary) return 'has binary results';
  return Array.isArray(config.types) ? 'has typed parameters' : undefined;
}

export const TEXT_PARSERS = { getTypeParser: () => keepText };

export async function fetchRaw(
  query: QueryFunction,
  { config, text }: QueryCall,
  values: unknown,
): Promise<RawResult> {
  const rawConfig = { ...config, text, values, callback: undefined, rowMode: 'array', types: TEXT_PARSERS };
  const { fields, rows } = (await query(rawConfig)) as RawResult;
  return { fields, rows };
}

export function parseResult(raw: RawResult, { config }: QueryCall, client: PoolClient): QueryResult {
  const result = raw as RawResult<FieldDef>;
  const types = config.types ?? client;
  const rows = parseRows(
    result,
    ({ dataTypeID, format }) =>
      types.getTypeParser(dataTypeID, format as 'text') as (text: string) => unknown,
    config.rowMode,
  );
  return {
    command: 'SELECT',
    rowCount: rows.length,
    oid: null as never,
    rows: rows as never,
    fields: result.fields,
  };
}

/** Passes `result` to the call's callback, or returns it if there is none. */
export function deliverResult(
  { callback }: QueryCall,
  result: Promise<unknown>,
): Promise<unknown> | undefined {
  if (!callback) return result;
  callbackify(() => result)(callback);
  return undefined;
}
