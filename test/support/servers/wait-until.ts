import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 20;

/** Polls for a state that another process reaches without announcing it. A rejection of `predicate` counts as false. */
export async function waitUntil<T>(
  description: string,
  predicate: () => T | Promise<T>,
  timeoutMs = 30_000,
): Promise<NonNullable<Exclude<T, false>>> {
  const deadline = performance.now() + timeoutMs;
  let cause: unknown;
  do {
    try {
      const value = await predicate();
      if (value) return value as NonNullable<Exclude<T, false>>;
    } catch (error) {
      cause = error;
    }
    await sleep(POLL_MS);
  } while (performance.now() < deadline);
  throw new Error(`Timed out after ${timeoutMs} ms waiting until ${description}.`, { cause });
}
