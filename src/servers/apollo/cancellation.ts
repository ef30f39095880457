import type { ExecutionArgs } from 'graphql';

/** The property of the execution arguments that holds their `Cancellation`. A copy of the arguments keeps it. */
export const CANCELLATION = Symbol('larder.cancellation');

/**
 * The abort signals of one execution. As in graphql's executor, a resolver's signal aborts when the request's does,
 * and also when the execution ends.
 */
export class Cancellation {
  /** The request's signal or, once a resolver has requested its own, that one. */
  signal: AbortSignal | undefined;

  /** Created on demand, since a hit runs no resolver. */
  #controller: AbortController | undefined;

  constructor(requestSignal: AbortSignal | undefined) {
    this.signal = requestSignal;
  }

  getResolverSignal(): AbortSignal {
    if (!this.#controller) {
      const { signal } = (this.#controller = new AbortController());
      this.signal = this.signal ? AbortSignal.any([this.signal, signal]) : signal;
    }
    return this.signal!;
  }

  endExecution(): void {
    this.#controller?.abort();
  }
}

export function getCancellation(args: ExecutionArgs): Cancellation {
  return (args as ExecutionArgs & { [CANCELLATION]: Cancellation })[CANCELLATION];
}
