import DataLoader from 'dataloader';
import { GraphQLError, GraphQLScalarType } from 'graphql';
import { many, one } from 'graphql-larder';
import { simulateIo } from '../../support/harness.ts';

/** A small schema with one of everything that the cache treats differently. */
export const typeDefs = /* GraphQL */ `
  scalar Moment
  scalar Json
  enum Mood {
    CALM
    LOUD
  }
  interface Node {
    id: ID!
  }
  union Hit = Author | Post | Advert
  union Cover = Photo | Quote
  input Filter {
    minScore: Int = 0
    authorId: ID
  }

  type Query {
    post(id: ID!): Post @cacheControl(ttl: 600)
    requiredPost(id: ID!): Post! @cacheControl(ttl: 600)
    author(id: ID!): Author
    node(id: ID!): Node @cacheControl(ttl: 600)
    posts(filter: Filter, first: Int = 3): [Post!]! @cacheControl(ttl: 600)
    page(first: Int = 2): PostConnection! @cacheControl(ttl: 600)
    grid: [[Post]] @cacheControl(ttl: 600)
    shelves: [[Node!]!]! @cacheControl(ttl: 600)
    search(first: Int = 4): [Hit]! @cacheControl(ttl: 600)
    postCount: Int! @cacheControl(ttl: 600)
    topScore: Int @cacheControl(ttl: 600) @cacheTag(tags: ["Post"])
    me: Author @cacheControl(ttl: 600, scope: PRIVATE)
    forgotten: Author @cacheControl(ttl: 600)
    latest: Post
    guardedPost(id: ID!): Post!
    guardedPosts: [Post!]
    guardedAuthors: [Author]!
    guardedHits: [Hit]
    board: Board! @cacheControl(ttl: 600)
  }

  type Author implements Node @cacheControl(ttl: 300) {
    id: ID!
    name: String!
    greeting: String! @cacheControl(ttl: 300, vary: ["locale"])
    posts(first: Int = 2): [Post!]!
    best: Post
    featured: Post! @cacheControl(ttl: 300)
    postCount: Int! @cacheControl(ttl: 300)
    isMe: Boolean!
    email: String!
    seenAt: Moment!
    settings: Json
    picks: [Post!]
    mentions: [[Hit]!]
  }

  type Post implements Node {
    id: ID!
    title(shout: Boolean = false): String!
    score: Int!
    mood: Mood!
    at: Moment!
    labels: [String!]
    author: Author!
    editor: Author
    related: [Post!]! @cacheControl(ttl: 300)
    meta: Meta!
    liked: Boolean! @cacheControl(ttl: 300, scope: PRIVATE)
    rank: Int! @cacheControl(ttl: 0)
    draft: String
    reader: Author
    guarded: Author!
    fragile: Int
    brittle: Int!
    memo: Int
    rivals(filter: Filter): Int @cacheControl(ttl: 300)
    extra: Json
    weight: Float
    cover: Cover
    tile: Cover!
    readers: [Author]!
    marks: Marks!
    myMarks: Marks
  }

  "One table of numbers under each nullability, so that a bad cell nulls each level in turn."
  type Marks {
    cell: [[Int]]
    row: [[Int!]]
    table: [[Int!]!]
    owner: [[Int!]!]!
    myCell: [[Int]!]!
    myRow: [[Int!]]!
    myTable: [[Int!]!]
    myOwner: [[Int!]!]!
  }
  type Photo {
    url: String!
    seen: Boolean!
  }
  type Quote {
    words: [String!]!
    by: Author
  }

  type Board {
    founder: Author
    postCount: Int!
    query: Query!
  }
  type Meta {
    words: Int!
    mine: Mood!
  }
  type Advert {
    text: String!
    forYou(prefix: String = "for"): String
  }
  type PostConnection {
    total: Int!
    edges: [PostEdge]!
  }
  type PostEdge {
    cursor: String!
    node: Post!
  }

  type PostPayload {
    post: Post
  }
  type Mutation {
    savePost(id: ID!, authorId: ID!, score: Int!): PostPayload! @invalidates(tags: [])
    deletePost(id: ID!): Boolean! @invalidates(tags: ["Post:{args.id}"])
    rescoreAndFail(id: ID!, score: Int!): Post @invalidates(tags: [])
    rename(id: ID!, name: String!): Author @invalidates(tags: [])
    like(id: ID!): Boolean! @invalidates(tags: [])
    reverseScores: Boolean
    posts: PostMutations!
  }
  type PostMutations {
    move(id: ID!, authorId: ID!): Post
    remove(id: ID!): Removed
  }
  type Removed {
    id: ID!
  }
`;

/** The root fields that check the viewer, and so are live parents. */
export const GUARDED_ROOTS = ['guardedPost', 'guardedPosts', 'guardedAuthors', 'guardedHits'];

/** What a writer of JSON must escape, or must leave alone. */
const EDGE_CASE_TEXT = ['"\\/', '\n\u0000\u2028', 'é猫🙂', '$& $1', '</script>', ''];
const EDGE_CASE_JSON = { b: [null, undefined, {}], 2: new Date(0), a: undefined, 1: { '"': 1.5 } };

/** The ways in which an Int can fail, for scores from 5. */
const BAD_CELLS = [() => 'five', () => new Error('Returned.'), () => Promise.reject(new Error('Rejected.'))];

export function createFixture() {
  const authors = new Map([1, 2, 3].map((id) => [id, { id, name: `Author ${id}` }]));
  const createPostRow = (id: number, authorId: number, score: number) => ({
    id,
    authorId,
    score,
    title: `Post "${id}" é${score}`,
    mood: score % 2 ? 'LOUD' : 'CALM',
    at: new Date(Date.UTC(2020, 0, score + 1)),
    labels: id % 2 ? ['a', `${score}`] : null,
    meta: { words: score * 10, authorId },
  });
  const posts = new Map([11, 12, 13, 14].map((id) => [id, createPostRow(id, (id % 3) + 1, id - 10)]));
  const likes = new Set<string>();

  const read = <T>(value: T) => simulateIo(structuredClone(value));
  const ranked = () => [...posts.values()].sort((a, b) => b.score - a.score || a.id - b.id);
  const db = {
    authors: (ids: readonly number[]) => read([...authors.values()].filter((row) => ids.includes(row.id))),
    posts: (ids: readonly number[]) => read([...posts.values()].filter((row) => ids.includes(row.id))),
    postsBy: (ids: readonly number[]) => read(ranked().filter((row) => ids.includes(row.authorId))),
    ranked: () => read(ranked()),
    rankedSync: () => structuredClone(ranked()),
    liked: (user: string, id: number) => read(likes.has(`${user}:${id}`)),
  };

  const loaders = {
    author: one({ type: 'Author', ttl: 600, load: db.authors }),
    post: one({ type: 'Post', ttl: 600, load: db.posts }),
    postsBy: many({ type: 'Post', by: 'authorId', ttl: 600, load: db.postsBy }),
  };
  const createLoader = (load: (id: number) => Promise<unknown>) =>
    new DataLoader((ids: readonly number[]) => Promise.all(ids.map(load)), { cache: false });
  const createUncachedLoaders = () => ({
    author: createLoader(async (id) => (await db.authors([id]))[0] ?? null),
    post: createLoader(async (id) => (await db.posts([id]))[0] ?? null),
    postsBy: createLoader((id) => db.postsBy([id])),
  });

  const requireViewerId = ({ viewer }: any) => {
    if (!viewer) throw new GraphQLError('Sign in.');
    return Number(viewer.id);
  };
  const loadViewer = (_: unknown, __: unknown, { viewer, loaders }: any) =>
    viewer && loaders.author.load(Number(viewer.id));
  const getTypeName = (value: any) => ('score' in value ? 'Post' : 'name' in value ? 'Author' : 'Advert');
  const cover = ({ score, authorId }: any) =>
    score % 2 ? { url: `/${score}.png` } : { words: EDGE_CASE_TEXT, authorId };
  const marks = ({ score }: any) => [[score], score === 8 ? null : [], [1, BAD_CELLS[score - 5]?.() ?? 2, 3]];
  const myMarks = ({ score }: any, _: any, { viewer }: any) => [
    [Number(viewer?.id ?? 0)],
    simulateIo([score, viewer?.id === '2' && score % 2 ? null : 1]),
  ];

  const resolvers: Record<string, any> = {
    Moment: new GraphQLScalarType({ name: 'Moment', serialize: (date) => (date as Date).toISOString() }),
    Node: { __resolveType: getTypeName },
    Json: new GraphQLScalarType({ name: 'Json' }),
    Hit: { __resolveType: async (value: any) => getTypeName(value) },
    Photo: {
      __isTypeOf: (value: any) => 'url' in value,
      seen: (_: any, __: any, { viewer }: any) => viewer?.id === '1',
    },
    Quote: {
      __isTypeOf: (value: any) => 'words' in value,
      by: ({ authorId }: any, _: any, { loaders }: any) => loaders.author.load(authorId),
    },
    Marks: {
      ...Object.fromEntries(['cell', 'row', 'table', 'owner'].map((name) => [name, marks])),
      ...Object.fromEntries(['myCell', 'myRow', 'myTable', 'myOwner'].map((name) => [name, myMarks])),
    },
    Query: {
      post: (_: any, { id }: any, { loaders }: any) => loaders.post.load(+id),
      requiredPost: async (_: any, { id }: any, { db }: any) => (await db.posts([+id]))[0],
      author: (_: any, { id }: any, { loaders }: any) => loaders.author.load(+id),
      node: (_: any, { id }: any, { loaders }: any) => loaders[id > 10 ? 'post' : 'author'].load(+id),
      // Finds its ids through an import, which no context reveals.
      async posts(_: any, { filter, first }: any, { loaders }: any) {
        const rows = (await db.ranked()).filter(
          (row) =>
            row.score >= (filter?.minScore ?? 0) && (!filter?.authorId || row.authorId === +filter.authorId),
        );
        return rows.slice(0, first ?? 3).map((row) => loaders.post.load(row.id));
      },
      async page(_: any, { first }: any, { db }: any) {
        const rows = await db.ranked();
        const edges = rows.slice(0, first ?? 2).map((node: any) => ({ cursor: `c${node.id}`, node }));
        return { total: rows.length, edges };
      },
      grid: (_: any, __: any, { db }: any) => [
        db.rankedSync().slice(0, 2),
        null,
        new Set([null, db.rankedSync().at(-1)]),
      ],
      shelves: (_: any, __: any, { loaders }: any) => [
        loaders.postsBy.load(1),
        [],
        [loaders.author.load(2), loaders.post.load(12)],
      ],
      async search(_: any, { first }: any, { db }: any) {
        const [top, ...rest] = await db.ranked();
        return [top, { text: 'Buy' }, ...(await db.authors([1])), null, ...rest].slice(0, first ?? 4);
      },
      postCount: (_: any, __: any, { db }: any) => db.rankedSync().length,
      topScore: async (_: any, __: any, { db }: any) => (await db.ranked())[0]?.score,
      board: async (_: any, __: any, { db }: any) => ({
        founder: (await db.authors([1]))[0],
        postCount: posts.size,
        query: {},
      }),
      guardedPost: (_: any, { id }: any, context: any) =>
        requireViewerId(context) && context.loaders.post.load(+id),
      guardedPosts: async (_: any, __: any, { db, viewer }: any) => (await db.ranked()).slice(viewer ? 0 : 2),
      guardedAuthors: (_: any, __: any, { loaders, viewer }: any) =>
        loaders.author.loadMany([1, Number(viewer?.id ?? 9), 3]),
      guardedHits: (_: any, __: any, { loaders, viewer }: any) => [
        loaders.post.load(viewer ? 11 : 12),
        { text: 'Buy' },
        loaders.author.load(2),
      ],
      me: loadViewer,
      forgotten: loadViewer,
      latest: async (_: any, __: any, { db }: any) => (await db.ranked()).at(-1),
    },
    Author: {
      greeting: ({ name }: any, _: any, { locale }: any) =>
        `${locale === 'fr' ? 'Bonjour' : 'Hello'} ${name}`,
      posts: async ({ id }: any, { first }: any, { loaders }: any) =>
        (await loaders.postsBy.load(id))
          .sort((a: any, b: any) => a.score - b.score || b.id - a.id)
          .slice(0, first ?? 2)
          .map(async (row: unknown) => row),
      featured: async ({ id }: any, _: any, { loaders }: any) => (await loaders.postsBy.load(id))[0],
      best: async ({ id }: any, _: any, { db }: any) => (await db.postsBy([id]))[0],
      postCount: async ({ id }: any, _: any, { db }: any) => (await db.postsBy([id])).length,
      isMe: ({ id }: any, _: any, { viewer }: any) => Number(viewer?.id) === id,
      email: ({ id }: any, _: any, context: any) => `${id}-for-${requireViewerId(context)}`,
      seenAt: ({ id }: any, _: any, { viewer }: any) => (viewer?.id === '2' ? 'not a date' : new Date(id)),
      settings: ({ id }: any, _: any, { viewer }: any) => viewer && { [viewer.id]: [id, EDGE_CASE_JSON] },
      picks: (_: any, __: any, context: any) => context.loaders.postsBy.load(requireViewerId(context)),
      mentions: ({ id }: any, _: any, { viewer, loaders }: any) => [
        [{ text: `for ${viewer?.id}` }, null, loaders.author.load(id)],
        viewer ? loaders.postsBy.load(+viewer.id) : [Promise.reject(new GraphQLError('No one.'))],
      ],
    },
    Post: {
      title: ({ title }: any, { shout }: any) => (shout ? title.toUpperCase() : title),
      author: ({ authorId }: any, _: any, { loaders }: any) => loaders.author.load(authorId),
      related: ({ authorId }: any, _: any, { loaders }: any) => loaders.postsBy.load(authorId),
      editor: ({ score }: any, _: any, { loaders }: any) =>
        score % 5 ? loaders.author.load(score % 5) : null,
      liked: ({ id }: any, _: any, { db, viewer }: any) => Boolean(viewer) && db.liked(viewer.id, id),
      rank: ({ id }: any) => ranked().findIndex((row) => row.id === id),
      // These two are request-specific for some posts only.
      draft: ({ score }: any, _: any, context: any) =>
        score % 2 ? `draft for ${requireViewerId(context)}` : 'none',
      reader: ({ score }: any, _: any, context: any) =>
        context.loaders.author.load(score % 2 ? 1 : requireViewerId(context)),
      guarded: async (_: any, __: any, context: any) => context.loaders.author.load(requireViewerId(context)),
      fragile: ({ score }: any) => (score === 4 ? new Error('Fragile.') : score),
      brittle: ({ score }: any) => (score === 7 ? 'seven' : score),
      memo: async (post: any) => (post.memo ??= (await db.ranked()).length),
      rivals: async ({ score }: any, { filter }: any) =>
        (await db.ranked()).filter((row) => row.score > score + (filter?.minScore ?? 0)).length,
      extra: ({ score }: any) => [EDGE_CASE_JSON, score, EDGE_CASE_TEXT][score % 3],
      weight: ({ score }: any) => [-0, 1e21, 0.1 + 0.2, '2.50', 1e-7, 5, NaN][score % 7],
      cover,
      tile: (post: any, _: any, { viewer }: any) => cover({ ...post, score: post.score + Number(!viewer) }),
      readers: (_: any, __: any, { viewer, loaders }: any) =>
        loaders.author.loadMany([3, Number(viewer?.id ?? 9)]),
      marks: ({ score }: any) => ({ score }),
      myMarks: ({ score }: any, _: any, { viewer }: any) => viewer && { score: score + Number(viewer.id) },
    },
    Meta: {
      mine: ({ authorId }: any, _: any, { viewer }: any) => (+viewer?.id === authorId ? 'LOUD' : 'CALM'),
    },
    Advert: { forYou: (_: any, { prefix }: any, { viewer }: any) => viewer && `${prefix} ${viewer.id}` },
    PostMutations: {
      move(_: any, { id, authorId }: any) {
        const row = posts.get(+id);
        return row && read(posts.set(row.id, createPostRow(row.id, +authorId, row.score)).get(row.id));
      },
      remove: (_: any, { id }: any) => (posts.delete(+id), { id }),
    },
    Mutation: {
      posts: () => ({}),
      savePost(_: any, { id, authorId, score }: any) {
        posts.set(+id, createPostRow(+id, +authorId, score));
        return read({ post: posts.get(+id) });
      },
      deletePost: (_: any, { id }: any) => posts.delete(+id),
      async rescoreAndFail(_: any, { id, score }: any) {
        const row = posts.get(+id);
        if (row) posts.set(row.id, createPostRow(row.id, row.authorId, score));
        throw new GraphQLError('Written, and then failed.');
      },
      rename(_: any, { id, name }: any) {
        authors.set(+id, { id: +id, name });
        return read(authors.get(+id));
      },
      like(_: any, { id }: any, context: any) {
        const like = `${requireViewerId(context)}:${id}`;
        return likes.delete(like) || Boolean(likes.add(like));
      },
      reverseScores() {
        for (const row of posts.values())
          posts.set(row.id, createPostRow(row.id, row.authorId, 9 - row.score));
        return true;
      },
    },
  };

  return { db, loaders, createUncachedLoaders, resolvers };
}
