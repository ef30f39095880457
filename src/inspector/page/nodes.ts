import type { ExplainedField, ResponsePath } from '../../graphql/executor/explain.ts';
import type { GraphQLResponse } from './api.ts';
import type { FieldOutcome } from './outcomes.ts';

/** One value in a response, with its explain data. */
export interface ResponseNode {
  readonly path: ResponsePath;
  readonly value: unknown;
  readonly parent: ResponseNode | undefined;
  readonly children: ResponseNode[];
  /** Its own lookups. If empty, the value is part of the entry of the nearest ancestor that has lookups. */
  readonly fields: readonly ExplainedField[];
  /** The number of descendants with a lookup of their own, by outcome. */
  readonly descendantOutcomes: Partial<Record<FieldOutcome, number>>;
}

/** Returns the root node, whose children are the root fields. */
export function buildResponseTree({ data, extensions }: GraphQLResponse): ResponseNode {
  const explained = Map.groupBy(extensions?.larder?.fields ?? [], ({ path }) => path.join());

  function createNode(path: ResponsePath, value: unknown, parent?: ResponseNode): ResponseNode {
    const fields = explained.get(path.join()) ?? [];
    const node: ResponseNode = { path, value, parent, fields, children: [], descendantOutcomes: {} };
    const outcome = fields[0]?.outcome;
    for (let ancestor = parent; outcome && ancestor; ancestor = ancestor.parent) {
      ancestor.descendantOutcomes[outcome] = (ancestor.descendantOutcomes[outcome] ?? 0) + 1;
    }
    for (const [key, child] of listEntries(value))
      node.children.push(createNode([...path, key], child, node));
    return node;
  }
  return createNode([], data);
}

/** Returns the nearest node with a lookup: `node` itself, or the ancestor whose outcome it inherits. */
export function findOutcomeSource(node: ResponseNode): ResponseNode | undefined {
  return node.fields.length > 0 ? node : node.parent && findOutcomeSource(node.parent);
}

export function formatPath(path: ResponsePath): string {
  return path.map((key, depth) => (typeof key === 'number' ? `[${key}]` : depth ? `.${key}` : key)).join('');
}

function listEntries(value: unknown): Iterable<[string | number, unknown]> {
  if (Array.isArray(value)) return value.entries();
  return typeof value === 'object' && value !== null ? Object.entries(value) : [];
}
