// What Apollo Federation's specification adds to a subgraph's schema.
import { assertListType, getNamedType, getNullableType, isUnionType } from 'graphql';
import type { GraphQLNamedType, GraphQLSchema } from 'graphql';
import { isObject, isPlainObject } from '../../utils/objects.ts';
import { isPromise } from '../../utils/promises.ts';
import { getDirectiveArguments } from './directives.ts';
import { getObjectTypes } from './entity-type-index.ts';
import type { Field, Resolver } from './resolvers.ts';

/** The types that a representation may name, if `field` is the schema's `_entities`. */
export function getReferencedTypes(schema: GraphQLSchema, field: Field): GraphQLNamedType[] {
  const union = getNamedType(field.type);
  if (field !== schema.getQueryType()?.getFields()._entities || !isUnionType(union)) return [];
  return [...new Set(union.getTypes().flatMap((type) => [type, ...type.getInterfaces()]))];
}

/** `_entities` has failed as a whole. Only an execution with the whole list gives the right error. */
export class EntitiesFailure extends Error {}

/** Creates a field that resolves one item of `_entities`. Its parent is that item's representation. */
export function createReferenceField(entitiesField: Field, resolveEntities: Resolver): Field {
  const resolve: Resolver = (representation, _, context, info) => {
    const listInfo = { ...info, path: info.path.prev!, returnType: entitiesField.type };
    try {
      const list = resolveEntities(info.rootValue, { representations: [representation] }, context, listInfo);
      return isPromise(list) ? list.then(getOnlyItem, () => new EntitiesFailure()) : getOnlyItem(list);
    } catch {
      return new EntitiesFailure();
    }
  };
  const { ofType } = assertListType(getNullableType(entitiesField.type));
  return Object.assign(Object.create(entitiesField) as Field, { type: ofType, args: [], resolve });
}

/** Routers do not keep the order of a representation's properties, so that order must not affect its key. */
export function sortProperties(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sortProperties);
  if (!isPlainObject(value)) return value;
  const names = Object.keys(value);
  if (names.every((name, i) => (i === 0 || names[i - 1]! < name) && !isObject(value[name]))) return value;
  return Object.fromEntries(names.sort().map((name) => [name, sortProperties(value[name])]));
}

function getOnlyItem(list: unknown): unknown {
  return Array.isArray(list) && list.length === 1 ? list[0] : new EntitiesFailure();
}

/** The fields of the first `@key` of each type that has no `id` or `_id`. A key with a nested field names no columns. */
export function getFederationKeys(schema: GraphQLSchema): [type: string, columns: string[]][] {
  return getObjectTypes(schema).flatMap((type) => {
    const key = getDirectiveArguments(type, 'key') ?? getDirectiveArguments(type, 'federation__key');
    if (typeof key?.fields !== 'string') return [];
    const fields = type.getFields();
    const columns = key.fields.split(/[\s,]+/).filter(Boolean);
    const isFlat = columns.length > 0 && columns.every((name) => name in fields);
    return isFlat && !('id' in fields || '_id' in fields) ? [[type.name, columns]] : [];
  });
}
