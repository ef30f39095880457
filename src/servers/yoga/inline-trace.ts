import type { GraphQLSchema } from 'graphql';
import type { Plugin } from 'graphql-yoga';
import { getObjectTypes } from '../../graphql/schema/entity-type-index.ts';
import { markWrapperTransparent } from '../../graphql/schema/resolvers.ts';
import { getOperation } from './exchange.ts';

/**
 * Returns the plugins that run Apollo's inline tracer with the cache. They must follow the cache's own plugin.
 *
 * The tracer wraps every resolver, and each wrapper reads `context.request`, which would make every field uncacheable.
 * So our executor skips those wrappers, and a request for a trace runs on the server's executor.
 */
export function createInlineTracePlugins(tracer: Plugin): Plugin[] {
  const tracedRequestPlugin: Plugin = {
    onExecute({ args: { contextValue } }) {
      const isTraced = contextValue.request?.headers.get('apollo-federation-include-trace') === 'ftv1';
      const operation = isTraced && getOperation(contextValue);
      if (operation) operation.cacheLevel = 'values';
    },
  };
  return [makeWrappersTransparent(tracer), tracedRequestPlugin];
}

/** Returns a copy of `plugin` whose resolver wrappers, and those of any plugin that it adds, are marked transparent. */
function makeWrappersTransparent(plugin: Plugin): Plugin {
  return {
    ...plugin,
    onPluginInit: (payload) =>
      plugin.onPluginInit?.({
        ...payload,
        addPlugin: (added) => payload.addPlugin(makeWrappersTransparent(added)),
      }),
    onSchemaChange(change) {
      const types = getObjectTypes(change.schema as GraphQLSchema);
      const fields = types.flatMap((type) => Object.values(type.getFields()));
      const previousResolvers = fields.map(({ resolve }) => resolve);
      plugin.onSchemaChange?.(change);
      for (const [i, { resolve }] of fields.entries())
        if (resolve && resolve !== previousResolvers[i])
          markWrapperTransparent(resolve, previousResolvers[i]);
    },
  };
}
