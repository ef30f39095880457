import type { Node } from 'libpg-query';
import type { Catalog, FunctionOverload, TypeCategory } from '../catalog.ts';
import { getNodeBody, getUnqualifiedName, walkTree } from './ast.ts';

/** The categories that an argument's type may have, or undefined if it may have any. */
export type ArgumentCategories = readonly TypeCategory[] | undefined;

/** Syntax that defines columns which are not in the catalog. */
const COLUMN_SOURCES = new Set([
  'RangeSubselect',
  'RangeFunction',
  'CommonTableExpr',
  'JsonTable',
  'colnames',
]);

/**
 * Rules out the overloads that a call in one statement cannot resolve to, by the number of arguments and their type
 * categories. So pg_trgm's stable `text % text` does not make `id % 2` uncacheable.
 */
export class OverloadFilter {
  readonly #catalog: Catalog;
  readonly #tableNames = new Set<unknown>();
  #definesColumns = false;

  constructor(statement: Node, catalog: Catalog) {
    this.#catalog = catalog;
    walkTree(statement, (name, value) => {
      if (name === 'relname' || name === 'aliasname') this.#tableNames.add(value);
      this.#definesColumns ||= COLUMN_SOURCES.has(name);
    });
  }

  mayAccept(
    { categories, requiredCount, isVariadic }: FunctionOverload,
    args: readonly ArgumentCategories[],
  ): boolean {
    if (args.length < requiredCount) return false;
    if (isVariadic) return true;
    return (
      args.length <= categories.length && args.every((arg, index) => this.#mayCoerce(arg, categories[index]!))
    );
  }

  getCategories(node: Node | undefined): ArgumentCategories {
    const { ival, fval } = getNodeBody(node, 'A_Const') ?? {};
    if (ival || fval) return ['N'];
    const typeName = getNodeBody(node, 'TypeCast')?.typeName;
    if (typeName && !typeName.arrayBounds)
      return this.#catalog.typeCategories.get(getUnqualifiedName(typeName.names));
    const name = getUnqualifiedName(getNodeBody(node, 'ColumnRef')?.fields);
    // The name may also be a whole row, or a function in attribute notation.
    const isColumn =
      !this.#definesColumns && !this.#tableNames.has(name) && !this.#catalog.functions.has(name);
    return isColumn ? this.#catalog.columnCategories.get(name) : undefined;
  }

  /** "P" is the category of pseudo-types such as `anyelement`. */
  #mayCoerce(sources: ArgumentCategories, target: TypeCategory): boolean {
    if (!sources || target === 'P') return true;
    return sources.some((source) => source === target || this.#catalog.coercions.has(source + target));
  }
}
