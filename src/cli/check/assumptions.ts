// Placeholders for configuration that is available at start-up but absent from SDL.
import { defaultFieldResolver, getNamedType, isInterfaceType, isObjectType } from 'graphql';
import type { GraphQLNamedType, GraphQLSchema } from 'graphql';
import { getDirectiveArguments } from '../../graphql/schema/directives.ts';
import type { Element } from '../../graphql/schema/directives.ts';
import type { SchemaOptions } from '../../graphql/schema/options.ts';

/** Returns options with a `session` and every `vary` that the hints name, and the names of those assumptions. */
export function assumeOptions(schema: GraphQLSchema): { options: SchemaOptions<object>; assumed: string[] } {
  const hints = Object.values(schema.getTypeMap())
    .flatMap(listTypeAndFields)
    .map((element) => getDirectiveArguments(element, 'cacheControl'))
    .filter((hint) => hint !== undefined);
  const names = [...new Set(hints.flatMap(({ vary }) => [vary ?? []].flat().map(String)))];
  const placeholder = (): undefined => undefined;
  return {
    options: { session: placeholder, vary: Object.fromEntries(names.map((name) => [name, placeholder])) },
    assumed: [
      ...(hints.some(({ scope }) => scope === 'PRIVATE') ? ['session'] : []),
      ...names.map((name) => `vary.${name}`),
    ],
  };
}

/**
 * Resolvers matter only for distinguishing a mutation namespace from a payload. A type that is reachable from
 * the mutation type through fields without arguments is assumed to have a resolver on every field.
 */
export function assumeResolvers(schema: GraphQLSchema): void {
  const root = schema.getMutationType();
  const groups = new Set(root ? [root] : []);
  for (const group of groups) {
    for (const field of Object.values(group.getFields())) {
      field.resolve = defaultFieldResolver;
      const type = getNamedType(field.type);
      if (isObjectType(type) && field.args.length === 0) groups.add(type);
    }
  }
}

function listTypeAndFields(type: GraphQLNamedType): Element[] {
  return isObjectType(type) || isInterfaceType(type) ? [type, ...Object.values(type.getFields())] : [type];
}
