// The interface between the Yoga plugin and the front in graphql-larder/node.
import type { GraphQLSchema } from 'graphql';
import type { SerializedResult } from '../../graphql/field-cache/result.ts';
import type { ServerBinding } from '../../graphql/server-binding.ts';

export interface Installation {
  readonly binding: ServerBinding;
  /** The server's current schema. Undefined if a request has ever chosen one. */
  schema: GraphQLSchema | undefined;
}

/** The server context's property for a callback that receives each successful response built from serialized JSON. */
export const ON_RESPONSE = Symbol('larder.onResponse');

export type ResponseListener = (result: SerializedResult, headers: Headers) => void;

/** The Yoga server's property for its `Installation`. `createYoga` returns a proxy, which cannot be a WeakMap key. */
export const INSTALLATION = Symbol('larder.installation');

export function getInstallation(yoga: unknown): Installation | undefined {
  return (yoga as { [INSTALLATION]?: Installation } | null | undefined)?.[INSTALLATION];
}
