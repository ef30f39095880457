import { getNamedType, isAbstractType, isCompositeType, isIntrospectionType, isObjectType } from 'graphql';
import type { GraphQLNamedType, GraphQLObjectType, GraphQLSchema } from 'graphql';
import type { Freshness } from '../../cache/codec/entry.ts';
import type { Definitions } from '../../loaders/definitions.ts';
import type { EntityRegistry } from '../../loaders/entities.ts';
import { LarderError } from '../../utils/errors.ts';
import type { Fields } from '../../utils/objects.ts';
import { getDirectiveArguments, type Element } from './directives.ts';
import { EntityTypeIndex, getObjectTypes, isRootType } from './entity-type-index.ts';
import { createReferenceField, getReferencedTypes } from './federation.ts';
import { intersectHints, mergeHints, parseHint, parseTags, type Hint } from './hints.ts';
import { findWritingFields } from './mutation-fields.ts';
import type { SchemaOptions } from './options.ts';
import { getResolver, type Field } from './resolvers.ts';
import { TagTemplate } from './tag-templates.ts';

type Mode =
  /** The field has a ttl of its own. */
  | 'hinted'
  /** It has the ttl of its type, or the server's `defaultTtl`. */
  | 'default'
  /** `inheritMaxAge`: it is cached with its parent, even if it has untracked dependencies. */
  | 'inherits'
  /** It is cached with its parent unless it has untracked dependencies. A root field is not cached. */
  | 'unhinted'
  /** `ttl: 0`. */
  | 'live';

/** Everything that the hints decide about one field of an object type. */
export interface FieldPolicy {
  readonly coordinate: string;
  readonly field: Field;
  readonly parentType: GraphQLObjectType;
  /** It is a field of the query type. */
  readonly root: boolean;
  readonly type: GraphQLNamedType;
  readonly mode: Mode;
  /** Defined in the modes `hinted` and `default`. */
  readonly freshness: Freshness | undefined;
  /** Whether its ttl is only the server's `defaultTtl`. */
  readonly hasDefaultTtl: boolean;
  readonly private: boolean;
  readonly vary: readonly string[];
  readonly tags: readonly TagTemplate[] | undefined;
  /** Undefined for a mutation that has not declared what it changes. */
  readonly invalidates: readonly TagTemplate[] | undefined;
  readonly writes: boolean;
  /** For a subgraph's `_entities`, the policy of each type of representation, if any has a ttl. */
  readonly references?: ReadonlyMap<string, FieldPolicy>;
  /** True of those policies. */
  readonly isReference?: boolean;
}

const NO_HINT: Hint = {};

/** A schema's parsed hints. Every validation error is collected, so that one start-up reports them all. */
export class Policies {
  readonly fields = new Map<Field, FieldPolicy>();
  readonly entityTypes: EntityTypeIndex;
  readonly problems: string[] = [];
  readonly schema: GraphQLSchema;

  readonly #options: SchemaOptions;
  readonly #entities: EntityRegistry;
  readonly #hints = new Map<string, Hint>();
  readonly #possibleTypeHints = new Map<GraphQLNamedType, Hint>();

  constructor(schema: GraphQLSchema, options: SchemaOptions, entities: EntityRegistry, loaders: Definitions) {
    this.schema = schema;
    this.#options = options;
    this.#entities = entities;
    this.entityTypes = new EntityTypeIndex(schema, entities, loaders);
    const declaresInvalidation = (type: string, field: Field): boolean =>
      this.#getInvalidatedTags(`${type}.${field.name}`, field) !== undefined;
    const writingFields = findWritingFields(schema, this.entityTypes, declaresInvalidation);
    for (const type of getObjectTypes(schema)) {
      if (isIntrospectionType(type)) continue;
      if (type !== schema.getMutationType() && getDirectiveArguments(type, 'invalidates')) {
        this.#report(type.name, "@invalidates is valid only on a mutation's field, or on the mutation type.");
      }
      for (const field of Object.values(type.getFields())) {
        const policy = this.#createFieldPolicy(type, field, writingFields.has(field));
        this.fields.set(field, this.#splitByReference(policy));
      }
    }
    for (const coordinate of Object.keys({ ...options.policies, ...options.invalidations })) {
      this.#validateCoordinate(coordinate);
    }
  }

  /** `_entities` has no entry of its own. Each referenced type gets a copy of the field, with that type's hints. */
  #splitByReference(entitiesPolicy: FieldPolicy): FieldPolicy {
    const references = new Map<string, FieldPolicy>();
    const resolver = getResolver(entitiesPolicy.field);
    for (const type of resolver ? getReferencedTypes(this.schema, entitiesPolicy.field) : []) {
      const policy = this.#createFieldPolicy(entitiesPolicy.parentType, entitiesPolicy.field, false, type);
      const field = createReferenceField(entitiesPolicy.field, resolver!);
      const coordinate = `${type.name}.__resolveReference`;
      references.set(type.name, { ...policy, field, coordinate, isReference: true });
    }
    if (!references.values().some(({ freshness }) => freshness)) return entitiesPolicy;
    for (const policy of references.values()) this.fields.set(policy.field, policy);
    return { ...entitiesPolicy, mode: 'unhinted', freshness: undefined, private: false, references };
  }

  #createFieldPolicy(
    parentType: GraphQLObjectType,
    field: Field,
    writes: boolean,
    type: GraphQLNamedType = getNamedType(field.type),
  ): FieldPolicy {
    const coordinate = `${parentType.name}.${field.name}`;
    // The field's own declaration, and those of the interfaces that it implements.
    const declarations = [parentType, ...parentType.getInterfaces()].flatMap((owner) => {
      const declared = owner.getFields()[field.name];
      return declared ? [[`${owner.name}.${field.name}`, declared] as const] : [];
    });
    const fieldHint = declarations.map((each) => this.#getHint(...each)).reduce(intersectHints);
    const hint = this.#mergeTypeHints(fieldHint, type);
    const root = parentType === this.schema.getQueryType();
    const takesDefault = !hint.inherit && (root || getResolver(field) !== undefined);
    const ttl = hint.ttl ?? ((takesDefault && this.#options.defaultTtl) || undefined);
    const { staleWhileRevalidate, staleIfError } = hint;

    const parseTemplate = (text: string): TagTemplate => {
      const tag = new TagTemplate(coordinate, text, field, isRootType(this.schema, parentType));
      return this.#usesNonIdColumn(tag) ? parseTemplate(tag.type!) : tag;
    };
    const parseTemplates = (tags: unknown): TagTemplate[] | undefined =>
      tags === undefined
        ? undefined
        : this.#collectErrors(() => parseTags(coordinate, tags).map(parseTemplate));
    const ownTags = declarations.map((each) => this.#getInvalidatedTags(...each)).find(Boolean);
    const invalidates = parseTemplates(ownTags ?? (writes ? this.#getMutationTypeTags(type) : undefined));
    if (invalidates && root) {
      this.#report(coordinate, '@invalidates is not valid on a query field. Did you mean @cacheTag?');
    }
    return {
      coordinate,
      field,
      parentType,
      root,
      type,
      mode: getMode(ttl, fieldHint, hint),
      freshness: ttl ? { ttl, staleWhileRevalidate, staleIfError } : undefined,
      hasDefaultTtl: hint.ttl === undefined && ttl !== undefined,
      private: hint.private ?? false,
      vary: hint.vary ?? [],
      tags: parseTemplates(declarations.map((each) => this.#getTags(...each)).find(Boolean)),
      invalidates,
      writes: writes || invalidates !== undefined,
    };
  }

  /** `Article:{args.slug}` would name an id that no article has. Such a tag is widened to its whole type. */
  #usesNonIdColumn({ type, idName }: TagTemplate): boolean {
    if (type === undefined || idName === undefined) return false;
    const entity = this.#entities.getEntityName(type);
    if (this.#entities.isIdName(idName, entity)) return false;
    const schemaType = this.schema.getType(type);
    if (isObjectType(schemaType) && idName in schemaType.getFields()) return true;
    return (this.#entities.groupings.get(entity) ?? []).some((columns) => columns.includes(idName));
  }

  /** The field's hint overrides its type's. The possible types of an interface or a union can only restrict it. */
  #mergeTypeHints(fieldHint: Hint, type: GraphQLNamedType): Hint {
    if (!isCompositeType(type)) return fieldHint;
    const hint = mergeHints(fieldHint, this.#getHint(type.name, type));
    if (!isAbstractType(type)) return hint;
    const possible = this.schema.getPossibleTypes(type);
    const getPossibleHints = (): Hint[] => possible.map((each) => this.#getHint(each.name, each));
    const possibleTypeHint = this.#possibleTypeHints.getOrInsertComputed(type, () =>
      getPossibleHints().reduce(intersectHints, NO_HINT),
    );
    const restrictedHint = intersectHints(hint, possibleTypeHint);
    if (hint.ttl !== undefined || !possibleTypeHint.ttl || getPossibleHints().every((each) => each.ttl))
      return restrictedHint;
    return { ...restrictedHint, ttl: undefined, inherit: hint.inherit };
  }

  #getHint(coordinate: string, element: Element): Hint {
    const args = this.#options.policies?.[coordinate] ?? getDirectiveArguments(element, 'cacheControl');
    if (!args) return NO_HINT;
    const parse = (): Hint => parseHint(coordinate, args as Fields, this.#options);
    return this.#hints.getOrInsertComputed(coordinate, () => this.#collectErrors(parse) ?? NO_HINT);
  }

  #getTags(coordinate: string, field: Field): unknown {
    const directive = getDirectiveArguments(field, 'larderTag') ?? getDirectiveArguments(field, 'cacheTag');
    return this.#options.policies?.[coordinate]?.tags ?? directive?.tags;
  }

  #getInvalidatedTags(coordinate: string, element: Element): unknown {
    const directive = getDirectiveArguments(element, 'invalidates');
    // A directive with a misspelt argument must not be read as a bare `@invalidates`.
    const isBare = directive && Object.values(directive).every((value) => value == null);
    return this.#options.invalidations?.[coordinate] ?? (isBare ? [] : directive?.tags);
  }

  /** The mutation type's `@invalidates` does not apply to a field that returns no entity. */
  #getMutationTypeTags(returnType: GraphQLNamedType): unknown {
    const mutation = this.schema.getMutationType()!;
    const returnsEntities = this.entityTypes.getEntityNames(returnType).length > 0;
    return returnsEntities ? this.#getInvalidatedTags(mutation.name, mutation) : undefined;
  }

  #validateCoordinate(coordinate: string): void {
    const [typeName = '', fieldName, ...rest] = coordinate.split('.');
    const type = this.schema.getType(typeName);
    const needsField =
      (type !== this.schema.getMutationType() && this.#options.invalidations?.[coordinate]) ||
      this.#options.policies?.[coordinate]?.tags;
    if (!isCompositeType(type)) {
      this.#report(coordinate, `the schema has no object, interface or union named "${typeName}".`);
    } else if (fieldName === undefined) {
      // Validated here too, since it is possible that no field returns this type.
      this.#getHint(coordinate, type);
      if (needsField)
        this.#report(coordinate, 'tags require a field coordinate (Type.field); received a type.');
    } else if (rest.length > 0 || !('getFields' in type && type.getFields()[fieldName])) {
      this.#report(coordinate, `${typeName} has no field "${[fieldName, ...rest].join('.')}".`);
    }
  }

  #report(location: string, problem: string): void {
    this.problems.push(`${location}: ${problem}`);
  }

  #collectErrors<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof LarderError)) throw error;
      this.problems.push(error.message);
      return undefined;
    }
  }
}

function getMode(ttl: number | undefined, fieldHint: Hint, hint: Hint): Mode {
  if (ttl === undefined) return hint.inherit ? 'inherits' : 'unhinted';
  if (ttl === 0) return 'live';
  return fieldHint.ttl === undefined ? 'default' : 'hinted';
}
