import { desc, eq, ilike, sum } from 'drizzle-orm';
import type { Cache } from 'drizzle-orm/cache/core';
import { drizzle } from 'drizzle-orm/node-postgres';
import type { NodePgDatabase } from 'drizzle-orm/node-postgres';
import { createSchema } from 'graphql-yoga';
import type { Pool } from 'pg';
import { assertAllowed, readAppFile } from './app.ts';
import type { OrmApp, Viewer } from './app.ts';
import * as tables from './drizzle-tables.ts';

const { authors, books, credits, genres, members, orderLines, orders, publishers, reviews, wishes } = tables;

type Context = { db: NodePgDatabase<typeof tables>; viewer: Viewer | null };
type Resolver = (parent: any, args: any, context: Context) => unknown;

const CREDITS = { with: { author: true }, orderBy: credits.authorId } as const;
const LATEST = { with: { member: true }, orderBy: desc(reviews.id), limit: 5 } as const;
const PAGE = { genre: true, publisher: true, credits: CREDITS, reviews: LATEST } as const;

const first = async <Row>(rows: PromiseLike<Row[]>) => (await rows)[0];

/** A root field fetches what its page usually shows. A field whose parent came without it makes its own query. */
export const resolvers: Record<string, Record<string, Resolver>> = {
  Query: {
    book: (_, { id }, { db }) => db.query.books.findFirst({ where: eq(books.id, id), with: PAGE }),
    bookBySlug: (_, { slug }, { db }) =>
      db.query.books.findFirst({ where: eq(books.slug, slug), with: { publisher: true } }),
    books: (_, { genreId, first: limit }, { db }) =>
      db.query.books.findMany({
        where: eq(books.genreId, genreId),
        with: { credits: CREDITS },
        orderBy: books.id,
        limit,
      }),
    search: (_, { text }, { db }) =>
      db.query.books.findMany({ where: ilike(books.title, `%${text}%`), orderBy: books.id, limit: 5 }),
    author: (_, { id }, { db }) =>
      db.query.authors.findFirst({
        where: eq(authors.id, id),
        with: { credits: { with: { book: { with: { genre: true } } }, orderBy: credits.bookId } },
      }),
    publisher: (_, { id }, { db }) =>
      db.query.publishers.findFirst({ where: eq(publishers.id, id), with: { books: { orderBy: books.id } } }),
    genres: (_, __, { db }) => db.query.genres.findMany({ orderBy: genres.id }),
    latestReviews: (_, __, { db }) => db.query.reviews.findMany(LATEST),
    member: (_, { id }, { db }) => db.query.members.findFirst({ where: eq(members.id, id) }),
    me: (_, __, { db, viewer }) => viewer && db.query.members.findFirst({ where: eq(members.id, viewer.id) }),
    async revenue(_, __, { db, viewer }) {
      assertAllowed(viewer?.isStaff);
      const [row] = await db.select({ total: sum(orderLines.price) }).from(orderLines);
      return Number(row!.total);
    },
  },
  Mutation: {
    setPrice: (_, { id, price }, { db }) =>
      first(db.update(books).set({ price }).where(eq(books.id, id)).returning()),
    moveBook: (_, { id, genreId }, { db }) =>
      first(db.update(books).set({ genreId }).where(eq(books.id, id)).returning()),
    deleteBook: async (_, { id }, { db }) => (await db.delete(books).where(eq(books.id, id))).rowCount === 1,
    renameAuthor: (_, { id, name }, { db }) =>
      first(db.update(authors).set({ name }).where(eq(authors.id, id)).returning()),
    addReview(_, review, { db, viewer }) {
      assertAllowed(viewer);
      return first(
        db
          .insert(reviews)
          .values({ ...review, memberId: viewer.id })
          .returning(),
      );
    },
    deleteReview: async (_, { id }, { db }) =>
      (await db.delete(reviews).where(eq(reviews.id, id))).rowCount === 1,
    async wish(_, { bookId }, { db, viewer }) {
      assertAllowed(viewer);
      await db.insert(wishes).values({ bookId, memberId: viewer.id }).onConflictDoNothing();
      return true;
    },
    order(_, { bookId }, { db, viewer }) {
      assertAllowed(viewer);
      return db.transaction(async (tx) => {
        const book = await tx.query.books.findFirst({ where: eq(books.id, bookId) });
        const order = await first(tx.insert(orders).values({ memberId: viewer.id }).returning());
        await tx.insert(orderLines).values({ orderId: order!.id, bookId, price: book!.price });
        return order!.id;
      });
    },
  },
  Book: {
    genre: (book, _, { db }) =>
      book.genre ?? db.query.genres.findFirst({ where: eq(genres.id, book.genreId) }),
    publisher: (book, _, { db }) =>
      book.publisher ?? db.query.publishers.findFirst({ where: eq(publishers.id, book.publisherId) }),
    async authors(book, _, { db }) {
      const found =
        book.credits ?? (await db.query.credits.findMany({ where: eq(credits.bookId, book.id), ...CREDITS }));
      return found.map((credit: any) => credit.author);
    },
    reviews: (book, _, { db }) =>
      book.reviews ?? db.query.reviews.findMany({ where: eq(reviews.bookId, book.id), ...LATEST }),
  },
  Publisher: {
    books: (publisher, _, { db }) =>
      publisher.books ??
      db.query.books.findMany({ where: eq(books.publisherId, publisher.id), orderBy: books.id }),
  },
  Author: {
    async books(author, _, { db }) {
      const found =
        author.credits ??
        (await db.query.credits.findMany({
          where: eq(credits.authorId, author.id),
          with: { book: true },
          orderBy: credits.bookId,
        }));
      return found.map((credit: any) => credit.book);
    },
  },
  Review: {
    member: (review, _, { db }) =>
      review.member ?? db.query.members.findFirst({ where: eq(members.id, review.memberId) }),
  },
  Member: {
    email(member, _, { viewer }) {
      assertAllowed(viewer?.id === member.id);
      return member.email;
    },
    async wishes(member, _, { db }) {
      const found = await db.query.wishes.findMany({
        where: eq(wishes.memberId, member.id),
        with: { book: true },
        orderBy: wishes.bookId,
      });
      return found.map((wish) => wish.book);
    },
    orders(member, _, { db, viewer }) {
      assertAllowed(viewer?.id === member.id);
      return db.query.orders.findMany({
        where: eq(orders.memberId, member.id),
        with: { lines: { with: { book: true }, orderBy: orderLines.id } },
        orderBy: orders.id,
      });
    },
  },
};

/** `cache` is Drizzle's own, which the benchmark compares with. */
export function createApp(pool: Pool, cache?: Cache): OrmApp {
  const db = drizzle(pool, { schema: tables, casing: 'snake_case', cache });
  return {
    db,
    schema: createSchema({ typeDefs: readAppFile('schema.graphql'), resolvers }),
    renameMember: async (id, name) => db.update(members).set({ name }).where(eq(members.id, id)),
  };
}
