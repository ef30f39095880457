import { readAppFile } from '../files.ts';
import type { App } from '../types.ts';
import type { FeedDb } from './db.ts';
import { resolvers } from './resolvers.ts';

/** Unlike the shop on purpose: a Relay connection from its own SQL, unions, `async` resolvers and wide rows. */
export function createFeedApp(db: FeedDb): App {
  return {
    name: 'feed',
    typeDefs: readAppFile('feed', 'schema.graphql'),
    resolvers,
    db,
    loaders: {
      event: { type: 'Event', ttl: 300, load: (ids) => db.getEventsByIds(ids) },
      member: { type: 'Member', ttl: 300, load: (ids) => db.getMembersByIds(ids) },
      post: { type: 'Post', ttl: 300, load: (ids) => db.getPostsByIds(ids) },
      commentsOf: {
        type: 'Comment',
        groupBy: 'postId',
        ttl: 300,
        load: (ids) => db.getCommentsByPostIds(ids),
      },
      likesOf: { type: 'Like', groupBy: 'memberId', ttl: 300, load: (ids) => db.getLikesByMemberIds(ids) },
    },
    requestSpecificFields: ['viewerHasLiked', 'viewerFollows'],
  };
}
