// Runs the app in test/package against an installed package, under each loader that users have.
import assert from 'node:assert/strict';
import { cpSync, mkdtempDisposableSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { ROOT } from '../project.ts';
import { runCommand } from './run-command.ts';

export interface InstalledApp {
  readonly directory: string;
  readonly server: 'yoga' | 'apollo';
  /** The entry points whose peer dependencies are installed. */
  readonly specifiers: readonly string[];
}

const MODULE_TYPES = ['module', 'commonjs'] as const;

/** ioredis is CommonJS, so every ES module bundle that contains it needs `require`. */
const REQUIRE_BANNER =
  "import { createRequire as createBundleRequire } from 'node:module';" +
  'const require = createBundleRequire(import.meta.url);';

/** `toolsDirectory` has tsx and Jest. Returns the names of the runtimes under which the app had a hit. */
export async function checkRuntimes(app: InstalledApp, toolsDirectory: string): Promise<string[]> {
  const { directory, server } = app;
  for (const type of MODULE_TYPES) await compileApp(app, type);

  const programs = ['module/main.js', 'commonjs/main.js', 'commonjs/both.mjs'];
  for (const program of programs) await expectPass(directory, process.execPath, program);
  for (const type of MODULE_TYPES) {
    await expectPass(directory, join(toolsDirectory, 'tsx'), `${type}/main.ts`);
  }
  await expectBundlePass(join(directory, 'module/main.js'), 'esm');
  await expectBundlePass(join(directory, 'commonjs/main.js'), 'cjs');
  await expectBundlePass(join(directory, 'commonjs/both.mjs'), 'esm');
  // Apollo Server 6 has no CommonJS build, so Jest cannot load it.
  if (server === 'apollo') return ['node', 'tsx', 'esbuild'];

  await runCommand(join(directory, 'commonjs'), join(toolsDirectory, 'jest'), '--testMatch', '**/*.spec.cjs');
  return ['node', 'tsx', 'esbuild', 'Jest'];
}

/** Compiles `files` in place, with the strict settings of a new project. */
export async function compileFiles(directory: string, files: readonly string[]): Promise<void> {
  const compilerOptions = {
    module: 'nodenext',
    strict: true,
    skipLibCheck: true,
    rewriteRelativeImportExtensions: true,
    types: ['node'],
    typeRoots: [join(ROOT, 'node_modules/@types')],
  };
  writeFileSync(join(directory, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
  await runCommand(directory, join(ROOT, 'node_modules/.bin/tsc'));
}

async function compileApp(
  { directory, server, specifiers }: InstalledApp,
  type: (typeof MODULE_TYPES)[number],
): Promise<void> {
  const outputDirectory = join(directory, type);
  cpSync(join(ROOT, 'test/package'), outputDirectory, { recursive: true });
  writeFileSync(join(outputDirectory, 'package.json'), JSON.stringify({ type }));
  const serverFile = join(outputDirectory, 'server.ts');
  writeFileSync(serverFile, readFileSync(serverFile, 'utf8').replace('./yoga.ts', `./${server}.ts`));
  writeFileSync(
    join(outputDirectory, 'exports.ts'),
    specifiers.map((specifier) => `export * as '${specifier}' from '${specifier}';`).join('\n'),
  );
  await compileFiles(outputDirectory, ['main.ts', 'both.mts', 'exports.ts']);
}

/** The bundle runs in an empty directory, where it cannot fall back on node_modules. */
async function expectBundlePass(entryPoint: string, format: 'esm' | 'cjs'): Promise<void> {
  using directory = mkdtempDisposableSync(join(tmpdir(), 'larder-bundle-'));
  const outfile = join(directory.path, format === 'esm' ? 'bundle.mjs' : 'bundle.cjs');
  await build({
    entryPoints: [entryPoint],
    outfile,
    bundle: true,
    platform: 'node',
    format,
    banner: { js: format === 'esm' ? REQUIRE_BANNER : '' },
    logLevel: 'error',
  });
  await expectPass(directory.path, process.execPath, outfile);
}

async function expectPass(cwd: string, command: string, program: string): Promise<void> {
  assert.match(
    await runCommand(cwd, command, program),
    /^passed$/m,
    `${program} exited before its last check.`,
  );
}
