// Three apps over one database and one GraphQL schema, for tests and benchmarks. Nothing here may import the test runner.
import { execFile } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Pool } from 'pg';
import { readAppFile } from './app.ts';
import type { OrmApp } from './app.ts';

export const ORMS = ['prisma', 'drizzle', 'kysely'] as const;
export type Orm = (typeof ORMS)[number];

const resolvePath = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

export async function loadApp(orm: Orm): Promise<(pool: Pool, option?: any) => OrmApp> {
  if (orm === 'drizzle') return (await import('./drizzle.ts')).createApp;
  if (orm === 'kysely') return (await import('./kysely.ts')).createApp;
  await generatePrismaClient();
  return (await import('./prisma.ts')).createApp;
}

async function generatePrismaClient() {
  const markerPath = resolvePath(
    `generated/${hash('sha1', readAppFile('schema.prisma') + readAppFile('../../../package-lock.json'))}`,
  );
  if (existsSync(markerPath)) return;
  const bin = resolvePath('../../../node_modules/.bin');
  await promisify(execFile)(`${bin}/prisma`, ['generate', '--schema', resolvePath('schema.prisma')], {
    env: {
      ...process.env,
      PATH: bin + delimiter + process.env.PATH,
      // Generating needs no engine, and these two keep Prisma from downloading one or calling home.
      PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
      CHECKPOINT_DISABLE: '1',
    },
  });
  writeFileSync(markerPath, '');
}
