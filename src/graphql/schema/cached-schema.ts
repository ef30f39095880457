import { GraphQLSchema, isAbstractType, version as graphqlVersion } from 'graphql';
import { computeHash, serializeCanonical } from '../../cache/codec/keys.ts';
import { splitTag } from '../../cache/invalidation/tags.ts';
import type { Core } from '../../larder/core.ts';
import { createConfigError, LarderError } from '../../utils/errors.ts';
import type { EntityTypeIndex } from './entity-type-index.ts';
import { getFederationKeys } from './federation.ts';
import { PARTITION, type SchemaOptions } from './options.ts';
import { Policies, type FieldPolicy } from './policies.ts';
import { getResolver, wrapResolver, type Field } from './resolvers.ts';
import { computeSchemaHash } from './schema-hash.ts';
import { validateHints, type SchemaValidation } from './validate-schema.ts';

const DUPLICATE_GRAPHQL_ERROR =
  `it was built with another copy of the graphql package than the one that graphql-larder loaded (${graphqlVersion}). ` +
  'Run `npm ls graphql` and remove the duplicate. If there is only one, a loader or a bundler has loaded both ' +
  'its CommonJS and its ES module build: load the server, the schema and graphql-larder in the same way.';

/** A schema prepared for one server: its hints are parsed and validated, and its resolvers are wrapped. */
export class CachedSchema {
  readonly schema: GraphQLSchema;
  /** Part of the key of every field value and rendered field. */
  readonly version: string;
  readonly fields: ReadonlyMap<Field, FieldPolicy>;
  readonly entityTypes: EntityTypeIndex;
  readonly getTagWarning: SchemaValidation['getTagWarning'];
  /** Warns if a resolver has declared a tag that is probably misspelt. */
  readonly warnIfUnknownTag: (caller: string, tag: string) => void;
  /** Whether any field without a resolver has a ttl. */
  readonly hasHintedProperties: boolean;
  /** The names of the fields, of any type, that may be cached as JSON. */
  readonly cachedFieldNames = new Set<string>();
  /** The `vary` functions that no hint names, and that therefore apply to every field. */
  readonly globalVaryNames: readonly string[];
  /** The names of the `vary` functions for each field name, across all types. */
  readonly varyNamesByField = new Map<string, string[]>();

  /** `toVersion` receives a hash of the schema and its options, and returns `version`. */
  constructor(
    schema: GraphQLSchema,
    core: Core,
    options: SchemaOptions,
    toVersion: (hash: string) => string,
  ) {
    // Outside development mode, graphql's type predicates return false for another copy's types, and do not throw.
    if (!(schema instanceof GraphQLSchema)) throw createConfigError('schema', DUPLICATE_GRAPHQL_ERROR);
    const { entities, settings, cache } = core;
    core.adoptKeys(getFederationKeys(schema));
    const policies = new Policies(schema, options, entities, settings.loaders);
    const validation = validateHints(schema, policies, entities, settings.loaders, cache.log.isWatching);
    const { problems, warnings, getTagWarning, overlaps } = validation;
    if (problems.length > 0) throw new LarderError('LARDER_CONFIG', problems.join('\n'));
    for (const warning of warnings) cache.warnOnce(warning);
    for (const [abstract, member] of overlaps) entities.addRelatedTypes(abstract, member);
    for (const abstract of Object.values(schema.getTypeMap()).filter(isAbstractType)) {
      const abstractName = entities.getEntityName(abstract.name);
      for (const { name } of schema.getPossibleTypes(abstract)) {
        cache.log.addRelatedType(abstractName, entities.getEntityName(name));
        cache.log.addRelatedType(entities.getEntityName(name), abstractName);
      }
    }

    this.schema = schema;
    this.getTagWarning = getTagWarning;
    this.warnIfUnknownTag = (caller, tag) => {
      const warning = getTagWarning(splitTag(tag).type.trim());
      if (warning) cache.warnOnce(`${caller} names ${warning}`);
    };
    this.fields = policies.fields;
    this.entityTypes = policies.entityTypes;
    const fieldPolicies = [...this.fields.values()];
    this.hasHintedProperties = fieldPolicies.some(isHintedProperty);
    for (const { field, vary, freshness } of fieldPolicies) {
      if (freshness) this.cachedFieldNames.add(field.name);
      if (vary.length > 0) this.varyNamesByField.getOrInsertComputed(field.name, () => []).push(...vary);
    }
    const hintedVaryNames = new Set([...this.varyNamesByField.values()].flat());
    const globalVaryNames = Object.keys(options.vary ?? {}).filter((name) => !hintedVaryNames.has(name));
    this.globalVaryNames = options.partition ? [...globalVaryNames, PARTITION] : globalVaryNames;

    const { session, partition, vary = {}, ignore = [] } = options;
    const keyOptions = [session, partition, ...Object.entries(vary).flat(), ...ignore].map(String);
    this.version = toVersion(computeHash(serializeCanonical([computeSchemaHash(policies), ...keyOptions])));
    for (const { field, writes } of fieldPolicies) if (writes || getResolver(field)) wrapResolver(field);
  }
}

export function isHintedProperty({ field, freshness, mode }: FieldPolicy): boolean {
  return (freshness !== undefined || mode === 'live') && !getResolver(field);
}
