import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import MarkdownIt from 'markdown-it';
import { ROOT } from './project.ts';

export interface CodeBlock {
  page: string;
  /** The line of the opening fence. */
  line: number;
  language: string;
  code: string;
}

const ALIASES: Record<string, string> = { typescript: 'ts', gql: 'graphql' };

/** The fenced blocks of a Markdown page, given by its path from the project's root. */
export function readCodeBlocks(page: string): CodeBlock[] {
  return new MarkdownIt()
    .parse(readFileSync(join(ROOT, page), 'utf8'), {})
    .filter((token) => token.type === 'fence')
    .map(({ info, map, content }) => {
      const [language = ''] = info.trim().split(/\s/);
      return { page, line: (map?.[0] ?? 0) + 1, language: ALIASES[language] ?? language, code: content };
    });
}
