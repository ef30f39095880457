import { getTrackingContext, type Requester } from '../tracking/tracking-context.ts';
import { Loader } from './loader.ts';
import type { RowSource } from './row-source.ts';

type RequesterFactory = (caller: Requester | undefined) => Requester;

/**
 * A loader of `larder.loaders()`. An application may keep one and call it from anywhere, so its callers may be
 * different users. Each request and each mutation gets its own batches. All other callers share this loader's.
 */
export class StandaloneLoader extends Loader {
  readonly #source: RowSource;
  readonly #createRequester: RequesterFactory;
  readonly #loadersByCaller = new WeakMap<Requester, Loader>();

  constructor(source: RowSource, createRequester: RequesterFactory) {
    super(source, () => createRequester(undefined), false);
    this.#source = source;
    this.#createRequester = createRequester;
  }

  override load(key: unknown): Promise<unknown> {
    return this.#getCallerLoader()?.load(key) ?? this.#retryAlone(super.load(key), (own) => own.load(key));
  }

  override loadMany(keys: ArrayLike<unknown>): Promise<unknown[]> {
    const retry = (own: Loader): Promise<unknown[]> => own.loadMany(keys);
    return this.#getCallerLoader()?.loadMany(keys) ?? this.#retryAlone(super.loadMany(keys), retry);
  }

  override prime(key: unknown, value: unknown): this {
    if (!this.#getCallerLoader()?.prime(key, value)) super.prime(key, value);
    return this;
  }

  #getCallerLoader(): Loader | undefined {
    const caller = getTrackingContext()?.requester;
    if (caller) return this.#loadersByCaller.getOrInsertComputed(caller, () => this.#createLoader(caller));
    return this.#source.isRequestSpecific ? this.#createLoader(undefined) : undefined;
  }

  /** If the shared batch proves request-specific, it was read as its first caller. Each caller then loads again, alone. */
  #retryAlone<T>(promise: Promise<T>, retry: (own: Loader) => Promise<T>): Promise<T> {
    const onSettled = (): Promise<T> =>
      this.#source.isRequestSpecific ? retry(this.#createLoader(undefined)) : promise;
    return promise.then(onSettled, onSettled);
  }

  #createLoader(caller: Requester | undefined): Loader {
    return new Loader(this.#source, () => this.#createRequester(caller), false);
  }
}
