import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { startDaemon } from './daemon.ts';
import { LOOPBACK, reservePort } from './ports.ts';
import { findOnPath, installFromConda, installCached } from './programs.ts';
import { createTemporaryDirectory } from './temporary-directory.ts';

const TEMPORARY_PATHS = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];

/** nginx, with its default buffers, in front of the HTTP server on `upstreamPort`. */
export async function startNginx(upstreamPort: number): Promise<{ url: string; stop(): Promise<void> }> {
  const command = await getNginxBinary();
  const temporary = await createTemporaryDirectory('nginx');
  const reserved = await reservePort();
  async function cleanUp(): Promise<void> {
    reserved.release();
    await temporary.remove();
  }

  try {
    const config = join(temporary.dir, 'nginx.conf');
    const lines = [
      'daemon off;',
      'master_process off;',
      // Under root it looks for a group named nobody, which Debian lacks.
      process.getuid?.() === 0 ? 'user root;' : '',
      // It logs nothing when it listens. It opens its ports before it logs this level's first notice.
      'error_log stderr notice;',
      `pid ${temporary.dir}/nginx.pid;`,
      'events {}',
      'http {',
      'access_log off;',
      ...TEMPORARY_PATHS.map((name) => `${name}_temp_path ${temporary.dir}/${name};`),
      `server { listen ${LOOPBACK}:${reserved.port}; location / { proxy_pass http://${LOOPBACK}:${upstreamPort}; } }`,
      '}',
    ];
    await writeFile(config, lines.join('\n'));
    const args = ['-p', temporary.dir, '-e', 'stderr', '-c', config];
    const daemon = await startDaemon(command, args, { ready: /\[notice\].*nginx\// });
    return { url: `http://${LOOPBACK}:${reserved.port}`, stop: () => daemon.stop().then(cleanUp) };
  } catch (error) {
    await cleanUp();
    throw error;
  }
}

export async function getNginxBinary(): Promise<string> {
  const installed = findOnPath('nginx');
  if (installed) return installed;
  try {
    return join(await installCached('nginx', (dir) => installFromConda('nginx', dir)), 'sbin', 'nginx');
  } catch (cause) {
    throw new Error(
      'nginx is not on PATH, and micromamba could not fetch a private copy. ' +
        'Install it with `sudo apt-get install nginx` or `brew install nginx`.',
      { cause },
    );
  }
}
