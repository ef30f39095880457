import { many, one } from 'graphql-larder';
import type { EngineEvent, LarderOptions } from 'graphql-larder';
import { onTestFinished, vi } from 'vitest';
import type { Freshness } from '../../src/cache/codec/entry.ts';
import { getCore } from '../../src/larder/larder.ts';
import { createLatch, simulateIo, createTestLarder } from '../support/harness.ts';

export interface User {
  id: number;
  name: string;
  role: string;
}

/** A table of users that records its reads, and a factory for instances that cache it. */
export function createFixture(
  sharedOptions: Omit<LarderOptions, 'loaders'>,
  freshness: Freshness = { ttl: 60 },
) {
  const users = new Map<number, User>();
  for (let id = 1; id <= 5; id++) users.set(id, { id, name: `u${id}`, role: id < 3 ? 'admin' : 'guest' });
  const reads: unknown[][] = [];
  const latches: ReturnType<typeof createLatch>[] = [];
  const origin = { down: false };

  async function selectRows(keys: readonly unknown[], column: keyof User) {
    reads.push([...keys]);
    const requestedKeys = new Set(keys.map(String));
    const rows = [...users.values()]
      .filter((row) => requestedKeys.has(`${row[column]}`))
      .map((row) => ({ ...row }));
    await (latches.shift()?.wait() ?? simulateIo());
    if (origin.down) throw new Error('The origin is down.');
    return rows.reverse();
  }

  function createInstance(options: Omit<LarderOptions, 'loaders'> = {}) {
    const larder = createTestLarder({
      ...sharedOptions,
      ...options,
      loaders: {
        user: one({ type: 'User', ...freshness, load: (ids) => selectRows(ids, 'id') }),
        withRole: many({
          type: 'User',
          by: 'role',
          ...freshness,
          load: (roles) => selectRows(roles, 'role'),
        }),
      },
    });
    const { cache } = getCore(larder);
    const events: EngineEvent[] = [];
    larder.on((event) => events.push(event));
    const compareAndSetSpy = vi.spyOn(cache.store, 'compareAndSet');
    return Object.assign(larder, {
      cache,
      compareAndSetSpy,
      /** One request for one user. */
      loadName: async (id: number) => (await larder.loaders().user.load(id))?.name,
      getEvents: <T extends EngineEvent['type']>(type: T) =>
        events.filter((event): event is EngineEvent & { type: T } => event.type === type),
      /** Resolves once this instance has found a lock and polled it again. */
      async waitForLockPoll() {
        const calls = compareAndSetSpy.mock.calls.length;
        await vi.waitUntil(() => compareAndSetSpy.mock.calls.length > calls + 1, {
          timeout: 20_000,
          interval: 2,
        });
      },
      /** Resolves once a request that has just started is past its barrier, and has joined or started a single-flight computation. */
      async waitForBarrier() {
        await simulateIo();
        await cache.log.sync();
        await simulateIo();
      },
    });
  }

  return {
    users,
    reads,
    origin,
    createInstance,
    renameUser: (id: number, name: string) => void (users.get(id)!.name = name),
    /** Holds the next read of the table, after it has taken its rows. */
    holdNextRead() {
      const stall = createLatch();
      latches.push(stall);
      onTestFinished(stall.open);
      return stall;
    },
  };
}

export function createRange(length: number, from = 0) {
  return Array.from({ length }, (_, i) => from + i);
}
