export const EXIT = {
  ok: 0,
  /** The command ran, but found a problem or completed only part of its work. */
  failed: 1,
  /** The arguments, or the files that they name, are invalid. */
  usage: 2,
  /** Redis or the server did not respond, or rejected the credentials. */
  unreachable: 3,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** Ends a command with an error message and an exit code. */
export class CliError extends Error {
  readonly exitCode: ExitCode;

  constructor(status: Exclude<keyof typeof EXIT, 'ok'>, message: string) {
    super(message);
    this.exitCode = EXIT[status];
  }
}
