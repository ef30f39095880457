import type { Freshness } from '../../cache/codec/entry.ts';
import { validateTags } from '../../loaders/definitions.ts';
import { createConfigError } from '../../utils/errors.ts';
import type { Fields } from '../../utils/objects.ts';
import { validateInteger, validateOptionNames } from '../../utils/validation.ts';
import type { SchemaOptions } from './options.ts';

/** One validated `@cacheControl`. An omitted argument is undefined. */
export interface Hint extends Partial<Freshness> {
  readonly private?: boolean;
  readonly inherit?: boolean;
  readonly vary?: readonly string[];
}

const DURATION_ARGUMENTS = ['ttl', 'maxAge', 'staleWhileRevalidate', 'staleIfError'] as const;

export function parseHint(location: string, args: Fields, options: SchemaOptions): Hint {
  const createError = (problem: string): Error => createConfigError(location, problem);
  validateOptionNames(location, args, [...DURATION_ARGUMENTS, 'scope', 'inheritMaxAge', 'vary', 'tags']);
  const [ttl, maxAge, staleWhileRevalidate, staleIfError] = DURATION_ARGUMENTS.map((name) =>
    args[name] == null ? undefined : validateInteger(`${location}, ${name}`, args[name], 'seconds'),
  );
  if (ttl !== undefined && maxAge !== undefined && ttl !== maxAge) {
    throw createError(`ttl (${ttl}) and maxAge (${maxAge}) are synonyms, and must not differ.`);
  }
  const scope = typeof args.scope === 'string' ? args.scope.toUpperCase() : (args.scope ?? undefined);
  if (scope !== undefined && scope !== 'PUBLIC' && scope !== 'PRIVATE') {
    throw createError(`scope must be PUBLIC or PRIVATE; received ${JSON.stringify(args.scope)}.`);
  }
  if (scope === 'PRIVATE' && !options.session) {
    throw createError('scope PRIVATE requires options.session; received undefined.');
  }
  const vary = args.vary == null ? undefined : [args.vary].flat().map(String);
  const unknownName = vary?.find((name) => !Object.hasOwn(options.vary ?? {}, name));
  if (unknownName !== undefined) {
    throw createError(`vary names "${unknownName}", but options.vary has no function of that name.`);
  }
  return {
    ttl: ttl ?? maxAge,
    staleWhileRevalidate,
    staleIfError,
    private: scope === undefined ? undefined : scope === 'PRIVATE',
    inherit: args.inheritMaxAge === true || undefined,
    vary,
  };
}

/** As in GraphQL's input coercion, a single string is a list of one. */
export function parseTags(location: string, tags: unknown): readonly string[] {
  const list = typeof tags === 'string' ? [tags] : tags;
  validateTags(location, list);
  return list as string[];
}

/** Returns `hint`, with its omitted arguments taken from `fallback`. */
export function mergeHints(hint: Hint, fallback: Hint): Hint {
  return {
    ttl: hint.ttl ?? fallback.ttl,
    staleWhileRevalidate: hint.staleWhileRevalidate ?? fallback.staleWhileRevalidate,
    staleIfError: hint.staleIfError ?? fallback.staleIfError,
    private: hint.private ?? fallback.private,
    inherit: hint.inherit ?? fallback.inherit,
    vary: [...(hint.vary ?? []), ...(fallback.vary ?? [])],
  };
}

/** Returns a hint that allows only what both `a` and `b` allow. */
export function intersectHints(a: Hint, b: Hint): Hint {
  const haveBothTtls = a.ttl !== undefined && b.ttl !== undefined;
  const getMinimum = (name: keyof Freshness): number | undefined =>
    haveBothTtls ? Math.min(a[name] ?? 0, b[name] ?? 0) : (a[name] ?? b[name]);
  return {
    ...mergeHints(a, b),
    ttl: getMinimum('ttl'),
    staleWhileRevalidate: getMinimum('staleWhileRevalidate'),
    staleIfError: getMinimum('staleIfError'),
    private: a.private || b.private || (a.private ?? b.private),
  };
}
