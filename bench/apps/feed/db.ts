import { createCopyLoader, getCopyOffset, shiftIds } from '../copies.ts';
import type { Database } from '../database.ts';
import type { Ids } from '../types.ts';
import type { CommentRow, EntryRow, EventRow, LikeRow, MemberRow, PostRow } from './rows.ts';

export class FeedDb {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  /** The newest entries of a topic, or the newest below the position `before`. */
  listEntries(topicId: number, limit: number, before: number | null): Promise<EntryRow[]> {
    return this.#database.query(
      `select id, position, kind from feed.entries
       where "topicId" = $1 and ($3::int is null or position < $3) order by position desc limit $2`,
      [topicId, limit, before],
    );
  }

  getPostsByIds(ids: Ids): Promise<PostRow[]> {
    return this.#database.query('select * from feed.posts where id = any($1)', [ids]);
  }

  getEventsByIds(ids: Ids): Promise<EventRow[]> {
    return this.#database.query('select * from feed.events where id = any($1)', [ids]);
  }

  getMembersByIds(ids: Ids): Promise<MemberRow[]> {
    return this.#database.query('select * from feed.members where id = any($1)', [ids]);
  }

  getCommentsByPostIds(ids: Ids): Promise<CommentRow[]> {
    return this.#database.query('select * from feed.comments where "postId" = any($1) order by id', [ids]);
  }

  getLikesByMemberIds(ids: Ids): Promise<LikeRow[]> {
    return this.#database.query('select * from feed.likes where "memberId" = any($1) order by id', [ids]);
  }

  async isMember(userId: number): Promise<boolean> {
    const sql = 'select 1 from feed.memberships where id = $1 and active';
    return (await this.#database.query(sql, [userId])).length > 0;
  }

  async setScore(id: number, score: number): Promise<PostRow | null> {
    const sql = 'update feed.posts set score = $2 where id = $1 returning *';
    const [post] = await this.#database.query<PostRow>(sql, [id, score]);
    return post ?? null;
  }
}

/** Serves unbounded copies of the rows that a feed's page reads. */
export class CopiedFeedDb extends FeedDb {
  override getPostsByIds = createCopyLoader((ids) => super.getPostsByIds(ids), ['id', 'topicId', 'authorId']);
  override getEventsByIds = createCopyLoader((ids) => super.getEventsByIds(ids), ['id', 'topicId', 'hostId']);
  override getMembersByIds = createCopyLoader((ids) => super.getMembersByIds(ids), ['id']);
  override getCommentsByPostIds = createCopyLoader(
    (ids) => super.getCommentsByPostIds(ids),
    ['id', 'postId', 'authorId'],
  );

  override async listEntries(topicId: number, limit: number, before: number | null): Promise<EntryRow[]> {
    const offset = getCopyOffset(topicId);
    return shiftIds(await super.listEntries(topicId - offset, limit, before), ['id'], offset);
  }
}
