import { and, desc, eq, getTableColumns, ilike } from 'drizzle-orm';
import { Cache } from 'drizzle-orm/cache/core';
import type { MutationOption } from 'drizzle-orm/cache/core';
import type { NodePgDatabase } from 'drizzle-orm/node-postgres';
import type { PgTable, PgColumn } from 'drizzle-orm/pg-core';
import type { GraphQLSchema } from 'graphql';
import { createSchema } from 'graphql-yoga';
import { assertAllowed, readAppFile } from '../../test/postgres/apps/app.ts';
import type { Viewer } from '../../test/postgres/apps/app.ts';
import * as tables from '../../test/postgres/apps/drizzle-tables.ts';
import { resolvers as relational } from '../../test/postgres/apps/drizzle.ts';

/** A store for Drizzle's own cache. It is in memory, so it is faster than the one that Drizzle ships, for Upstash. */
export class MemoryCache extends Cache {
  readonly #results = new Map<string, unknown[]>();
  readonly #keysByTable = new Map<string, Set<string>>();

  strategy(): 'all' {
    return 'all';
  }

  async get(key: string): Promise<unknown[] | undefined> {
    return this.#results.get(key);
  }

  async put(key: string, result: unknown[], names: string[]): Promise<void> {
    this.#results.set(key, result);
    for (const name of names)
      this.#keysByTable.set(name, (this.#keysByTable.get(name) ?? new Set()).add(key));
  }

  async onMutate({ tables: names }: MutationOption): Promise<void> {
    for (const name of [names].flat() as string[]) {
      for (const key of this.#keysByTable.get(name) ?? []) this.#results.delete(key);
      this.#keysByTable.delete(name);
    }
  }
}

const { authors, books, credits, genres, members, orderLines, orders, publishers, reviews, wishes } = tables;

type Db = NodePgDatabase;
type Resolver = (
  parent: Record<string, number>,
  args: { id: number; slug: string; text: string; genreId: number; first: number },
  context: { db: Db; viewer: Viewer | null },
) => unknown;

const selectById = async (
  db: Db,
  table: PgTable & { id: PgColumn },
  id: number | undefined,
): Promise<unknown> => (await db.select().from(table).where(eq(table.id, id)))[0];

const BOOK_COLUMNS = getTableColumns(books);

const selectResolvers: Record<string, Record<string, Resolver>> = {
  Query: {
    book: (_, { id }, { db }) => selectById(db, books, id),
    bookBySlug: async (_, { slug }, { db }) => (await db.select().from(books).where(eq(books.slug, slug)))[0],
    books: (_, { genreId, first }, { db }) =>
      db.select().from(books).where(eq(books.genreId, genreId)).orderBy(books.id).limit(first),
    search: (_, { text }, { db }) =>
      db
        .select()
        .from(books)
        .where(ilike(books.title, `%${text}%`))
        .orderBy(books.id)
        .limit(5),
    author: (_, { id }, { db }) => selectById(db, authors, id),
    publisher: (_, { id }, { db }) => selectById(db, publishers, id),
    genres: (_, __, { db }) => db.select().from(genres).orderBy(genres.id),
    latestReviews: (_, __, { db }) => db.select().from(reviews).orderBy(desc(reviews.id)).limit(5),
    member: (_, { id }, { db }) => selectById(db, members, id),
    me: (_, __, { db, viewer }) => viewer && selectById(db, members, viewer.id),
  },
  Book: {
    genre: (book, _, { db }) => selectById(db, genres, book.genreId),
    publisher: (book, _, { db }) => selectById(db, publishers, book.publisherId),
    authors: (book, _, { db }) =>
      db
        .select(getTableColumns(authors))
        .from(authors)
        .innerJoin(credits, and(eq(credits.authorId, authors.id), eq(credits.bookId, book.id!)))
        .orderBy(authors.id),
    reviews: (book, _, { db }) =>
      db.select().from(reviews).where(eq(reviews.bookId, book.id!)).orderBy(desc(reviews.id)).limit(5),
  },
  Publisher: {
    books: (publisher, _, { db }) =>
      db.select().from(books).where(eq(books.publisherId, publisher.id!)).orderBy(books.id),
  },
  Author: {
    books: (author, _, { db }) =>
      db
        .select(BOOK_COLUMNS)
        .from(books)
        .innerJoin(credits, and(eq(credits.bookId, books.id), eq(credits.authorId, author.id!)))
        .orderBy(books.id),
  },
  Review: {
    member: (review, _, { db }) => selectById(db, members, review.memberId),
  },
  Member: {
    wishes: (member, _, { db }) =>
      db
        .select(BOOK_COLUMNS)
        .from(books)
        .innerJoin(wishes, and(eq(wishes.bookId, books.id), eq(wishes.memberId, member.id!)))
        .orderBy(books.id),
    orders(member, _, { db, viewer }) {
      assertAllowed(viewer?.id === member.id);
      return db.select().from(orders).where(eq(orders.memberId, member.id!)).orderBy(orders.id);
    },
  },
  Order: {
    lines: (order, _, { db }) =>
      db.select().from(orderLines).where(eq(orderLines.orderId, order.id!)).orderBy(orderLines.id),
  },
  OrderLine: {
    book: (line, _, { db }) => line.bookId && selectById(db, books, line.bookId),
  },
};

/** Relational queries bypass Drizzle's cache, so it is given the same app written with `select()`. */
export function createSelectSchema(): GraphQLSchema {
  return createSchema({
    typeDefs: readAppFile('schema.graphql'),
    resolvers: [relational, selectResolvers] as never,
  });
}
