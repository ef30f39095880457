import { expect, test, vi } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { createUserFixture, warmAndExpectHit } from './fixture.ts';

const redis = setUpRedis();

function setUp() {
  const userFixture = createUserFixture();
  const readers: unknown[] = [];
  const readFileText = (file: File) => {
    readers.push(file);
    return file.text();
  };
  const server = userFixture.createCachedServer(redis.createOptions(), {
    typeDefs: `
      scalar File
      extend type Query { contents(file: File!): String @cacheControl(ttl: 60) }
      extend type Mutation { importName(id: ID!, file: File!): User @invalidates }`,
    resolvers: {
      Query: { contents: (_: unknown, { file }: any) => readFileText(file) },
      Mutation: {
        importName: async (_: unknown, { id, file }: any) =>
          userFixture.db.rename(id, await readFileText(file)),
      },
    },
  });
  async function sendUpload(query: string, text: string) {
    const { FormData, File } = server.yoga.fetchAPI;
    const body = new FormData();
    body.set('operations', JSON.stringify({ query, variables: { file: null } }));
    body.set('map', JSON.stringify({ 0: ['variables.file'] }));
    body.set('0', new File([text], 'name.txt'));
    return (await server.yoga.fetch('http://localhost/graphql', { method: 'POST', body })).json();
  }
  return { server, sendUpload, readers };
}

test('a mutation takes a file, which only its resolver reads, and invalidates', async () => {
  const { server, sendUpload, readers } = setUp();
  await warmAndExpectHit(server, '{ user(id: 1) { name } }');
  const text = vi.spyOn(server.yoga.fetchAPI.File.prototype, 'text');

  expect(
    await sendUpload('mutation ($file: File!) { importName(id: 1, file: $file) { name } }', 'uno'),
  ).toEqual({
    data: { importName: { name: 'uno' } },
  });
  expect(text.mock.contexts).toEqual(readers);
  text.mockRestore();
  expect(await server.fetchData('{ user(id: 1) { name } }')).toEqual({ user: { name: 'uno' } });
});

test('two files of one name and size never share the answer to a hinted query', async () => {
  const { sendUpload } = setUp();
  for (const contents of ['aaa', 'bbb']) {
    expect(await sendUpload('query ($file: File!) { contents(file: $file) }', contents)).toEqual({
      data: { contents },
    });
  }
});
