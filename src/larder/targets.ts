import { INVALIDATE_ALL, type Change } from '../cache/invalidation/changes.ts';
import { formatId, splitTag, type Id } from '../cache/invalidation/tags.ts';
import type { EntityRegistry } from '../loaders/entities.ts';
import { createConfigError } from '../utils/errors.ts';
import { isRecord, type Fields } from '../utils/objects.ts';
import { formatType, validateOptionNames } from '../utils/validation.ts';

/** Something to invalidate. Without a `partition`, it is invalidated in all of them. */
export type Target =
  /** A tag: `Type`, `Type:id`, `*` or any other text. */
  | string
  | { readonly tag: string; readonly partition?: Id }
  /** One entity or, without an id, its whole type. With `row`, groups that do not contain the row stay valid. */
  | { readonly type: string; readonly id?: Id | object; readonly row?: object; readonly partition?: Id }
  /** Every tag that starts with this. */
  | { readonly prefix: string; readonly partition?: Id }
  | { readonly partition: Id };

const TARGET_FORMS =
  'a target must be a tag, { type, id }, { type, row }, { tag }, { prefix } or { partition }';

export function parseTarget(entities: EntityRegistry, target: Target): Change {
  const fields: unknown = typeof target === 'string' ? { tag: target } : target;
  if (!isRecord(fields))
    throw createConfigError('invalidate', `${TARGET_FORMS}; received ${formatType(fields)}.`);
  validateOptionNames('invalidate', fields, ['tag', 'type', 'id', 'row', 'prefix', 'partition']);
  const { partition: partitionId, ...selector } = fields;
  const partition = formatScopeId('partition', partitionId);
  const isWholePartition = partition !== undefined && Object.keys(selector).length === 0;
  return { ...(isWholePartition ? INVALIDATE_ALL : parseSelector(entities, selector)), partition };
}

/** Rejects a mixture of forms, since applying one of them would lose the other. */
function parseSelector(entities: EntityRegistry, selector: Fields): Change {
  const { tag, prefix, type, id, row } = selector;
  const forms = [tag, prefix, type ?? id ?? row].filter((form) => form !== undefined);
  if (forms.length === 1) {
    if (isNonEmptyString(tag)) return entities.parseChange(tag);
    if (isNonEmptyString(prefix)) return parsePrefix(entities, prefix.trimStart());
    if (isNonEmptyString(type)) {
      const change = entities.getRowChange(entities.getEntityName(type.trim()), row);
      return { ...change, id: entities.formatId(id) ?? change.id };
    }
  }
  const received = Object.entries(selector).map(([name, value]) => `${name}: ${formatType(value)}`);
  const problem = `${TARGET_FORMS}, with non-empty strings; received { ${received.join(', ')} }.`;
  throw createConfigError('invalidate', problem);
}

/** The tags of an `entityOf` alias are stored under its entity's name, which the alias's prefix would not match. */
function parsePrefix(entities: EntityRegistry, prefix: string): Change {
  const { type, id } = splitTag(prefix);
  if (id !== undefined) return { prefix: `${entities.getEntityName(type.trim())}:${id}` };
  const matchesAliasOnly = [...entities.aliases].some(
    ([alias, entity]) => alias.startsWith(prefix) && !entity.startsWith(prefix),
  );
  return matchesAliasOnly ? INVALIDATE_ALL : { prefix };
}

/**
 * Formats a session id or a partition, if there is one. Rejects a promise, a plain object or `true`, which would
 * produce the same string for every user.
 */
export function formatScopeId(option: string, value: unknown): string | undefined {
  if (value == null || value === false || value === '') return undefined;
  const text = value === true || Number.isNaN(value) ? undefined : formatId(value);
  if (text !== undefined) return text;
  const problem = `must be a string or a number, or null for none; received ${formatType(value)}.`;
  throw createConfigError(option, problem);
}

function isNonEmptyString(value: unknown): value is string {
  return typeof value === 'string' && value.trim() !== '';
}
