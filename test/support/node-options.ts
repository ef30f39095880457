/** The Node.js option for a child process that imports `graphql-larder`. Without it, the import needs a build. */
export const RESOLVE_SOURCES = `--import=${new URL('resolve-sources.ts', import.meta.url).href}`;
