import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { join, normalize } from 'node:path';
import { GraphQLError, Kind, Lexer, parse, Source, TokenKind } from 'graphql';
import type { DocumentNode } from 'graphql';
import { toError } from '../utils/errors.ts';
import { CliError } from './exit.ts';

const EXTENSIONS = /\.(graphqls?|gql)$/i;

export interface ParsedDocuments {
  readonly documents: DocumentNode[];
  /** One message, with its location, for each file that does not parse. */
  readonly syntaxErrors: string[];
}

/** Parses the files in `paths`, and the GraphQL files at any depth in its directories. */
export function readDocuments(paths: readonly string[]): ParsedDocuments {
  const files = listFiles(paths, new Set());
  if (files.length === 0)
    throw new CliError(
      'usage',
      'No GraphQL files found. Pass .graphql files, or directories that contain them.',
    );
  const parsed: ParsedDocuments = { documents: [], syntaxErrors: [] };
  for (const file of files) {
    try {
      parsed.documents.push(parseOrEmpty(new Source(readText(file), file)));
    } catch (error) {
      if (!(error instanceof GraphQLError)) throw error;
      parsed.syntaxErrors.push(formatWithLocation(error));
    }
  }
  return parsed;
}

export function readText(file: string): string {
  const bytes = withReadErrors(file, () => readFileSync(file));
  // Windows PowerShell's `>` writes UTF-16.
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new CliError('usage', `${file} is not UTF-8 text. Save it again as UTF-8.`);
  }
}

export function formatWithLocation({ message, source, locations: [location] = [] }: GraphQLError): string {
  return source && location ? `${source.name}:${location.line}:${location.column}: ${message}` : message;
}

/** `parse` rejects a file that contains only comments. */
function parseOrEmpty(source: Source): DocumentNode {
  const isEmpty = new Lexer(source).advance().kind === TokenKind.EOF;
  return isEmpty ? { kind: Kind.DOCUMENT, definitions: [] } : parse(source);
}

/** Follows symbolic links. `visited` holds real paths, so that each file is listed once and a cycle ends. */
function listFiles(paths: readonly string[], visited: Set<string>): string[] {
  return paths.flatMap((path) =>
    withReadErrors(path, () => {
      const stats = statSync(path);
      // A pipe, such as /dev/stdin, has no real path.
      const realPath = stats.isFIFO() || stats.isSocket() ? path : realpathSync(path);
      if (visited.has(realPath)) return [];
      visited.add(realPath);
      if (!stats.isDirectory()) return [normalize(path)];
      const children = readdirSync(path)
        .filter((name) => !name.startsWith('.') && name !== 'node_modules')
        .map((name) => join(path, name))
        .filter(
          (child) => EXTENSIONS.test(child) || statSync(child, { throwIfNoEntry: false })?.isDirectory(),
        );
      return listFiles(children.toSorted(), visited);
    }),
  );
}

function withReadErrors<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (error instanceof CliError) throw error;
    throw new CliError('usage', `Cannot read ${path}: ${toError(error).message.split(',')[0]}.`);
  }
}
