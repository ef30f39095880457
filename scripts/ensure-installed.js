// Installs the root package and each package directory in the arguments, unless it already matches its lock file.
// This lets `npm start`, `npm test` and `npm run build` work on a fresh clone. It runs before anything is
// installed, so it imports only Node's own modules.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

function readJson(directory, path) {
  const file = join(directory, path);
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : undefined;
}

function isInstalled(directory) {
  const { dependencies, devDependencies } = readJson(directory, 'package.json');
  const locked = readJson(directory, 'package-lock.json')?.packages;
  return Object.keys({ ...dependencies, ...devDependencies }).every((name) => {
    const version = readJson(directory, `node_modules/${name}/package.json`)?.version;
    return version !== undefined && (!locked || version === locked[`node_modules/${name}`]?.version);
  });
}

for (const path of ['.', ...process.argv.slice(2)]) {
  const directory = join(import.meta.dirname, '..', path);
  if (isInstalled(directory)) continue;
  console.error(`Installing dependencies in ${directory}...`);
  // No dependency needs its install script, and the root's `prepare` would run this script again.
  const { status } = spawnSync('npm install --include=dev --ignore-scripts --no-save --no-audit --no-fund', {
    cwd: directory,
    shell: true,
    stdio: 'inherit',
  });
  if (status !== 0) process.exit(status ?? 1);
}
