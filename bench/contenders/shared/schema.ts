import { type DocumentNode, type GraphQLSchema, parse, visit } from 'graphql';
import { createSchema } from 'graphql-yoga';
import type { App } from '../../apps/types.ts';

/** In seconds, as in the apps' own hints: long enough that nothing expires during a run. */
export const TTL = 300;

const PEER_DIRECTIVES = /* GraphQL */ `
  enum CacheControlScope {
    PUBLIC
    PRIVATE
  }
  directive @cacheControl(maxAge: Int, scope: CacheControlScope!) on FIELD_DEFINITION
`;

export function createAppSchema({ resolvers }: App, ...typeDefs: (string | DocumentNode)[]): GraphQLSchema {
  return createSchema({ typeDefs, resolvers: resolvers as Parameters<typeof createSchema>[0]['resolvers'] });
}

/** The app's schema with its hints in Apollo's and Yoga's syntax, and its request-specific fields marked PRIVATE. */
export function createPeerSchema(app: App): GraphQLSchema {
  const requestSpecificPattern = new RegExp(`^ +(${app.requestSpecificFields.join('|')}): .*`, 'gm');
  const hintedTypeDefs = app.typeDefs
    // Apollo Server requires a scope in every hint.
    .replaceAll(/(@cacheControl\(ttl: \d+)\)/g, '$1, scope: PUBLIC)')
    .replaceAll('@cacheControl(ttl:', '@cacheControl(maxAge:')
    .replace(requestSpecificPattern, '$& @cacheControl(scope: PRIVATE)');
  return createAppSchema(app, PEER_DIRECTIVES, removeDirectives(hintedTypeDefs, ['cacheTag', 'invalidates']));
}

export function removeDirectives(typeDefs: string, names: string[]): DocumentNode {
  return visit(parse(typeDefs), { Directive: ({ name }) => (names.includes(name.value) ? null : undefined) });
}
