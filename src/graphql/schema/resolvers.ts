import { defaultFieldResolver, type GraphQLField, type GraphQLFieldResolver } from 'graphql';
import type { Fields } from '../../utils/objects.ts';
import { DETACHED_CACHE_CONTROL, type Info } from './cache-control.ts';

export type Field = GraphQLField<unknown, unknown>;

export type Resolver = GraphQLFieldResolver<unknown, unknown>;

/** The context property that holds the interceptor of the operation which the server's executor is running. */
export const INTERCEPTOR = Symbol('larder.interceptor');

/** One call of a resolver, as an executor makes it. */
export interface ResolverCall {
  readonly field: Field;
  /** Undefined for a field that has no resolver of its own. */
  readonly resolver: Resolver | undefined;
  readonly parent: unknown;
  readonly args: Fields;
  readonly context: unknown;
  readonly info: Info;
}

export interface Interceptor {
  intercept(call: ResolverCall): unknown;
}

const originalResolvers = new WeakMap<Resolver, Resolver | undefined>();
const wrappedFields = new WeakSet<Field>();

/** Returns the user's resolver, without the cache's wrappers. */
export function getResolver({ resolve }: Pick<Field, 'resolve'>): Resolver | undefined {
  return resolve && originalResolvers.has(resolve) ? originalResolvers.get(resolve) : resolve;
}

/** Declares that `wrapper` only calls `inner` in any query that our executor may run. That executor then skips it. */
export function markWrapperTransparent(wrapper: Resolver, inner: Resolver | undefined): void {
  originalResolvers.set(wrapper, getResolver({ resolve: inner }));
}

/**
 * Wraps a field's resolver in place, so that the cache can intercept the calls of the server's executor. The wrapper
 * belongs to no larder: without an interceptor in the context, it only calls the resolver.
 */
export function wrapResolver(field: Field): void {
  if (wrappedFields.has(field)) return;
  wrappedFields.add(field);
  const resolver = getResolver(field);
  field.resolve = (parent, args: Fields, context, info: Info) => {
    const interceptor = (context as { [INTERCEPTOR]?: Interceptor } | null | undefined)?.[INTERCEPTOR];
    if (interceptor) return interceptor.intercept({ field, resolver, parent, args, context, info });
    info.cacheControl ??= DETACHED_CACHE_CONTROL;
    return (resolver ?? defaultFieldResolver)(parent, args, context, info);
  };
  originalResolvers.set(field.resolve, resolver);
}
