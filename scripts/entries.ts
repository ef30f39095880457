// The package's entry points. `exports` in package.json is the only list: the build, the tests and the package
// check all read it here. To publish src/NAME/index.ts, add an entry like the others, with these conditions in order:
//
//   module       bundlers, for both `import` and `require`   the ES module
//   module-sync  Node.js, for both `import` and `require`    the ES module
//   import       other loaders, and TypeScript               the ES module
//   require      Jest, and TypeScript                        CommonJS
//
// The first two give an app that both imports and requires the package a single copy of it.
import { join } from 'node:path';
import manifest from '../package.json' with { type: 'json' };
import { ROOT } from './project.ts';

export interface Entry {
  /** What users import, such as `graphql-larder/postgres`. */
  readonly specifier: string;
  /** Its path under both src/ and dist/, with no extension, such as `postgres/index`. */
  readonly name: string;
  readonly source: string;
}

export const ENTRIES: readonly Entry[] = Object.entries(manifest.exports).flatMap(([subpath, target]) => {
  if (typeof target === 'string') return [];
  const name = target.import.slice('./dist/'.length, -'.js'.length);
  return { specifier: manifest.name + subpath.slice(1), name, source: join(ROOT, `src/${name}.ts`) };
});
