// Every field's resolver is `async`, even where it waits for nothing, as in many real apps.

import { requireMember } from '../membership.ts';
import type { App, Loader, RequestContext } from '../types.ts';
import { parseId, requireRow } from '../validation.ts';
import type { FeedDb } from './db.ts';
import type { CommentRow, EntryRow, EventRow, LikeRow, MemberRow, PostRow } from './rows.ts';

const EXCERPT_LENGTH = 140;

interface Context extends RequestContext<FeedDb> {
  loaders: {
    event: Loader<EventRow | null>;
    member: Loader<MemberRow | null>;
    post: Loader<PostRow | null>;
    commentsOf: Loader<CommentRow[]>;
    likesOf: Loader<LikeRow[]>;
  };
}

export interface FeedArguments {
  topicId: string;
  first: number;
  after?: string | null;
}

export interface Edge {
  cursor: string;
  entry: EntryRow;
}

const kindTypeResolver = { __resolveType: ({ kind }: { kind: string }): string => kind };

export const resolvers: App['resolvers'] = {
  Query: {
    feed: async (_, args: FeedArguments, { db }: Context) => loadFeed(db, args),
    async topic(_, { id }: { id: string }, context: Context) {
      await requireMember(context);
      return { id };
    },
    viewer: async (_, __, { loaders, viewer }: Context) => viewer && loaders.member.load(viewer.id),
  },

  Mutation: {
    setScore: async (_, { id, score }: { id: string; score: number }, { db }: Context) =>
      db.setScore(parseId(id), score),
  },

  Topic: {
    feed: async ({ id }: { id: string }, args: Omit<FeedArguments, 'topicId'>, { db }: Context) =>
      loadFeed(db, { ...args, topicId: id }),
  },

  FeedEdge: {
    node: async ({ entry }: Edge, _, { loaders }: Context) =>
      requireRow(await (entry.kind === 'Post' ? loaders.post : loaders.event).load(entry.id)),
  },

  FeedItem: kindTypeResolver,
  Attachment: kindTypeResolver,

  Post: {
    url: async (post: PostRow) => `/posts/${post.slug}`,
    excerpt: async (post: PostRow) => `${post.body.slice(0, EXCERPT_LENGTH)}…`,
    publishedAt: async (post: PostRow) => new Date(post.publishedAt).toISOString(),
    author: async (post: PostRow, _, { loaders }: Context) =>
      requireRow(await loaders.member.load(post.authorId)),
    comments: async (post: PostRow, _, { loaders }: Context) => loaders.commentsOf.load(post.id),
    async viewerHasLiked(post: PostRow, _, { loaders, viewer }: Context) {
      const likes = viewer ? await loaders.likesOf.load(viewer.id) : [];
      return likes.some(({ postId }) => postId === post.id);
    },
  },

  Event: {
    startsAt: async (event: EventRow) => new Date(event.startsAt).toISOString(),
    seatsLeft: async (event: EventRow) => event.seats - event.booked,
    host: async (event: EventRow, _, { loaders }: Context) =>
      requireRow(await loaders.member.load(event.hostId)),
  },

  Comment: {
    author: async (comment: CommentRow, _, { loaders }: Context) =>
      requireRow(await loaders.member.load(comment.authorId)),
  },

  Member: {
    avatar: async (member: MemberRow, { size }: { size: number }) =>
      `/avatars/${member.avatarKey}?size=${size}`,
    async viewerFollows(member: MemberRow, _, { loaders, viewer }: Context) {
      const follower = viewer && (await loaders.member.load(viewer.id));
      return follower?.followedIds.includes(member.id) ?? false;
    },
  },
};

async function loadFeed(db: FeedDb, { topicId, first, after }: FeedArguments): Promise<object> {
  const entries = await db.listEntries(parseId(topicId), first + 1, after ? parseId(atob(after)) : null);
  const edges = entries.slice(0, first).map((entry): Edge => ({ cursor: btoa(`${entry.position}`), entry }));
  return {
    edges,
    pageInfo: { hasNextPage: entries.length > first, endCursor: edges.at(-1)?.cursor ?? null },
  };
}
