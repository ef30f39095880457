import { getNamedType, isInputObjectType, isLeafType, isSpecifiedScalarType } from 'graphql';
import type { GraphQLInputField } from 'graphql';
import { MAX_CHANGES, type Change } from '../../cache/invalidation/changes.ts';
import { splitTag } from '../../cache/invalidation/tags.ts';
import type { EntityRegistry } from '../../loaders/entities.ts';
import { createConfigError } from '../../utils/errors.ts';
import { isObject } from '../../utils/objects.ts';
import type { Field } from './resolvers.ts';

/** An argument, or a field of an input type. */
export type Input = Pick<GraphQLInputField, 'name' | 'type'>;

type Placeholders = Readonly<Record<'args' | 'parent' | 'result', unknown>>;

type PlaceholderPath = readonly [keyof Placeholders, ...string[]];

/** A tag with placeholders, such as `Review:{args.id}`. */
export class TagTemplate {
  readonly text: string;
  /** The type that the tag names, unless a placeholder decides it. */
  readonly type: string | undefined;
  /** The property or argument that provides the whole id, as `slug` does in `Article:{args.slug}`. */
  readonly idName: string | undefined;
  readonly readsResult: boolean;

  /** The text before, between and after the placeholders. It has one more element than `#paths`. */
  readonly #literals: readonly string[];
  readonly #paths: readonly PlaceholderPath[];

  constructor(location: string, text: string, field: Field, isRoot: boolean) {
    const segments = text.trim().split(/\{([^{}]*)\}/);
    this.text = text;
    this.#literals = segments.filter((_, i) => i % 2 === 0);
    const placeholders = segments.filter((_, i) => i % 2 === 1);
    const paths = placeholders.map((path) => path.split('.').map((name) => name.trim()));
    const error = this.#literals.some((literal) => /[{}]/.test(literal))
      ? 'has an unmatched brace'
      : paths.map((path) => getPlaceholderError(path, field, isRoot)).find(Boolean);
    if (error) throw createConfigError(location, `the tag "${text}" ${error}.`);
    this.#paths = paths as unknown as PlaceholderPath[];

    const [before = '', after] = this.#literals;
    const { type, id } = splitTag(before);
    const isWholeId = paths.length === 1 && before.trimEnd().endsWith(':') && after === '';
    this.type = id !== undefined || paths.length === 0 ? type.trim() : undefined;
    this.idName = isWholeId ? paths[0]!.at(-1) : undefined;
    this.readsResult = paths.some(([root]) => root === 'result');
  }

  /** Returns one change for each value of a list. If a placeholder has no value, returns one that covers all values. */
  expand(values: Placeholders, entities: EntityRegistry): Change[] {
    if (this.#paths.length === 0) return [entities.parseChange(this.text)];
    let texts = [this.#literals[0]!];
    for (const [i, [root, ...names]] of this.#paths.entries()) {
      const ids = getValuesAtPath(values[root], names).map((value) => entities.formatId(value));
      if (ids.includes(undefined) || (texts.length > 1 && texts.length * ids.length > MAX_CHANGES)) {
        const { type } = this;
        return [type === undefined ? { prefix: this.#literals[0]! } : { type: entities.getEntityName(type) }];
      }
      texts = texts.flatMap((text) => ids.map((value) => text + value! + this.#literals[i + 1]!));
    }
    return texts.map((text) => entities.parseLiteralChange(text));
  }
}

function getValuesAtPath(value: unknown, names: readonly string[]): unknown[] {
  if (Array.isArray(value)) return value.flatMap((item) => getValuesAtPath(item, names));
  const [name, ...rest] = names;
  return name === undefined ? [value] : getValuesAtPath(isObject(value) ? value[name] : undefined, rest);
}

/** Properties of a parent or a result need not be fields, so only arguments can be validated by name. */
function getPlaceholderError(path: string[], field: Field, isRoot: boolean): string | undefined {
  const [root, ...names] = path;
  if (!names.every((name) => /^[\w$]+$/.test(name))) return 'has a malformed placeholder';
  if (root === 'parent') return isRoot ? 'reads the parent, and a root field has none' : undefined;
  if (root === 'result') {
    const type = getNamedType(field.type);
    if (!isLeafType(type)) return names.length === 0 ? 'needs a property, as in {result.id}' : undefined;
    const readsScalarProperty = isSpecifiedScalarType(type) && names.length > 0;
    return readsScalarProperty ? `reads a property of a ${type.name}. Write {result}` : undefined;
  }
  if (root !== 'args') return 'has a placeholder that does not start with args, parent or result';

  let inputs: readonly Input[] = field.args;
  for (const [i, name] of names.entries()) {
    const input = inputs.find((each) => each.name === name);
    if (!input)
      return `names "${name}", which is not among: ${inputs.map((each) => each.name).join(', ') || '(none)'}`;
    const type = getNamedType(input.type);
    if (!isInputObjectType(type)) {
      const readsScalarProperty = isSpecifiedScalarType(type) && i < names.length - 1;
      return readsScalarProperty ? `reads a property of "${name}", which is a scalar` : undefined;
    }
    inputs = Object.values(type.getFields());
  }
  return 'has a placeholder whose value is an object. Name one of its fields, as in {args.input.id}';
}
