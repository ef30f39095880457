import { Kind, parse, print, visit } from 'graphql';
import { expect } from 'vitest';

export interface ParsedResponse {
  readonly text: string;
  readonly status: number;
  readonly data?: any;
  readonly errors?: any[];
}

type Path = readonly (string | number)[];

/** The same schema with every output nullable. No failure stops its execution, so it reports them all. */
export function removeNonNull(typeDefs: string) {
  const relaxed = visit(parse(typeDefs), {
    [Kind.INPUT_VALUE_DEFINITION]: () => false,
    [Kind.NON_NULL_TYPE]: { leave: (node) => node.type },
  });
  return print(relaxed);
}

/**
 * A response must be the uncached server's, byte for byte, but for one thing. When a failure nulls a parent,
 * which of the other failures under that parent are reported depends on timing. `sendRelaxedQuery` queries the uncached
 * server over `removeNonNull`, which shows every failure that could have been.
 */
export async function expectSameResponse(
  actual: ParsedResponse,
  expected: ParsedResponse,
  sendRelaxedQuery: () => Promise<ParsedResponse>,
  label: string,
) {
  expect(expected.data, expected.text).not.toBeUndefined();
  expect(actual.status, label).toBe(expected.status);
  expect(getTextWithoutErrors(actual), label).toBe(getTextWithoutErrors(expected));
  if (actual.text === expected.text) return;

  const errors = actual.errors!;
  expect(getVisibleErrors(actual), label).toEqual(getVisibleErrors(expected));
  expect(getNulledPaths(actual), label).toEqual(getNulledPaths(expected));
  expect(new Set(errors.map(({ path }) => path.join())).size, label).toBe(errors.length);

  const relaxed = await sendRelaxedQuery();
  const possible = new Set([...expected.errors!, ...(relaxed.errors ?? [])].map(stringify));
  const isMissingValue = ({ message, path }: any) =>
    message.startsWith('Cannot return null for non-nullable field') &&
    getValueAtPath(relaxed.data, path) === null;
  const impossible = errors.filter((error) => !possible.has(stringify(error)) && !isMissingValue(error));
  expect(impossible, label).toEqual([]);
}

const stringify = (value: unknown) => JSON.stringify(value);

const getValueAtPath = (data: unknown, path: Path) => path.reduce((value: any, key) => value?.[key], data);

export function getTextWithoutErrors({ text, errors }: ParsedResponse) {
  return errors ? text.replace(`"errors":${stringify(errors)}`, '"errors":[]') : text;
}

/** The errors whose own field is in the data, as null. */
function getVisibleErrors({ data, errors = [] }: ParsedResponse) {
  return errors
    .filter(({ path }) => getValueAtPath(data, path.slice(0, -1)))
    .map(stringify)
    .sort();
}

/** The nulls in the data that have an error at or below them. */
function getNulledPaths({ data, errors = [] }: ParsedResponse) {
  const findNullAncestor = (path: Path): Path =>
    getValueAtPath(data, path) === null || path.length === 0 ? path : findNullAncestor(path.slice(0, -1));
  return new Set(errors.map(({ path }) => findNullAncestor(path).join()));
}
