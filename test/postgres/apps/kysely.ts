import { createSchema } from 'graphql-yoga';
import { CamelCasePlugin, Kysely, PostgresDialect } from 'kysely';
import type { Pool } from 'pg';
import { assertAllowed, readAppFile } from './app.ts';
import type { OrmApp, Viewer } from './app.ts';

type Resolver = (parent: any, args: any, context: { db: Kysely<any>; viewer: Viewer | null }) => unknown;

const byId = (db: Kysely<any>, table: string, id: number) =>
  db.selectFrom(table).selectAll().where('id', '=', id).executeTakeFirst();

const books = (db: Kysely<any>) => db.selectFrom('books').selectAll('books').orderBy('books.id');

/** A query in each resolver, with no batching. */
const resolvers: Record<string, Record<string, Resolver>> = {
  Query: {
    book: (_, { id }, { db }) => byId(db, 'books', id),
    bookBySlug: (_, { slug }, { db }) => books(db).where('slug', '=', slug).executeTakeFirst(),
    books: (_, { genreId, first }, { db }) => books(db).where('genreId', '=', genreId).limit(first).execute(),
    search: (_, { text }, { db }) => books(db).where('title', 'ilike', `%${text}%`).limit(5).execute(),
    author: (_, { id }, { db }) => byId(db, 'authors', id),
    publisher: (_, { id }, { db }) => byId(db, 'publishers', id),
    genres: (_, __, { db }) => db.selectFrom('genres').selectAll().orderBy('id').execute(),
    latestReviews: (_, __, { db }) =>
      db.selectFrom('reviews').selectAll().orderBy('id', 'desc').limit(5).execute(),
    member: (_, { id }, { db }) => byId(db, 'members', id),
    me: (_, __, { db, viewer }) => viewer && byId(db, 'members', viewer.id),
    async revenue(_, __, { db, viewer }) {
      assertAllowed(viewer?.isStaff);
      const { total } = await db
        .selectFrom('orderLines')
        .select(db.fn.sum('price').as('total'))
        .executeTakeFirstOrThrow();
      return Number(total);
    },
  },
  Mutation: {
    setPrice: (_, { id, price }, { db }) =>
      db.updateTable('books').set({ price }).where('id', '=', id).returningAll().executeTakeFirst(),
    moveBook: (_, { id, genreId }, { db }) =>
      db.updateTable('books').set({ genreId }).where('id', '=', id).returningAll().executeTakeFirst(),
    deleteBook: async (_, { id }, { db }) =>
      (await db.deleteFrom('books').where('id', '=', id).executeTakeFirst()).numDeletedRows > 0,
    renameAuthor: (_, { id, name }, { db }) =>
      db.updateTable('authors').set({ name }).where('id', '=', id).returningAll().executeTakeFirst(),
    addReview(_, review, { db, viewer }) {
      assertAllowed(viewer);
      return db
        .insertInto('reviews')
        .values({ ...review, memberId: viewer.id })
        .returningAll()
        .executeTakeFirst();
    },
    deleteReview: async (_, { id }, { db }) =>
      (await db.deleteFrom('reviews').where('id', '=', id).executeTakeFirst()).numDeletedRows > 0,
    async wish(_, { bookId }, { db, viewer }) {
      assertAllowed(viewer);
      await db
        .insertInto('wishes')
        .values({ bookId, memberId: viewer.id })
        .onConflict((on) => on.doNothing())
        .execute();
      return true;
    },
    order(_, { bookId }, { db, viewer }) {
      assertAllowed(viewer);
      return db.transaction().execute(async (trx) => {
        const { price } = await books(trx).where('id', '=', bookId).executeTakeFirstOrThrow();
        const { id } = await trx
          .insertInto('orders')
          .values({ memberId: viewer.id })
          .returning('id')
          .executeTakeFirstOrThrow();
        await trx.insertInto('orderLines').values({ orderId: id, bookId, price }).execute();
        return id;
      });
    },
  },
  Book: {
    genre: (book, _, { db }) => byId(db, 'genres', book.genreId),
    publisher: (book, _, { db }) => byId(db, 'publishers', book.publisherId),
    authors: (book, _, { db }) =>
      db
        .selectFrom('authors')
        .innerJoin('credits', 'credits.authorId', 'authors.id')
        .selectAll('authors')
        .where('credits.bookId', '=', book.id)
        .orderBy('authors.id')
        .execute(),
    reviews: (book, _, { db }) =>
      db
        .selectFrom('reviews')
        .selectAll()
        .where('bookId', '=', book.id)
        .orderBy('id', 'desc')
        .limit(5)
        .execute(),
  },
  Publisher: {
    books: (publisher, _, { db }) => books(db).where('publisherId', '=', publisher.id).execute(),
  },
  Author: {
    books: (author, _, { db }) =>
      books(db)
        .innerJoin('credits', 'credits.bookId', 'books.id')
        .where('credits.authorId', '=', author.id)
        .execute(),
  },
  Review: {
    member: (review, _, { db }) => byId(db, 'members', review.memberId),
  },
  Member: {
    email(member, _, { viewer }) {
      assertAllowed(viewer?.id === member.id);
      return member.email;
    },
    wishes: (member, _, { db }) =>
      books(db)
        .innerJoin('wishes', 'wishes.bookId', 'books.id')
        .where('wishes.memberId', '=', member.id)
        .execute(),
    orders(member, _, { db, viewer }) {
      assertAllowed(viewer?.id === member.id);
      return db.selectFrom('orders').selectAll().where('memberId', '=', member.id).orderBy('id').execute();
    },
  },
  Order: {
    lines: (order, _, { db }) =>
      db.selectFrom('orderLines').selectAll().where('orderId', '=', order.id).orderBy('id').execute(),
  },
  OrderLine: {
    book: (line, _, { db }) => line.bookId && byId(db, 'books', line.bookId),
  },
};

export function createApp(pool: Pool): OrmApp {
  const db = new Kysely<any>({ dialect: new PostgresDialect({ pool }), plugins: [new CamelCasePlugin()] });
  return {
    db,
    schema: createSchema({ typeDefs: readAppFile('schema.graphql'), resolvers }),
    renameMember: (id, name) => db.updateTable('members').set({ name }).where('id', '=', id).execute(),
  };
}
