import type { Node } from 'libpg-query';
import type { Catalog } from '../catalog.ts';
import { getNodeBody, parseStatements } from './ast.ts';
import { collectEffects, onlySetsSession } from './effects.ts';
import type { StatementEffects } from './effects.ts';
import { findTableReads } from './table-reads.ts';
import type { TableRead } from './table-reads.ts';

/** A longer statement is not parsed. Prisma's longest lists of parameters come to about a quarter of this. */
const MAX_STATEMENT_LENGTH = 1_000_000;

/** Neither pattern matches a nested or multi-line comment. The second is applied from the last `/*`. */
const LEADING_COMMENTS = /^(?:\s*\/\*(?:(?!\/\*|\*\/).)*\*\/)+\s*/;
const TRAILING_COMMENT = /^\/\*(?:(?!\*\/).)*\*\/[\s;]*$/;

/** The static analysis of a statement under one catalog and one search path. */
export interface StatementPlan extends Readonly<StatementEffects> {
  /**
   * A `query` is a single SELECT that is cacheable if the relations that it reads are. `session` statements only
   * set session state. The kind does not depend on the search path.
   */
  readonly kind: 'query' | 'session' | 'empty' | 'other';
  /** Every table reference, including those in views. Complete only without `uncacheableReason`. */
  readonly reads: readonly TableRead[];
}

/**
 * Removes the comments that tracers put before or after a statement, which differ on each execution. If what looks
 * like a trailing comment starts inside a string, the remainder has an unterminated string, and is not cached.
 */
export function stripComments(text: string): string {
  const start = text.lastIndexOf('/*');
  if (start < 0) return text;
  const end = TRAILING_COMMENT.test(text.slice(start)) ? start : undefined;
  return text.slice(0, end).replace(LEADING_COMMENTS, '').trimEnd();
}

/** Whether `text` is certainly one INSERT, UPDATE, DELETE or MERGE. Parsing a bulk write would cost more than sending it. */
export function isSingleWrite(text: string): boolean {
  return /^\s*(insert|update|delete|merge)\s/i.test(text) && !/;\s*\S/.test(text);
}

export function planStatement(text: string, catalog: Catalog, searchPath: readonly string[]): StatementPlan {
  if (text.length > MAX_STATEMENT_LENGTH)
    return createUnparsedPlan(`has ${text.length} characters (limit: ${MAX_STATEMENT_LENGTH})`);
  const effects: StatementEffects = { uncacheableReason: undefined, writes: false, migrates: false };
  const reads: TableRead[] = [];

  function addReads(select: Node, isView: boolean): void {
    const options = { catalog, searchPath: isView ? catalog.viewSearchPath : searchPath, isView };
    for (const read of findTableReads(getNodeBody(select, 'SelectStmt')!, options)) {
      const { name, relation } = read;
      if (!relation) effects.uncacheableReason ??= `reads ${name}, which is not in the catalog`;
      else if (relation.uncacheableReason)
        effects.uncacheableReason ??= `reads ${name}, which ${relation.uncacheableReason}`;
      else if (relation.definition) addView(parseStatements(relation.definition)[0]!);
      else reads.push(read);
    }
  }

  function addView(definition: Node): void {
    collectEffects(definition, catalog, effects);
    if (!effects.uncacheableReason) addReads(definition, true);
  }

  try {
    const statements = parseStatements(text);
    if (statements.length === 0) return { ...effects, kind: 'empty', uncacheableReason: 'is empty', reads };
    if (statements.every(onlySetsSession))
      return { ...effects, writes: true, kind: 'session', uncacheableReason: 'sets session state', reads };
    for (const statement of statements) collectEffects(statement, catalog, effects);
    if (statements.length > 1) effects.uncacheableReason ??= 'is not a single statement';
    if (effects.uncacheableReason) return { ...effects, kind: 'other', reads };
    addReads(statements[0]!, false);
    return { ...effects, kind: 'query', reads };
  } catch {
    // A syntax error, or a tree or a cycle of views that is deeper than the stack.
    return createUnparsedPlan('could not be parsed');
  }
}

export function createUnparsedPlan(uncacheableReason: string): StatementPlan {
  return { kind: 'other', uncacheableReason, writes: true, migrates: false, reads: [] };
}
