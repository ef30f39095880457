import { toError } from '../../utils/errors.ts';
import { noop } from '../../utils/promises.ts';
import type { Invocation } from '../command.ts';
import { CliError } from '../exit.ts';
import type { Terminal } from '../terminal.ts';
import { getServerUrl } from '../urls.ts';

const TIMEOUT_SECONDS = 30;

/** Shorter header values, such as a locale, are not credentials, and masking them would garble messages. */
const MIN_SECRET_LENGTH = 6;

interface GraphQLReply {
  readonly data?: unknown;
  readonly errors?: readonly { readonly message?: string }[];
}

/** The server to warm. */
export class GraphQLEndpoint {
  readonly #url: URL;
  readonly #headers = new Headers({ 'content-type': 'application/json', accept: 'application/json' });
  readonly #terminal: Terminal;

  constructor(invocation: Invocation) {
    const url = getServerUrl(invocation);
    this.#url = url;
    this.#terminal = invocation.terminal;
    if (url.username || url.password) {
      // fetch rejects a URL with credentials.
      const [user, password] = [url.username, url.password].map(decodeURIComponent);
      this.#terminal.addSecrets(password);
      this.#addHeader(`authorization: Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`);
      url.username = url.password = '';
    }
    for (const header of invocation.flags.getStrings('header')) this.#addHeader(header);
  }

  /** Resolves to the request's error message, or undefined on success. Rejects if the server is unreachable. */
  async send(body: string): Promise<string | undefined> {
    const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
    try {
      // Following a redirect would send the headers to a host that the user did not specify.
      const request: RequestInit = {
        method: 'POST',
        headers: this.#headers,
        body,
        redirect: 'manual',
        signal,
      };
      const response = await fetch(this.#url, request);
      const reply = (await response.json().catch(noop)) as GraphQLReply | null | undefined;
      signal.throwIfAborted();
      if (reply?.errors?.[0])
        return this.#terminal.redactError(reply.errors[0].message ?? 'An error with no message.');
      if (!response.ok) return `HTTP ${response.status}.`;
      return reply?.data ? undefined : 'The response is not a GraphQL result.';
    } catch (error) {
      if (signal.aborted) return `No response within ${TIMEOUT_SECONDS} s.`;
      const reason = this.#terminal.redactError(toError(error).cause ?? error);
      throw new CliError('unreachable', `Cannot reach ${this.#url.origin}: ${reason}`);
    }
  }

  #addHeader(header: string): void {
    const [, name = '', value = ''] = /^([^:]*):(.*)$/s.exec(header) ?? [];
    this.#terminal.addSecrets(...value.split(/[\s;=]+/).filter((word) => word.length >= MIN_SECRET_LENGTH));
    try {
      this.#headers.set(name.trim(), value);
    } catch {
      throw new CliError('usage', "A --header is malformed. Write it as 'name: value'.");
    }
  }
}
