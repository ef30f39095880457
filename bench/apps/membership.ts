import { GraphQLError } from 'graphql';
import type { RequestContext } from './types.ts';

export const NOT_A_MEMBER = 'The viewer is not a member.';

/** The guard of both apps. It queries the database on each call, so a removed member is denied immediately. */
export async function requireMember({ db, viewer }: RequestContext): Promise<void> {
  if (!viewer || !(await db.isMember(viewer.id))) throw new GraphQLError(NOT_A_MEMBER);
}
