import { isAbstractType, type GraphQLSchema } from 'graphql';
import { isTypeName } from '../../cache/invalidation/tags.ts';
import type { Definitions } from '../../loaders/definitions.ts';
import type { EntityRegistry } from '../../loaders/entities.ts';
import { isObject } from '../../utils/objects.ts';
import { getDirectiveArguments, type Element } from './directives.ts';
import { getObjectTypes } from './entity-type-index.ts';
import type { FieldPolicy, Policies } from './policies.ts';

/** The maximum number of fields that one warning names. `larder check` lists them all. */
const MAX_LISTED_FIELDS = 5;

const PLAIN_TAG_RULE = 'A plain tag starts with a small letter.';

export interface SchemaValidation {
  /** Errors that prevent start-up. */
  readonly problems: string[];
  /** Declarations that are valid, but probably unintended. */
  readonly warnings: string[];
  /** Returns a warning for a tag that code declares at run time. `type` is the tag's part before the colon. */
  readonly getTagWarning: (type: string) => string | undefined;
  /** Each interface or union that a loader or a tag names, paired with each of its members. */
  readonly overlaps: readonly (readonly [string, string])[];
}

/**
 * A misspelt type would never be invalidated. So each type name must be in the schema, or in `idFields`, or be used by
 * both a reader and a writer.
 */
export function validateHints(
  schema: GraphQLSchema,
  policies: Policies,
  entities: EntityRegistry,
  loaders: Definitions,
  isWatching = false,
): SchemaValidation {
  const { read, written, plain } = collectTagNames(policies, loaders);
  const types = getObjectTypes(schema);
  const typeNames = [...types.map(({ name }) => name), ...read.keys(), ...written.keys()];
  const getTableNameWarning = createTableNameLinter(typeNames);
  const aliasedEntities = new Set(entities.aliases.values());
  const isInSchema = (type: string): boolean => Boolean(schema.getType(type)) || aliasedEntities.has(type);
  const isKnownType = (type: string): boolean =>
    isInSchema(type) || entities.idFields.has(type) || (read.has(type) && written.has(type));
  const getTagWarning = (type: string): string | undefined => {
    if (!isTypeName(type))
      return plain.read.has(type) || plain.written.has(type) ? undefined : getTableNameWarning(type);
    if (isKnownType(type)) return undefined;
    return `the type "${type}", which the schema does not have. ${PLAIN_TAG_RULE}`;
  };

  const problems = new Set(policies.problems);
  for (const type of entities.aliases.keys()) {
    if (!schema.getType(type)) problems.add(`entityOf: the schema has no type "${type}".`);
  }
  const warnings = getPolicyWarnings(policies, isWatching);
  for (const type of types) warnings.push(...getUnreadHintWarnings(type.name, type));
  for (const { coordinate, field } of policies.fields.values()) {
    warnings.push(...getUnreadHintWarnings(coordinate, field));
  }
  for (const [tag, location] of [...plain.read, ...plain.written]) {
    const warning = plain.read.has(tag) && plain.written.has(tag) ? undefined : getTableNameWarning(tag);
    if (warning) warnings.push(`${location} names ${warning}`);
  }
  for (const [type, location] of [...read, ...written]) {
    const declare = `add @invalidates(tags: ["${type}"]) to the mutations that write it`;
    const fix = read.has(type)
      ? `For a table that has no type in the schema, ${declare} or, if none does, list it in \`idFields\`. ${PLAIN_TAG_RULE}`
      : 'If no loader and no @cacheTag reads it, leave it out.';
    if (!isKnownType(type))
      problems.add(`${location}: the schema has no type "${type}". Correct the name. ${fix}`);
    if (!schema.getMutationType() || isInSchema(type) || written.has(type)) continue;
    const problem = `${location} reads ${type}, which no mutation invalidates.`;
    warnings.push(`${problem} Unless only jobs change it, ${declare}.`);
  }
  const overlaps = [...read.keys(), ...written.keys()].flatMap((name) => {
    const type = schema.getType(name);
    const members = isAbstractType(type) ? schema.getPossibleTypes(type) : [];
    return members.map((member) => [name, entities.getEntityName(member.name)] as const);
  });
  return { problems: [...problems], warnings, getTagWarning, overlaps };
}

type NameLocations = Record<'read' | 'written', Map<string, string>>;

/** Returns the types and the plain tags that loaders and directives name, each with one location that names it. */
function collectTagNames(policies: Policies, loaders: Definitions): NameLocations & { plain: NameLocations } {
  const types: NameLocations = { read: new Map(), written: new Map() };
  const plain: NameLocations = { read: new Map(), written: new Map() };
  const addName = (usage: keyof NameLocations, name: string | undefined, location: string): void => {
    if (name !== undefined) (isTypeName(name) ? types : plain)[usage].set(name, location);
  };
  for (const [name, { type, tags = [] }] of Object.entries(loaders)) {
    types.read.set(type, `loader "${name}"`);
    for (const tag of tags) addName('read', tag.split(':')[0], `loader "${name}"`);
  }
  for (const { coordinate, tags = [], invalidates = [] } of policies.fields.values()) {
    for (const { type } of tags) addName('read', type, coordinate);
    for (const { type } of invalidates) addName('written', type, coordinate);
  }
  return { ...types, plain };
}

/** A watched database reports a mutation's changes, so mutations need no declarations if `isWatching`. */
function getPolicyWarnings(policies: Policies, isWatching: boolean): string[] {
  const fields = [...policies.fields.values()];
  const undeclared = fields.filter(({ writes, invalidates }) => writes && !invalidates);
  const uncached = fields.filter(({ root, freshness, mode }) => root && !freshness && mode !== 'live');
  const scoped = formatCoordinates(uncached.filter((policy) => policy.private));
  const warnings = undeclared.length > 0 && !isWatching ? [getUndeclaredWarning(policies, undeclared)] : [];
  if (scoped) warnings.push(`these fields have a scope but no ttl, so they are not cached: ${scoped}.`);
  return warnings;
}

function getUndeclaredWarning({ schema, entityTypes }: Policies, undeclared: FieldPolicy[]): string {
  const mutation = schema.getMutationType()!.name;
  const returnsEntities = undeclared.some(({ type }) => entityTypes.getEntityNames(type).length > 0);
  return (
    `these mutations do not declare what they change, so each one empties the whole cache: ${formatCoordinates(undeclared)}. ` +
    (returnsEntities
      ? 'Add @invalidates to one that changes only the entities it returns, or once to the type for all of them ' +
        `(in code, invalidations: { ${mutation}: [] }). `
      : '') +
    'Name whatever else a mutation changes in @invalidates(tags: […]), with [] if it changes nothing cached.'
  );
}

function formatCoordinates(fields: readonly FieldPolicy[]): string {
  const names = fields.slice(0, MAX_LISTED_FIELDS).map((policy) => policy.coordinate);
  const omitted = fields.length - names.length;
  return names.join(', ') + (omitted > 0 ? ` and ${omitted} more, which \`larder check\` lists` : '');
}

/** Returns a function that warns of a plain tag which is a type's table name: `track`, `tracks` or `invoice_line`. */
function createTableNameLinter(types: Iterable<string>): (tag: string) => string | undefined {
  const typesByTableName = new Map<string, string>();
  for (const type of types) {
    const name = normalizeName(type);
    for (const tableName of [name, `${name}s`, `${name}es`, name.replace(/y$/, 'ies')]) {
      if (tableName === name || !typesByTableName.has(tableName)) typesByTableName.set(tableName, type);
    }
  }
  return (tag) => {
    const type = isTypeName(tag) ? undefined : typesByTableName.get(normalizeName(tag));
    if (!type) return undefined;
    return `"${tag}", a plain tag that is not tied to the type ${type}. If you meant that type, write "${type}".`;
  };
}

function normalizeName(name: string): string {
  return name.toLowerCase().replaceAll(/[_"`-]/g, '');
}

const HINT_FORMS = [
  { name: 'cacheTag', pattern: /^cacheTags?$/, required: 'tags', example: '{ tags: ["Product"] }' },
  { name: 'invalidates', pattern: /^invalidates?$/, required: 'tags', example: '{ tags: ["Product"] }' },
  { name: 'cacheControl', pattern: /^cacheControl$/, required: undefined, example: '{ ttl: 60 }' },
] as const;

/** Returns warnings for hints that a schema builder has put in `extensions`, at a key or in a form that is not read. */
function getUnreadHintWarnings(location: string, element: Element): string[] {
  const { directives, ...otherExtensions } = element.extensions ?? {};
  const directiveNames = Array.isArray(directives)
    ? directives.map((directive: { name: string }) => directive.name)
    : Object.keys(isObject(directives) ? directives : {});
  const declaredNames = [...Object.keys(otherExtensions), ...directiveNames];
  return HINT_FORMS.flatMap(({ name, pattern, required, example }) => {
    const declaredName = declaredNames.find((each) => pattern.test(each));
    if (declaredName === undefined) return [];
    const args = getDirectiveArguments(element, name);
    if (args && (!required || required in args || Object.keys(args).length === 0)) return [];
    return `${location}: its \`${declaredName}\` is not read. Write extensions: { directives: { ${name}: ${example} } }.`;
  });
}
