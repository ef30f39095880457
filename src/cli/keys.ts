import type { Redis } from 'ioredis';
import type { EntrySubject } from '../cache/invalidation/events.ts';
import { ignoreReplyError } from './redis.ts';
import type { RedisTarget } from './redis.ts';

export const DEFAULT_SAMPLE_SIZE = 10_000;

const SCAN_COUNT = 500;

/** Sampling stops after scanning this many times the sample size, as most keys may belong to other namespaces. */
const MAX_SCAN_RATIO = 100;

/** Matches a hash tag, the version, a partition, the kind and the name. Lock and refresh keys do not match. */
const ENTRY_KEY =
  /^(?:\{\w+\})?([\w-]{12})(?:\/[^:]+)?:(?:(row|value|rendered|statement):([^:]+)|remembered):[^:~]+$/;

export interface ParsedEntryKey extends EntrySubject {
  readonly version: string;
}

export interface SampledKey {
  readonly key: string;
  readonly bytes: number;
  /** In milliseconds, or -1 for none. */
  readonly ttl: number;
}

export interface KeySample {
  readonly keys: readonly SampledKey[];
  /** Whether `keys` contains every key of the namespace. */
  readonly complete: boolean;
}

/** Returns undefined unless `key` is an entry's key in exactly this namespace. */
export function parseEntryKey({ keyspace }: RedisTarget, key: string): ParsedEntryKey | undefined {
  const match =
    key.startsWith(keyspace.entryPrefix) && ENTRY_KEY.exec(key.slice(keyspace.entryPrefix.length));
  if (!match) return undefined;
  const [, version = '', kind = 'remembered', name = 'remember'] = match;
  return { version, kind: kind as EntrySubject['kind'], name };
}

export function toPrefixPattern(prefix: string): string {
  return `${prefix.replace(/[\\*?[\]]/g, '\\$&')}*`;
}

/** Yields pages of one server's entry and lock keys. A key may be yielded twice. */
export function scanEntryKeys({ keyspace }: RedisTarget, server: Redis): AsyncIterable<string[]> {
  return server.scanStream({ match: toPrefixPattern(keyspace.entryPrefix), count: SCAN_COUNT });
}

/** SCAN iterates in hash order, so its first keys are an unbiased sample. */
export async function sampleKeys(target: RedisTarget, server: Redis, limit: number): Promise<KeySample> {
  const sampled = new Map<string, SampledKey>();
  let scanned = 0;
  for await (const page of scanEntryKeys(target, server)) {
    const selected = page.slice(0, limit - sampled.size);
    await Promise.all(
      selected.map(async (key) => {
        const [ttl, bytes = 0] = await Promise.all([
          server.pttl(key),
          server.strlen(key).catch(ignoreReplyError),
        ]);
        // -2: the key was deleted or expired after the scan.
        if (ttl !== -2) sampled.set(key, { key, ttl, bytes });
      }),
    );
    if (selected.length < page.length || scanned > limit * MAX_SCAN_RATIO) {
      return { keys: [...sampled.values()], complete: false };
    }
    scanned += SCAN_COUNT;
  }
  return { keys: [...sampled.values()], complete: true };
}

export function mergeSamples(samples: readonly KeySample[]): KeySample {
  return { keys: samples.flatMap(({ keys }) => keys), complete: samples.every(({ complete }) => complete) };
}
