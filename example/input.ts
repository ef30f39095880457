import { GraphQLError } from 'graphql';

/** The largest value of a PostgreSQL `int`. */
export const MAX_INT = 2 ** 31 - 1;

export function parseId(text: string, name = 'id'): number {
  return validateRange(name, /^[1-9]\d*$/.test(text) ? Number(text) : NaN, 1, MAX_INT);
}

export function requireFound<Row>(row: Row | null): Row {
  if (row) return row;
  throw new GraphQLError('No row has the given id.', { extensions: { code: 'NOT_FOUND' } });
}

export function validateRange(name: string, value: number, min: number, max: number): number {
  if (value >= min && value <= max) return value;
  throw new GraphQLError(`${name} must be an integer from ${min} to ${max}.`, {
    extensions: { code: 'BAD_USER_INPUT' },
  });
}
