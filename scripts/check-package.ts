// Runs every install line of the README and the docs outside the checkout, from `npm pack` and from the git URL, and
// uses the result as their reader would. The git install sees the last commit, not the working tree.
import assert from 'node:assert/strict';
import { existsSync, mkdtempDisposableSync, mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import manifest from '../package.json' with { type: 'json' };
import { ENTRIES } from './entries.ts';
import { findInstallLines, type InstallLine } from './package/install-lines.ts';
import { checkReadmeSnippet } from './package/readme-snippet.ts';
import { runCommand } from './package/run-command.ts';
import { checkRuntimes } from './package/runtimes.ts';
import { ROOT } from './project.ts';

/** The optional peer dependency without which an entry point does not load. */
const PEER_BY_SPECIFIER: Record<string, string> = {
  'graphql-larder/apollo': '@apollo/server',
  'graphql-larder/postgres': 'libpg-query',
  'graphql-larder/prometheus': 'prom-client',
  'graphql-larder/tracing': '@opentelemetry/api',
};
const TOOLS = ['tsx', 'jest', '@arethetypeswrong/cli'];
const DATA_FILES = ['schema/larder.graphql', 'monitoring/alerts.yml', 'monitoring/dashboard.json'];

// A line that names the package starts an app. Any other line adds to the README's app.
const { appLines = [], extraLines = [] } = Object.groupBy(findInstallLines(), ({ packageNames }) =>
  packageNames.includes(manifest.name) ? 'appLines' : 'extraLines',
);
assert.equal(appLines[0]?.page, 'README.md', `The README must have a line that installs ${manifest.name}.`);

using workspace = mkdtempDisposableSync(join(tmpdir(), 'larder-package-'));
const [tarball, toolsDirectory] = await Promise.all([packTarball(), installTools()]);
const sources = { 'a tarball': tarball, git: `git+${pathToFileURL(resolve(ROOT)).href}` };

// Every check settles before the workspace is deleted.
const results = await Promise.allSettled([
  checkTypeResolution(),
  ...Object.entries(sources).flatMap(([label, source]) =>
    appLines.map((line) => checkApp(line, source, label)),
  ),
]);
for (const result of results) {
  if (result.status === 'fulfilled') continue;
  console.error(result.reason);
  process.exitCode = 1;
}

async function packTarball(): Promise<string> {
  const output = await runCommand(ROOT, 'npm', 'pack', '--silent', '--pack-destination', workspace.path);
  return join(workspace.path, output.trim());
}

/** Returns the directory of their executables. No app can resolve a module from there. */
async function installTools(): Promise<string> {
  const directory = createProject();
  await runCommand(directory, 'npm', 'install', ...TOOLS);
  return join(directory, 'node_modules/.bin');
}

function createProject(): string {
  const directory = mkdtempSync(join(workspace.path, 'project-'));
  writeFileSync(join(directory, 'package.json'), '{}');
  return directory;
}

async function checkTypeResolution(): Promise<void> {
  const options = ['--profile', 'node16', '--exclude-entrypoints', 'schema.graphql'];
  await runCommand(workspace.path, join(toolsDirectory, 'attw'), tarball, ...options);
  console.log('The types of every entry point resolve, from ES modules, CommonJS and bundlers.');
}

/** `source` replaces the package's name in `line`, which is otherwise run as it is written. */
async function checkApp(line: InstallLine, source: string, sourceLabel: string): Promise<void> {
  const directory = createProject();
  const installedNames: string[] = [];
  async function runInstallLine({ packageNames }: InstallLine): Promise<void> {
    const args = packageNames.map((name) => (name === manifest.name ? source : name));
    await runCommand(directory, 'npm', 'install', ...args);
    installedNames.push(...packageNames);
    await checkExports(directory, getLoadableSpecifiers(installedNames));
  }

  await runInstallLine(line);
  checkInstalledFiles(directory, installedNames);
  await checkCommandLine(directory);
  const isReadmeApp = line === appLines[0];
  if (isReadmeApp) {
    await checkReadmeSnippet(directory);
    console.log(
      `${line.page}, from ${sourceLabel}: the snippet hits on Redis, and is fresh after its mutation.`,
    );
    for (const extraLine of extraLines) await runInstallLine(extraLine);
  }

  const server = line.packageNames.includes('@apollo/server') ? 'apollo' : 'yoga';
  const specifiers = getLoadableSpecifiers(installedNames);
  const runtimes = await checkRuntimes({ directory, server, specifiers }, toolsDirectory);
  console.log(`${line.page}, from ${sourceLabel}: ${server} hits under ${runtimes.join(', ')}.`);
}

function getLoadableSpecifiers(installedNames: readonly string[]): string[] {
  return ENTRIES.map(({ specifier }) => specifier).filter((specifier) =>
    installedNames.includes(PEER_BY_SPECIFIER[specifier] ?? manifest.name),
  );
}

function checkInstalledFiles(directory: string, installedNames: readonly string[]): void {
  const isInstalled = (...path: string[]): boolean => existsSync(join(directory, 'node_modules', ...path));
  for (const file of DATA_FILES) assert(isInstalled(manifest.name, file), `${file} is not in the package.`);
  for (const name of Object.values(PEER_BY_SPECIFIER)) {
    assert(installedNames.includes(name) || !isInstalled(name), `The optional peer ${name} was installed.`);
  }
}

/** Under Node.js, `import` and `require` of an entry point must return identical objects. */
async function checkExports(directory: string, specifiers: readonly string[]): Promise<void> {
  const script = `${JSON.stringify(specifiers)}.map((specifier) => [specifier, require(specifier)])
    .forEach(async ([specifier, required]) => assert.deepStrictEqual({ ...(await import(specifier)) }, { ...required }))`;
  await runCommand(directory, process.execPath, '--eval', script);
}

/** Commands are loaded lazily, so `--help` alone would not reveal a missing module. */
async function checkCommandLine(directory: string): Promise<void> {
  const executable = join(directory, 'node_modules/.bin/larder');
  assert.match(await runCommand(directory, executable, '--help'), /^Usage: larder/);
  assert.match(await runCommand(directory, executable, 'check', join(ROOT, 'schema')), /0 errors/);
}
