import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { findOnPath, installFromConda, installFromDebian, installCached } from './programs.ts';

/**
 * The server to run. `choice` is a path (it has a slash) or a conda-forge spec, such as `valkey-server` or
 * `redis-server=6.2`. Without one: redis-server on PATH, or else a private copy.
 */
export async function getRedisBinary(specifier = process.env.LARDER_TEST_REDIS): Promise<string> {
  if (!specifier) return findOnPath('redis-server') ?? installRedis();
  if (specifier.includes('/')) {
    if (existsSync(specifier)) return resolve(specifier);
    throw new Error(`There is no Redis server at ${specifier}. Correct LARDER_TEST_REDIS, or unset it.`);
  }

  const program = specifier.startsWith('valkey') ? 'valkey-server' : 'redis-server';
  try {
    return join(await installCached(specifier, (dir) => installFromConda(specifier, dir)), 'bin', program);
  } catch (cause) {
    throw new Error(
      `Could not install ${specifier} from conda-forge with micromamba. ` +
        'LARDER_TEST_REDIS also takes the path of a server you have installed.',
      { cause },
    );
  }
}

async function installRedis(): Promise<string> {
  const failures: unknown[] = [];
  const copy = await installCached('redis-server', async (dir) => {
    for (const install of [installFromConda, installFromDebian]) {
      try {
        return await install('redis-server', dir);
      } catch (error) {
        failures.push(error);
      }
    }
    throw new AggregateError(
      failures,
      'redis-server is not on PATH, and neither micromamba nor apt-get could fetch a private copy. ' +
        'Install it with `sudo apt-get update && sudo apt-get install redis-server` or `brew install redis`.',
    );
  });
  return join(copy, 'bin', 'redis-server');
}
