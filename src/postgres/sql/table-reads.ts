import type { Node } from 'libpg-query';
import type { Catalog, CatalogRelation } from '../catalog.ts';
import type { KeyKind } from '../tags.ts';
import { getNodeBody, getUnqualifiedName, getNameParts, walkTree } from './ast.ts';
import type { SqlNodeBody } from './ast.ts';
import { findJoinLinks } from './lateral-joins.ts';
import type { JoinLink } from './lateral-joins.ts';

/** A constant, a parameter, or a parameter that holds an array. Parameters are counted from 0. */
export type SqlOperand =
  | { readonly constant: string | number }
  | { readonly parameter: number; readonly isArray: boolean };

/**
 * One table reference. In
 *
 *     select * from albums a join tracks t on t.album_id = a.id where a.id in ($1, $2)
 *
 * `albums` has a condition on `id` and `tracks` has one on `album_id`, each with the operands $1 and $2.
 * A condition guarantees that removing the rows which fail it would leave the statement's result as it is.
 */
export interface TableRead {
  readonly name: string;
  readonly relation: CatalogRelation | undefined;
  readonly conditions: Map<string, readonly SqlOperand[]>;
  /** A condition whose values are in the statement's result. */
  readonly link: JoinLink | undefined;
}

/** A FROM item that a column may belong to. `read` is set only for a table without column aliases. */
interface FromItem {
  readonly alias: string | undefined;
  readonly read?: TableRead;
}

/** A WHERE or ON clause, the sources visible in it, and the sources whose rows it filters. */
interface RowFilter {
  readonly predicate: Node | undefined;
  readonly visibleSources: readonly FromItem[];
  readonly restrictedSources: readonly FromItem[];
}

interface KeyColumn {
  readonly source: FromItem;
  readonly read: TableRead;
  readonly name: string;
  readonly kind: KeyKind;
}

/** The casts that leave a key's value as it is. */
const LOSSLESS_CASTS: Readonly<Record<string, KeyKind>> = {
  int2: 'integer',
  int4: 'integer',
  int8: 'integer',
  uuid: 'uuid',
  text: 'text',
  varchar: 'text',
};

export interface NameResolution {
  readonly catalog: Catalog;
  readonly searchPath: readonly string[];
  /** True for a view's definition, whose rows are not those of the statement's result. */
  readonly isView: boolean;
}

/** Returns every table reference in `select`. Unrecognized syntax yields no condition, which is always safe. */
export function findTableReads(select: SqlNodeBody<'SelectStmt'>, resolution: NameResolution): TableRead[] {
  return new TableReadAnalyzer(select, resolution).reads;
}

class TableReadAnalyzer {
  readonly reads: TableRead[] = [];

  readonly #resolution: NameResolution;
  readonly #links: ReadonlyMap<object, JoinLink> | undefined;
  readonly #cteNames = new Set<string | undefined>();
  /** A parameter that occurs twice may take its type, and so its equality operator, from the other occurrence. */
  readonly #reusedParameters = new Set<number | undefined>();
  /** With USING or NATURAL, a bare name may stand for the columns of two tables. */
  #mergesColumns = false;

  constructor(select: SqlNodeBody<'SelectStmt'>, resolution: NameResolution) {
    this.#resolution = resolution;
    this.#links = resolution.isView ? undefined : findJoinLinks(select);
    const usedParameters = new Set<number | undefined>();
    walkTree(select, (name, value) => {
      if (name === 'ctename') this.#cteNames.add(value as string);
      if (name === 'usingClause' || name === 'isNatural') this.#mergesColumns = true;
      if (name !== 'ParamRef') return;
      const { number } = value as SqlNodeBody<'ParamRef'>;
      (usedParameters.has(number) ? this.#reusedParameters : usedParameters).add(number);
    });
    this.#visitSelect(select, []);
  }

  /** `outer` holds the sources of the queries around this one. */
  #visitSelect(select: SqlNodeBody<'SelectStmt'>, outer: readonly FromItem[]): void {
    const { larg, rarg, ...clauses } = select;
    for (const side of [larg, rarg]) if (side) this.#visitSelect(side, outer);

    const filters: RowFilter[] = [];
    const sources = (select.fromClause ?? []).flatMap((item) => this.#visitFromItem(item, filters));
    filters.push({ predicate: select.whereClause, visibleSources: sources, restrictedSources: sources });
    // Iterate to a fixed point: a condition from one filter may imply a condition in another.
    while (filters.some((filter) => this.#inferCondition(filter.predicate, filter, [...sources, ...outer])));

    walkTree(clauses, (name, value) => {
      if (name !== 'SelectStmt') return true;
      this.#visitSelect(value as SqlNodeBody<'SelectStmt'>, [...sources, ...outer]);
      return false;
    });
  }

  #visitFromItem(item: Node | undefined, filters: RowFilter[]): FromItem[] {
    const table = getNodeBody(item, 'RangeVar');
    if (table) return [this.#visitTable(table)];
    const join = getNodeBody(item, 'JoinExpr');
    if (!join) {
      const { alias } =
        getNodeBody(item, 'RangeSubselect') ??
        getNodeBody(item, 'RangeFunction') ??
        getNodeBody(item, 'JsonTable') ??
        {};
      return [{ alias: alias?.aliasname }];
    }
    const left = this.#visitFromItem(join.larg, filters);
    const right = this.#visitFromItem(join.rarg, filters);
    const both = [...left, ...right];
    // An outer join keeps the rows of one side, or of both, whatever its ON says.
    const sides: Record<string, FromItem[]> = { JOIN_INNER: both, JOIN_LEFT: right, JOIN_RIGHT: left };
    if (join.alias) return [{ alias: join.alias.aliasname }, ...both.map(({ alias }) => ({ alias }))];
    filters.push({
      predicate: join.quals,
      visibleSources: both,
      restrictedSources: sides[join.jointype ?? ''] ?? [],
    });
    // `using (id) as j` adds a name for the merged columns, which shadows an enclosing query's `j`.
    return join.join_using_alias ? [...both, { alias: join.join_using_alias.aliasname }] : both;
  }

  #visitTable(table: SqlNodeBody<'RangeVar'>): FromItem {
    const { schemaname, relname = '', alias } = table;
    const { catalog, searchPath } = this.#resolution;
    const relation = catalog.findRelation(schemaname === undefined ? searchPath : [schemaname], relname);
    // A name that is a CTE's anywhere in the statement may refer to either that CTE or a table.
    const mayBeCte = schemaname === undefined && this.#cteNames.has(relname);
    const isPlain = !mayBeCte && !alias?.colnames;
    const link = isPlain ? this.#links?.get(table) : undefined;
    const read: TableRead = { name: relation?.name ?? relname, relation, conditions: new Map(), link };
    if (relation || !mayBeCte) this.reads.push(read);
    return { alias: alias?.aliasname ?? relname, read: isPlain ? read : undefined };
  }

  /** Searches the conjuncts of `predicate` for a new condition. Returns whether it found one. */
  #inferCondition(
    predicate: Node | undefined,
    filter: RowFilter,
    enclosingSources: readonly FromItem[],
  ): boolean {
    const boolExpression = getNodeBody(predicate, 'BoolExpr');
    if (boolExpression?.boolop === 'AND_EXPR')
      return boolExpression.args!.some((term) => this.#inferCondition(term, filter, enclosingSources));
    const { kind, name, lexpr, rexpr } = getNodeBody(predicate, 'A_Expr') ?? {};
    if (getNameParts(name).join('.') !== '=') return false;

    const restrictColumn = (
      side: Node | undefined,
      others: readonly (Node | undefined)[],
      isArray = false,
    ): boolean => {
      const column = this.#resolveKeyColumn(side, filter.visibleSources, enclosingSources);
      if (
        !column ||
        !filter.restrictedSources.includes(column.source) ||
        column.read.conditions.has(column.name)
      )
        return false;
      const otherColumn =
        kind === 'AEXPR_OP'
          ? this.#resolveKeyColumn(others[0], filter.visibleSources, enclosingSources)
          : undefined;
      const operands =
        otherColumn?.kind === column.kind
          ? otherColumn.read.conditions.get(otherColumn.name)
          : this.#parseOperands(others, column.kind, isArray);
      if (operands) column.read.conditions.set(column.name, operands);
      return operands !== undefined;
    };

    if (kind === 'AEXPR_OP') return restrictColumn(lexpr, [rexpr]) || restrictColumn(rexpr, [lexpr]);
    if (kind === 'AEXPR_IN') return restrictColumn(lexpr, getNodeBody(rexpr, 'List')?.items ?? [undefined]);
    return kind === 'AEXPR_OP_ANY' && restrictColumn(lexpr, [rexpr], true);
  }

  /** Returns the key column that `node` refers to unambiguously. */
  #resolveKeyColumn(
    node: Node | undefined,
    localSources: readonly FromItem[],
    enclosingSources: readonly FromItem[],
  ): KeyColumn | undefined {
    const [name = '', alias] = getNameParts(getNodeBody(node, 'ColumnRef')?.fields).reverse();
    let candidates: readonly FromItem[];
    if (alias === undefined) {
      candidates = this.#mergesColumns
        ? []
        : localSources.filter(({ read }) => read?.relation?.keys.has(name));
    } else {
      // A function in FROM without an alias is referenced by its own name.
      const matchesAlias = (source: FromItem): boolean =>
        source.alias === alias || source.alias === undefined;
      candidates = (localSources.some(matchesAlias) ? localSources : enclosingSources).filter(matchesAlias);
    }
    const [source] = candidates;
    const kind = source?.read?.relation?.keys.get(name);
    if (candidates.length !== 1 || !source?.read || !kind) return undefined;
    // `other.tracks.id` may refer to an enclosing query, past a table of the same name.
    const schema = getNameParts(getNodeBody(node, 'ColumnRef')?.fields).at(-3);
    if (schema !== undefined && source.read.name !== `${schema}.${alias}`) return undefined;
    return { source, read: source.read, name, kind };
  }

  #parseOperands(
    nodes: readonly (Node | undefined)[],
    kind: KeyKind,
    isArray: boolean,
  ): SqlOperand[] | undefined {
    const operands = nodes.map((node) => this.#parseOperand(node, kind, isArray));
    return operands.every((operand) => operand !== undefined) ? operands : undefined;
  }

  #parseOperand(node: Node | undefined, kind: KeyKind, isArray: boolean): SqlOperand | undefined {
    const cast = getNodeBody(node, 'TypeCast');
    if (cast) {
      const keepsValue =
        LOSSLESS_CASTS[getUnqualifiedName(cast.typeName?.names)] === kind && !cast.typeName?.typmods;
      return keepsValue ? this.#parseOperand(cast.arg, kind, isArray) : undefined;
    }
    const number = getNodeBody(node, 'ParamRef')?.number;
    if (number !== undefined)
      return this.#reusedParameters.has(number) ? undefined : { parameter: number - 1, isArray };
    const { ival, sval } = getNodeBody(node, 'A_Const') ?? {};
    const constant = ival ? (ival.ival ?? 0) : sval && (sval.sval ?? '');
    // The parser assumes `standard_conforming_strings`, which may be off on the server.
    return constant === undefined || isArray || String(constant).includes('\\') ? undefined : { constant };
  }
}
