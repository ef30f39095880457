import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { delimiter, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const runCommand = promisify(execFile);

const CACHE_DIRECTORY = fileURLToPath(new URL('../../../.cache/programs', import.meta.url));

export function findOnPath(name: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((dir) => resolve(dir, name))
    .find((path) => existsSync(path));
}

/**
 * The directory in the ignored cache that `install` filled, now or on an earlier run. Each installer works in
 * a directory of its own and then links to it, so a race or an interruption never exposes half a copy.
 */
export async function installCached(name: string, install: (dir: string) => Promise<void>): Promise<string> {
  const link = join(CACHE_DIRECTORY, name.replaceAll(/[^\w.-]/g, '_'));
  if (existsSync(link)) return link;

  await mkdir(CACHE_DIRECTORY, { recursive: true });
  const stagingDirectory = await mkdtemp(`${link}.`);
  try {
    await install(join(stagingDirectory, 'files'));
    // A link left dangling by moving the checkout would block the new one.
    if (!existsSync(link)) await rm(link, { force: true });
    await symlink(join(stagingDirectory, 'files'), link);
  } catch (error) {
    await rm(stagingDirectory, { recursive: true, force: true });
    if (!existsSync(link)) throw error;
  }
  return link;
}

export async function installFromConda(spec: string, dir: string): Promise<void> {
  await runCommand('micromamba', [
    'create',
    '-yq',
    '-p',
    dir,
    '--override-channels',
    '-c',
    'conda-forge',
    spec,
  ]);
}

/** Unpacks a Debian package and whatever it needs that the system lacks, without root, as `dir/bin/<program>`. */
export async function installFromDebian(program: string, dir: string): Promise<void> {
  const plan = await runCommand('apt-get', [
    'install',
    '--simulate',
    '--reinstall',
    '--no-install-recommends',
    program,
  ]);
  const packages = [...plan.stdout.matchAll(/^Inst (\S+)/gm)].map(([, name]) => name!);

  await mkdir(join(dir, 'bin'), { recursive: true });
  await runCommand('apt-get', ['download', ...packages], { cwd: dir });
  const root = join(dir, 'root');
  for (const archive of (await readdir(dir)).filter((file) => file.endsWith('.deb'))) {
    await runCommand('dpkg', ['-x', join(dir, archive), root]);
  }

  const launcher = `#!/bin/sh
root=$(dirname "$0")/../root
for lib in "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
  export LD_LIBRARY_PATH="$lib\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
PATH="$root/usr/bin:$root/usr/sbin" exec ${program} "$@"
`;
  await writeFile(join(dir, 'bin', program), launcher, { mode: 0o755 });
  await runCommand(join(dir, 'bin', program), ['--version']);
}
