export type ErrorCode =
  | 'LARDER_CONFIG'
  | 'LARDER_BAD_KEY'
  | 'LARDER_BAD_ROWS'
  | 'LARDER_OVERLOADED'
  | 'LARDER_UNAVAILABLE'
  | 'LARDER_LOCK_TIMEOUT'
  | 'LARDER_LOCK_LOST';

/** The message names the parameter and the fix. It never contains a cached value or a credential. */
export class LarderError extends Error {
  override readonly name = 'LarderError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function createConfigError(location: string, problem: string): LarderError {
  return new LarderError('LARDER_CONFIG', `${location}: ${problem}`);
}

export function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown), { cause: thrown });
}
