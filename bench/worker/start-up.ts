import assert from 'node:assert/strict';
import { createIdRange } from '../workloads/dataset.ts';

type Resolvers = Record<string, (parent: unknown, args: { id: string }) => object>;

const HINT = 'directive @cacheControl(ttl: Int) on FIELD_DEFINITION';

/** With `redis`, the time includes importing graphql-larder and connecting. */
export async function timeStartUp({ types, redis }: { types: number; redis?: string }): Promise<number> {
  const { createSchema, createYoga } = await import('graphql-yoga');
  const { typeDefs, resolvers } = createLargeSchema(types);

  const start = performance.now();
  const library = redis === undefined ? undefined : await import('graphql-larder');
  const yoga = createYoga({
    schema: createSchema({ typeDefs: [library?.larderTypeDefs ?? HINT, typeDefs], resolvers }),
    plugins:
      library && redis ? [library.useLarder(library.createLarder({ redis, version: 'bench' }), {})] : [],
  });
  const response = await yoga.fetch('http://localhost/graphql?query={thing1(id:1){id next{id}}}');
  const result: unknown = await response.json();
  const elapsed = performance.now() - start;

  assert.deepEqual(result, { data: { thing1: { id: '1', next: { id: '2' } } } });
  return elapsed;
}

/** A ring of entity types, each with ten fields, a hinted query and a mutation. */
function createLargeSchema(types: number): { typeDefs: string; resolvers: Record<string, Resolvers> } {
  const numbers = createIdRange(types);
  const scalars = createIdRange(7).map((n) => `text${n}: String`);
  const typeDefs = `
    type Query { ${numbers.map((n) => `thing${n}(id: ID!): Thing${n} @cacheControl(ttl: 60)`).join('\n')} }
    type Mutation { ${numbers.map((n) => `saveThing${n}(id: ID!): Thing${n}`).join('\n')} }
    ${numbers
      .map(
        (n) =>
          `type Thing${n} { id: ID! ${scalars.join(' ')} next: Thing${(n % types) + 1} peers: [Thing${n}!] }`,
      )
      .join('\n')}`;

  const resolveById = (_: unknown, { id }: { id: string }): object => ({ id });
  const relations = { next: () => ({ id: '2' }), peers: () => [] };
  const resolvers = {
    Query: Object.fromEntries(numbers.map((n) => [`thing${n}`, resolveById])),
    Mutation: Object.fromEntries(numbers.map((n) => [`saveThing${n}`, resolveById])),
    ...Object.fromEntries(numbers.map((n) => [`Thing${n}`, relations])),
  };
  return { typeDefs, resolvers };
}
