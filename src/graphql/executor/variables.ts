import { getArgumentValues, getVariableValues, versionInfo } from 'graphql';
import type { ExecutionArgs, OperationDefinitionNode } from 'graphql';
import { LRUCache } from 'lru-cache';
import { computeHash, serializeCanonical } from '../../cache/codec/keys.ts';
import { EncodeFailure, type ValueCodec } from '../../cache/codec/value-codec.ts';
import { isObject, type Fields } from '../../utils/objects.ts';
import type { Info } from '../schema/cache-control.ts';
import type { FieldPlan, OperationPlan } from './operation-plan.ts';

/** Variables as `info.variableValues` holds them. */
export type VariableValues = Info['variableValues'];

/** In place of a variable's name, stands for all the variables. */
export const ALL_VARIABLES = '*';

/** The number of memoized sets of variables, and the maximum length of one's key. About 5 MB in total. */
const MAX_MEMOIZED_SETS = 5000;
const MAX_MEMO_KEY_LENGTH = 200;

/** The number of root fields for which one set memoizes a cache key. */
const MAX_MEMOIZED_KEYS = 8;

/** Coercion and hashing are a third of the library's share of a hit, and popular requests repeat. */
const memoizedSets = new LRUCache<string, Variables>({ max: MAX_MEMOIZED_SETS });

/** Null if they are invalid, which the server's executor then reports. */
export function getVariables(plan: OperationPlan, args: ExecutionArgs, codec: ValueCodec): Variables | null {
  const memoKey = getMemoKey(plan, args.variableValues ?? {});
  const memoized = memoKey === undefined ? undefined : memoizedSets.get(memoKey);
  if (memoized) return memoized;
  const values = coerceVariables(plan.operation, args);
  if (!values) return null;
  const variables = new Variables(values, codec);
  if (memoKey !== undefined) memoizedSets.set(memoKey, variables);
  return variables;
}

function getMemoKey({ id, plainVariables }: OperationPlan, inputs: Readonly<Fields>): string | undefined {
  if (!plainVariables) return undefined;
  let key = `${id}`;
  for (const name of plainVariables) {
    if (isObject(inputs[name]) || (inputs[name] === undefined && name in inputs)) return undefined;
    key += `,${serializeCanonical(inputs[name])}`;
  }
  return key.length <= MAX_MEMO_KEY_LENGTH ? key : undefined;
}

/**
 * An operation's variables, coerced, so that their order and explicit defaults make no difference. No resolver
 * receives these objects, so they stay as the client sent them, and requests can share them.
 */
export class Variables {
  readonly values: VariableValues;
  readonly byName: Fields;

  readonly #codec: ValueCodec;
  /** Indexed by the selection's hash, since the selection itself would keep its document alive. */
  readonly #publicKeys = new Map<string, string>();
  #fingerprints: Map<string, string | undefined> | undefined;

  constructor(values: VariableValues, codec: ValueCodec) {
    this.values = values;
    this.byName = getVariablesByName(values);
    this.#codec = codec;
  }

  /** A hash of one variable, or of all. Undefined if it holds something that cannot be compared, such as a file. */
  getFingerprint(name: string): string | undefined {
    return (this.#fingerprints ??= new Map<string, string | undefined>()).getOrInsertComputed(name, () => {
      const value = Object.hasOwn(this.byName, name) ? this.byName[name] : undefined;
      return computeFingerprint(name === ALL_VARIABLES ? this.byName : value, this.#codec);
    });
  }

  /** The cache key of a root field that is the same for all users. With it, a hit hashes nothing. */
  getPublicKey({ selection }: FieldPlan): string | undefined {
    return this.#publicKeys.get(selection.hash);
  }

  setPublicKey({ selection }: FieldPlan, key: string): void {
    if (this.#publicKeys.size < MAX_MEMOIZED_KEYS) this.#publicKeys.set(selection.hash, key);
  }
}

/** A hash of a value's content. Undefined if the value cannot be encoded. */
export function computeFingerprint(value: unknown, codec: ValueCodec): string | undefined {
  const encoded = codec.encodeValue(value);
  return encoded instanceof EncodeFailure ? undefined : computeHash(serializeCanonical(encoded));
}

/** A new copy of the operation's variables. Undefined if they are invalid. */
export function coerceVariables(
  { variableDefinitions = [] }: OperationDefinitionNode,
  { schema, variableValues }: ExecutionArgs,
): VariableValues | undefined {
  // graphql 16 and 17 return different shapes.
  const result = getVariableValues(schema, variableDefinitions, variableValues ?? {}, { maxErrors: 1 }) as {
    coerced?: VariableValues;
    variableValues?: VariableValues;
  };
  return result.coerced ?? result.variableValues;
}

/** graphql 17 nests the variables beside their sources. graphql 16 and graphql-jit do not. */
export function getVariablesByName(variableValues: VariableValues): Fields {
  const isNested =
    versionInfo.major >= 17 &&
    'coerced' in variableValues &&
    'sources' in variableValues &&
    Object.keys(variableValues).length === 2;
  return (isNested ? variableValues.coerced : variableValues) as Fields;
}

export function getArguments(
  { field, nodes }: FieldPlan,
  variableValues: VariableValues,
  hideSuggestions?: boolean | null,
): Fields {
  return getArgumentValues(field, nodes[0]!, variableValues, undefined, hideSuggestions);
}
