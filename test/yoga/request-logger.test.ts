import * as yoga from 'graphql-yoga';
import { describe, expect, test } from 'vitest';
import { setUpDeployments } from '../graphql/deployment.ts';
import type { Resolver, DeploymentOptions } from '../graphql/deployment.ts';

const deploy = setUpDeployments();

function deployName(name: Resolver, setup: Partial<DeploymentOptions> = {}) {
  return deploy({
    typeDefs: 'type Query { name: String @cacheControl(ttl: 600), uncachedName: String }',
    resolvers: { Query: { name, uncachedName: name } },
    ...setup,
  });
}

describe.runIf('Logger' in yoga)("Yoga's `context.log`", () => {
  test('can be written to by a cached resolver, directly or through a child', async () => {
    const writer = new yoga.MemoryLogWriter();
    const app = deployName(
      (_, __, { log }) => (log.warn('direct'), log.child({ step: 1 }).warn('child'), 'Kettle'),
      { yoga: { logging: new yoga.Logger({ level: 'warn', writers: [writer] }) } },
    );
    await app.sendQuery('{ name }', { headers: { 'x-request-id': 'first' } });
    expect((await app.sendQuery('{ name }')).executed).toEqual([]);
    expect(writer.logs).toMatchObject([
      { msg: 'direct', attrs: { requestId: 'first' } },
      { msg: 'child', attrs: { requestId: 'first', step: 1 } },
    ]);
  });

  test('can be written to inside `remember`', async () => {
    let callCount = 0;
    const app = deployName((_, __, context) =>
      app.larder.remember('name', { ttl: 60 }, () => (context.log.debug('name'), `${++callCount}`)),
    );
    await app.sendQuery('{ uncachedName }', { instanceIndex: 0 });
    expect((await app.sendQuery('{ uncachedName }', { instanceIndex: 0 })).data).toEqual({
      uncachedName: '1',
    });
  });

  test.for<[string, Resolver]>([
    ['its request id', (_, __, { log }) => log.attrs.requestId],
    ["a child's request id", (_, __, { log }) => log.child({}).attrs.requestId],
  ])('makes a resolver that reads %s uncacheable', async ([, resolver]) => {
    const app = deployName(resolver);
    for (const id of ['a', 'b', 'c']) {
      expect((await app.expectSameAsUncached('{ name }', { headers: { 'x-request-id': id } })).data).toEqual({
        name: id,
      });
    }
  });
});

test("an application's own `log` is request-specific like any other property", async () => {
  const app = deployName((_, __, { log }) => log.info(), {
    context: ({ request }) => ({ log: { debug() {}, info: () => request.headers.get('user') } }),
  });
  expect(await app.expectSameForAllUsers('{ name }')).toEqual(['Query.name']);
});
