import { parseSync } from 'libpg-query';
import type { Node } from 'libpg-query';
import { isObject } from '../../utils/objects.ts';

type UnionKeys<T> = T extends unknown ? keyof T : never;

/** The parser wraps each node in an object whose one property is its type: `{ ParamRef: { number: 1 } }`. */
export type SqlNodeType = UnionKeys<Node>;
export type SqlNodeBody<T extends SqlNodeType> = Extract<Node, Record<T, unknown>>[T];

/** Throws on a syntax error. */
export function parseStatements(sql: string): Node[] {
  return sql.trim() === '' ? [] : (parseSync(sql).stmts ?? []).map(({ stmt }) => stmt as Node);
}

export function getNodeBody<T extends SqlNodeType>(
  node: Node | undefined,
  type: T,
): SqlNodeBody<T> | undefined {
  return (node as Partial<Record<SqlNodeType, unknown>> | undefined)?.[type] as SqlNodeBody<T> | undefined;
}

/**
 * Calls `visit` for each property under `tree`, in preorder. If it returns false, the property's value is skipped.
 */
export function walkTree(tree: unknown, visit: (name: string, value: unknown) => boolean | void): void {
  if (Array.isArray(tree)) {
    for (const item of tree) walkTree(item, visit);
  } else if (isObject(tree)) {
    for (const name in tree) if (visit(name, tree[name]) !== false) walkTree(tree[name], visit);
  }
}

/** The parts of a dotted name. */
export function getNameParts(nodes: readonly Node[] | undefined): string[] {
  return (nodes ?? []).map((node) => getNodeBody(node, 'String')?.sval ?? '*');
}

export function getUnqualifiedName(nodes: readonly Node[] | undefined): string {
  return getNameParts(nodes).at(-1) ?? '';
}
