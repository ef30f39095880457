import { toError } from '../utils/errors.ts';

export interface OutputStream {
  write(text: string): unknown;
  readonly isTTY?: boolean;
}

/** Characters that could move the cursor, start a new line or reorder the surrounding text. */
const CONTROL_CHARACTERS = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

const BAR_WIDTH = 30;
const CLEAR_LINE = '\r\u001B[K';

/** All output passes through this class, which redacts credentials and escapes control characters. */
export class Terminal {
  readonly #stdout: OutputStream;
  readonly #stderr: OutputStream;
  readonly #json: boolean;
  readonly #secrets: string[] = [];

  constructor(stdout: OutputStream, stderr: OutputStream, json: boolean) {
    this.#stdout = stdout;
    this.#stderr = stderr;
    this.#json = json;
  }

  /** Prints one result: `data` as a line of JSON with `--json`, otherwise `lines`. */
  printResult(data: object, lines: readonly string[]): void {
    if (!this.#json) return writeLines(this.#stdout, lines.map(maskUrls));
    const maskValue = (_: string, value: unknown): unknown =>
      typeof value === 'string' ? maskUrls(value) : value;
    writeLines(this.#stdout, [JSON.stringify(data, maskValue)]);
  }

  /** Prints `message` to stderr, separately from the result. */
  printNotice(message: string): void {
    writeLines(this.#stderr, [maskUrls(message)]);
  }

  printError(message: string, exitCode: number): void {
    if (this.#json) this.printResult({ error: message, exitCode }, []);
    else this.printNotice(`larder: ${message}`);
  }

  /** Draws a progress bar if stderr is a TTY, and clears it once `done` reaches `total`. */
  drawProgress(done: number, total: number): void {
    if (!this.#stderr.isTTY) return;
    const bar = '█'.repeat(Math.floor((done / total) * BAR_WIDTH)).padEnd(BAR_WIDTH, '░');
    this.#stderr.write(CLEAR_LINE + (done < total ? `${bar} ${done}/${total}` : ''));
  }

  addSecrets(...secrets: (string | null | undefined)[]): void {
    for (const secret of secrets) if (secret) this.#secrets.push(secret, encodeURIComponent(secret));
    this.#secrets.sort((a, b) => b.length - a.length);
  }

  /**
   * Returns the message of a third-party error, with secrets redacted. The CLI's own text is not redacted: it
   * has no secrets, and with a password such as "redis" the masked words would reveal it.
   */
  redactError(thrown: unknown): string {
    const error: NodeJS.ErrnoException = toError(thrown);
    // Redis echoes the arguments of an unknown command, including AUTH.
    const message = (error.message || (error.code ?? error.name)).replace(
      /,? with args beginning with.*/s,
      '',
    );
    return this.#secrets.reduce((text, secret) => text.replaceAll(secret, '***'), message);
  }
}

/** The escapes are valid JSON, so a program still parses the original text. */
function writeLines(stream: OutputStream, lines: readonly string[]): void {
  const escape = (control: string): string => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`;
  stream.write(lines.map((line) => `${line.replace(CONTROL_CHARACTERS, escape)}\n`).join(''));
}

/** Masks the credentials of a URL that was passed as the wrong argument and is echoed in a message. */
function maskUrls(text: string): string {
  return text.replace(/:\/\/.*@/s, '://***@').replace(/([?&]password=)[^&\s]*/gi, '$1***');
}
