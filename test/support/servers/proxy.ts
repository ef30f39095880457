import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { LOOPBACK, reservePort } from './ports.ts';

export interface TcpProxy extends AsyncDisposable {
  readonly port: number;
  /** The given URL of the server behind the proxy, pointed at the proxy. */
  getProxiedUrl(url: string): string;
  /** Holds every byte this long in each direction, so a round trip takes twice as much longer. */
  delay(ms: number): void;
  /** Drops every connection, and each new one. Bytes on their way are lost. */
  disconnect(): void;
  /**
   * Keeps connections open and passes nothing on; with `'replies'`, the server still gets its commands.
   * As with TCP across a partition, the bytes arrive on `clearFaults` unless the connection was dropped first.
   */
  blackHole(direction?: 'everything' | 'replies'): void;
  /** Drops every connection, and sends new ones to another port, as a failover does. */
  redirect(port: number): void;
  /** Undoes `delay`, `disconnect` and `blackHole`. */
  clearFaults(): void;
  stop(): Promise<void>;
}

interface Faults {
  delayMs: number;
  isDisconnected: boolean;
  held: 'nothing' | 'replies' | 'everything';
}

const NO_FAULTS: Faults = { delayMs: 0, isDisconnected: false, held: 'nothing' };

/** A faulty network in front of a server that we started on loopback. */
export async function startProxy(serverPort: number): Promise<TcpProxy> {
  const faults = { ...NO_FAULTS };
  const relays = new Set<Relay>();

  const listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    client.on('error', () => {});
    if (faults.isDisconnected) {
      client.resetAndDestroy();
      return;
    }
    const server = connect({ host: LOOPBACK, port: serverPort, noDelay: true, allowHalfOpen: true });
    server.on('error', () => {});
    for (const relay of [
      new Relay(client, server, () => (faults.held === 'everything' ? Infinity : faults.delayMs)),
      new Relay(server, client, () => (faults.held === 'nothing' ? faults.delayMs : Infinity)),
    ]) {
      relays.add(relay);
      relay.to.once('close', () => relays.delete(relay));
    }
  });
  const reserved = await reservePort();
  const { port } = reserved;
  await once(listener.listen(port, LOOPBACK).unref(), 'listening');

  function setFaults(changes: Partial<Faults>): void {
    Object.assign(faults, changes);
    for (const relay of relays) {
      if (faults.isDisconnected) relay.drop();
      else relay.flush();
    }
  }

  let stopped: Promise<void> | undefined;
  async function close(): Promise<void> {
    setFaults({ isDisconnected: true });
    await once(listener.close(), 'close');
    reserved.release();
  }
  const stop = (): Promise<void> => (stopped ??= close());

  return {
    port,
    getProxiedUrl: (url) => Object.assign(new URL(url), { port: String(port) }).href,
    delay: (delayMs) => setFaults({ delayMs }),
    disconnect: () => setFaults({ isDisconnected: true }),
    blackHole: (held = 'everything') => setFaults({ held }),
    redirect(to) {
      serverPort = to;
      for (const relay of relays) relay.drop();
    },
    clearFaults: () => setFaults(NO_FAULTS),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}

/** One direction of one connection. A queue keeps the bytes, and their end, in order as the delay changes. */
class Relay {
  readonly to: Socket;
  readonly #delayMs: () => number;
  readonly #queue: { queuedAt: number; deliver: () => void }[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(from: Socket, to: Socket, delayMs: () => number) {
    this.to = to;
    this.#delayMs = delayMs;
    from.on('data', (chunk) => this.#send(() => to.write(chunk)));
    from.once('end', () => this.#send(() => to.end()));
    from.once('close', () => this.#send(() => to.destroySoon()));
    to.once('close', () => this.drop());
  }

  flush(): void {
    clearTimeout(this.#timer);
    for (let next = this.#queue[0]; next; next = this.#queue[0]) {
      const wait = next.queuedAt + this.#delayMs() - performance.now();
      if (wait > 0) {
        if (wait < Infinity) this.#timer = setTimeout(() => this.flush(), wait);
        return;
      }
      this.#queue.shift();
      next.deliver();
    }
  }

  drop(): void {
    clearTimeout(this.#timer);
    this.#queue.length = 0;
    this.to.destroy();
  }

  #send(deliver: () => void): void {
    if (this.to.destroyed) return;
    this.#queue.push({ queuedAt: performance.now(), deliver });
    this.flush();
  }
}
