import { createConfigError } from '../../utils/errors.ts';
import { isObject, type Fields } from '../../utils/objects.ts';
import { noop } from '../../utils/promises.ts';
import { MAX_ENTRY_BYTES } from './entry.ts';
import { isNativeTemporal, TEMPORAL_CODEC } from './temporal.ts';

declare const brand: unique symbol;

/**
 * A private copy of a value: a tree, made only of what msgpackr brings back unchanged. An object that the
 * value holds twice is copied once, so `[row, row]` becomes `{ '\0': SHARED, data: [{ … }, { '\0': 0 }] }`.
 */
export type EncodedValue = { readonly [brand]: true };

export type Class<T = object> = abstract new (...args: never[]) => T;

/** For a class whose state is not all in its own enumerable properties. */
export interface ClassCodec<T = object, Encoded = unknown> {
  class: Class<T>;
  encode(instance: T): Encoded;
  decode(encoded: Encoded): T;
}

type Codec<T = unknown, Encoded = unknown> = Omit<ClassCodec<T, Encoded>, 'class'>;

/** The reason why a value cannot be encoded. `encodeValue` returns it, and does not throw it. */
export class EncodeFailure {
  readonly reason: string;

  constructor(reason: string) {
    this.reason = reason;
  }
}

/** Deeper than real data, and well within the stack. */
const MAX_DEPTH = 100;

/** The property that marks a class instance, with its codec's name, or a repeated object, with its index. */
const MARKER = '\0';

/** The marker of an encoded value in which some object is repeated. */
const SHARED = 'shared';

/** The marker of -0, which msgpackr would decode as 0. */
const NEGATIVE_ZERO = '-0';

/** The index of an object that is still being copied. Objects are indexed in the order in which their copies finish. */
const UNFINISHED = -1;

/** The state of one call of `encodeValue`. */
interface EncodeState {
  /** Allocated on demand, since most values are flat rows. */
  indexes: Map<object, number> | undefined;
  readonly root: unknown;
  nextIndex: number;
  hasRepeats: boolean;
  /** The total length of the strings and buffers so far. A repeated one is stored each time, and so counted. */
  length: number;
}

/** In the source of a class: a `#field`, what compilers turn one into, or the engine's own code. */
const HIDDEN_STATE = /\.#[\p{ID_Start}$_]|__privateAdd|_class_?private_?field|\{\s*\[native code\]\s*\}$/iu;

const BUILT_IN_CODECS: readonly ClassCodec<object, never>[] = [
  { class: Map, encode: (map: Map<never, never>) => [...map], decode: (pairs: []) => new Map(pairs) },
  { class: Set, encode: (set: Set<never>) => [...set], decode: (items: []) => new Set(items) },
  { class: Uint8Array, encode: (view: []) => Buffer.from(view), decode: (data: []) => new Uint8Array(data) },
] as never;

/** For an entity that Apollo's subgraph library has marked with a `__typename` which is not enumerable. */
const TYPENAME_CODEC: Codec = {
  encode(entity: Fields) {
    const { __typename, ...others } = Object.getOwnPropertyDescriptors(entity);
    const prototype = Object.getPrototypeOf(entity) as object | null;
    return [Object.create(prototype, others), __typename!.value] as unknown;
  },
  decode: ([entity, value]: [object, unknown]) => Object.defineProperty(entity, '__typename', { value }),
};

/** Copies values into the cache and out again, so that no two users of an entry share an object. */
export class ValueCodec {
  readonly #byPrototype = new Map<unknown, { name: string; codec: Codec }>();
  readonly #byName = new Map<string, Codec>();

  constructor(classes: readonly (Class | ClassCodec)[]) {
    this.#registerCodec(null, 'null', createPropertyCodec(null));
    this.#registerCodec(TYPENAME_CODEC, '__typename', TYPENAME_CODEC);
    this.#registerCodec(TEMPORAL_CODEC, 'Temporal', TEMPORAL_CODEC);
    for (const listed of [...BUILT_IN_CODECS, ...classes]) {
      const codec = typeof listed === 'function' ? createClassCodec(listed) : listed;
      if (!(['class', 'encode', 'decode'] as const).every((name) => typeof codec?.[name] === 'function')) {
        const expected = 'a class, or an object with the functions `class`, `encode` and `decode`';
        throw createConfigError('classes', `each element must be ${expected}; received ${typeof listed}.`);
      }
      // Minified and generated classes share names, so the index in the list distinguishes them.
      this.#registerCodec(codec.class.prototype, `${codec.class.name}#${this.#byName.size}`, codec);
    }
  }

  /** Describes the listed classes and their codecs. An entry encoded under another signature must not be read. */
  get signature(): string {
    return [...this.#byName].map(([name, codec]) => name + codec.encode.toString()).join();
  }

  encodeValue(value: unknown): EncodedValue | EncodeFailure {
    const state: EncodeState = {
      root: value,
      indexes: undefined,
      nextIndex: 0,
      hasRepeats: false,
      length: 0,
    };
    try {
      const data = isObject(value) ? this.#copyObject(value, state, 0) : encodePrimitive(value, state);
      return (state.hasRepeats ? { [MARKER]: SHARED, data } : data) as EncodedValue;
    } catch (thrown) {
      return thrown instanceof EncodeFailure ? thrown : new EncodeFailure('reading the value threw an error');
    }
  }

  decodeValue(snapshot: EncodedValue): unknown {
    return this.#decodeNested(snapshot, undefined);
  }

  #registerCodec(prototype: unknown, name: string, codec: Codec): void {
    this.#byPrototype.set(prototype, { name, codec });
    this.#byName.set(name, codec);
  }

  #encodeNested(value: unknown, state: EncodeState, depth: number): unknown {
    if (!isObject(value)) return encodePrimitive(value, state);
    if (isLeaf(value)) return this.#copyObject(value, state, depth);
    const indexes = (state.indexes ??= new Map<object, number>().set(state.root as object, UNFINISHED));
    const objectIndex = indexes.get(value);
    if (objectIndex === UNFINISHED) throwEncodeFailure('the value refers to itself');
    if (objectIndex !== undefined) {
      state.hasRepeats = true;
      return { [MARKER]: objectIndex };
    }
    if (depth > MAX_DEPTH) throwEncodeFailure(`the value is nested more than ${MAX_DEPTH} deep`);
    indexes.set(value, UNFINISHED);
    const copy = this.#copyObject(value, state, depth);
    indexes.set(value, state.nextIndex++);
    return copy;
  }

  #copyObject(value: object, state: EncodeState, depth: number): unknown {
    const prototype: unknown = hasHiddenTypename(value) ? TYPENAME_CODEC : Object.getPrototypeOf(value);
    if (prototype === Object.prototype) {
      const copy = copyOwnProperties(value);
      try {
        for (const key in copy) {
          if (key === '__proto__' || key === MARKER) throwEncodeFailure('a property name is reserved');
          validateString(addToLength(key, state));
          const item = copy[key];
          const encoded = this.#encodeNested(item, state, depth + 1);
          if (encoded !== item) copy[key] = encoded;
        }
      } catch (thrown) {
        // Copying has run the object's getters, and nothing else awaits a promise that one of them returned.
        for (const item of Object.values(copy).flat()) if (item instanceof Promise) item.catch(noop);
        throw thrown;
      }
      return copy;
    }
    if (prototype === Array.prototype && Array.isArray(value)) {
      const copy: unknown[] = [];
      for (let i = 0; i < value.length && i in value; i++)
        copy.push(this.#encodeNested(value[i], state, depth + 1));
      if (copy.length !== value.length || Object.values(value).length !== value.length) {
        throwEncodeFailure('an array has gaps or named properties');
      }
      return copy;
    }
    if (prototype === Date.prototype) return new Date(value as Date);
    if (prototype === Buffer.prototype) return Buffer.from(addToLength(value as Buffer, state));
    const registered =
      this.#byPrototype.get(prototype) ?? (isNativeTemporal(value) && this.#byPrototype.get(TEMPORAL_CODEC));
    if (!registered) throwEncodeFailure(`${value.constructor?.name || 'a class'} is not in \`classes\``);
    const data = this.#encodeNested(registered.codec.encode(value), state, depth + 1);
    return { [MARKER]: registered.name, data };
  }

  /** `decodedObjects` collects the objects in the order of their indexes, if any object is repeated. */
  #decodeNested(snapshot: unknown, decodedObjects: unknown[] | undefined): unknown {
    if (!isObject(snapshot)) return snapshot;
    let copy: unknown;
    if (Array.isArray(snapshot)) {
      copy = snapshot.map((item: unknown) => this.#decodeNested(item, decodedObjects));
    } else if (snapshot instanceof Date) {
      return new Date(snapshot.getTime());
    } else if (snapshot instanceof Uint8Array) {
      return Buffer.from(snapshot);
    } else {
      // With `Object.assign`, V8 would leave wide rows as hash tables, at twice their estimated size.
      const fields: Fields = (copy = { ...snapshot });
      for (const key in fields) {
        const item = fields[key];
        if (key === MARKER) return this.#decodeMarked(item as string | number, fields.data, decodedObjects);
        if (isObject(item)) fields[key] = this.#decodeNested(item, decodedObjects);
      }
    }
    decodedObjects?.push(copy);
    return copy;
  }

  #decodeMarked(marker: string | number, data: unknown, decodedObjects: unknown[] | undefined): unknown {
    if (typeof marker === 'number') return decodedObjects![marker];
    if (marker === NEGATIVE_ZERO) return -0;
    if (marker === SHARED) return this.#decodeNested(data, []);
    const instance = this.#byName.get(marker)!.decode(this.#decodeNested(data, decodedObjects));
    decodedObjects?.push(instance);
    return instance;
  }
}

/** Dates and Buffers hold no other object, so they are copied wherever they occur. */
function isLeaf(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Date.prototype || prototype === Buffer.prototype;
}

function hasHiddenTypename(value: object): boolean {
  if (!('__typename' in value)) return false;
  const descriptor = Object.getOwnPropertyDescriptor(value, '__typename');
  return descriptor?.enumerable === false && typeof descriptor.value === 'string';
}

function throwEncodeFailure(reason: string): never {
  // oxlint-disable-next-line typescript/only-throw-error -- a stack trace would cost more than the copy
  throw new EncodeFailure(reason);
}

function addToLength<T extends string | Buffer>(value: T, state: EncodeState): T {
  state.length += value.length;
  if (state.length > MAX_ENTRY_BYTES)
    throwEncodeFailure(`a value exceeds the limit of ${MAX_ENTRY_BYTES} bytes for one entry`);
  return value;
}

function encodePrimitive(value: unknown, state: EncodeState): unknown {
  if (typeof value === 'string') validateString(addToLength(value, state));
  else if (typeof value === 'function' || typeof value === 'symbol')
    throwEncodeFailure(`the value holds a ${typeof value}`);
  else if (Object.is(value, -0)) return { [MARKER]: NEGATIVE_ZERO };
  return value;
}

function validateString(text: string): void {
  if (!text.isWellFormed()) throwEncodeFailure('a string holds half of a surrogate pair');
  // Without its native add-on, msgpackr drops the byte order mark from a long string.
  if (text.charCodeAt(0) === 0xfeff) throwEncodeFailure('a string starts with a byte order mark');
}

function copyOwnProperties(value: object): Fields {
  // Two calls, because `Reflect.ownKeys` takes three times as long.
  const count = Object.getOwnPropertyNames(value).length + Object.getOwnPropertySymbols(value).length;
  if (count !== Object.keys(value).length) {
    throwEncodeFailure(
      'an object has hidden properties; for a class, give `encode` and `decode` in `classes`',
    );
  }
  return { ...value };
}

function createClassCodec(Class: Class): ClassCodec {
  for (let each: unknown = Class; isClass(each); each = Object.getPrototypeOf(each)) {
    if (!HIDDEN_STATE.test(Function.prototype.toString.call(each))) continue;
    const problem = 'it has private fields or built-in state, which cannot be copied.';
    throw createConfigError(`classes: ${Class.name}`, `${problem} List it as { class, encode, decode }.`);
  }
  return { class: Class, ...createPropertyCodec(Class) };
}

function isClass(value: unknown): boolean {
  return typeof value === 'function' && value !== Function.prototype && value !== Object;
}

function createPropertyCodec(Class: Class | null): Codec<object, Fields> {
  const prototype = Class && (Class.prototype as object);
  return {
    encode(instance) {
      const fields = copyOwnProperties(instance);
      // decimal.js and similar libraries keep their class in an own property.
      return Class && fields.constructor === Class ? { ...fields, constructor: MARKER } : fields;
    },
    decode(fields) {
      if (Class && (fields.constructor as unknown) === MARKER) fields.constructor = Class;
      return Object.setPrototypeOf(fields, prototype) as object;
    },
  };
}
