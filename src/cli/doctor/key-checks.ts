import { formatBytes, formatCount } from '../format.ts';
import type { KeySample } from '../keys.ts';
import { createOk, createProblem, createWarning } from './finding.ts';
import type { CheckResult } from './finding.ts';

const BIG_KEY_BYTES = 512 * 1024;

/** With fewer keys, a distribution is not significant and simultaneous expiry cannot overload an origin. */
const MIN_SIGNIFICANT_KEYS = 200;

/** Keys close to expiry always have similar TTLs, so only TTLs of at least `fromMs` count towards a burst. */
const EXPIRY_BURST = { widthMs: 1000, fromMs: 30_000, share: 0.5 };

/** Maximum ratio of a shard's key count to the mean. */
const MAX_SKEW = 1.5;

/** The checks on a sample of the namespace's keys, in report order. */
export const KEY_CHECKS: Readonly<Record<string, (sample: KeySample) => CheckResult>> = {
  'TTL spread'({ keys, complete }) {
    const ttls = keys.flatMap(({ ttl }) => (ttl < 0 ? [] : ttl)).toSorted((a, b) => a - b);
    if (ttls.length === 0) return createOk('There are no keys with a TTL.');
    const [min, median, max] = [0, ttls.length >> 1, -1].map((i) => Math.round(ttls.at(i)! / 1000));
    const subject = `${complete ? '' : 'A sample of '}${formatCount(ttls.length, 'key')}`;
    const message = `${subject}: from ${min} to ${max} s left, with a median of ${median} s.`;
    const burstSize = findLargestBurst(ttls.filter((ttl) => ttl >= EXPIRY_BURST.fromMs));
    return burstSize >= MIN_SIGNIFICANT_KEYS && burstSize > ttls.length * EXPIRY_BURST.share
      ? createWarning(
          `${message} ${burstSize} expire within one second.`,
          'Give them `staleWhileRevalidate`, so that no request waits when they do.',
        )
      : createOk(message);
  },

  'big keys'({ keys }) {
    const big = keys.filter(({ bytes }) => bytes > BIG_KEY_BYTES).toSorted((a, b) => b.bytes - a.bytes);
    if (!big[0]) return createOk(`None over ${formatBytes(BIG_KEY_BYTES)}.`);
    return createWarning(
      `${formatCount(big.length, 'key')} over ${formatBytes(BIG_KEY_BYTES)}. The largest, ${formatBytes(big[0].bytes)}, is ${big[0].key}`,
      'Paginate that field, or have that loader select fewer columns.',
    );
  },

  'keys with no TTL'({ keys }) {
    const persistent = keys.filter(({ ttl }) => ttl < 0);
    if (!persistent[0]) return createOk('None.');
    return createProblem(
      `${formatCount(persistent.length, 'key')} will never expire, such as ${persistent[0].key}`,
      'The cache writes none of these. Find what does, and UNLINK them.',
    );
  },
};

/** `shards` holds the key count of each primary, across all namespaces. */
export function checkShardBalance(shards: readonly number[]): CheckResult {
  const total = shards.reduce((sum, keys) => sum + keys, 0);
  const message = `Keys on each shard: ${shards.join(', ')}.`;
  return total >= MIN_SIGNIFICANT_KEYS && Math.max(...shards) > (total / shards.length) * MAX_SKEW
    ? createWarning(
        message,
        'Even out the slots with `redis-cli --cluster rebalance`, and look for a hash tag with many keys.',
      )
    : createOk(message);
}

function findLargestBurst(sorted: readonly number[]): number {
  let largest = 0;
  let first = 0;
  for (const [last, ttl] of sorted.entries()) {
    while (ttl - sorted[first]! > EXPIRY_BURST.widthMs) first++;
    largest = Math.max(largest, last - first + 1);
  }
  return largest;
}
