import { existsSync } from 'node:fs';
import { chmod, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { startDaemon } from './daemon.ts';
import { LOOPBACK, reservePort } from './ports.ts';
import { unprivilegedUser } from './postgres.ts';
import { findOnPath, installFromDebian } from './programs.ts';
import { createTemporaryDirectory } from './temporary-directory.ts';

const DEBIAN_PATH = '/usr/sbin/pgbouncer';

/** PgBouncer in transaction mode, with a few connections to the server on `serverPort`. */
export async function startPgBouncer(serverPort: number): Promise<{ url: string; stop(): Promise<void> }> {
  const temporary = await createTemporaryDirectory('pgbouncer');
  const reserved = await reservePort();
  async function cleanUp(): Promise<void> {
    reserved.release();
    await temporary.remove();
  }

  try {
    await chmod(temporary.dir, 0o755);
    const config = join(temporary.dir, 'pgbouncer.ini');
    const lines = [
      '[databases]',
      `* = host=${LOOPBACK} port=${serverPort} user=postgres`,
      '[pgbouncer]',
      `listen_addr = ${LOOPBACK}`,
      `listen_port = ${reserved.port}`,
      'unix_socket_dir =',
      'auth_type = any',
      'pool_mode = transaction',
      'default_pool_size = 4',
      'server_round_robin = 1',
    ];
    await writeFile(config, lines.join('\n'), { mode: 0o644 });
    const daemon = await startDaemon(await getPgBouncerBinary(temporary.dir), [config], {
      ...unprivilegedUser,
      ready: /process up/,
    });
    return {
      url: `postgres://postgres@${LOOPBACK}:${reserved.port}/postgres`,
      stop: () => daemon.stop().then(cleanUp),
    };
  } catch (error) {
    await cleanUp();
    throw error;
  }
}

async function getPgBouncerBinary(temporaryDirectory: string): Promise<string> {
  const installed = findOnPath('pgbouncer') ?? (existsSync(DEBIAN_PATH) ? DEBIAN_PATH : undefined);
  if (installed) return installed;
  try {
    await installFromDebian('pgbouncer', join(temporaryDirectory, 'programs'));
    return join(temporaryDirectory, 'programs', 'bin', 'pgbouncer');
  } catch (cause) {
    throw new Error(
      'PgBouncer is not installed, and apt-get could not fetch a private copy. ' +
        'Install it with `sudo apt-get install pgbouncer` or `brew install pgbouncer`.',
      { cause },
    );
  }
}
