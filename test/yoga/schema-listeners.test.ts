import type { GraphQLSchema } from 'graphql';
import { createSchema } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import { expect, test } from 'vitest';
import { createCachedServer, createUncachedServer, createTestLarder } from '../support/harness.ts';
import type { App } from '../support/harness.ts';

test('when a plugin sets a schema, the same plugins are notified as without the cache', () => {
  function listNotifiedPlugins(createServer: (app: App) => unknown) {
    const notified: string[] = [];
    let setSchema!: (schema: GraphQLSchema) => void;
    const createListener = (name: string): Plugin => ({ onSchemaChange: () => void notified.push(name) });
    const setter: Plugin = {
      ...createListener('setter'),
      onPluginInit: (payload) => void (setSchema = payload.setSchema),
    };
    createServer({
      typeDefs: 'type Query { a: Int }',
      before: [createListener('before'), setter, createListener('after')],
    });
    notified.length = 0;
    setSchema(createSchema({ typeDefs: 'type Query { b: Int }' }));
    return notified;
  }
  const cached = listNotifiedPlugins((app) => createCachedServer(createTestLarder(), app));
  expect([cached, listNotifiedPlugins(createUncachedServer)]).toEqual(Array(2).fill(['before', 'after']));
});
