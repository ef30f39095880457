import type { Node } from 'libpg-query';
import type { Catalog, FunctionOverload } from '../catalog.ts';
import { getNodeBody, getUnqualifiedName, parseStatements, walkTree } from './ast.ts';
import type { SqlNodeBody } from './ast.ts';
import { OverloadFilter } from './overloads.ts';

/** The possible effects of a statement, other than reading tables. */
export interface StatementEffects {
  /** Why the result is uncacheable, as a predicate: "locks rows". */
  uncacheableReason: string | undefined;
  /** True if it may change data or its session, or commit. */
  writes: boolean;
  /** True if it may change the catalog. */
  migrates: boolean;
}

const parseWords = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

/** Node types whose value depends only on their children and on table data. Any other is uncacheable. */
const DETERMINISTIC_NODES = parseWords(`
  SelectStmt CommonTableExpr ResTarget RangeVar RangeSubselect RangeFunction JoinExpr ColumnDef SortBy WindowDef
  GroupingSet GroupingFunc ColumnRef ParamRef A_Const A_Star A_Expr A_ArrayExpr A_Indirection A_Indices BoolExpr
  BooleanTest NullTest CaseExpr CaseWhen CoalesceExpr MinMaxExpr RowExpr SubLink TypeCast CollateClause FuncCall
  NamedArgExpr List String Integer Float Boolean JsonObjectConstructor JsonArrayConstructor JsonObjectAgg
  JsonArrayAgg JsonKeyValue JsonValueExpr JsonIsPredicate JsonArrayQueryConstructor JsonFuncExpr JsonArgument
  JsonTable JsonTableColumn JsonParseExpr JsonScalarExpr JsonSerializeExpr`);

/** Built-in functions that are marked stable only because they depend on the session's settings, which are in the key. */
const FORMATTING_FUNCTIONS = parseWords(`
  json_agg jsonb_agg json_agg_strict jsonb_agg_strict json_object_agg jsonb_object_agg json_object_agg_strict
  jsonb_object_agg_strict json_object_agg_unique jsonb_object_agg_unique json_object_agg_unique_strict
  jsonb_object_agg_unique_strict json_build_array jsonb_build_array json_build_object jsonb_build_object to_json
  to_jsonb row_to_json array_to_json json_to_record jsonb_to_record json_to_recordset jsonb_to_recordset
  json_populate_record jsonb_populate_record json_populate_recordset jsonb_populate_recordset array_to_string concat
  concat_ws format length quote_literal quote_nullable convert convert_from convert_to to_char to_number to_date
  to_timestamp make_timestamptz date_trunc date_part date_add date_subtract extract timezone date overlaps
  generate_series to_tsvector to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery ts_headline`);

const WRITE_STATEMENTS = parseWords('InsertStmt UpdateStmt DeleteStmt MergeStmt CopyStmt');
const NON_DDL_STATEMENTS = parseWords(`
  SelectStmt TransactionStmt VariableSetStmt VariableShowStmt ConstraintsSetStmt LockStmt NotifyStmt ListenStmt
  UnlistenStmt ExplainStmt PrepareStmt ExecuteStmt DeallocateStmt DeclareCursorStmt FetchStmt ClosePortalStmt`);

/** The properties that name an operator other than in an `A_Expr`: `x < any (select …)` and `order by x using <`. */
const OPERATOR_PROPERTIES = parseWords('operName useOp');

const RELATIVE_TIME = /(?<![a-z])(now|today|tomorrow|yesterday)(?![a-z])/i;

/** Whether `value`, if it is parsed as a date or a time, may depend on the clock. Arrays are searched too. */
export function mayBeRelativeTime(value: unknown): boolean {
  return Array.isArray(value)
    ? value.some(mayBeRelativeTime)
    : typeof value === 'string' && RELATIVE_TIME.test(value);
}

/** Whether `statement` is SET, RESET, or a SELECT of nothing but `set_config` with constants and parameters. */
export function onlySetsSession(statement: Node): boolean {
  const select = getNodeBody(statement, 'SelectStmt');
  if (!select) return 'VariableSetStmt' in statement;
  const { targetList, limitOption: _limitOption, op: _op, ...otherClauses } = select;
  if (!targetList || Object.keys(otherClauses).length > 0) return false;
  return targetList.every((target) => {
    const { funcname, args = [] } = getNodeBody(getNodeBody(target, 'ResTarget')?.val, 'FuncCall') ?? {};
    return (
      getUnqualifiedName(funcname) === 'set_config' &&
      args.every((arg) => 'A_Const' in arg || 'ParamRef' in arg)
    );
  });
}

/** Adds the effects of `statement` and all its descendant nodes to `effects`. */
export function collectEffects(statement: Node, catalog: Catalog, effects: StatementEffects): void {
  const [type = ''] = Object.keys(statement);
  if (type !== 'SelectStmt') {
    markUncacheable(WRITE_STATEMENTS.has(type) ? 'writes' : 'is not a SELECT', true);
    effects.migrates ||= !WRITE_STATEMENTS.has(type) && !NON_DDL_STATEMENTS.has(type);
    return;
  }

  const filter = new OverloadFilter(statement, catalog);
  walkTree(statement, (name, value) => {
    if (name === 'FuncCall') {
      checkFunctionCall(value as SqlNodeBody<'FuncCall'>);
    } else if (name === 'fields' || name === 'indirection') {
      // Attribute notation: `users.full_name` may be `full_name(users)`.
      const column = getUnqualifiedName(value as Node[]);
      const args = [name === 'fields' ? ['C'] : undefined];
      const overloads = catalog.functions.get(column)?.filter((overload) => overload.isUserDefined);
      checkOverloads(
        `calls ${column}()`,
        overloads?.filter((overload) => filter.mayAccept(overload, args)),
      );
    } else if (name === 'A_Expr') {
      const { name: operator, kind, lexpr, rexpr } = value as SqlNodeBody<'A_Expr'>;
      checkOperator(operator, kind === 'AEXPR_OP' && lexpr ? [lexpr, rexpr] : undefined);
    } else if (OPERATOR_PROPERTIES.has(name)) {
      checkOperator(value as Node[]);
    } else if (name === 'typeName') {
      const target = getUnqualifiedName((value as SqlNodeBody<'TypeName'>).names);
      if (catalog.unstableCasts.has(target)) markUncacheable(`casts to ${target}, which is not immutable`);
    } else if (name === 'A_Const') {
      if (mayBeRelativeTime((value as SqlNodeBody<'A_Const'>).sval?.sval))
        markUncacheable('has a string that may be a relative time, such as "now"');
    } else if (name === 'intoClause' || WRITE_STATEMENTS.has(name)) {
      markUncacheable('writes', true);
    } else if (name === 'LockingClause') {
      markUncacheable('locks rows');
    } else if (name === 'SQLValueFunction') {
      markUncacheable('reads the clock or the session');
    } else if (/^[A-Z]/.test(name) && !DETERMINISTIC_NODES.has(name)) {
      markUncacheable(`uses unsupported syntax (${name})`);
    }
  });

  function checkFunctionCall({ funcname, args = [], agg_within_group }: SqlNodeBody<'FuncCall'>): void {
    const name = getUnqualifiedName(funcname);
    const overloads = catalog.functions.get(name);
    if (!overloads) return markUncacheable(`calls ${name}(), which is not in the catalog`, true);
    const isPositional = !agg_within_group && !args.some((arg) => 'NamedArgExpr' in arg);
    const candidates = overloads.filter(
      (overload) => overload.isUserDefined || !FORMATTING_FUNCTIONS.has(name),
    );
    checkOverloads(`calls ${name}()`, candidates, isPositional ? args : undefined);
  }

  function checkOperator(nameParts: Node[] | undefined, operands?: readonly (Node | undefined)[]): void {
    const name = getUnqualifiedName(nameParts);
    checkOverloads(`uses ${name}`, catalog.operators.get(name), operands);
  }

  /** Without `args`, the call may resolve to any of `overloads`. */
  function checkOverloads(
    action: string,
    overloads: readonly FunctionOverload[] = [],
    args?: readonly (Node | undefined)[],
  ): void {
    const categories = args?.map((arg) => filter.getCategories(arg));
    for (const overload of overloads) {
      if (categories && !filter.mayAccept(overload, categories)) continue;
      if (overload.volatility !== 'i')
        markUncacheable(`${action}, which is not immutable`, overload.volatility === 'v');
      if (overload.defaults !== null && args?.length !== overload.categories.length)
        collectEffects(parseStatements(`select ${overload.defaults}`)[0]!, catalog, effects);
    }
  }

  function markUncacheable(reason: string, writes = false): void {
    effects.uncacheableReason ??= reason;
    effects.writes ||= writes;
  }
}
