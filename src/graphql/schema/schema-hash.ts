import { inspect } from 'node:util';
import { isAbstractType, isEnumType, isInputObjectType, isScalarType, print } from 'graphql';
import type { GraphQLArgument, GraphQLInputField } from 'graphql';
import { computeHash } from '../../cache/codec/keys.ts';
import type { Policies } from './policies.ts';
import { getResolver } from './resolvers.ts';

/**
 * A hash that changes when the schema, a policy or the source of a resolver does. A bound resolver, as
 * `createSchema` makes, shows no source, so only `version` tells such builds apart.
 */
export function computeSchemaHash({ schema, fields }: Policies): string {
  const lines: unknown[] = [];
  for (const type of Object.values(schema.getTypeMap())) {
    if (isAbstractType(type)) {
      lines.push(type.name, schema.getPossibleTypes(type).join(), type.resolveType);
    } else if (isEnumType(type)) {
      lines.push(type.name, ...type.getValues().map(({ name, value }) => `${name}=${String(value)}`));
    } else if (isScalarType(type)) {
      lines.push(type.name, type.serialize, type.coerceOutputValue);
    } else if (isInputObjectType(type)) {
      lines.push(type.name, ...Object.values(type.getFields()).map(describeInput));
    }
  }
  for (const policy of fields.values()) {
    const { coordinate, field, freshness, mode, tags, vary } = policy;
    const signature = `${coordinate}(${field.args.map(describeInput).join()}):${String(field.type)}`;
    lines.push(signature, getResolver(field));
    if (mode !== 'unhinted' || tags || policy.private || vary.length > 0) {
      lines.push(JSON.stringify([mode, freshness, tags, policy.private, vary]));
    }
    for (const directive of field.astNode?.directives ?? []) {
      if (directive.name.value !== 'cacheControl') lines.push(print(directive));
    }
  }
  return computeHash(lines.join('\n').toWellFormed());
}

function describeInput(input: GraphQLArgument | GraphQLInputField): string {
  const literal = input.astNode?.defaultValue ?? input.default?.literal;
  const fallback = literal ? print(literal) : inspect(input.default ?? input.defaultValue, { depth: null });
  return `${input.name}:${String(input.type)}=${fallback}`;
}
