import type { GraphQLCompositeType, GraphQLResolveInfo } from 'graphql';
import { validateTags } from '../../loaders/definitions.ts';
import { createConfigError } from '../../utils/errors.ts';
import { getDirectiveArguments } from './directives.ts';

export interface CacheHint {
  readonly maxAge?: number | undefined;
  readonly scope?: 'PUBLIC' | 'PRIVATE' | undefined;
}

interface CachePolicy extends CacheHint {
  replace(hint: CacheHint): void;
  restrict(hint: CacheHint): void;
  policyIfCacheable(): CacheHint | null;
}

/** Receives a resolver's cache hints and tags. It is at `info.cacheControl`, where Apollo's resolvers expect it. */
export class CacheControl {
  hint: CacheHint | undefined;

  setCacheHint(_hint: CacheHint): void {}

  get cacheHint(): CachePolicy {
    return {
      ...this.hint,
      replace: (hint) => this.setCacheHint(hint),
      restrict: ({ maxAge, scope }) =>
        this.setCacheHint({
          maxAge: maxAge == null ? undefined : Math.min(maxAge, this.hint?.maxAge ?? Infinity),
          scope: scope === 'PRIVATE' ? scope : undefined,
        }),
      policyIfCacheable: () =>
        this.hint?.maxAge ? { maxAge: this.hint.maxAge, scope: this.hint.scope ?? 'PUBLIC' } : null,
    };
  }

  cacheHintFromType(type: GraphQLCompositeType): CacheHint {
    const { ttl, maxAge = ttl, scope } = getDirectiveArguments(type, 'cacheControl') ?? {};
    return { maxAge, scope } as CacheHint;
  }

  dependOn(_tags: readonly string[], _path: Path): void {}

  invalidate(_tags: readonly string[]): void {
    const problem = 'it was called outside a mutation. Call larder.invalidate there.';
    throw createConfigError('invalidates()', problem);
  }
}

/** For a resolver whose result is not cached. */
export const LIVE_CACHE_CONTROL = new CacheControl();
/** For a resolver that runs on a server without a larder. */
export const DETACHED_CACHE_CONTROL = new CacheControl();

/** A mutable `info`. An executor creates a new one for each resolver call, so it is safe to modify. */
export type Info = { -readonly [Name in keyof GraphQLResolveInfo]: GraphQLResolveInfo[Name] } & {
  cacheControl?: CacheControl;
};

export type Path = GraphQLResolveInfo['path'];

/** `@cacheTag` from inside a resolver: declares the `tags` that this result depends on. */
export function cacheTag(info: GraphQLResolveInfo, ...tags: readonly string[]): void {
  validateTags('cacheTag()', tags);
  getCacheControl(info)?.dependOn(tags, info.path);
}

/** `@invalidates` from inside a mutation's resolver: declares additional `tags` that it changes. */
export function invalidates(info: GraphQLResolveInfo, ...tags: readonly string[]): void {
  validateTags('invalidates()', tags);
  getCacheControl(info)?.invalidate(tags);
}

/** Undefined on a server that runs the same resolvers without the cache. */
function getCacheControl(info: Info): CacheControl | undefined {
  if (!info?.fieldName) {
    const problem = `the first argument must be the resolver's \`info\`; received ${typeof info}.`;
    throw createConfigError('cacheTag(), invalidates()', problem);
  }
  const { cacheControl } = info;
  return cacheControl instanceof CacheControl && cacheControl !== DETACHED_CACHE_CONTROL
    ? cacheControl
    : undefined;
}
