// Imports under src/ run one way, which rules out cycles between folders. The linter finds those within one.
import { readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { parseSync, Visitor } from 'oxc-parser';
import { reportProblems, listFiles, ROOT } from './project.ts';

const CACHE = ['invalidation', 'codec', 'read-through'].map((part) => `cache/${part}`);
const GRAPHQL = [
  'schema',
  'executor',
  'field-cache',
  'mutation',
  'execute-operation.ts',
  'http.ts',
  'server-binding.ts',
].map((part) => `graphql/${part}`);
const LAYERS = [
  'utils',
  'store',
  ...CACHE,
  'tracking',
  'loaders',
  'larder',
  ...GRAPHQL,
  'servers/yoga',
  'index.ts',
];
/** Above index.ts, so that each loads only when a user imports it. */
const ADD_ONS = [
  'servers/node',
  'servers/apollo',
  'write-behind',
  'postgres',
  'prometheus',
  'tracing',
  'purge',
  'inspector',
  'cli',
];
/** Each may import itself and those before it. */
const ORDER = [...LAYERS, ...ADD_ONS];

/** Who may load each peer. Its types may be imported anywhere. */
const PEERS = new Map([
  ['graphql', ORDER.slice(ORDER.indexOf(GRAPHQL[0]!))],
  ['graphql-yoga', ORDER.slice(ORDER.indexOf('servers/yoga'))],
  ['@apollo/server', ['servers/apollo']],
  ['@graphql-tools/schema', ['servers/apollo', 'cli']],
  ['ioredis', ['store', 'cli']],
  ['libpg-query', ['postgres']],
  ['pg', ['cli']],
  ['prom-client', ['prometheus']],
  ['@opentelemetry/api', ['tracing']],
]);

interface Import {
  specifier: string;
  line: number;
  /** True of `import type { A }` only: `import { type A }` still loads the module. */
  erased: boolean;
}

const files = listFiles('src', '.ts');
reportProblems(
  files.length > 0 ? files.flatMap(problemsIn) : ['There are no sources under src/.'],
  `Imports run one way in ${files.length} files.`,
);

function problemsIn(file: string): string[] {
  const layer = layerOf(file);
  if (!ORDER.includes(layer)) {
    return [`${file}: "${layer}" is not a layer. Move the file, or add it to scripts/check-layers.ts.`];
  }
  return importsOf(file).flatMap((imported) => {
    const problem = objection(file, imported);
    return problem ? [`${file}:${imported.line}: imports '${imported.specifier}', but ${problem}.`] : [];
  });
}

function objection(file: string, { specifier, erased }: Import): string | undefined {
  const layer = layerOf(file);
  if (specifier.startsWith('.')) {
    const target = layerOf(join(dirname(file), specifier));
    if (!ORDER.includes(target)) return 'that is in no layer';
    return ORDER.indexOf(target) > ORDER.indexOf(layer) ? `${target} is above ${layer}` : undefined;
  }

  const name = specifier.split('/', specifier.startsWith('@') ? 2 : 1).join('/');
  if (name === 'graphql-larder') return 'sources import each other by relative path';
  const allowed = PEERS.get(name);
  if (!allowed || allowed.includes(layer) || erased) return undefined;
  return `${layer} may use only its types, through \`import type\``;
}

function layerOf(path: string): string {
  const [top = '', inner] = relative('src', path).split(sep);
  return ['cache', 'graphql', 'servers'].includes(top) ? `${top}/${inner}` : top;
}

function importsOf(file: string): Import[] {
  const text = readFileSync(join(ROOT, file), 'utf8');
  const { program, errors } = parseSync(file, text);
  if (errors[0]) throw new Error(`${file}: ${errors[0].message}`);

  const imports: Import[] = [];
  function add(source: { start: number; value?: unknown } | null, erased: boolean): void {
    if (typeof source?.value !== 'string') return;
    imports.push({ specifier: source.value, line: text.slice(0, source.start).split('\n').length, erased });
  }
  new Visitor({
    ImportDeclaration: (node) => add(node.source, node.importKind === 'type'),
    ExportNamedDeclaration: (node) => add(node.source, node.exportKind === 'type'),
    ExportAllDeclaration: (node) => add(node.source, node.exportKind === 'type'),
    ImportExpression: (node) => add(node.source, false),
    TSImportType: (node) => add(node.source, true),
  }).visit(program);
  return imports;
}
