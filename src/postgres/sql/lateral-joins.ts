import type { Node } from 'libpg-query';
import { getNodeBody, getUnqualifiedName, getNameParts, walkTree } from './ast.ts';
import type { SqlNodeBody } from './ast.ts';

// Drizzle fetches a tree of rows in one statement, with a lateral join for each relation:
//
//     select b.id, b.genre_id, g.data from books b
//     left join lateral (select json_build_array(g.id, g.name) as data from genres g where g.id = b.genre_id) g on true
//
// The text does not determine which genres this reads, but the result does. The join neither drops nor orders books, so
// only the genres of the books in the result matter, and each of those books shows its `genre_id`. That holds only
// while nothing else references `g`. So this file accepts one narrow form, and any other depends on whole tables.

type SelectNode = SqlNodeBody<'SelectStmt'>;

/** A segment of the path from a result row to a value: a column or JSON array index, or every list item. */
export type ResultPathSegment = number | 'each';

/** A table that is read only where `column` equals one of the values at `path`. */
export interface JoinLink {
  readonly column: string;
  readonly path: readonly ResultPathSegment[];
}

/** One query of the tree: its FROM source, and its lateral subqueries by alias. */
interface JoinLevel {
  readonly source: Node;
  readonly alias: string;
  readonly laterals: ReadonlyMap<string, SelectNode>;
}

const SUPPORTED_CLAUSES = new Set([
  'targetList',
  'fromClause',
  'whereClause',
  'sortClause',
  'limitCount',
  'limitOption',
  'op',
]);

export function findJoinLinks(select: SelectNode): Map<SqlNodeBody<'RangeVar'>, JoinLink> {
  const links = new Map<SqlNodeBody<'RangeVar'>, JoinLink>();

  /** `row` is the output of `query` for each of its rows, located at `path` in the result. */
  function visitQuery(
    query: SelectNode,
    row: readonly (Node | undefined)[],
    path: readonly ResultPathSegment[],
    order: unknown,
  ): void {
    const level = parseJoinLevel(query);
    const columns = row.map((item) => parseQualifiedColumn(getNodeBody(item, 'TypeCast')?.arg ?? item));
    if (!level || columns.includes(undefined)) return;
    const { alias, laterals } = level;
    const sortKeys = (query.sortClause ?? []).map((item) => getNodeBody(item, 'SortBy')?.node);
    if (
      sortKeys.some((item) => !parseQualifiedColumn(item)) ||
      mayReference([query.whereClause, sortKeys, order], [...laterals.keys()])
    )
      return;
    const getOtherAliases = (name: string): string[] =>
      [...laterals.keys()].filter((otherName) => otherName !== name);
    if ([...laterals].some(([name, lateral]) => mayReference(lateral, getOtherAliases(name)))) return;

    for (const [name, lateral] of laterals) {
      const equality = findJoinEquality(lateral, alias);
      const keyIndex = row.findIndex(
        (item) => parseQualifiedColumn(item)?.join('.') === `${alias}.${equality?.outer}`,
      );
      if (equality && keyIndex >= 0)
        links.set(equality.table, { column: equality.column, path: [...path, keyIndex] });

      const output = parseJsonOutput(lateral);
      const outputIndex = row.findIndex((item) => parseQualifiedColumn(item)?.[0] === name);
      if (output && outputIndex >= 0)
        visitQuery(lateral, output.row, [...path, outputIndex, ...output.steps], output.order);
    }
  }

  visitQuery(
    select,
    (select.targetList ?? []).map((target) => getNodeBody(target, 'ResTarget')?.val),
    [],
    undefined,
  );
  return links;
}

/** Returns the values at `path` in unparsed rows. An unmatched join contributes no value. */
export function getValuesAtPath(
  rows: readonly (readonly (string | null)[])[],
  [first, ...steps]: readonly ResultPathSegment[],
): unknown[] {
  const texts = rows.map((row) => row[first as number]).filter((text) => text !== null);
  let values: unknown[] = steps.length > 0 ? texts.map((text) => JSON.parse(text!) as unknown) : texts;
  for (const step of steps) {
    values = (step === 'each' ? values.flat() : values.map((row) => (row as unknown[])[step])).filter(
      (value) => value !== null,
    );
  }
  return values;
}

/** Undefined unless the FROM is one source, followed by nothing but `left join lateral (…) name on true`. */
function parseJoinLevel(query: SelectNode): JoinLevel | undefined {
  if (query.fromClause?.length !== 1 || Object.keys(query).some((clause) => !SUPPORTED_CLAUSES.has(clause)))
    return undefined;
  const laterals = new Map<string, SelectNode>();
  let source = query.fromClause[0]!;
  for (let join = getNodeBody(source, 'JoinExpr'); join; join = getNodeBody(source, 'JoinExpr')) {
    const { subquery, alias, lateral } = getNodeBody(join.rarg, 'RangeSubselect') ?? {};
    const keepsRows = join.jointype === 'JOIN_LEFT' && getNodeBody(join.quals, 'A_Const')?.boolval?.boolval;
    if (!keepsRows || !lateral || join.alias || !alias?.aliasname) return undefined;
    laterals.set(alias.aliasname, getNodeBody(subquery, 'SelectStmt')!);
    source = join.larg!;
  }
  const table = getNodeBody(source, 'RangeVar');
  const alias = (table ?? getNodeBody(source, 'RangeSubselect'))?.alias?.aliasname ?? table?.relname;
  return alias === undefined ? undefined : { source, alias, laterals };
}

/** Finds `table.column = outer.column` in the WHERE of a subquery, or of the subquery that is its source. */
function findJoinEquality(
  query: SelectNode,
  outer: string,
): { table: SqlNodeBody<'RangeVar'>; column: string; outer: string } | undefined {
  const level = parseJoinLevel(query);
  if (!level || level.alias === outer || level.laterals.has(outer)) return undefined;
  const table = getNodeBody(level.source, 'RangeVar');
  if (!table)
    return findJoinEquality(
      getNodeBody(getNodeBody(level.source, 'RangeSubselect')!.subquery, 'SelectStmt')!,
      outer,
    );
  for (const term of splitConjunction(query.whereClause)) {
    const { kind, name, lexpr, rexpr } = getNodeBody(term, 'A_Expr') ?? {};
    const sides = new Map(
      [parseQualifiedColumn(lexpr), parseQualifiedColumn(rexpr)].filter((side) => side !== undefined),
    );
    if (
      kind === 'AEXPR_OP' &&
      getNameParts(name).join() === '=' &&
      sides.has(level.alias) &&
      sides.has(outer)
    ) {
      return { table, column: sides.get(level.alias)!, outer: sides.get(outer)! };
    }
  }
  return undefined;
}

/** Reads a subquery whose one column is `json_build_array(…)`, or `coalesce(json_agg(json_build_array(…)), '[]')`. */
function parseJsonOutput({
  targetList = [],
}: SelectNode): { row: Node[]; steps: ResultPathSegment[]; order: unknown } | undefined {
  const value = targetList.length === 1 ? getNodeBody(targetList[0], 'ResTarget')?.val : undefined;
  const [first, fallback, ...extraArguments] = getNodeBody(value, 'CoalesceExpr')?.args ?? [];
  const isEmpty =
    getNodeBody(getNodeBody(fallback, 'TypeCast')?.arg ?? fallback, 'A_Const')?.sval?.sval === '[]';
  const list = isEmpty && extraArguments.length === 0 ? matchFunctionCall(first, 'json_agg') : undefined;
  const row = matchFunctionCall(list ? list.args?.[0] : value, 'json_build_array')?.args;
  return row && { row, steps: list ? ['each'] : [], order: list?.agg_order };
}

function matchFunctionCall(node: Node | undefined, name: string): SqlNodeBody<'FuncCall'> | undefined {
  const call = getNodeBody(node, 'FuncCall');
  const isPlain = !call?.over && !call?.agg_filter && !call?.agg_distinct && !call?.func_variadic;
  return isPlain && getUnqualifiedName(call?.funcname) === name ? call : undefined;
}

function splitConjunction(predicate: Node | undefined): (Node | undefined)[] {
  const boolExpression = getNodeBody(predicate, 'BoolExpr');
  return boolExpression?.boolop === 'AND_EXPR' ? boolExpression.args!.flatMap(splitConjunction) : [predicate];
}

function parseQualifiedColumn(node: Node | undefined): [source: string, name: string] | undefined {
  const names = getNameParts(getNodeBody(node, 'ColumnRef')?.fields);
  return names.length === 2 && names[1] !== '*' ? (names as [string, string]) : undefined;
}

/** An unqualified column may belong to any source. A bare `*` refers only to its own query. */
function mayReference(tree: unknown, sources: readonly string[]): boolean {
  let found = false;
  walkTree(tree, (name, value) => {
    if (name !== 'ColumnRef') return;
    const names = getNameParts((value as SqlNodeBody<'ColumnRef'>).fields);
    found ||= names.length === 1 ? names[0] !== '*' && sources.length > 0 : sources.includes(names[0]!);
  });
  return found;
}
