import { getNamedType, isAbstractType, isCompositeType, isInterfaceType, isObjectType } from 'graphql';
import type { GraphQLNamedType, GraphQLObjectType, GraphQLSchema } from 'graphql';
import type { Definitions } from '../../loaders/definitions.ts';
import type { EntityRegistry } from '../../loaders/entities.ts';
import { isObject, type Fields } from '../../utils/objects.ts';
import { isPromise, noop } from '../../utils/promises.ts';
import { getResolver } from './resolvers.ts';

interface ObjectTypeInfo {
  readonly type: GraphQLObjectType;
  /** The entity that the type represents, if it has an id. */
  readonly entity: string | undefined;
  readonly compositeFields: ReadonlyMap<string, GraphQLNamedType>;
}

interface Visitor {
  /** An entity was found: the value itself, or one anywhere inside it. */
  entity(entity: string, row: Fields): void;
  /** An object that is not an entity was found, such as a payload. */
  wrapper?(type: string, value: Fields): void;
  /** A field of a wrapper is not resolved yet, and may later return entities of `type`. */
  unresolved?(type: GraphQLNamedType): void;
}

/** Finds the entities in resolvers' results, by schema type and regardless of the client's selection. */
export class EntityTypeIndex {
  readonly #schema: GraphQLSchema;
  readonly #entities: EntityRegistry;
  readonly #loaderEntities: ReadonlySet<string>;
  readonly #typeInfos = new Map<GraphQLNamedType, readonly ObjectTypeInfo[]>();
  readonly #entityNamesByType = new Map<GraphQLNamedType, readonly string[]>();
  #readableTypes: ReadonlySet<GraphQLNamedType> | undefined;
  #allEntities: readonly string[] | undefined;

  constructor(schema: GraphQLSchema, entities: EntityRegistry, loaders: Definitions) {
    this.#schema = schema;
    this.#entities = entities;
    this.#loaderEntities = new Set(Object.values(loaders).map(({ type }) => entities.getEntityName(type)));
  }

  get allEntities(): readonly string[] {
    const types = getObjectTypes(this.#schema);
    return (this.#allEntities ??= [
      ...new Set([...this.#loaderEntities, ...types.flatMap((type) => this.getEntityName(type) ?? [])]),
    ]);
  }

  getEntityName(type: GraphQLObjectType): string | undefined {
    return this.#getTypeInfos(type)[0]?.entity;
  }

  /** The entity types that a value of `type` is, or wraps as a connection or a payload does. */
  getEntityNames(type: GraphQLNamedType): readonly string[] {
    return this.#entityNamesByType.getOrInsertComputed(type, () => {
      const entityNames = new Set<string>();
      const reachableTypes = new Set([type]);
      for (const each of reachableTypes) {
        for (const { entity, compositeFields } of this.#getTypeInfos(each)) {
          if (entity !== undefined) entityNames.add(entity);
          else for (const fieldType of compositeFields.values()) reachableTypes.add(fieldType);
        }
      }
      return [...entityNames];
    });
  }

  /** Whether a query can reach `type`. */
  isReadable(type: GraphQLNamedType): boolean {
    return (this.#readableTypes ??= findReadableTypes(this.#schema)).has(type);
  }

  /** Whether every value of `type` is itself an entity. */
  isEntity(type: GraphQLNamedType): boolean {
    const typeInfos = this.#getTypeInfos(type);
    return typeInfos.length > 0 && typeInfos.every((typeInfo) => typeInfo.entity !== undefined);
  }

  /** Without a `__typename`, the value of an interface or a union is visited as each of its possible types. */
  walk(type: GraphQLNamedType, value: unknown, visitor: Visitor): void {
    const pending: [GraphQLNamedType, unknown][] = [[type, value]];
    const visitedByType = new Map<GraphQLNamedType, Set<unknown>>();
    for (const [each, item] of pending) {
      // If a getter has just created this promise, nothing else awaits it.
      if (item instanceof Promise) item.catch(noop);
      if (isPromise(item) || typeof item === 'function') visitor.unresolved?.(each);
      const visited = visitedByType.getOrInsertComputed(each, () => new Set());
      if (!isObject(item) || isPromise(item) || item instanceof Error || visited.has(item)) continue;
      visited.add(item);
      if (Array.isArray(item) || item instanceof Set) {
        for (const inner of item as Iterable<unknown>) pending.push([each, inner]);
        continue;
      }
      const candidates = this.#getTypeInfos(each);
      const named = candidates.length > 1 && candidates.find((info) => info.type.name === item.__typename);
      for (const { type: concrete, entity, compositeFields } of named ? [named] : candidates) {
        if (entity === undefined) visitor.wrapper?.(concrete.name, item);
        else visitor.entity(entity, item);
        for (const [name, fieldType] of compositeFields) {
          // An ORM's getter for a relation may start a query, so only own properties are read.
          if (Object.hasOwn(item, name)) pending.push([fieldType, item[name]]);
          else if (entity === undefined && (name in item || getResolver(concrete.getFields()[name]!))) {
            visitor.unresolved?.(fieldType);
          }
        }
      }
    }
  }

  /** Empty for a root type, as in a payload's `query` field, whose fields track their own dependencies. */
  #getTypeInfos(type: GraphQLNamedType): readonly ObjectTypeInfo[] {
    return this.#typeInfos.get(type) ?? this.#typeInfos.getOrInsert(type, this.#createTypeInfos(type));
  }

  #createTypeInfos(type: GraphQLNamedType): ObjectTypeInfo[] {
    const schema = this.#schema;
    if (isAbstractType(type))
      return schema.getPossibleTypes(type).flatMap((each) => this.#getTypeInfos(each));
    if (!isObjectType(type) || isRootType(schema, type)) return [];
    const fields = type.getFields();
    const name = this.#entities.getEntityName(type.name);
    // The id in `type DeletePayload { id: ID }` belongs to another type.
    const isEntity =
      (('id' in fields || '_id' in fields) && this.isReadable(type)) ||
      name !== type.name ||
      this.#loaderEntities.has(name) ||
      this.#entities.idFields.has(name) ||
      this.#entities.keys.has(name);
    const compositeFields = Object.values(fields)
      .map((field) => [field.name, getNamedType(field.type)] as const)
      .filter(([, fieldType]) => isCompositeType(fieldType));
    return [{ type, entity: isEntity ? name : undefined, compositeFields: new Map(compositeFields) }];
  }
}

export function getObjectTypes(schema: GraphQLSchema): GraphQLObjectType[] {
  return Object.values(schema.getTypeMap()).filter(isObjectType);
}

export function isRootType(schema: GraphQLSchema, type: GraphQLNamedType): boolean {
  const rootTypes = [schema.getQueryType(), schema.getMutationType(), schema.getSubscriptionType()];
  return rootTypes.some((root) => root === type);
}

function findReadableTypes(schema: GraphQLSchema): Set<GraphQLNamedType> {
  const reachableTypes = new Set<GraphQLNamedType>([schema.getQueryType() ?? []].flat());
  for (const type of reachableTypes) {
    if (isAbstractType(type)) for (const each of schema.getPossibleTypes(type)) reachableTypes.add(each);
    if (isObjectType(type) || isInterfaceType(type)) {
      for (const field of Object.values(type.getFields())) reachableTypes.add(getNamedType(field.type));
    }
  }
  return reachableTypes;
}
