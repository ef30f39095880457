import { availableParallelism, cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { startRedis } from '../../test/support/servers/index.ts';
import { connectDatabase } from '../apps/database.ts';
import type { Environment } from '../report/results.ts';
import type { RunContext } from './launcher.ts';
import { readManifest, ROOT } from './prepare.ts';
import { withResources } from './resources.ts';

export async function describeEnvironment({ databaseUrl }: RunContext): Promise<Environment> {
  const peers = Object.keys(readManifest(join(ROOT, 'bench')).dependencies);
  return {
    machine: `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`,
    versions: {
      node: process.versions.node,
      redis: await getRedisVersion(),
      postgres: await getPostgresVersion(databaseUrl),
      ...getPackageVersions('node_modules', ['graphql', 'graphql-yoga', '@apollo/server', 'ioredis']),
      ...getPackageVersions('bench/node_modules', peers),
    },
  };
}

function getPackageVersions(directory: string, names: string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, readManifest(join(ROOT, directory, name)).version]));
}

function getRedisVersion(): Promise<string> {
  return withResources(async (register) => {
    const client = register(await startRedis()).createClient();
    return /^redis_version:(\S+)/m.exec(await client.info('server'))?.[1] ?? 'unknown';
  });
}

async function getPostgresVersion(url: string): Promise<string> {
  const database = connectDatabase(url);
  const [row] = await database.query<{ server_version: string }>('show server_version');
  await database.close();
  return row?.server_version ?? 'unknown';
}
