import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { CircuitBreaker } from '../../src/store/circuit-breaker.ts';
import type { CircuitBreakerOptions } from '../../src/store/circuit-breaker.ts';
import { waitUntil } from '../support/servers/index.ts';

const neverSettle = () => new Promise<never>(() => {});

function createBreaker(options: Partial<CircuitBreakerOptions> = {}) {
  const states: string[] = [];
  const onStateChange = (state: string) => void states.push(state);
  const breaker = new CircuitBreaker({
    commandTimeoutMs: 200,
    probe: neverSettle,
    onProbeTimeout() {},
    onStateChange,
    ...options,
  });
  onTestFinished(() => breaker.stop());
  return { breaker, states };
}

afterEach(() => vi.useRealTimers());

test('one deadline fails every waiting call, and later ones are not sent', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  const { breaker, states } = createBreaker();
  const first = breaker.run(neverSettle);
  vi.advanceTimersByTime(199);
  const second = breaker.run(neverSettle);
  expect(states).toEqual([]);
  vi.advanceTimersByTime(1);

  const send = vi.fn(neverSettle);
  for (const result of await Promise.allSettled([first, second, breaker.run(send)])) {
    expect(result).toMatchObject({ reason: { message: 'Redis is unavailable: no reply within 200 ms.' } });
  }
  expect(send).not.toHaveBeenCalled();
  expect(states).toEqual(['open']);
});

test('a blocked event loop is not an outage', async () => {
  const { breaker, states } = createBreaker({ commandTimeoutMs: 20 });
  const reply = breaker.run(async () => {
    for (let turn = 0; turn < 3; turn++) {
      await nextTurn();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60);
    }
    return 'reply';
  });
  expect(await reply).toBe('reply');
  expect(states).toEqual([]);
});

test('it takes calls before it closes, and a failure in between starts over', async () => {
  const { breaker, states } = createBreaker({ probe: async () => {} });
  breaker.trip(new Error('down'));
  await waitUntil('it recovers', () => breaker.state === 'recovering');
  await expect(breaker.run(() => Promise.reject(new Error('again')))).rejects.toThrow('again');
  await waitUntil('it closes', () => breaker.state === 'closed');
  expect(states).toEqual(['open', 'recovering', 'open', 'recovering', 'closed']);
});
