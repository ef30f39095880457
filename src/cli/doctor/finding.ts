/** A `problem` harms the cache now, a `warning` may, and a `note` is advice or a check that could not run. */
export type FindingLevel = 'ok' | 'note' | 'warning' | 'problem';

export interface CheckResult {
  readonly level: FindingLevel;
  readonly message: string;
  readonly fix?: string;
}

export interface Finding extends CheckResult {
  readonly check: string;
  /** Undefined if the finding applies to the whole namespace. */
  readonly server?: string;
}

export const createOk = (message: string): CheckResult => ({ level: 'ok', message });
export const createNote = (message: string, fix: string): CheckResult => ({ level: 'note', message, fix });
export const createWarning = (message: string, fix: string): CheckResult => ({
  level: 'warning',
  message,
  fix,
});
export const createProblem = (message: string, fix: string): CheckResult => ({
  level: 'problem',
  message,
  fix,
});
