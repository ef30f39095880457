// Writes the package's JavaScript beside the declarations that tsc has emitted: ES modules in dist, and CommonJS in
// dist/cjs for Jest, which cannot load an ES module. Each format loads graphql as the app does, so it gets the app's
// copy. The code is bundled because Node.js loads a few large modules in about a third of the time of many small ones.
import { chmodSync, cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import { build } from 'rolldown';
import type { OutputChunk, Plugin } from 'rolldown';
import manifest from '../package.json' with { type: 'json' };
import * as assets from '../src/inspector/assets.ts';
import { ENTRIES } from './entries.ts';
import { listFiles, ROOT } from './project.ts';

const ESM_DIRECTORY = join(ROOT, 'dist');
const CJS_DIRECTORY = join(ESM_DIRECTORY, 'cjs');
const CLI_ENTRY = 'cli/main';

/**
 * Users install these. Any other package that the sources import is copied into the bundle: that is how an
 * ES module such as p-limit, which Jest could not load, is shipped.
 */
const EXTERNAL_PACKAGES = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies });

/** Replaces the module that builds the inspector's page with that module's exports. */
const inlineAssetsPlugin: Plugin = {
  name: 'inline-assets',
  load: {
    filter: { id: /inspector[\\/]assets\.ts$/ },
    handler: () => ({ code: JSON.stringify(assets), moduleType: 'json' }),
  },
};

const libraryInput = Object.fromEntries(ENTRIES.map(({ name, source }) => [name, source]));

copyDeclarations();
const [esmChunks] = await Promise.all([
  writeBundle('esm', ESM_DIRECTORY, { ...libraryInput, [CLI_ENTRY]: join(ROOT, `src/${CLI_ENTRY}.ts`) }),
  writeBundle('cjs', CJS_DIRECTORY, libraryInput),
]);
writeFileSync(join(CJS_DIRECTORY, 'package.json'), JSON.stringify({ type: 'commonjs' }));
chmodSync(join(ESM_DIRECTORY, `${CLI_ENTRY}.js`), 0o755);
writeLicenses(esmChunks);

/** Yoga declares its types once for each format, and the two are incompatible. So ours are declared twice too. */
function copyDeclarations(): void {
  for (const file of listFiles('dist', '.d.ts')) {
    cpSync(join(ROOT, file), join(CJS_DIRECTORY, file.slice('dist'.length)));
  }
}

async function writeBundle(
  format: 'esm' | 'cjs',
  outputDirectory: string,
  input: Record<string, string>,
): Promise<OutputChunk[]> {
  const { output } = await build({
    input,
    external: (id) =>
      isBuiltin(id) || EXTERNAL_PACKAGES.some((name) => id === name || id.startsWith(`${name}/`)),
    platform: 'node',
    transform: { target: 'node26' },
    plugins: [inlineAssetsPlugin],
    onLog: (level, log, report) => report(level === 'warn' ? 'error' : level, log),
    checks: { pluginTimings: false },
    output: {
      dir: outputDirectory,
      format,
      banner: ({ name }) => (name === CLI_ENTRY ? '#!/usr/bin/env node' : ''),
      chunkFileNames: 'chunks/[name]-[hash].js',
      strict: format === 'cjs',
      comments: false,
      codeSplitting: {
        groups: [
          // The only part of the core that `larder --help` loads.
          { name: 'errors', test: (id) => id === join(ROOT, 'src/utils/errors.ts') },
          // The rest of the core is one chunk, so that the main entry point loads few files.
          { name: 'core', test: (id) => id === join(ROOT, 'src/index.ts') },
        ],
      },
    },
  });
  return output.filter((file) => file.type === 'chunk');
}

/** The licenses of the bundled packages require that their text is distributed with them. */
function writeLicenses(chunks: readonly OutputChunk[]): void {
  const packageDirectories = chunks
    .flatMap(({ moduleIds }) => moduleIds)
    .flatMap((id) => /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/.exec(id)?.[0] ?? []);
  const notices = [...new Set(packageDirectories)].map((directory) => {
    const licenseFile = readdirSync(directory).find((file) => /^licen[cs]e/i.test(file));
    if (!licenseFile) throw new Error(`${directory} is bundled, but has no license file.`);
    const packageName = directory.split('node_modules').at(-1)!.slice(1);
    return `${packageName}\n\n${readFileSync(join(directory, licenseFile), 'utf8')}`;
  });
  writeFileSync(join(ESM_DIRECTORY, 'THIRD-PARTY-LICENSES.txt'), notices.join('\n\n'));
}
