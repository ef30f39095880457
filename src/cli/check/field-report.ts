import type { GraphQLSchema } from 'graphql';
import { isRootType } from '../../graphql/schema/entity-type-index.ts';
import type { FieldPolicy, Policies } from '../../graphql/schema/policies.ts';

export interface FieldReport {
  readonly field: string;
  /** `inherits`: cached with its parent, unless its resolver is found to await anything other than loaders. */
  readonly policy: 'cached' | 'inherits' | 'live' | 'writes';
  readonly ttl?: number;
  readonly staleWhileRevalidate?: number;
  readonly staleIfError?: number;
  readonly scope?: 'PUBLIC' | 'PRIVATE';
  readonly vary?: readonly string[];
  readonly tags?: readonly string[];
  /** The types whose returned entities it changes, and its declared tags. `*` where it declares nothing. */
  readonly invalidates?: readonly string[];
}

export function createFieldReport(
  schema: GraphQLSchema,
  { entityTypes }: Policies,
  policy: FieldPolicy,
): FieldReport {
  const { coordinate: field, parentType, freshness } = policy;
  if (policy.writes) {
    const declared = policy.invalidates?.map(({ text }) => text);
    return {
      field,
      policy: 'writes',
      invalidates: declared ? [...entityTypes.getEntityNames(policy.type), ...declared] : ['*'],
    };
  }
  const isRoot = isRootType(schema, parentType);
  if (policy.mode === 'live' || (isRoot && (!freshness || !policy.root))) {
    return { field, policy: 'live' };
  }
  return {
    field,
    policy: freshness ? 'cached' : 'inherits',
    ...freshness,
    scope: policy.private ? 'PRIVATE' : freshness && 'PUBLIC',
    vary: policy.vary.length > 0 ? [...new Set(policy.vary)] : undefined,
    tags: policy.tags?.map(({ text }) => text),
  };
}

export function formatReportCells(report: FieldReport): string[] {
  const { field, policy, ttl, staleWhileRevalidate, staleIfError, scope, vary, tags, invalidates } = report;
  const details = [
    ttl && `${ttl} s`,
    scope,
    staleWhileRevalidate && `stale while revalidating ${staleWhileRevalidate} s`,
    staleIfError && `stale if error ${staleIfError} s`,
    vary && `varies by ${vary.join(', ')}`,
    tags && `depends on ${tags.join(', ') || 'no tag'}`,
    invalidates && `invalidates ${invalidates.join(', ') || 'nothing'}`,
  ];
  return [field, policy, details.filter(Boolean).join('; ')];
}
