import { valueFromASTUntyped, type FieldDefinitionNode } from 'graphql';
import { isObject, type Fields } from '../../utils/objects.ts';

type NodeWithDirectives = Pick<FieldDefinitionNode, 'directives'>;

/** A type or a field. */
export interface Element {
  readonly astNode?: NodeWithDirectives | null | undefined;
  readonly extensionASTNodes?: readonly NodeWithDirectives[];
  readonly extensions?: Readonly<Fields> | null | undefined;
}

/** The arguments of a directive, whether it was written in SDL or put in `extensions` by a schema builder. */
export function getDirectiveArguments(element: Element, name: string): Fields | undefined {
  const extensionDirectives = element.extensions?.directives;
  if (!extensionDirectives && !element.astNode?.directives?.length && !element.extensionASTNodes)
    return undefined;
  const extensionArguments: unknown = Array.isArray(extensionDirectives)
    ? (extensionDirectives as Fields[]).find((directive) => directive.name === name)?.args
    : isObject(extensionDirectives) && [extensionDirectives[name]].flat()[0];
  if (isObject(extensionArguments)) return extensionArguments;
  for (const node of [element.astNode, ...(element.extensionASTNodes ?? [])]) {
    const directive = node?.directives?.find((each) => each.name.value === name);
    if (!directive) continue;
    const args = directive.arguments ?? [];
    return Object.fromEntries(args.map((each) => [each.name.value, valueFromASTUntyped(each.value)]));
  }
  return undefined;
}
