import { getNamedType, isCompositeType, isInputObjectType } from 'graphql';
import { INVALIDATE_ALL, MAX_CHANGES, packFailedChanges } from '../../cache/invalidation/changes.ts';
import type { Change } from '../../cache/invalidation/changes.ts';
import type { EntityRegistry } from '../../loaders/entities.ts';
import { isObject, type Fields } from '../../utils/objects.ts';
import type { EntityTypeIndex } from '../schema/entity-type-index.ts';
import type { FieldPolicy } from '../schema/policies.ts';
import type { Input } from '../schema/tag-templates.ts';

/** One call of a field that writes. */
export interface WriteCall {
  readonly policy: FieldPolicy;
  readonly parent: unknown;
  /** As the client sent them. */
  readonly args: Fields;
  /** Whether its resolver has called `invalidates()`. */
  hasDeclaredChanges: boolean;
}

/** Computes what mutation fields have changed, from what they declare and what they return. */
export class ChangeCollector {
  readonly #entityTypes: EntityTypeIndex;
  readonly #entities: EntityRegistry;
  /** What a mutation that declares nothing may have changed, besides what a watched database logs. */
  readonly undeclaredChange: Change;

  constructor(entityTypes: EntityTypeIndex, entities: EntityRegistry, isWatching: boolean) {
    this.undeclaredChange = isWatching ? { prefix: '', unwatched: true } : INVALIDATE_ALL;
    this.#entityTypes = entityTypes;
    this.#entities = entities;
  }

  /** `result` is an Error if the resolver threw. */
  getChanges(write: WriteCall, result: unknown): Change[] {
    const { policy, parent, args } = write;
    if (!policy.invalidates && !write.hasDeclaredChanges) return [this.undeclaredChange];
    const returned = this.#getReturnedChanges(policy, result);
    const returnsNothing = result == null || result === false || result instanceof Error;
    if (returned.length === 0 && (returnsNothing || isCompositeType(policy.type)))
      return this.#getFailureChanges(write, result);
    const tags = policy.invalidates ?? [];
    return [...tags.flatMap((tag) => tag.expand({ args, parent, result }, this.#entities)), ...returned];
  }

  /** For a resolver that is still running when its response is sent. It may still return any entity of its type. */
  getPossibleChanges(write: WriteCall): Change[] {
    const types = this.#entityTypes.getEntityNames(write.policy.type).map((type) => ({ type }));
    return [...this.getChanges(write, undefined), ...types];
  }

  #getReturnedChanges(policy: FieldPolicy, result: unknown): Change[] {
    const entities = this.#entities;
    const changes: Change[] = [];
    const isReadable =
      this.#entityTypes.isReadable(policy.type) && this.#entityTypes.getEntityNames(policy.type).length === 0;
    this.#entityTypes.walk(policy.type, result, {
      entity: (entity, row) => changes.push(entities.getRowChange(entity, row)),
      // A type that no query reaches may still be named by a @cacheTag. A row whose id is unknown changes its type.
      wrapper(type, value) {
        const isRow =
          entities.getId(type, value) !== undefined ||
          entities.findLikelyIdColumn(type, value) !== undefined ||
          (isReadable && type === policy.type.name);
        if (isRow) changes.push(entities.getRowChange(type, value));
      },
      unresolved: (link) => changes.push(...this.#entityTypes.getEntityNames(link).map((type) => ({ type }))),
    });
    return changes;
  }

  /** It may have written before it failed. But anyone can make a mutation fail, so a failure must never widen to a whole type. */
  #getFailureChanges({ policy, parent, args }: WriteCall, result: unknown): Change[] {
    const declared = (policy.invalidates ?? []).flatMap((tag) => {
      const changes = tag.expand({ args, parent, result }, this.#entities);
      return tag.readsResult ? changes.filter((change) => 'id' in change) : changes;
    });
    const named = [...declared, ...this.#getArgumentChanges(policy, policy.field.args, args)];
    const limited = named.length > MAX_CHANGES ? named.filter((change) => !('columns' in change)) : named;
    return [...packFailedChanges(limited), ...this.#getGroupChanges(declared)];
  }

  /** Packed ids name rows that stayed in their groups. A declared `Review:7` also says that the row may have joined another. */
  #getGroupChanges(declared: readonly Change[]): Change[] {
    const types = new Set(declared.flatMap((change) => ('id' in change && change.id ? change.type : [])));
    return [...types].filter((type) => this.#entities.groupings.has(type)).map((type) => ({ type, id: '' }));
  }

  #getArgumentChanges(policy: FieldPolicy, inputs: readonly Input[], values: Fields): Change[] {
    const entities = this.#entities;
    const returned = this.#entityTypes.getEntityNames(policy.type);
    return inputs.flatMap(({ name, type }): Change[] => {
      const named = getNamedType(type);
      const given = [values[name]].flat(Infinity);
      if (isInputObjectType(named)) {
        const fields = Object.values(named.getFields());
        return given.filter(isObject).flatMap((value) => this.#getArgumentChanges(policy, fields, value));
      }
      // `productId` names a Product whatever the field returns. `id` names one of what it returns.
      const singular = name.replace(/s$/, '');
      const isOwnId = /^_?id$/i.test(singular);
      const candidates = isOwnId ? [] : this.#entityTypes.allEntities;
      const byName = candidates.filter((each) => entities.isIdName(singular, each));
      const types = byName.length > 0 ? byName : isOwnId || named.name === 'ID' ? returned : [];
      const ids = given.flatMap((value) => entities.formatId(value) ?? []);
      return [
        ...types.flatMap((each) => ids.map((id) => ({ type: each, id }))),
        ...returned.flatMap((each) => this.#getJoinedGroupChange(each, name, ids)),
      ];
    });
  }

  /** `addReview(productId: 7)` may have added a review to the group of product 7, and to no other. */
  #getJoinedGroupChange(type: string, column: string, values: readonly string[]): Change[] {
    const columns = this.#entities.groupings.get(type)?.flat() ?? [];
    if (values.length !== 1 || !columns.includes(column)) return [];
    const only = columns.map((name) => [name, name === column ? values[0]! : null] as const);
    return [{ type, id: '', columns: Object.fromEntries(only) }];
  }
}
