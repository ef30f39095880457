import { getNamedType, isLeafType, isObjectType, isRequiredArgument } from 'graphql';
import type { GraphQLField, GraphQLSchema } from 'graphql';

const MAX_LEAVES = 3;

/** Returns a valid query: the first root field without required arguments, with up to `MAX_LEAVES` leaf fields. */
export function createStarterQuery(schema: GraphQLSchema | undefined): string {
  const root = Object.values(schema?.getQueryType()?.getFields() ?? {}).find(hasNoRequiredArguments);
  if (!root) return '{\n  __typename\n}';
  const type = getNamedType(root.type);
  if (isLeafType(type)) return `{\n  ${root.name}\n}`;
  const leaves = Object.values(isObjectType(type) ? type.getFields() : {})
    .filter((field) => hasNoRequiredArguments(field) && isLeafType(getNamedType(field.type)))
    .slice(0, MAX_LEAVES)
    .map(({ name }) => name);
  return `{\n  ${root.name} {\n    ${leaves.join('\n    ') || '__typename'}\n  }\n}`;
}

function hasNoRequiredArguments({ args }: GraphQLField<unknown, unknown>): boolean {
  return !args.some(isRequiredArgument);
}
