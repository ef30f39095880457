// Type-checks every TypeScript block in the README and the docs against src/, and parses every GraphQL block.
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { GraphQLError, parse } from 'graphql';
import { parseSync } from 'oxc-parser';
import manifest from '../package.json' with { type: 'json' };
import nestManifest from '../test/stacks/nest/package.json' with { type: 'json' };
import { readCodeBlocks, type CodeBlock } from './code-blocks.ts';
import { reportProblems, listFiles, ROOT } from './project.ts';

const PRELUDE = 'scripts/snippets/prelude.ts';

const blocks = ['README.md', ...listFiles('docs', '.md')].flatMap(readCodeBlocks);
const typescript = blocks.filter(({ language }) => language === 'ts');
const graphql = blocks.filter(({ language }) => language === 'graphql');

reportProblems(
  [...findTypeErrors(typescript), ...graphql.flatMap(findSyntaxErrors)],
  `${typescript.length} TypeScript and ${graphql.length} GraphQL snippets are valid.`,
);

function findSyntaxErrors({ page, line, code }: CodeBlock): string[] {
  try {
    parse(code);
    return [];
  } catch (error) {
    if (!(error instanceof GraphQLError)) throw error;
    return [`${page}:${line + (error.locations?.[0]?.line ?? 0)}: ${error.message}`];
  }
}

function findTypeErrors(snippets: CodeBlock[]): string[] {
  // Inside the checkout, so that snippets find its node_modules.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const directory = mkdtempSync(join(ROOT, '.cache', 'snippets-'));
  try {
    for (const [index, { line, code }] of snippets.entries()) {
      // The padding gives each line the number it has on its page.
      writeFileSync(join(directory, `snippet-${index}.ts`), '\n'.repeat(line) + code);
    }
    linkNestPackages(directory);
    writeFileSync(join(directory, 'globals.ts'), generateGlobals());
    writeFileSync(
      join(directory, 'tsconfig.json'),
      // Readers are free to write enums and parameter properties.
      JSON.stringify({
        extends: '../../tsconfig.json',
        compilerOptions: { erasableSyntaxOnly: false },
        include: ['*.ts'],
      }),
    );

    const tsc = spawnSync(join(ROOT, 'node_modules/.bin/tsc'), ['-p', directory, '--pretty', 'false'], {
      cwd: ROOT,
      encoding: 'utf8',
    });
    if (tsc.error) throw tsc.error;
    if (tsc.status === 0) return [];
    return [
      (tsc.stdout + tsc.stderr).replaceAll(
        /^\S*snippet-(\d+)\.ts\((\d+),\d+\)/gm,
        (_, index: string, line: string) => `${snippets[Number(index)]?.page}:${line}`,
      ),
    ];
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** NestJS is installed only in its tests' package. Snippets get every other package from the root. */
function linkNestPackages(directory: string): void {
  for (const name of Object.keys(nestManifest.devDependencies)) {
    if (name in manifest.devDependencies) continue;
    const link = join(directory, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(ROOT, 'test/stacks/nest/node_modules', name), link);
  }
}

/** Generated here, because in the prelude globals would also be visible to the library's sources. */
function generateGlobals(): string {
  const { module } = parseSync(PRELUDE, readFileSync(join(ROOT, PRELUDE), 'utf8'));
  const declarations = module.staticExports
    .flatMap(({ entries }) => entries)
    .map(({ exportName: { name }, isType }) =>
      isType ? `type ${name} = prelude.${name};` : `const ${name}: typeof prelude.${name};`,
    );
  return `import type * as prelude from '../../${PRELUDE}';\ndeclare global {\n${declarations.join('\n')}\n}\n`;
}
