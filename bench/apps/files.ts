import { readFileSync } from 'node:fs';
import type { AppName } from './types.ts';

export function readAppFile(app: AppName, file: 'schema.graphql' | 'seed.sql'): string {
  return readFileSync(new URL(`${app}/${file}`, import.meta.url), 'utf8');
}
