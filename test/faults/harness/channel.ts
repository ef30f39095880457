type Message =
  | { id: number; target: string; method: string; args: unknown[] }
  | { id: number; value?: unknown; error?: string };

interface Port {
  send?(message: Message, callback: (error: Error | null) => void): unknown;
  on(event: 'message' | 'disconnect', listener: (message: any) => void): unknown;
}

/** Calls between a process and its child, in both directions. */
export class Channel {
  /** What the other side may call, by name. */
  readonly targets = new Map<string, any>();

  readonly #port: Port;
  readonly #calls = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  #nextCallId = 0;

  constructor(port: Port) {
    this.#port = port;
    port.on('message', (message: Message) => void this.#handleMessage(message));
    port.on('disconnect', () => {
      for (const id of this.#calls.keys()) void this.#handleMessage({ id, error: 'The process has exited.' });
    });
  }

  /** Returns a stub whose `methods` call the other process's `target`. */
  createStub<T>(target: string, methods: readonly (keyof T & string)[]): T {
    const call = (method: string, args: unknown[]) =>
      new Promise((resolve, reject) => {
        const id = this.#nextCallId++;
        this.#calls.set(id, { resolve, reject });
        this.#port.send!({ id, target, method, args }, (error) => error && reject(error));
      });
    return Object.fromEntries(methods.map((name) => [name, (...args: unknown[]) => call(name, args)])) as T;
  }

  async #handleMessage(message: Message): Promise<void> {
    const { id } = message;
    if ('method' in message) {
      const reply = await (async () =>
        this.targets.get(message.target)[message.method](...message.args))().then(
        (value) => ({ id, value }),
        (error: Error) => ({ id, error: error.message }),
      );
      this.#port.send!(reply, () => {});
      return;
    }
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (message.error === undefined) call?.resolve(message.value);
    else call?.reject(new Error(message.error));
  }
}
