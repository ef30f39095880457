import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** The files under a directory of the project, at any depth, as paths from the project's root. */
export function listFiles(directory: string, extension: string): string[] {
  if (!existsSync(join(ROOT, directory))) return [];
  return readdirSync(join(ROOT, directory), { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith(extension))
    .map((file) => join(directory, file))
    .toSorted();
}

/** Prints `problems` and sets a failing exit code or, if there are none, prints `successMessage`. */
export function reportProblems(problems: string[], successMessage: string): void {
  if (problems.length === 0) {
    console.log(successMessage);
    return;
  }
  console.error(problems.join('\n'));
  process.exitCode = 1;
}
