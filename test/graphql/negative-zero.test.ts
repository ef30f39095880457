import { expect, test } from 'vitest';
import { serializeCanonical } from '../../src/cache/codec/keys.ts';
import { setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

const formatSign = (value: number) => String(1 / value);

test('0 and -0 serialize differently, at any depth', () => {
  const values = [0, -0, [0], [-0], { value: 0 }, { value: -0 }];
  expect(new Set(values.map(serializeCanonical)).size).toBe(values.length);
});

test('0 and -0 are two keys as a literal, and as a property of a parent', async () => {
  const app = deploy({
    typeDefs: `type Query { sign(of: Float): String @cacheControl(ttl: 60), points: [Point] }
      type Point { sign: String @cacheControl(ttl: 60) }`,
    resolvers: {
      Query: { sign: (_, { of }) => formatSign(of), points: () => [{ x: 0 }, { x: -0 }] },
      Point: { sign: ({ x }) => formatSign(x) },
    },
  });
  for (const literal of ['0.0', '-0.0']) await app.warmAndExpectHit(`{ sign(of: ${literal}) }`);
  await app.expectSameAsUncached('{ points { sign } }');
  expect((await app.expectSameAsUncached('{ points { sign } }')).executed).toEqual(['Query.points']);
});

test('0 and -0 are two keys as a variable', async () => {
  const app = deploy({
    typeDefs: 'type Query { sign(of: Float): String @cacheControl(ttl: 60) }',
    resolvers: { Query: { sign: (_, { of }) => formatSign(of) } },
    instances: 1,
  });
  const query = 'query ($of: Float) { sign(of: $of) }';
  for (const expectedCalls of [['Query.sign'], []]) {
    for (const [literal, sign] of [
      ['0', 'Infinity'],
      ['-0', '-Infinity'],
    ]) {
      // JSON.stringify would send -0 as 0.
      const { data, executed } = await app.sendQuery(query, {
        variables: { of: (JSON as any).rawJSON(literal) },
      });
      expect([data, executed]).toEqual([{ sign }, expectedCalls]);
    }
  }
});

test('0 and -0 are two keys as the value of a `vary` function, and as the key of `remember`', async () => {
  const app = deploy({
    typeDefs: 'type Query { sign: String @cacheControl(ttl: 60) }',
    resolvers: { Query: { sign: (_, __, { offset }) => formatSign(offset) } },
    context: ({ request }: any) => ({ offset: Number(request.headers.get('x-offset')) }),
    plugin: { vary: { offset: ({ offset }: any) => offset } },
  });
  for (const offset of ['0', '-0']) {
    await app.warmAndExpectHit('{ sign }', { headers: { 'x-offset': offset } });
    const key = Number(offset);
    expect(await app.larder.remember(key, { ttl: 60 }, () => formatSign(key))).toBe(formatSign(key));
  }
});
