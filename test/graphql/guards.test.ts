import SchemaBuilder from '@pothos/core';
import ScopeAuthPlugin from '@pothos/plugin-scope-auth';
import { describe } from 'vitest';
import { createServerStarter, defineGuardTests, TYPE_DEFS } from './guard-scenario.ts';
import type { Backend } from './guard-scenario.ts';

function createPlainApp({ isMember, getProject, Project, Issue }: Backend) {
  async function resolveProject(_: unknown, __: unknown, { viewer }: any) {
    if (!(await isMember(viewer?.id))) throw new Error('Forbidden');
    return getProject(viewer.id);
  }
  return { typeDefs: TYPE_DEFS, resolvers: { Query: { project: resolveProject }, Project, Issue } };
}

function createPothosApp({ isMember, getProject, Project, Issue }: Backend) {
  const builder = new SchemaBuilder<{ Context: any; AuthScopes: { member: boolean } }>({
    plugins: [ScopeAuthPlugin],
    scopeAuth: { authScopes: ({ viewer }) => ({ member: () => isMember(viewer?.id) }) },
  });
  const extensions = { directives: { cacheControl: { ttl: 60 } } };
  const issueType = builder.objectRef<object>('Issue').implement({
    fields: (t) => ({
      title: t.string({ resolve: Issue.title }),
      isMine: t.boolean({ resolve: Issue.isMine }),
    }),
  });
  const projectType = builder.objectRef<{ name: string }>('Project').implement({
    fields: (t) => ({
      name: t.exposeString('name'),
      viewerName: t.string({ resolve: Project.viewerName }),
      hintedViewerName: t.string({ extensions, resolve: Project.hintedViewerName }),
      permissions: t.string({ extensions, resolve: Project.permissions }),
      budget: t.int({ extensions, authScopes: { $granted: 'finance' }, resolve: Project.budget }),
      issues: t.field({ extensions, type: [issueType], resolve: Project.issues }),
    }),
  });
  builder.queryType({
    fields: (t) => ({
      project: t.field({
        extensions,
        type: projectType,
        authScopes: { member: true },
        grantScopes: ['finance'],
        resolve: (_, __, { viewer }) => getProject(viewer.id),
      }),
    }),
  });
  return { schema: builder.toSchema() };
}

describe('a guard in a plain resolver', () => defineGuardTests(createServerStarter(createPlainApp)));

describe("Pothos's scope-auth", () => defineGuardTests(createServerStarter(createPothosApp)));
