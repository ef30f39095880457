import { execFileSync } from 'node:child_process';
import type { ForkOptions } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

export const ROOT = resolve(import.meta.dirname, '../..');
const BENCH = join(ROOT, 'bench');

/** A copy of the build that `--baseline` names. It is inside this checkout, so it resolves the same graphql. */
export const BASELINE_DIRECTORY = join(ROOT, '.cache/baseline');

interface Manifest {
  version: string;
  dependencies: Record<string, string>;
}

export function readManifest(directory: string): Manifest {
  return JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8')) as Manifest;
}

/**
 * npm checks the peer ranges, but `--omit=peer` leaves graphql, Yoga and Apollo Server to the root's node_modules.
 * So a process has one copy of each, and every contender has the same version.
 */
export function installPeers(): void {
  const lock = readFileSync(join(BENCH, 'package-lock.json'), 'utf8');
  const installedLockFile = join(BENCH, 'node_modules/.installed-lock');
  if (!existsSync(installedLockFile) || readFileSync(installedLockFile, 'utf8') !== lock) {
    runNpm(BENCH, 'ci', '--omit=peer', '--no-audit', '--no-fund', '--loglevel=error');
    writeFileSync(installedLockFile, lock);
  }
  if (existsSync(join(BENCH, 'node_modules/graphql'))) {
    throw new Error(
      'bench/node_modules has a second copy of graphql. Run `npm install --omit=peer` in bench/, and keep graphql ' +
        'out of bench/package.json.',
    );
  }
}

export function buildLibrary(): void {
  runNpm(ROOT, 'run', '--silent', 'build');
}

/** Copies the build of `checkout` to BASELINE_DIRECTORY. It keeps its own dependencies, and shares our peers. */
export function copyBaseline(checkout: string): void {
  if (!existsSync(join(checkout, 'dist/index.js'))) {
    throw new Error(`--baseline: ${checkout} has no dist/index.js. Run \`npm run build\` there.`);
  }
  rmSync(BASELINE_DIRECTORY, { recursive: true, force: true });
  for (const path of ['package.json', 'dist']) {
    cpSync(join(checkout, path), join(BASELINE_DIRECTORY, path), { recursive: true });
  }
  for (const name of Object.keys(readManifest(checkout).dependencies)) {
    const link = join(BASELINE_DIRECTORY, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(resolve(checkout, 'node_modules', name), link);
  }
}

/** The options of a process that is measured. It imports graphql-larder from the build in `libraryDirectory`. */
export function getForkOptions(libraryDirectory = ROOT): ForkOptions {
  return {
    execArgv: [
      `--import=${import.meta.resolve('./resolve-hooks.ts')}`,
      // V8 would shrink the heap of a contender that is waiting for its round, and discard its compiled code.
      '--no-memory-reducer',
    ],
    env: { ...process.env, NODE_ENV: 'production', LARDER_BENCH_LIBRARY: libraryDirectory },
  };
}

function runNpm(cwd: string, ...args: string[]): void {
  execFileSync('npm', args, { cwd, stdio: 'inherit' });
}
