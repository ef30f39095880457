// A preload for child processes. It resolves `graphql-larder` to src/, as vitest.config.ts does for test files.
import { registerHooks } from 'node:module';
import { ENTRIES } from '../../scripts/entries.ts';

const sources = new Map(ENTRIES.map(({ specifier, source }) => [specifier, source]));

registerHooks({
  resolve: (specifier, context, nextResolve) => nextResolve(sources.get(specifier) ?? specifier, context),
});
