import { once } from 'node:events';
import { connect, type Socket } from 'node:net';

const READ_BYTES = 256 * 1024;
const SOCKET_TIMEOUT_MS = 60_000;
const HEAD_END = Buffer.from('\r\n\r\n');

interface ResponseHead {
  ok: boolean;
  bodyStart: number;
  bodyEnd: number;
}

/**
 * A minimal keep-alive HTTP client, because it shares the machine's cores with the
 * server it measures: one request at a time, and no allocation for a response that arrives in one read.
 */
export class Connection {
  readonly #socket: Socket;
  readonly #chunk = Buffer.allocUnsafe(READ_BYTES);
  #previousChunks: Buffer[] = [];
  #receivedBytes = 0;
  #head?: ResponseHead;
  #pendingRequest?: { resolve: (body: Buffer) => void; reject: (error: Error) => void };

  static async open(port: number): Promise<Connection> {
    const connection = new Connection(port);
    await once(connection.#socket, 'connect');
    return connection;
  }

  private constructor(port: number) {
    const callback = (length: number): boolean => {
      this.#onData(this.#chunk.subarray(0, length));
      return true;
    };
    this.#socket = connect({
      host: '127.0.0.1',
      port,
      noDelay: true,
      onread: { buffer: this.#chunk, callback },
    })
      .setTimeout(SOCKET_TIMEOUT_MS, () =>
        this.#socket.destroy(new Error(`The socket timed out after ${SOCKET_TIMEOUT_MS} ms without data.`)),
      )
      .on('error', (error) => this.#pendingRequest?.reject(error))
      .on('close', () => this.#pendingRequest?.reject(new Error('The server closed the connection.')));
  }

  /** Resolves with the response's body, which the next response overwrites. */
  send(request: Buffer): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      this.#pendingRequest = { resolve, reject };
      this.#socket.write(request, (error) => error && reject(error));
    });
  }

  close(): void {
    this.#socket.destroy();
  }

  #onData(chunk: Buffer): void {
    this.#receivedBytes += chunk.length;
    const head = (this.#head ??= this.#parseHead(this.#concatChunks(chunk)));
    if (!head || this.#receivedBytes < head.bodyEnd) {
      this.#previousChunks.push(Buffer.from(chunk));
      return;
    }

    const body = this.#concatChunks(chunk).subarray(head.bodyStart);
    this.#previousChunks = [];
    this.#receivedBytes = 0;
    this.#head = undefined;
    if (head.ok) this.#pendingRequest?.resolve(body);
    else this.#pendingRequest?.reject(new Error(`The status was not 200: ${body.toString('utf8', 0, 500)}`));
  }

  #concatChunks(chunk: Buffer): Buffer {
    return this.#previousChunks.length === 0 ? chunk : Buffer.concat([...this.#previousChunks, chunk]);
  }

  #parseHead(bytes: Buffer): ResponseHead | undefined {
    const end = bytes.indexOf(HEAD_END);
    if (end < 0) return undefined;
    const head = bytes.toString('latin1', 0, end);
    const length = /^content-length: *(\d+)/im.exec(head)?.[1];
    if (length === undefined) {
      this.#socket.destroy(new Error(`The response has no Content-Length header:\n${head}`));
      return undefined;
    }
    const bodyStart = end + HEAD_END.length;
    return { bodyStart, bodyEnd: bodyStart + Number(length), ok: head.startsWith('HTTP/1.1 200') };
  }
}
