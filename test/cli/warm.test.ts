import { once } from 'node:events';
import { createServer } from 'node:http';
import type { RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createCachedServer, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';
import { reservePort } from '../support/servers/index.ts';
import { createIdRange, createTempFiles, runCommand, runJsonCommand, startCli } from './support.ts';

const redis = setUpRedis();

async function startHttpServer(handler: RequestListener) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/graphql`;
}

function createInstance(shared = redis.createOptions()) {
  const calls: string[] = [];
  const larder = createTestLarder(shared);
  const server = createCachedServer(larder, {
    typeDefs: `
      type Query { product(id: ID!): Product @cacheControl(ttl: 600)  title: String @cacheControl(ttl: 600) }
      type Product { id: ID!  name: String }
      type Mutation { wipe: Boolean }`,
    resolvers: {
      Query: {
        product: (_: unknown, { id }: any) => (calls.push(id), simulateIo({ id, name: 'Tin' })),
        title: () => (calls.push('title'), simulateIo('Shop')),
      },
      Mutation: { wipe: () => calls.push('wipe') > 0 },
    },
  });
  return {
    ...server,
    larder,
    calls,
    listen: () => startHttpServer((req, res) => void server.yoga(req, res)),
  };
}

test('fills Redis for other instances, with shared fragments and sets of variables, and never mutates', async () => {
  const shared = redis.createOptions();
  const [a, b] = [createInstance(shared), createInstance(shared)];
  const page = 'query Page($id: ID!) { product(id: $id) { ...Card } }';
  const card = 'fragment Card on Product { name }';
  const path = createTempFiles({
    'pages/product.graphql': `\uFEFF${page}\r\nmutation Wipe { wipe }\r\n`,
    'pages/title.gql': '{ title }',
    'fragments.graphql': `${card} fragment Unused on Product { id }`,
    'variables.json': '\uFEFF[{ "id": 1 }, { "id": 2, "other": true }]',
  });
  expect(
    await runJsonCommand('warm', path(), '--url', await a.listen(), '--variables', path('variables.json')),
  ).toEqual({
    code: 0,
    total: 3,
    failed: 0,
    errors: [],
    skipped: [`Wipe (${path('pages/product.graphql')}:2)`],
  });
  expect(a.calls.toSorted()).toEqual(['1', '2', 'title']);

  await getCore(a.larder).cache.waitForBackgroundWork();
  expect(await b.fetchData(`${page} ${card}`, { variables: { id: 2 } })).toEqual({
    product: { name: 'Tin' },
  });
  await b.fetchData('{ title }');
  expect(b.calls).toEqual([]);
});

test('reports what failed, warms the rest, and draws a bar only on a terminal', async () => {
  const path = createTempFiles({ 'a.graphql': 'query Good { title }\nquery Bad { nonsense }' });
  const args = ['warm', path(), '--url', await createInstance().listen()];
  const { code, stdout, stderr } = await runCommand(...args);
  expect({ code, stderr }).toEqual({ code: 1, stderr: '' });
  expect(stdout).toMatch(
    /^Failed Bad \(.*a.graphql:2\), 1 request: Cannot query.*\nWarmed 1 of 2 requests.\n$/,
  );

  const watched = startCli(args, { isTTY: true });
  await watched.exited;
  expect(watched.output.stderr).toMatch(/█{15}░{15} 1\/2/);
});

test('keeps to --concurrency', async () => {
  const held: (() => void)[] = [];
  let maxInFlight = 0;
  const url = await startHttpServer((_, response) => {
    maxInFlight = Math.max(
      maxInFlight,
      held.push(() => response.end('{"data":{}}')),
    );
    if (held.length === 3) setTimeout(() => held.splice(0).forEach((answer) => answer()), 20);
  });
  const path = createTempFiles({
    'a.graphql': createIdRange(9)
      .map((i) => `query Q${i} { title }`)
      .join('\n'),
  });
  expect((await runCommand('warm', path(), '--url', url, '--concurrency', '3')).code).toBe(0);
  expect(maxInFlight).toBe(3);
});

test('sends credentials, and prints none of them', async () => {
  const seen: unknown[] = [];
  const url = await startHttpServer(({ headers: { authorization } }, response) => {
    seen.push(authorization);
    response.writeHead(401).end(JSON.stringify({ errors: [{ message: `Bad \u001B[2J ${authorization}` }] }));
  });
  const args = ['warm', createTempFiles({ 'a.graphql': '{ title }' })(), '--url'];
  const basic = btoa('user:hunter2');
  const results = [
    await runCommand(...args, url, '-H', 'Authorization: Bearer hunter2'),
    await runCommand(...args, url.replace('//', '//user:hunter2@')),
    await runCommand(...args, url, '-H', 'Bearer hunter2'),
  ];
  expect(seen).toEqual(['Bearer hunter2', `Basic ${basic}`]);
  expect(results.map(({ code }) => code)).toEqual([1, 1, 2]);
  for (const secret of ['hunter2', basic, '\u001B'])
    expect(results.map(({ all }) => all).join()).not.toContain(secret);
});

test('a page that is not GraphQL, a redirect and a server that is down are failures', async () => {
  const warm = (url: string) =>
    runCommand('warm', createTempFiles({ 'a.graphql': '{ title }' })(), '--url', url);
  const page = await startHttpServer((_, response) => response.end('<html>'));
  const moved = await startHttpServer((_, response) => response.writeHead(307, { location: page }).end());
  expect(await warm(page)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('not a GraphQL result'),
  });
  expect(await warm(moved)).toMatchObject({ code: 1, stdout: expect.stringContaining('HTTP 307') });
  const closed = await reservePort();
  onTestFinished(() => closed.release());
  expect(await warm(`http://127.0.0.1:${closed.port}`)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('ECONNREFUSED'),
  });
});

test('sends nothing if a file is at fault', async () => {
  const app = createInstance();
  const url = await app.listen();
  const path = createTempFiles({
    'a.graphql': '{ title }',
    'b.graphql': '{\n title(',
    'c.graphql': 'mutation { wipe }',
    'v.json': '[1]',
  });
  for (const [args, message] of [
    [[path()], 'b.graphql:2:8: Syntax Error'],
    [[path('c.graphql')], 'no query'],
    [[path('a.graphql'), '--variables', path('v.json')], 'must contain an object'],
  ] as const) {
    expect(await runCommand('warm', ...args, '--url', url)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  }
  expect(app.calls).toEqual([]);
});

test.each<[string, string | Buffer, string]>([
  ['v.json', Buffer.from('{ "id": "Søren" }', 'latin1'), 'v.json is not UTF-8'],
  ['a.graphql', Buffer.from('{ product(id: "Søren") { name } }', 'latin1'), 'a.graphql is not UTF-8'],
  ['v.json', '', 'v.json is empty'],
  ['v.json', '{\n  "id": "secret",\n}', 'v.json:3 must be JSON'],
  ['v.json', '// secret\n{}', 'no comments'],
  ['v.json', '[["secret"]]', 'must contain an object of variables'],
])('a faulty %s is refused with its cause, and is not quoted (%#)', async (name, content, message) => {
  const app = createInstance();
  const path = createTempFiles({ 'a.graphql': '{ title }', 'v.json': '{}', [name]: content });
  const result = await runCommand('warm', path(), '--variables', path('v.json'), '--url', await app.listen());
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(result.all).not.toContain('secret');
  expect(app.calls).toEqual([]);
});

test('sends each number in the variables as it was written', async () => {
  const bodies: string[] = [];
  const url = await startHttpServer((request, response) => {
    void request.toArray().then((chunks) => {
      bodies.push(chunks.join(''));
      response.end('{"data":{}}');
    });
  });
  const variables = '{"id":9007199254740993,"range":{"bounds":[0.10000000000000000001,-0,1e400]}}';
  const path = createTempFiles({
    'page.graphql': 'query ($id: ID, $range: Range) { product(id: $id, range: $range) { name } }',
    'variables.json': variables,
  });
  await runCommand('warm', path('page.graphql'), '--url', url, '--variables', path('variables.json'));
  expect(bodies).toEqual([expect.stringContaining(`"variables":${variables}`)]);
});
