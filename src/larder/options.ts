import cluster from 'node:cluster';
import { isMainThread } from 'node:worker_threads';
import type { Class, ClassCodec } from '../cache/codec/value-codec.ts';
import type { Logger } from '../cache/read-through/cache-state.ts';
import { validateColumns, validateDefinition, type Definitions } from '../loaders/definitions.ts';
import type { EntityOptions } from '../loaders/entities.ts';
import { getAddressError, type RedisClient } from '../store/client.ts';
import { createConfigError } from '../utils/errors.ts';
import { isObject, type Fields } from '../utils/objects.ts';
import {
  createValueError,
  formatType,
  validateFunction,
  validateInteger,
  validateObject,
  validateOptionNames,
} from '../utils/validation.ts';

export interface LarderOptions<D extends Definitions = Definitions> extends EntityOptions {
  /** A `redis://` or `rediss://` URL, or an ioredis client whose settings are copied. By default, no Redis is used. */
  readonly redis?: string | RedisClient;
  /** Without `redis`, declares that a cluster worker or a worker thread is the app's only instance, so that it may cache. */
  readonly singleInstance?: boolean;
  readonly loaders?: D;
  /** The prefix of every key. Apps that share data must use the same one, and other apps a different one. */
  readonly namespace?: string;
  /**
   * Separates this build's entries from other builds', which still invalidate each other. If omitted, a server
   * empties a Redis cache when it starts and stops.
   */
  readonly version?: string;
  /** Classes whose instances may be cached. */
  readonly classes?: readonly (Class | ClassCodec)[];
  /** Bytes for the memory tier. */
  readonly memory?: number;
  /** Timeout of a Redis command, in milliseconds. After it, the origin is read instead. */
  readonly deadline?: number;
  /** Milliseconds by which a request may lag behind other instances' writes, which saves its Redis round trip. */
  readonly maxStaleness?: number;
  /** Milliseconds that a write may take to reach the replicas that the origin is read from. */
  readonly replicaLag?: number;
  /** Rejects mutations while their changes cannot be logged. */
  readonly strictWrites?: boolean;
  /** Maximum number of concurrent calls of each loader's `load`. */
  readonly maxLoads?: number;
  /** Maximum number of queued calls of each loader's `load`. */
  readonly maxQueuedLoads?: number;
  /** Maximum number of background refreshes started per second. */
  readonly maxRebuilds?: number;
  /** The fraction of hits, from 0 to 1, to check against the origin in the background. */
  readonly verify?: number;
  /** Returns true for an AsyncLocalStorage value that affects no result, such as a logger's. */
  // oxlint-disable-next-line typescript/no-explicit-any -- the predicate looks into values of every shape
  readonly ignoreStore?: (value: any) => boolean;
  readonly logger?: Logger;
}

type OptionalSettings = 'redis' | 'ignoreStore' | keyof EntityOptions;

export type Settings = LarderOptions & Required<Omit<LarderOptions, OptionalSettings>>;

/** Throws an error that names `location` if `value` is invalid. */
type Validator = (location: string, value: unknown) => unknown;

const OPTIONS: { [Name in keyof Required<Settings>]: [defaultValue: Settings[Name], validate: Validator] } = {
  redis: [undefined, validateRedis],
  idFields: [undefined, (name, value) => validateEntries(name, value, validateColumns)],
  entityOf: [undefined, (name, value) => validateEntries(name, value, validateAlias)],
  decodeId: [undefined, validateFunction],
  ignoreStore: [undefined, validateFunction],
  loaders: [{}, (_, value) => validateObject('createLarder', value, 'options.loaders')],
  singleInstance: [false, requireType('boolean')],
  namespace: ['larder', requireThat('1 to 100 letters, digits or the characters _ . : -', isNamespace)],
  version: ['', requireType('string')],
  classes: [[], requireThat('an array of classes', Array.isArray)],
  memory: [64 * 1024 * 1024, requireInteger('bytes', 0, Number.MAX_SAFE_INTEGER)],
  deadline: [200, requireInteger('milliseconds', 10)],
  maxStaleness: [0, requireInteger('milliseconds')],
  replicaLag: [0, requireInteger('milliseconds')],
  strictWrites: [false, requireType('boolean')],
  maxLoads: [256, requireInteger('loads', 1)],
  maxQueuedLoads: [10_000, requireInteger('loads')],
  maxRebuilds: [100, requireInteger('rebuilds a second')],
  verify: [
    0,
    requireThat('a number from 0 to 1', (rate) => typeof rate === 'number' && rate >= 0 && rate <= 1),
  ],
  logger: [console, (_, value) => validateFunction('logger.warn', (value as Fields | null)?.warn)],
};

export function resolveSettings(options: LarderOptions): Settings {
  validateOptionNames('createLarder', options, Object.keys(OPTIONS));
  const resolved = Object.entries(OPTIONS).map(([name, [defaultValue, validate]]) => {
    const value = (options as Fields)[name];
    // An undefined `redis` is probably an unset environment variable.
    if (value !== undefined || (name === 'redis' && name in options)) validate(name, value);
    return [name, value ?? defaultValue];
  });
  const settings = Object.fromEntries(resolved) as Settings;
  for (const [name, definition] of Object.entries(settings.loaders)) validateDefinition(name, definition);
  return typeof settings.redis === 'string' ? { ...settings, redis: settings.redis.trim() } : settings;
}

/** Returns why nothing may be cached, if so. A worker has siblings, whose writes an in-process log would never see. */
export function getDisabledReason({ redis, singleInstance }: Settings): string | undefined {
  if (redis !== undefined || singleInstance || (isMainThread && !cluster.isWorker)) return undefined;
  return (
    `\`redis\` is not set, and this is a ${isMainThread ? 'cluster worker' : 'worker thread'}, which cannot see ` +
    "other workers' writes or locks. Set `redis`, or `singleInstance: true` if it is the only worker."
  );
}

function requireThat(expected: string, isValid: (value: unknown) => boolean): Validator {
  return (location, value) => {
    if (!isValid(value)) throw createValueError(location, expected, value);
  };
}

function requireType(type: 'boolean' | 'string'): Validator {
  return requireThat(`a ${type}`, (value) => typeof value === type);
}

function requireInteger(unit: string, min?: number, max?: number): Validator {
  return (location, value) => validateInteger(location, value, unit, min, max);
}

function isNamespace(value: unknown): boolean {
  return typeof value === 'string' && /^[\w.:-]{1,100}$/.test(value);
}

function validateEntries(option: string, record: unknown, validate: typeof validateAlias): void {
  validateObject('createLarder', record, `options.${option}`);
  for (const [type, value] of Object.entries(record)) validate(`${option}.${type}`, value, record);
}

function validateAlias(location: string, entity: unknown, entityOf: Fields): void {
  if (typeof entity !== 'string' || !/^\w+$/.test(entity))
    throw createValueError(location, 'a type name', entity);
  if (Object.hasOwn(entityOf, entity) && entityOf[entity] !== entity) {
    const problem = `"${entity}" is itself an alias in entityOf. Use the type that owns the rows.`;
    throw createConfigError(location, problem);
  }
}

/** These messages never quote `redis`, which may contain a password. */
function validateRedis(location: string, redis: unknown): void {
  let problem: string | undefined;
  if (redis == null || redis === '') {
    problem =
      'the value is empty. Is an environment variable unset? Pass a URL, or omit the option for an in-process cache.';
  } else if (typeof redis === 'string') {
    problem = getAddressError(redis.trim());
  } else if (!isObject(redis) || typeof redis.defineCommand !== 'function') {
    problem = `must be a URL, or an ioredis Redis or Cluster client; received ${formatType(redis)}.`;
  }
  if (problem) throw createConfigError(location, problem);
}
