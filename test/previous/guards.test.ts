import { createRequire } from 'node:module';
import { larderTypeDefs } from 'graphql-larder';
import { createSchema } from 'graphql-yoga';
import { describe } from 'vitest';
import { createServerStarter, defineGuardTests, TYPE_DEFS } from '../graphql/guard-scenario.ts';

// graphql-shield's ES build does not load on Node.js.
const require = createRequire(import.meta.url);
const { rule, shield } = require('graphql-shield') as typeof import('graphql-shield');
const { applyMiddleware } = require('graphql-middleware') as typeof import('graphql-middleware');

describe.for(['no_cache', 'contextual', 'strict'] as const)('graphql-shield with a %s rule', (cache) => {
  defineGuardTests(
    createServerStarter(({ isMember, getProject, Project, Issue }) => {
      const Query = { project: (_: unknown, __: unknown, { viewer }: any) => getProject(viewer.id) };
      const schema = createSchema({
        typeDefs: [larderTypeDefs, TYPE_DEFS],
        resolvers: { Query, Project, Issue },
      });
      const member = rule({ cache })((_, __, { viewer }) => isMember(viewer?.id));
      const permissions = shield({ Query: { project: member }, Project: { budget: member } });
      return { schema: applyMiddleware(schema as any, permissions) as any };
    }),
  );
});
