import type { Redis } from 'ioredis';
import { formatBytes, formatCount } from '../format.ts';
import { readConfig } from '../redis.ts';
import { createNote, createOk, createProblem, createWarning } from './finding.ts';
import type { CheckResult } from './finding.ts';

export interface ServerUnderTest {
  readonly server: Redis;
  /** Memoized. Rejects if INFO is denied. */
  readonly info: () => Promise<Readonly<Record<string, string>>>;
}

const PING_COUNT = 21;

/** Every request needs one round trip, and a hit in Redis needs two. This threshold keeps both under 10 ms. */
const SLOW_PING_MS = 5;

const HIGH_MEMORY_RATIO = 0.9;
const SLOW_LOG_ENTRIES = 128;
const SLOW_LOG_SECONDS = 3600;

/** The checks on each server, in report order. */
export const SERVER_CHECKS: Readonly<Record<string, (server: ServerUnderTest) => Promise<CheckResult>>> = {
  async latency({ server }) {
    const times: number[] = [];
    while (times.length < PING_COUNT) {
      const sent = performance.now();
      await server.ping();
      times.push(performance.now() - sent);
    }
    const median = times.toSorted((a, b) => a - b)[PING_COUNT >> 1]!;
    const message = `A round trip from here takes ${median.toFixed(2)} ms (at worst ${Math.max(...times).toFixed(2)}).`;
    return median > SLOW_PING_MS
      ? createWarning(
          message,
          'If the app has the same latency, move it closer to Redis or set `maxStaleness`.',
        )
      : createOk(message);
  },

  async role({ info }) {
    const { role, redis_version: redis, valkey_version: valkey } = await info();
    const name = valkey ? `Valkey ${valkey}` : `Redis ${redis}`;
    return role === 'slave'
      ? createProblem(`${name}, a replica. The cache has to write.`, 'Use the address of the primary.')
      : createOk(`${name}, a primary.`);
  },

  async 'eviction policy'({ info }) {
    const { maxmemory_policy: policy } = await info();
    const fix = 'Set maxmemory-policy to volatile-lfu or volatile-lru.';
    if (policy === undefined) return createNote('Redis does not report maxmemory-policy.', fix);
    if (policy.startsWith('volatile')) return createOk(`${policy} evicts entries but never the log.`);
    return policy === 'noeviction'
      ? createWarning('With noeviction, a full Redis caches nothing new until entries expire.', fix)
      : createWarning(`${policy} can evict the log, which empties the cache, and pending writes.`, fix);
  },

  async headroom({ info }) {
    const { used_memory: used, maxmemory: max, maxmemory_policy: policy } = await info();
    if (!Number(max)) {
      return createWarning(
        `${formatBytes(Number(used))} used, with no limit.`,
        "Set maxmemory, to about three quarters of the machine's memory.",
      );
    }
    const ratio = Number(used) / Number(max);
    const message = `${formatBytes(Number(used))} of ${formatBytes(Number(max))} used (${Math.round(ratio * 100)}%).`;
    if (ratio < HIGH_MEMORY_RATIO) return createOk(message);
    return (policy === 'noeviction' ? createProblem : createWarning)(
      message,
      'Raise maxmemory, shorten the longest TTLs, or run `larder purge`.',
    );
  },

  async evictions({ info }) {
    const { evicted_keys: evicted = 0, expired_keys: expired = 0 } = await info();
    const message = `${formatCount(Number(evicted), 'key')} evicted and ${expired} expired since Redis started.`;
    return Number(evicted) > 0
      ? createWarning(message, 'If evictions keep growing, raise maxmemory or shorten the longest TTLs.')
      : createOk(message);
  },

  async 'lazy freeing'({ server }) {
    const settings = await readConfig(server, 'lazyfree-lazy-*');
    const disabled = ['eviction', 'expire', 'server-del', 'user-del']
      .map((suffix) => `lazyfree-lazy-${suffix}`)
      .filter((name) => settings[name] !== 'yes');
    return disabled.length > 0
      ? createNote(
          'Redis frees large keys, such as a replaced log, while clients wait.',
          `Set to yes: ${disabled.join(', ')}.`,
        )
      : createOk('Memory is freed in the background.');
  },

  async persistence({ info }) {
    const { aof_enabled: aof, aof_last_write_status: written, rdb_last_bgsave_status: saved } = await info();
    if (written === 'err' || saved === 'err') {
      return createProblem(
        'The last write to disk failed, and by default Redis then refuses all writes.',
        "Look in Redis's log for a full disk or a missing permission.",
      );
    }
    return aof === '1'
      ? createOk('The append-only file is on.')
      : createNote(
          'The append-only file is off. The cache needs none, but a crash loses pending write-behind.',
          'If you use write-behind, set appendonly to yes.',
        );
  },

  /** Reports only command names, because their arguments may contain secrets. */
  async 'slow log'({ server }) {
    type SlowLogEntry = [id: number, at: number, microseconds: number, command: string[]];
    const entries = (await server.slowlog('GET', SLOW_LOG_ENTRIES)) as SlowLogEntry[];
    const recent = entries.filter(([, at]) => at > Date.now() / 1000 - SLOW_LOG_SECONDS);
    const [slowest] = recent.toSorted((a, b) => b[2] - a[2]);
    if (!slowest) return createOk('No slow command in the last hour.');
    const [, , microseconds, [name = '']] = slowest;
    return createWarning(
      `${formatCount(recent.length, 'slow command')} in the last hour. ` +
        `The slowest, ${name.toUpperCase()}, took ${(microseconds / 1000).toFixed(1)} ms.`,
      'Every request waits behind these. SLOWLOG GET shows who sent them: move that work to another Redis.',
    );
  },
};
