// Preloaded with `--import` into each process that is measured. It has an effect only while modules load.
import { registerHooks } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const ROOT_MANIFEST_URL = new URL('../../package.json', import.meta.url).href;

const { LARDER_BENCH_LIBRARY } = process.env;
const libraryManifestUrl = LARDER_BENCH_LIBRARY
  ? pathToFileURL(join(LARDER_BENCH_LIBRARY, 'package.json')).href
  : ROOT_MANIFEST_URL;

registerHooks({
  resolve(specifier, context, nextResolve) {
    // A package can import itself by name, so this goes through its `exports` to the build that users get.
    if (/^graphql-larder(\/|$)/.test(specifier)) {
      return nextResolve(specifier, { ...context, parentURL: libraryManifestUrl });
    }
    // Some peers install an older ioredis. Every client that the benchmark creates uses the root's.
    if (specifier === 'ioredis' && !context.parentURL?.includes('/node_modules/')) {
      return nextResolve(specifier, { ...context, parentURL: ROOT_MANIFEST_URL });
    }
    return nextResolve(specifier, context);
  },
});
