import type { FormattedExecutionResult } from 'graphql';
import type { SerializedResult } from '../../graphql/field-cache/result.ts';
import type { Fields } from '../../utils/objects.ts';

const OWNER = Symbol('larder.lazyData');

/**
 * Carries cached JSON through Apollo's pipeline, which reads `result.data`. The root fields are lazy accessors: a
 * plugin that uses one gets parsed objects, and its modifications are sent. Otherwise nothing is parsed.
 */
export class LazyData {
  readonly data = Object.create(null) as Fields;
  /** Set once the cached JSON has been written to a response unmodified. */
  sentResult: SerializedResult | undefined;

  readonly #result: SerializedResult;
  readonly #getters: (() => unknown)[] = [];
  #isParsed = false;

  /** Apollo's default `stringifyResult`, byte for byte. */
  static stringify(this: void, response: FormattedExecutionResult): string {
    const lazyData = (response.data as { [OWNER]?: LazyData } | null | undefined)?.[OWNER];
    if (!lazyData || lazyData.data !== response.data || response.errors || !lazyData.#isUnmodified()) {
      return `${JSON.stringify(response)}\n`;
    }
    const result = (lazyData.sentResult = lazyData.#result);
    if (result.extensions !== response.extensions) result.extensions = response.extensions;
    return `${result.stringify(result)}\n`;
  }

  constructor(result: SerializedResult) {
    this.#result = result;
    Object.defineProperty(this.data, OWNER, { value: this });
    for (const key of result.getResponseKeys()) {
      const get = (): unknown => this.#parseData()[key];
      const set = (value: unknown): void => void (this.#parseData()[key] = value);
      Object.defineProperty(this.data, key, { enumerable: true, configurable: true, get, set });
      this.#getters.push(get);
    }
  }

  #parseData(): Fields {
    this.#isParsed = true;
    return this.#result.data!;
  }

  /** A root field may also have been added, deleted or redefined, which calls no accessor. */
  #isUnmodified(): boolean {
    const keys = Object.keys(this.data);
    return (
      !this.#isParsed &&
      keys.length === this.#getters.length &&
      keys.every((key, i) => Object.getOwnPropertyDescriptor(this.data, key)!.get === this.#getters[i])
    );
  }
}
