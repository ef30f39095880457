import { Kind, print, separateOperations } from 'graphql';
import type { DefinitionNode, DocumentNode, FragmentDefinitionNode, OperationDefinitionNode } from 'graphql';
import { toError } from '../../utils/errors.ts';
import { isObject } from '../../utils/objects.ts';
import type { Fields } from '../../utils/objects.ts';
import { CliError } from '../exit.ts';
import { readText } from '../files.ts';

export interface WarmRequest {
  /** The operation's name and source location, for messages. */
  readonly label: string;
  readonly body: string;
}

/**
 * Creates one request per query and distinct set of the variables that it declares. A request contains only that
 * query and its fragments, so a server can never run a mutation from the same file.
 */
export function createRequests(
  documents: readonly DocumentNode[],
  variableSets: readonly Fields[],
): { requests: WarmRequest[]; skipped: string[] } {
  const requests = new Map<string, WarmRequest>();
  const skipped: string[] = [];
  const shared = documents.flatMap(({ definitions }) => definitions.filter(isFragment));
  for (const { definitions } of documents) {
    // A file's own fragments come last, so they override fragments with the same name from other files.
    const fragments = new Map(
      [...shared, ...definitions.filter(isFragment)].map((definition) => [definition.name.value, definition]),
    );
    for (const operation of definitions.filter(
      (definition) => definition.kind === Kind.OPERATION_DEFINITION,
    )) {
      const label = getOperationLabel(operation);
      if ((operation.operation as string) !== 'query') {
        skipped.push(label);
        continue;
      }
      const operationName = operation.name?.value;
      const document: DocumentNode = { kind: Kind.DOCUMENT, definitions: [operation, ...fragments.values()] };
      const query = print(separateOperations(document)[operationName ?? '']!);
      const declared = (operation.variableDefinitions ?? []).map(({ variable }) => variable.name.value);
      for (const set of variableSets) {
        const variables = Object.fromEntries(
          declared.filter((name) => Object.hasOwn(set, name)).map((name) => [name, set[name]]),
        );
        const body = JSON.stringify({ query, operationName, variables });
        requests.set(body, { label, body });
      }
    }
  }
  return { requests: [...requests.values()], skipped };
}

export function readVariables(file: string | undefined): Fields[] {
  if (file === undefined) return [{}];
  const variableSets = [readJson(file)].flat();
  if (
    variableSets.length > 0 &&
    variableSets.every((set) => isObject(set) && Object.getPrototypeOf(set) === Object.prototype)
  )
    return variableSets as Fields[];
  throw new CliError('usage', `${file} must contain an object of variables, or a list of such objects.`);
}

function readJson(file: string): unknown {
  const text = readText(file);
  if (text.trim() === '') throw new CliError('usage', `${file} is empty.`);
  try {
    return JSON.parse(text, preserveNumber);
  } catch (error) {
    // The parser's own message may quote the file, which may hold a token.
    const position = /at position (\d+)/.exec(toError(error).message)?.[1];
    const line = position ? `:${text.slice(0, Number(position)).split('\n').length}` : '';
    throw new CliError(
      'usage',
      `${file}${line} must be JSON: one value, with double quotes, and no comments, trailing commas or code fences.`,
    );
  }
}

/** Keeps a number's source text, which a double may round, as it does 9007199254740993. */
function preserveNumber(_key: string, value: unknown, context?: { source: string }): unknown {
  return typeof value === 'number' ? JSON.rawJSON(context!.source) : value;
}

function isFragment(definition: DefinitionNode): definition is FragmentDefinitionNode {
  return definition.kind === Kind.FRAGMENT_DEFINITION;
}

function getOperationLabel({ operation, name, loc }: OperationDefinitionNode): string {
  return `${name?.value ?? operation} (${loc!.source.name}:${loc!.startToken.line})`;
}
