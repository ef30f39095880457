import { expect, test } from 'vitest';
import { expectSameResponse } from './compare.ts';

const parseResponse = (text: string) => ({ ...JSON.parse(text), text, status: 200 });
const createError = (...path: string[]) => ({ message: 'No.', path });
const stringifyErrors = (...errors: object[]) => JSON.stringify({ errors, data: { a: null, b: null } });

const EXPECTED = stringifyErrors(createError('a', 'x'), createError('b'));
const RELAXED = JSON.stringify({
  errors: [createError('a', 'x'), createError('a', 'y'), createError('b')],
  data: { a: { x: null, y: null, z: 1 }, b: null },
});
const expectSameText = (actual: string, expected = EXPECTED) =>
  expectSameResponse(
    parseResponse(actual),
    parseResponse(expected),
    async () => parseResponse(RELAXED),
    'the query',
  );

test('the comparison allows another failure from under the same null, in any order', async () => {
  await expect(
    expectSameText(stringifyErrors(createError('b'), createError('a', 'y'))),
  ).resolves.toBeUndefined();
});

test.for([
  ['another encoding of a number', '{"data":{"a":1.0}}', '{"data":{"a":1}}'],
  ['another encoding of text', '{"data":{"a":"\\u00e9"}}', '{"data":{"a":"é"}}'],
  ['a key that is written twice', '{"data":{"a":1,"a":1}}', '{"data":{"a":1}}'],
  ['a null with no error', stringifyErrors(createError('b')), EXPECTED],
  ['a failure that cannot happen', stringifyErrors(createError('a', 'z'), createError('b')), EXPECTED],
  [
    'an error that is reported twice',
    stringifyErrors(createError('a', 'x'), createError('a', 'x'), createError('b')),
    EXPECTED,
  ],
  [
    'another message',
    stringifyErrors(createError('a', 'x'), { ...createError('b'), message: 'Never.' }),
    EXPECTED,
  ],
] as const)('the comparison refuses %s', async ([, actual, expected]) => {
  await expect(expectSameText(actual, expected)).rejects.toThrow('the query');
});
