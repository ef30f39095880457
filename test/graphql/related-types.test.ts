import { many, one } from 'graphql-larder';
import type { Target } from 'graphql-larder';
import { expect, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { createCachedServer, createTestLarder } from '../support/harness.ts';
import { createTable, setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

const TYPE_DEFS = /* GraphQL */ `
  interface Media {
    id: ID!
    title: String
  }
  type Film implements Media {
    id: ID!
    title: String
  }
  type Book implements Media {
    id: ID!
    title: String
  }
  union Printed = Book
  type Query {
    media(id: ID!): Media @cacheControl(ttl: 600)
    shelf(id: ID!): [Media] @cacheControl(ttl: 600)
    film(id: ID!): Film @cacheControl(ttl: 600)
    book(id: ID!): Book @cacheControl(ttl: 600)
  }
`;

const [MEDIA_1, MEDIA_2, SHELF_7, FILM_1, BOOK_1] = [
  'media(id: 1)',
  'media(id: 2)',
  'shelf(id: 7)',
  'film(id: 1)',
  'book(id: 1)',
].map((field) => `{ ${field} { title } }`) as [string, string, string, string, string];

function deployCatalog() {
  const films = createTable(
    { id: 1, title: 'One', shelf: 6, __typename: 'Film' },
    { id: 2, title: 'Two', shelf: 7, __typename: 'Film' },
  );
  const books = createTable({ id: 1, title: 'Book' });
  const app = deploy({
    typeDefs: TYPE_DEFS,
    loaders: {
      media: one({ type: 'Media', ttl: 600, load: (ids) => films.selectIn('id', ids) }),
      shelf: many({ type: 'Media', by: 'shelf', ttl: 600, load: (ids) => films.selectIn('shelf', ids) }),
      film: one({ type: 'Film', ttl: 600, load: (ids) => films.selectIn('id', ids), save: films.put }),
      book: one({ type: 'Book', ttl: 600, load: (ids) => books.selectIn('id', ids) }),
    },
    resolvers: {
      Query: Object.fromEntries(
        ['media', 'shelf', 'film', 'book'].map((name) => [
          name,
          (_: unknown, { id }: any, { loaders }: any) => loaders[name].load(id),
        ]),
      ),
    },
  });
  // It has no schema, and so does not know that the types are related.
  const job = createTestLarder({ ...app.store, loaders: app.definitions });
  const findInvalidated = (change: () => Promise<unknown>) =>
    app.findInvalidatedQueries(change, [MEDIA_1, MEDIA_2, SHELF_7, FILM_1, BOOK_1]);
  return { app, job, films, findInvalidated };
}

test.for(['server', 'job'] as const)(
  'a save by a %s reaches the interface, and no sibling type',
  async (writer) => {
    const { app, job, findInvalidated } = deployCatalog();
    const { film } = (writer === 'job' ? job : app.larder).loaders() as any;
    expect(await findInvalidated(() => film.save({ id: 1, title: 'New' }))).toEqual([
      MEDIA_1,
      SHELF_7,
      FILM_1,
    ]);
  },
);

test.for<[Target, string[]]>([
  ['Film:1', [MEDIA_1, SHELF_7, FILM_1]],
  ['Film', [MEDIA_1, MEDIA_2, SHELF_7, FILM_1]],
  [{ prefix: 'Film:1' }, [MEDIA_1, MEDIA_2, SHELF_7, FILM_1]],
  [{ prefix: 'Fi' }, [MEDIA_1, MEDIA_2, SHELF_7, FILM_1]],
  ['Media:1', [MEDIA_1, SHELF_7, FILM_1, BOOK_1]],
  ['Printed:1', [BOOK_1]],
])('a job that invalidates %j reaches the related types', async ([target, expected]) => {
  const { job, findInvalidated } = deployCatalog();
  expect(await findInvalidated(() => job.invalidate(target))).toEqual(expected);
});

test("a server's change reaches a reader that has no schema", async () => {
  const { app, job } = deployCatalog();
  const { media } = job.loaders() as any;
  await media.load(1);
  await (app.larder.loaders() as any).film.save({ id: 1, title: 'New' });
  expect(await media.load(1)).toMatchObject({ title: 'New' });
});

test('a change that was read before the schema was loaded reaches the related types', async () => {
  const { job, films } = deployCatalog();
  const { media } = job.loaders() as any;
  await media.load(1);
  await getCore(job).cache.waitForBackgroundWork();
  await films.put({ id: 1, title: 'New' });
  await job.invalidate('Film:1');
  await media.load(1);

  createCachedServer(job, { typeDefs: TYPE_DEFS, resolvers: {} });
  expect(await media.load(1)).toMatchObject({ title: 'New' });
});
