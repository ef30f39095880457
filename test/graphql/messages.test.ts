import { AsyncLocalStorage } from 'node:async_hooks';
import SchemaBuilder from '@pothos/core';
import { cacheTag, invalidates, many, one } from 'graphql-larder';
import { describe, expect, test, vi } from 'vitest';
import { EventRecorder } from '../../src/inspector/recorder.ts';
import { createCachedServer, simulateIo, createTestLarder } from '../support/harness.ts';
import { BLOG_TYPE_DEFS, createBlog, setUpDeployments, createTable } from './deployment.ts';
import type { DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

class Decimal {}

function deployWithBlog(
  typeDefs: string,
  resolvers: DeploymentOptions['resolvers'],
  overrides?: Partial<DeploymentOptions>,
) {
  const fixture = createBlog();
  return {
    ...fixture,
    ...deploy({ ...fixture, instances: 1, typeDefs: BLOG_TYPE_DEFS + typeDefs, resolvers, ...overrides }),
  };
}

describe('a miss names its cause as Recent changes lists it', () => {
  const BY_ADA = '{ postsBy(id: 1) { title } }';

  test.for<[string, unknown[][], string, string]>([
    ['a row that joined a list', [[{ type: 'Post', row: { id: 7, authorId: 1 } }]], BY_ADA, 'Post:7'],
    ['a row that may have joined it', [['Post:7']], BY_ADA, 'Post:7'],
    ['a whole type', [['Post']], BY_ADA, 'Post'],
    ['a prefix', [[{ prefix: 'Po' }]], BY_ADA, 'Po*'],
    ['a change in a partition', [[{ tag: 'Post:11', partition: 'north' }]], BY_ADA, 'Post:11 in north'],
    ['everything, and not what came after it', [['*'], ['User:2']], BY_ADA, '*'],
    ['an id as it was written', [['Post:011']], BY_ADA, 'Post:011'],
    ['any change, for an untracked field', [['User:2']], '{ total }', 'User:2'],
  ])('%s', async ([, records, query, name]) => {
    const app = deployWithBlog(
      'type Query { postsBy(id: ID): [Post] @cacheControl(ttl: 600), total: Int @cacheControl(ttl: 600) }',
      { Query: { postsBy: (_, { id }, c) => c.loaders.postsBy.load(id), total: () => simulateIo(3) } },
      { instances: 2 },
    );
    const recorder = new EventRecorder(true);
    app.larder.on((event) => recorder.record(event));
    await app.warmAndExpectHit(query, { instanceIndex: 0 });
    for (const targets of records) await app.larders[1]!.invalidate(...(targets as string[]));
    const [root] = (await app.sendQuery(query, { instanceIndex: 0 })).explained.fields;
    const { changes, missers } = recorder.getReport();
    expect(root).toMatchObject({ outcome: 'miss', reason: `invalidated by ${name}` });
    expect(changes.flatMap(({ tags }) => tags)).toContain(name);
    expect(missers.find(({ kind }) => kind === 'rendered')!.reasons).toContainEqual({
      text: `invalidated by ${name}`,
      count: 1,
    });
  });
});

describe("a tag that uses a table's name is reported with the type's name", () => {
  const matchTagWarning = (caller: string, tag: string) =>
    expect.stringMatching(new RegExp(`${caller}.* names "${tag}", a plain tag .* write "Post"`));

  test('in a directive, unless a mutation uses the same plain tag', () => {
    const app = deployWithBlog(
      `type Query {
         a: Int @cacheControl(ttl: 9) @cacheTag(tags: ["post", "home"])
         b: Int @cacheControl(ttl: 9) @cacheTag(tags: ["users"])
       }
       type Mutation { it(id: ID): Int @invalidates(tags: ["users", "posts:{args.id}"]) }`,
      {},
    );
    expect(app.getWarnings()).toEqual([
      matchTagWarning('Query.a', 'post'),
      matchTagWarning('Mutation.it', 'posts'),
    ]);
  });

  test('in code', async () => {
    const app = deployWithBlog(
      'type Query { a: Int @cacheControl(ttl: 9) } type Mutation { it: Int @invalidates }',
      {
        Query: { a: (_, __, ___, info) => (cacheTag(info, 'post:11', 'home', 'User'), 1) },
        Mutation: { it: (_, __, ___, info) => (invalidates(info, 'posts'), 1) },
      },
    );
    await app.sendQuery('{ a }');
    await app.sendQuery('mutation { it }');
    await app.larder.invalidate('post:11', 'feed');
    await app.larder.remember('top', { ttl: 9, tags: ['posts'] }, () => 1);
    expect(app.getWarnings()).toEqual([
      matchTagWarning('cacheTag', 'post'),
      matchTagWarning('invalidates', 'posts'),
      matchTagWarning('invalidate', 'post'),
      matchTagWarning('remember', 'posts'),
    ]);
  });
});

describe("a hint in Pothos's extensions", () => {
  function collectWarnings(extensions: Record<string, unknown>) {
    const builder = new SchemaBuilder({});
    builder.queryType({ fields: (t) => ({ total: t.int({ extensions, resolve: () => 1 }) }) });
    const larder = createTestLarder();
    createCachedServer(larder, { schema: builder.toSchema() });
    return larder.warnings;
  }

  test.for<[Record<string, unknown>, string]>([
    [{ cacheTags: ['home'] }, 'cacheTag'],
    [{ directives: { cacheTags: { tags: ['home'] } } }, 'cacheTag'],
    [{ directives: { cacheTag: ['home'] } }, 'cacheTag'],
    [{ directives: [{ name: 'cacheTag', args: { tag: 'home' } }] }, 'cacheTag'],
    [{ invalidates: ['home'] }, 'invalidates'],
    [{ directives: { invalidates: { tag: 'home' } } }, 'invalidates'],
    [{ cacheControl: { ttl: 60 } }, 'cacheControl'],
  ])('that is not read is reported with the right form: %j', ([extensions, name]) => {
    expect(collectWarnings(extensions)).toEqual([
      expect.stringMatching(
        new RegExp(`Query.total: .* not read. Write extensions: . directives: . ${name}: `),
      ),
    ]);
  });

  test('that is read is not reported', () => {
    expect(
      collectWarnings({ directives: { cacheControl: { ttl: 9 }, cacheTag: { tags: ['home'] } } }),
    ).toEqual([]);
  });
});

describe('rows with no known id column', () => {
  function deployWithTracks(key: string, idFields = {}) {
    const tracks = createTable({ [key]: 1, AlbumId: 1, name: 'One' });
    return deploy({
      instances: 1,
      larder: { idFields },
      typeDefs: `type Track { ${key}: ID, name: String }
        type Query { tracks: [Track] @cacheControl(ttl: 600) }
        type Mutation { rename: Track @invalidates }`,
      resolvers: {
        Query: { tracks: () => tracks.select() },
        Mutation: { rename: () => simulateIo(Object.assign(tracks.rows[0]!, { name: 'Two' })) },
      },
    });
  }
  const TRACKS = '{ tracks { name } }';
  const RENAME = 'mutation { rename { name } }';

  test.for([
    ['TrackId', 'TrackId'],
    ['isrc', 'column'],
  ] as const)('change their whole type, and the log says how to name %s', async ([key, suggested]) => {
    const app = deployWithTracks(key);
    expect(await app.findInvalidatedQueries(RENAME, [TRACKS])).toEqual([TRACKS]);
    expect(app.getWarnings()).toEqual([expect.stringContaining(`idFields: { Track: '${suggested}' }`)]);
  });

  test('are not reported once it is named', async () => {
    const app = deployWithTracks('TrackId', { Track: 'TrackId' });
    expect(await app.findInvalidatedQueries(RENAME, [TRACKS])).toEqual([TRACKS]);
    expect(app.getWarnings()).toEqual([]);
  });

  test("are reported once from a loader's list", async () => {
    const load = () => simulateIo([1, 2].map((track_id) => ({ track_id, album_id: 1 })));
    const larder = createTestLarder({
      loaders: { tracks: many({ type: 'Track', by: 'album_id', ttl: 9, load }) },
    });
    await larder.loaders().tracks.load(1);
    expect(larder.warnings).toEqual([expect.stringContaining("idFields: { Track: 'track_id' }")]);
  });
});

describe('remember', () => {
  function deployWithRemember(
    key: string,
    compute: (context: any) => unknown,
    overrides?: Partial<DeploymentOptions>,
  ) {
    const app: ReturnType<typeof deployWithBlog> = deployWithBlog(
      'type Query { it: Boolean }',
      { Query: { it: (_, __, c) => app.larder.remember(key, { ttl: 600 }, () => compute(c)).then(Boolean) } },
      overrides,
    );
    const explainRemember = async () => (await app.sendQuery('{ it }', { user: 1 })).explained.remembered;
    return { ...app, explainRemember };
  }

  test('is listed by explain, with its key and the cause of a miss', async () => {
    const { explainRemember, larder } = deployWithRemember('top', () => 1);
    expect(await explainRemember()).toEqual([
      { key: 'top', outcome: 'miss', reason: 'it was not in the cache' },
    ]);
    expect(await explainRemember()).toEqual([{ key: 'top', outcome: 'memory' }]);
    await larder.invalidate('Post:7');
    expect(await explainRemember()).toEqual([
      { key: 'top', outcome: 'miss', reason: 'invalidated by Post:7' },
    ]);
  });

  test('names the key of a value that cannot be stored, once for keys that are alike', async () => {
    const { explainRemember, larder } = deployWithRemember('price:1', () => new Decimal());
    const reason = 'Decimal is not in `classes`';
    expect(await explainRemember()).toEqual([{ key: 'price:1', outcome: 'live', reason }]);
    for (const key of ['price:2', 'tax:1']) await larder.remember(key, { ttl: 9 }, () => new Decimal());
    expect(larder.warnings).toEqual([
      `graphql-larder: remember("price:1") is not cached: ${reason}.`,
      `graphql-larder: remember("tax:1") is not cached: ${reason}.`,
    ]);
  });

  test('names the key of a value that verify finds wrong', async () => {
    let count = 0;
    const { explainRemember, larder } = deployWithRemember('count', () => ++count, { larder: { verify: 1 } });
    await explainRemember();
    expect(await explainRemember()).toMatchObject([{ key: 'count', outcome: 'memory' }]);
    await vi.waitFor(() =>
      expect(larder.warnings).toEqual([
        expect.stringMatching(/remember\("count"\) .*differs from the origin/),
      ]),
    );
  });

  test('that reads the viewer gets a warning to change its key, and not to add a hint', async () => {
    const { explainRemember, larder } = deployWithRemember('me', ({ viewer }) => viewer);
    expect(await explainRemember()).toMatchObject([
      { outcome: 'live', reason: expect.stringContaining('part of the key') },
    ]);
    expect(larder.warnings).toEqual([expect.stringContaining('remember("me") is not cached: ')]);
    expect(larder.warnings[0]).not.toMatch(/PRIVATE|`vary`|`ignore`/);
  });
});

test('a load that reads the viewer gets no warning to add a hint', async () => {
  const viewers = new AsyncLocalStorage<string>();
  const load = () => simulateIo([{ id: 1, name: viewers.getStore() }]);
  const larder = createTestLarder({ loaders: { user: one({ type: 'User', ttl: 9, load }) } });
  await viewers.run('Ada', () => larder.loaders().user.load(1));
  expect(larder.warnings).toEqual([
    expect.stringMatching(/loader "user" is not cached: .*AsyncLocalStorage/),
  ]);
  expect(larder.warnings[0]).not.toMatch(/PRIVATE|`vary`/);
});

describe('a field that hits is never said to be uncached, though', () => {
  test.for([
    ['its value cannot be stored', '{ odd { name } }'],
    ['its parent cannot be a key', '{ odd { hinted } }'],
    ["it reads the viewer inside that viewer's own page", '{ me { mine } }'],
  ] as const)('%s', async ([, query]) => {
    const app = deployWithBlog(
      `extend type User { hinted: Int @cacheControl(ttl: 600), mine: Boolean @cacheControl(ttl: 600) }
       type Query { odd: User @cacheControl(ttl: 600), me: User @cacheControl(ttl: 600, scope: PRIVATE) }`,
      {
        Query: { odd: () => simulateIo({ id: 1, balance: new Decimal() }), me: () => simulateIo({ id: 1 }) },
        User: { hinted: () => simulateIo(1), mine: (user, _, { viewer }) => `${user.id}` === viewer.id },
      },
    );
    const { fields } = (await app.sendQuery(query, { user: 1 })).explained;
    expect(fields.filter(({ outcome }) => outcome === 'live')).toEqual([]);
    await app.warmAndExpectHit(query, { user: 1 });
    expect(app.getWarnings()).toEqual([]);
  });
});

test('a field that has @cacheTag gets no warning to add one', async () => {
  const app = deployWithBlog(
    `extend type Post { views: Int @cacheControl(ttl: 600) }
     type Query {
       posts: [Post] @cacheControl(ttl: 600) @cacheTag(tags: ["Post"])
       all: Int @cacheControl(ttl: 600) @cacheTag(tags: ["*"])
     }`,
    {
      Query: { posts: () => simulateIo([{ id: 11 }]), all: () => simulateIo(1) },
      Post: { views: () => simulateIo(1) },
    },
  );
  const { fields } = (await app.sendQuery('{ all posts { views } }')).explained;
  const getNotes = (name: string) => fields.flatMap(({ field, note }) => (field === name && note) || []);
  expect(getNotes('Query.all')).toEqual([]);
  expect(getNotes('Query.posts')).toEqual([expect.not.stringContaining('@cacheTag')]);
  expect(getNotes('Post.views')).toEqual([expect.stringContaining('@cacheTag')]);
});

describe('a guard that reads context.req', () => {
  const deny = (context: any) => {
    if (!context.req.headers.has('user')) throw new Error('Sign in.');
  };

  test.for([
    ['is public', '', deny],
    ['is PRIVATE', ', scope: PRIVATE', deny],
    ['leaves its finding in the context', '', (context: any) => ((context.checked = true), deny(context))],
  ] as const)('is never offered `ignore`, if its field %s', async ([, scope, guard]) => {
    const app = deployWithBlog(
      `type Query { post: Post @cacheControl(ttl: 600${scope}) }`,
      { Query: { post: (_, __, context) => (guard(context), context.loaders.post.load(11)) } },
      { context: ({ request }) => ({ req: request }) },
    );
    const [{ reason }] = (await app.sendQuery('{ post { title } }', { user: 1 })).explained.fields as [any];
    expect(reason).toMatch(/cache beneath it, with a loader/);
    expect([reason, ...app.getWarnings()].join()).not.toContain('`ignore`');
    // It has followed that advice already: the guard runs for everyone, and the origin is not read.
    expect(await app.expectSameForAllUsers('{ post { title } }')).toEqual(['Query.post']);
  });
});
