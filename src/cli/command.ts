import { CliError } from './exit.ts';
import type { ExitCode } from './exit.ts';
import type { Terminal } from './terminal.ts';

export interface CliOption {
  /** The placeholder for its value in the help. A boolean option has none. */
  readonly value?: string;
  readonly multiple?: boolean;
  readonly short?: string;
  readonly help: string;
}

export interface CliCommand {
  readonly summary: string;
  /** The placeholder for its operands in the help, if it takes any. */
  readonly operands?: string;
  readonly options: Readonly<Record<string, CliOption>>;
  readonly load: () => Promise<{ runCommand: (invocation: Invocation) => Promise<ExitCode> }>;
}

export interface Invocation {
  readonly operands: readonly string[];
  readonly flags: Flags;
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly terminal: Terminal;
  /** Aborts when the reader of stdout closes it. */
  readonly signal: AbortSignal;
}

/** The parsed options. No error message quotes a value, which may be a misplaced password. */
export class Flags {
  readonly #values: Readonly<Record<string, unknown>>;

  constructor(values: Readonly<Record<string, unknown>>) {
    this.#values = values;
  }

  has(name: string): boolean {
    return this.#values[name] !== undefined;
  }

  getString(name: string): string | undefined {
    return this.getStrings(name)[0];
  }

  getStrings(name: string): string[] {
    const values = [this.#values[name] ?? []].flat() as string[];
    if (values.some((text) => text.trim() === '')) {
      throw new CliError('usage', `--${name} is empty. Is a variable unset?`);
    }
    return values;
  }

  getInteger(name: string, min: number): number | undefined {
    const text = this.getString(name);
    if (text === undefined) return undefined;
    if (/^\d{1,15}$/.test(text) && Number(text) >= min) return Number(text);
    throw new CliError('usage', `--${name} must be an integer of at least ${min}.`);
  }
}
