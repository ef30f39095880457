import assert from 'node:assert/strict';
import { readCodeBlocks } from '../code-blocks.ts';
import { listFiles } from '../project.ts';

export interface InstallLine {
  readonly page: string;
  readonly packageNames: readonly string[];
}

const INSTALL_COMMAND = /^npm (?:install|i|add) +([^#\n]+)/gm;
const BARE_PACKAGE_NAME = /^(@[\w.-]+\/)?\w[\w.-]*$/;

/** Every `npm install` command in the code blocks of the README and the docs. The README's come first. */
export function findInstallLines(): InstallLine[] {
  return ['README.md', ...listFiles('docs', '.md')].flatMap(readCodeBlocks).flatMap(({ page, code }) =>
    [...code.matchAll(INSTALL_COMMAND)].map(([command, args]) => {
      const packageNames = args!.trim().split(/ +/);
      assert(
        packageNames.every((name) => BARE_PACKAGE_NAME.test(name)),
        `${page}: "${command}" must have no flag and no pinned version.`,
      );
      return { page, packageNames };
    }),
  );
}
