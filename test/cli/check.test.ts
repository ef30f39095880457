import { symlinkSync } from 'node:fs';
import { larderTypeDefs } from 'graphql-larder';
import { expect, test } from 'vitest';
import { createCachedServer, createTestLarder } from '../support/harness.ts';
import { createTempFiles, runCommand, runJsonCommand } from './support.ts';

const TYPES = `
"Un café"
type Product @cacheControl(ttl: 60) {
  id: ID!
  stock: Int @cacheControl(ttl: 0)
}`;
const QUERY = `
type Query {
  product(id: ID!): Product
  offers: [Product] @cacheControl(ttl: 5, staleIfError: 9, vary: ["locale"]) @cacheTag(tags: ["offers"])
}`;
const EXTRA_FIELDS = `
type Query {
  basket: [Product] @cacheControl(scope: PRIVATE)
  now: Float
}
type Mutation {
  rename(id: ID!): Product @invalidates(tags: ["offers"])
  log: Boolean @invalidates(tags: [])
}`;
const SDL = TYPES + QUERY + EXTRA_FIELDS.replace('type Query', 'extend type Query');

const FIELDS = [
  { field: 'Product.id', policy: 'inherits' },
  { field: 'Product.stock', policy: 'live' },
  { field: 'Query.product', policy: 'cached', ttl: 60, scope: 'PUBLIC' },
  {
    field: 'Query.offers',
    policy: 'cached',
    ttl: 5,
    staleIfError: 9,
    scope: 'PUBLIC',
    vary: ['locale'],
    tags: ['offers'],
  },
  { field: 'Query.basket', policy: 'cached', ttl: 60, scope: 'PRIVATE' },
  { field: 'Query.now', policy: 'live' },
  { field: 'Mutation.rename', policy: 'writes', invalidates: ['Product', 'offers'] },
  { field: 'Mutation.log', policy: 'writes', invalidates: [] },
];

const APOLLO = `
enum CacheControlScope { PUBLIC PRIVATE }
directive @cacheControl(maxAge: Int, scope: CacheControlScope, inheritMaxAge: Boolean) on FIELD_DEFINITION | OBJECT | INTERFACE | UNION`;

const checkSdl = (sdl: string, ...args: string[]) =>
  runJsonCommand('check', createTempFiles({ 'schema.graphql': sdl })(), ...args);
const toConfigArgs = (source: string) => [
  '--config',
  createTempFiles({ 'app.mjs': `export default ${source};` })('app.mjs'),
];

test.each<[string, Record<string, string | Buffer>]>([
  ['one file', { 'a.graphql': SDL }],
  ['a BOM and CRLF', { 'a.graphql': `\uFEFF${SDL.replaceAll('\n', '\r\n')}` }],
  ['UTF-16', { 'a.graphql': Buffer.from(`\uFEFF${SDL}`, 'utf16le') }],
  ['our directives', { 'a.graphql': larderTypeDefs + SDL }],
  ["Apollo's directive", { 'a.graphql': APOLLO + SDL }],
  [
    'a folder, with Query in two files',
    {
      'a.graphql': TYPES,
      'b/c.graphqls': QUERY,
      'd.gql': EXTRA_FIELDS,
      'empty.graphql': '# To come.\n',
      'operations.graphql': '{ now }',
      'resolvers.ts': 'export {};',
      'node_modules/x/broken.graphql': 'type',
    },
  ],
])("gives each field's policy from %s", async (_, files) => {
  expect(await runJsonCommand('check', createTempFiles(files)())).toEqual({
    code: 0,
    fields: FIELDS,
    errors: [],
    warnings: [],
    assumed: ['session', 'vary.locale'],
  });
});

test('prints them as a table', async () => {
  const { stdout } = await runCommand('check', createTempFiles({ 'a.graphql': SDL })());
  expect(stdout).toMatch(
    /^Query.offers +cached +5 s; PUBLIC; stale if error 9 s; varies by locale; depends on offers$/m,
  );
  expect(stdout).toContain('8 fields, 0 errors, 0 warnings.');
});

test('reports the very mistakes that start-up does', async () => {
  const typeDefs = `
    type Product { id: ID! }
    type Query {
      a: Int @cacheControl(ttl: -1)
      b(id: ID): Int @cacheControl(ttl: 5) @cacheTag(tags: ["Product:{args.di}"])
      c: Int @invalidates(tags: ["Product"])
    }
    type Mutation { drop(id: ID!): Boolean @invalidates(tags: ["Prodcut:{args.id}"]) }`;
  const { code, errors } = await checkSdl(typeDefs);
  expect([code, errors.length]).toEqual([1, 4]);
  expect(() => createCachedServer(createTestLarder(), { typeDefs })).toThrow(errors.join('\n'));
});

test.each([
  ['type Query {\n  a: Int @', /schema.graphql:2:11: Syntax Error/],
  ['type Query { a: Int @cacheContrl(ttl: 5) }', /Unknown directive "@cacheContrl"/],
  ['type Query { a: Int @cacheControl(tll: 5) }', /"tll"/],
  ['type Query { a: Missing }', /Unknown type "Missing"/],
  ['type Product { id: ID }', /Query root type/],
])('fails on %j', async (sdl, message) => {
  expect(await checkSdl(sdl)).toMatchObject({ code: 1, errors: [expect.stringMatching(message)] });
});

test('warns of a mutation that declares nothing, but not of a group of mutations', async () => {
  const sdl = `${TYPES}
    type Query { product: Product }
    type Mutation @invalidates { products: ProductMutations }
    type ProductMutations { rename(id: ID!): Product  reindex: Boolean }`;
  const { code, warnings } = await checkSdl(sdl);
  expect(code).toBe(0);
  expect(warnings).toEqual([expect.stringContaining('whole cache: ProductMutations.reindex. ')]);
  expect((await checkSdl(sdl, '--strict')).code).toBe(1);
});

test("with the app's options, assumes nothing", async () => {
  const { code, errors, assumed } = await checkSdl(SDL, ...toConfigArgs('{ plugin: {} }'));
  expect({ code, assumed }).toEqual({ code: 1, assumed: [] });
  expect(errors).toEqual([expect.stringContaining('"locale"'), expect.stringContaining('options.session')]);
});

test("with the app's options, knows its hidden tables and its policies", async () => {
  const sdl = 'type Query { total: Int } type Mutation { pay: Boolean @invalidates(tags: ["Ledger"]) }';
  expect((await checkSdl(sdl)).code).toBe(1);
  const app = `{
    larder: { redis: undefined, idFields: { Ledger: 'id' } },
    plugin: { policies: { 'Query.total': { ttl: 7 } } },
  }`;
  expect(await checkSdl(sdl, ...toConfigArgs(app))).toMatchObject({ code: 0, fields: [{ ttl: 7 }, {}] });
  expect(await checkSdl(sdl, ...toConfigArgs('{ session() {} }'))).toMatchObject({ code: 2 });
});

test('follows symbolic links, and reads each file once', async () => {
  const path = createTempFiles({ 'schema/query.graphql': QUERY, 'shared/types.graphql': 'type Product {' });
  symlinkSync(path('shared'), path('schema/linked'));
  symlinkSync(path('shared/types.graphql'), path('schema/types.graphql'));
  symlinkSync(path('schema'), path('shared/cycle'));
  symlinkSync(path('missing'), path('schema/dangling'));
  const { code, stdout } = await runCommand('check', '--strict', path('schema'));
  expect([code, stdout.match(/^error: .*/gm)]).toEqual([
    1,
    [expect.stringContaining('linked/types.graphql:1')],
  ]);
});
