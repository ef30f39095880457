import { getNamedType, isObjectType, type GraphQLSchema } from 'graphql';
import { isRootType, type EntityTypeIndex } from './entity-type-index.ts';
import { getResolver, type Field } from './resolvers.ts';

/**
 * Returns the fields that write: those of the mutation type, and those of namespace types, as in `product {
 * setPrice(…) }`. A field that only returns a namespace writes nothing.
 *
 * Treating a payload as a namespace would lose its changes, whereas the reverse only invalidates too much. So a field
 * is excluded only if it has no arguments and every field of its type has a resolver.
 */
export function findWritingFields(
  schema: GraphQLSchema,
  entityTypes: EntityTypeIndex,
  invalidates: (type: string, field: Field) => boolean,
): Set<Field> {
  const writingFields = new Set<Field>();
  const root = schema.getMutationType();
  if (!root) return writingFields;
  const namespaces = new Set([root]);
  for (const namespace of namespaces) {
    for (const field of Object.values(namespace.getFields())) {
      if (namespace !== root && !getResolver(field) && field.args.length === 0) continue;
      const type = getNamedType(field.type);
      const isWriteOnly = isObjectType(type) && !entityTypes.isReadable(type) && !isRootType(schema, type);
      const innerFields = isWriteOnly && !entityTypes.isEntity(type) ? Object.values(type.getFields()) : [];
      const isNamespace = innerFields.some((each) => each.args.length > 0 || invalidates(type.name, each));
      if (isNamespace) namespaces.add(type as typeof root);
      if (!isNamespace || field.args.length > 0 || !innerFields.every(getResolver)) writingFields.add(field);
    }
  }
  return writingFields;
}
