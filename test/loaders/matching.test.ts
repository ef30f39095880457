import { many, one } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { createFixture } from '../cache/fixture.ts';
import { setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

/** A loader of each kind, whose `load` returns whatever `reply` does. */
function createLoaders(reply: (keys: readonly any[]) => any) {
  const reads: unknown[][] = [];
  const load = (keys: readonly unknown[]) => (reads.push([...keys]), reply(keys));
  const larder = createTestLarder({
    loaders: {
      user: one({ type: 'User', ttl: 60, load }),
      team: many({ type: 'User', by: 'team', ttl: 60, load }),
    },
  });
  return { ...larder, user: larder.loaders().user, team: larder.loaders().team, reads };
}

test('rows in any order, and missing ones, reach their keys', async () => {
  const { createInstance, reads } = createFixture(redis.createOptions());
  const { user } = createInstance().loaders();
  for (const _ of ['cold', 'warm']) {
    expect(await user.loadMany([1, 9, 5])).toMatchObject([{ name: 'u1' }, null, { name: 'u5' }]);
  }
  expect(reads).toEqual([[1, 9, 5]]);
});

describe("a DataLoader's batch function", () => {
  const denied = new Error('denied');

  test('may answer with nulls and Errors, of which only the Errors are loaded again', async () => {
    const responses = [{ id: 0 }, null, denied, undefined];
    const { user, reads } = createLoaders((ids) => ids.map((id) => responses[id]));
    for (const _ of ['cold', 'warm']) {
      expect(await user.loadMany([0, 1, 2, 3])).toEqual([{ id: 0 }, null, denied, null]);
    }
    await expect(user.load(2)).rejects.toBe(denied);
    expect(reads).toEqual([[0, 1, 2, 3], [2], [2]]);
  });

  test('may answer with promises', async () => {
    const { user } = createLoaders((ids) =>
      ids.map((id) => (id ? Promise.resolve({ id }) : Promise.reject(denied))),
    );
    expect(await user.loadMany([1, 0])).toEqual([{ id: 1 }, denied]);
  });

  test('may answer with a list for each key, whose rows need not show their group', async () => {
    const { team } = createLoaders(() => [[{ id: 1, team: 'a' }, { id: 2 }], null, denied, []]);
    expect(await team.loadMany(['a', 'b', 'c', 'd'])).toEqual([
      [{ id: 1, team: 'a' }, { id: 2 }],
      [],
      denied,
      [],
    ]);
  });

  test('fails every key with an Error whose index identifies no key', async () => {
    expect(await createLoaders(() => [denied]).user.loadMany([1, 2])).toEqual([denied, denied]);
    expect(await createLoaders(() => [{ id: 2 }, denied]).user.loadMany([1, 2])).toEqual([denied, denied]);
  });
});

test.each<[string, 'user' | 'team', unknown]>([
  ['matches none of the keys', 'team', [{ id: 1, team: 'secret' }]],
  ['without its key', 'user', [{ name: 'secret' }]],
  ['without its key', 'user', ['secret']],
  ['two rows for one key', 'user', [{ id: 1 }, { id: '1' }, { id: 2 }, { id: '2' }]],
  ['two rows for one key', 'user', [{ id: 'secret' }, { id: 'secret too' }]],
  ['did not return an array', 'user', { rows: [] }],
  ['not aligned', 'team', [[{ id: 1, team: 1 }]]],
  ['not aligned', 'team', [[{ id: 7, team: 2 }], [{ id: 8, team: 1 }]]],
])('a reply with the fault "%s" is an error that names the loader', async (fault, name, reply) => {
  const larder = createLoaders(() => reply);
  const [first, second] = await larder[name].loadMany([1, 2]);
  expect(first).toMatchObject({ code: 'LARDER_BAD_ROWS', message: expect.stringContaining(fault) });
  expect((first as Error).message).toContain(`"${name}"`);
  expect((first as Error).message).not.toContain('secret');
  expect([second, larder.stats().memory.entries]).toEqual([first, 0]);
});

test('a row that throws when read fails its own key alone', async () => {
  const broken = {
    team: 'a',
    get id() {
      throw new Error('not selected');
    },
  };
  const { team } = createLoaders(() => [broken, { id: 2, team: 'b' }]);
  expect(await team.loadMany(['a', 'b'])).toEqual([new Error('not selected'), [{ id: 2, team: 'b' }]]);
});

test.each([null, undefined, {}, [1]])('%o is not a key, and spoils no batch', async (key) => {
  const { user } = createLoaders((ids) => ids.map((id) => ({ id })));
  const good = user.load(1);
  expect(() => user.load(key)).toThrow('A key of loader "user" must be');
  expect(await good).toEqual({ id: 1 });
});
