// Only the columns that resolvers read. The rows have all those of seed.sql.

/** A cache that stores JSON returns a date as a string. */
type Timestamp = Date | string;

export interface EntryRow {
  /** Also the id of its post or event. */
  id: number;
  position: number;
  kind: 'Post' | 'Event';
}

export interface PostRow {
  id: number;
  kind: 'Post';
  topicId: number;
  authorId: number;
  slug: string;
  body: string;
  publishedAt: Timestamp;
}

export interface EventRow {
  id: number;
  kind: 'Event';
  topicId: number;
  hostId: number;
  seats: number;
  booked: number;
  startsAt: Timestamp;
}

export interface CommentRow {
  id: number;
  postId: number;
  authorId: number;
}

export interface MemberRow {
  id: number;
  avatarKey: string;
  followedIds: number[];
}

export interface LikeRow {
  id: number;
  memberId: number;
  postId: number;
}
