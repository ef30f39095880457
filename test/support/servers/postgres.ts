import { existsSync } from 'node:fs';
import { chmod, chown, mkdir, readdir, realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { startDaemon } from './daemon.ts';
import { LOOPBACK, reservePort } from './ports.ts';
import { findOnPath, installFromConda, installCached, runCommand } from './programs.ts';
import { createTemporaryDirectory } from './temporary-directory.ts';

const DEBIAN_VERSIONS = '/usr/lib/postgresql';
const NOBODY = 65_534;
/** PostgreSQL and PgBouncer refuse to run as root. */
export const unprivilegedUser = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;

export interface PostgresServer extends AsyncDisposable {
  /** A superuser's connection to an empty database. */
  readonly url: string;
  readonly port: number;
  /** The directory with this version's `pg_dump` and `psql`. */
  readonly binDirectory: string;
  /** Ends the server with no checkpoint, as a power cut would, and starts it again on the same port. */
  restart(): Promise<void>;
  stop(): Promise<void>;
}

export interface PostgresOptions {
  /** Server parameters, such as `{ max_connections: 200 }`. */
  settings?: Record<string, string | number>;
  /** Makes it a streaming standby of the server on this port, which `pg_promote()` turns into a primary. */
  standbyOf?: number;
}

/** `LARDER_TEST_POSTGRES` selects another version, by the directory that contains its `initdb`. */
export async function startPostgres(options: PostgresOptions = {}): Promise<PostgresServer> {
  const temporary = await createTemporaryDirectory('postgres');
  const reserved = await reservePort();
  const { port } = reserved;
  async function cleanUp(): Promise<void> {
    reserved.release();
    await temporary.remove();
  }

  try {
    const data = join(temporary.dir, 'data');
    await mkdir(data, { mode: 0o700 });
    if (unprivilegedUser)
      await Promise.all([
        chmod(temporary.dir, 0o711),
        chown(data, unprivilegedUser.uid, unprivilegedUser.gid),
      ]);

    const bin =
      process.env.LARDER_TEST_POSTGRES ??
      (await findSystemBinDirectory()) ??
      (await installBinDirectory(temporary.dir));
    // The C locale keeps the line that says it is ready in English.
    const spawnOptions = { ...unprivilegedUser, cwd: data, env: { ...process.env, LC_ALL: 'C' } };
    const common = ['-D', data, '-U', 'postgres', '--no-sync'];
    if (options.standbyOf === undefined) {
      await runCommand(join(bin, 'initdb'), [...common, '-A', 'trust', '-E', 'UTF8'], spawnOptions);
    } else {
      const primary = ['-h', LOOPBACK, '-p', String(options.standbyOf)];
      await runCommand(
        join(bin, 'pg_basebackup'),
        [...common, ...primary, '-R', '--checkpoint=fast'],
        spawnOptions,
      );
    }

    const settings = { listen_addresses: LOOPBACK, port, unix_socket_directories: '', fsync: 'off' };
    const flags = Object.entries({ ...settings, ...options.settings }).map(
      ([name, value]) => `--${name}=${value}`,
    );
    const start = () =>
      startDaemon(join(bin, 'postgres'), ['-D', data, ...flags], {
        ...spawnOptions,
        ready: /ready to accept (read-only )?connections/,
        // SIGKILL would leak its shared memory.
        stopSignal: 'QUIT',
      });
    let daemon = await start();

    let stopped: Promise<void> | undefined;
    const stop = (): Promise<void> => (stopped ??= daemon.stop().then(cleanUp));
    return {
      url: `postgres://postgres@${LOOPBACK}:${port}/postgres`,
      port,
      binDirectory: bin,
      async restart() {
        await daemon.stop();
        daemon = await start();
      },
      stop,
      [Symbol.asyncDispose]: stop,
    };
  } catch (error) {
    await cleanUp();
    throw error;
  }
}

async function findSystemBinDirectory(): Promise<string | undefined> {
  const onPath = findOnPath('postgres');
  const versions = await readdir(DEBIAN_VERSIONS).catch(() => []);
  return [
    ...(onPath ? [dirname(await realpath(onPath))] : []),
    ...versions
      .toSorted((a, b) => Number(b) - Number(a))
      .map((version) => join(DEBIAN_VERSIONS, version, 'bin')),
  ].find((bin) => existsSync(join(bin, 'initdb')));
}

async function installBinDirectory(temporaryDirectory: string): Promise<string> {
  const install = (dir: string): Promise<void> => installFromConda('postgresql', dir);
  try {
    if (!unprivilegedUser) return join(await installCached('postgresql', install), 'bin');
    // The user it runs as may have no way into root's checkout.
    await install(join(temporaryDirectory, 'programs'));
    return join(temporaryDirectory, 'programs', 'bin');
  } catch (cause) {
    throw new Error(
      'PostgreSQL is not installed, and micromamba could not fetch a private copy. ' +
        'Install it with `sudo apt-get install postgresql` or `brew install postgresql`.',
      { cause },
    );
  }
}
