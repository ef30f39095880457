import type { GraphQLSchema } from 'graphql';
import { larderTypeDefs, useLarder } from 'graphql-larder';
import { createSchema, createYoga } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import { expect, test } from 'vitest';
import { createCachedServer, simulateIo, setUpRedis, createTestLarder } from '../support/harness.ts';

const redis = setUpRedis();

function createSchemaVersions() {
  const state = { reads: 0, text: 'old' };
  /** `label` is also a field, so that two versions differ in their SDL. */
  const createVersion = (label: string, hint = '@cacheControl(ttl: 60)') =>
    createSchema<any>({
      typeDefs: [
        larderTypeDefs,
        `type Note { id: ID!, text: String, ${label}: Int }
         type Query { note(id: ID!): Note ${hint} }
         type Mutation { edit(id: ID!): Note }`,
      ],
      resolvers: {
        Query: { note: (_, { id }) => (state.reads++, simulateIo({ id, text: `${label} ${state.text}` })) },
        Mutation: { edit: (_, { id }) => ((state.text = 'new'), { id }) },
      },
    });
  return { state, createVersion };
}

const NOTE = '{ note(id: 1) { text } }';

test('a schema that is set at run time has its own entries and hints', async () => {
  const { state, createVersion } = createSchemaVersions();
  let replace!: (schema: GraphQLSchema) => void;
  const plugin: Plugin = { onPluginInit: ({ setSchema }) => void (replace = setSchema) };
  const server = createCachedServer(createTestLarder(redis.createOptions()), {
    schema: createVersion('a'),
    before: [plugin],
  });
  const fetchTwice = async () => [
    (await server.fetchData(NOTE)).note.text,
    (await server.fetchData(NOTE)).note.text,
  ];

  expect([await fetchTwice(), state.reads]).toEqual([['a old', 'a old'], 1]);
  replace(createVersion('b'));
  expect([await fetchTwice(), state.reads]).toEqual([['b old', 'b old'], 2]);
  replace(createVersion('b', '@cacheControl(ttl: 0)'));
  expect([await fetchTwice(), state.reads]).toEqual([['b old', 'b old'], 4]);
});

test('schemas chosen for each request stay apart, and invalidate each other', async () => {
  const { state, createVersion } = createSchemaVersions();
  const schemas: Record<string, GraphQLSchema> = { a: createVersion('a'), b: createVersion('b') };
  const server = createCachedServer(createTestLarder(redis.createOptions()), {
    schema: schemas.a!,
    yoga: { schema: ({ request }: any) => simulateIo(schemas[request.headers.get('edition')]) },
  });
  const fetchBothVersions = () =>
    Promise.all(
      ['a', 'b'].map(
        async (name) => (await server.fetchData(NOTE, { headers: { edition: name } })).note.text,
      ),
    );

  expect(await fetchBothVersions()).toEqual(['a old', 'b old']);
  expect([await fetchBothVersions(), state.reads]).toEqual([['a old', 'b old'], 2]);
  await server.fetchData('mutation { edit(id: 1) { id } }', { headers: { edition: 'a' } });
  expect(await fetchBothVersions()).toEqual(['a new', 'b new']);
});

test('a promised schema with a bad hint fails every request, not only the first', async () => {
  const { state, createVersion } = createSchemaVersions();
  const schema = createVersion('a', '@cacheControl(ttl: -1)');
  const server = createCachedServer(createTestLarder(), {
    schema,
    yoga: { schema: Promise.resolve(schema) },
  });
  for (const query of [NOTE, 'mutation { edit(id: 1) { id } }']) {
    expect((await server.sendQuery(query)).errors?.[0].message).toMatch(/Query\.note/);
  }
  expect(state).toEqual({ reads: 0, text: 'old' });
});

test('the plugin is refused if it is listed twice, or if the context has `loaders`', async () => {
  const schema = createSchemaVersions().createVersion('a');
  const larder = createTestLarder();
  expect(() => createYoga({ schema, plugins: [useLarder(larder), useLarder(larder)] })).toThrow(/only once/);
  const server = createCachedServer(larder, { schema, context: () => ({ loaders: {} }) });
  expect((await server.sendQuery(NOTE)).errors?.[0].message).toMatch(/already has `loaders`/);
});
