import { GraphQLError } from 'graphql';
import { many, one } from 'graphql-larder';
import { describe, expect, test } from 'vitest';
import { simulateIo, createTestLarder } from '../support/harness.ts';
import { setUpDeployments, freezeClock, createTable } from './deployment.ts';
import type { Resolver, DeploymentOptions } from './deployment.ts';

const deploy = setUpDeployments();

const printInvalidates = (...list: string[]) => `@invalidates(tags: ${JSON.stringify(list)})`;

const ALBUM = '{ album(id: 1) { title trackCount } }';
const OTHER_ALBUM = '{ album(id: 2) { title } }';
const TRACKS = '{ album(id: 1) { tracks { name } } }';
const TRACK = '{ track(id: 11) { name } }';

function createMusicDatabase() {
  const albums = createTable(
    { id: 1, title: 'Dawn', trackCount: 1 },
    { id: 2, title: 'Dusk', trackCount: 1 },
  );
  const tracks = createTable({ id: 11, albumId: 1, name: 'Lark' }, { id: 21, albumId: 2, name: 'Owl' });
  return { albums, tracks, addTrack: () => tracks.put({ id: 12, albumId: 1, name: 'Wren' }) };
}

type Music = ReturnType<typeof createMusicDatabase>;
type Write = (db: Music, args: any) => unknown;

/** A catalogue whose `Mutation.it` is `write`, and whose `Query.it`, if `typeDefs` has one, is `read`. */
function deployWithMusic(
  typeDefs: string,
  write: Write,
  read?: Write,
  overrides: Partial<DeploymentOptions> = {},
  db = createMusicDatabase(),
) {
  return deploy({
    db,
    typeDefs: `
      type Album { id: ID!, title: String, trackCount: Int, tracks: [Track!] }
      type Track { id: ID!, name: String }
      type Payload { album: Album, errors: [String] }
      type Refusal { message: String }
      union Result = Album | Refusal
      type Query { album(id: ID!): Album @cacheControl(ttl: 600), track(id: ID!): Track @cacheControl(ttl: 600) }
      ${typeDefs}`,
    ...overrides,
    loaders: {
      album: one({ type: 'Album', ttl: 600, load: (ids) => db.albums.selectIn('id', ids) }),
      track: one({ type: 'Track', ttl: 600, load: (ids) => db.tracks.selectIn('id', ids) }),
      tracksOf: many({
        type: 'Track',
        by: 'albumId',
        ttl: 600,
        load: (ids) => db.tracks.selectIn('albumId', ids),
      }),
      ...overrides.loaders,
    },
    resolvers: {
      Query: {
        album: (_, { id }, c) => c.loaders.album.load(id),
        track: (_, { id }, c) => c.loaders.track.load(id),
        ...(read && { it: (_, args, c) => read(c.db, args) }),
      },
      Album: { tracks: (album, _, c) => album.tracks ?? c.loaders.tracksOf.load(album.id) },
      Mutation: { it: (_, args) => write(db, args) },
      ...overrides.resolvers,
    },
    plugin: { explain: false, ...overrides.plugin },
  });
}

/** The query is cached, the mutation changes its answer, and both instances give and keep the new one. */
async function expectFresh(app: ReturnType<typeof deploy>, mutation: string, query: string) {
  await app.warmAndExpectHit(query);
  const before = await app.expectSameAsUncached(query);
  await app.sendQuery(`mutation { ${mutation} }`, { instanceIndex: 0 });
  for (const instanceIndex of [1, 0])
    expect((await app.expectSameAsUncached(query, { instanceIndex })).text).not.toBe(before.text);
  await app.warmAndExpectHit(query);
}

const BARE = 'it { __typename }';
const fail = () => Promise.reject(new GraphQLError('Refused.'));

describe('a mutation that declares nothing leaves no stale read of', () => {
  test.for<[string, string, Write, string]>([
    [
      'a counter in another row',
      'Track',
      async (db) => (await db.albums.put({ id: 1, trackCount: 2 }), db.addTrack()),
      ALBUM,
    ],
    ['a row that a cascade deleted', 'Album', async (db) => (await db.tracks.remove(11), { id: 1 }), TRACK],
    [
      'a child, when it returns the parent',
      'Album',
      (db) => db.addTrack().then(() => db.albums.get(1)),
      TRACKS,
    ],
    ['what it wrote before it threw', 'Album', (db) => db.addTrack().then(fail), TRACKS],
    ['what it wrote before it returned null', 'Album', (db) => db.addTrack().then(() => null), TRACKS],
    ['a row that its payload leaves out', 'Payload', (db) => db.addTrack().then(() => ({})), TRACKS],
  ])('%s', async ([, type, write, query]) => {
    await expectFresh(deployWithMusic(`type Mutation { it: ${type} }`, write), BARE, query);
  });

  test('a count that a synchronous driver made', async () => {
    const db = createMusicDatabase();
    const Album: Record<string, Resolver> = {
      trackCount: ({ id }) => db.tracks.rows.filter((row) => row.albumId === id).length,
    };
    const app = deployWithMusic(
      'type Mutation { it: Track }',
      db.addTrack,
      undefined,
      { resolvers: { Album } },
      db,
    );
    await expectFresh(app, BARE, ALBUM);
  });
});

describe('an untracked result with no @cacheTag is invalidated by a change to another type, if it is', () => {
  const countTracks = async (db: Music) => (await db.tracks.selectIn('albumId', [1])).length;

  test.for<[string, string, string, Write]>([
    [
      'a list that is filtered by another table',
      'it: [Album]',
      '{ it { title } }',
      async (db) => ((await countTracks(db)) > 1 ? db.albums.selectIn('id', [1]) : []),
    ],
    [
      'the entity that its id names, with a joined column',
      'it(id: ID): Album',
      '{ it(id: 1) { trackCount } }',
      async (db, { id }) => ({ ...(await db.albums.get(id)), trackCount: await countTracks(db) }),
    ],
    [
      'a count whose name is one that paging uses',
      'it: Chart',
      '{ it { total } }',
      async (db) => ({ top: await db.albums.get(1), total: await countTracks(db) }),
    ],
    ['a table that is shown as a second type', 'it: [Single]', '{ it { name } }', (db) => db.tracks.select()],
  ])('%s', async ([, field, query, read]) => {
    const typeDefs = `type Chart { top: Album, total: Int } type Single { id: ID, name: String }
      extend type Query { ${field} @cacheControl(ttl: 600) } type Mutation { it: Track ${printInvalidates()} }`;
    await expectFresh(
      deployWithMusic(typeDefs, (db) => db.addTrack(), read),
      BARE,
      query,
    );
  });
});

test("a promise in a row's property is invalidated by a change to another type", async () => {
  const db = createMusicDatabase();
  const it: Resolver = async (_, __, c) => ({
    ...(await c.loaders.album.load(1)),
    total: db.tracks.selectIn('albumId', [1]).then((tracks) => tracks.length),
  });
  const app = deployWithMusic(
    `extend type Query { it: Album @cacheControl(ttl: 600) } type Mutation { it: Track ${printInvalidates()} }
     extend type Album { total: Int @cacheControl(inheritMaxAge: true) }`,
    db.addTrack,
    undefined,
    { resolvers: { Query: { it, album: (_, { id }, c) => c.loaders.album.load(id) } } },
    db,
  );
  await app.warmAndExpectHit(ALBUM);
  await expectFresh(app, BARE, '{ it { total } }');
});

test('a @cacheTag that names only other types keeps the type of its field', async () => {
  const app = deployWithMusic(
    `extend type Query { it: [Album] @cacheControl(ttl: 600) @cacheTag(tags: ["Track"]) }
     type Mutation { it: Album ${printInvalidates()} }`,
    (db) => db.albums.put({ id: 3, title: 'Noon' }),
    (db) => db.albums.select(),
  );
  const query = '{ it { title } }';
  await expectFresh(app, BARE, query);
  expect(await app.findInvalidatedQueries(() => app.larder.invalidate('Track:11'), [query])).toEqual([query]);
  expect(await app.findInvalidatedQueries(() => app.larder.invalidate('home'), [query])).toEqual([]);
});

describe("a loader's row", () => {
  const deployWithRow = (columns: object, declared?: string[]) =>
    deployWithMusic('type Mutation { it: Int }', () => 1, undefined, {
      loaders: {
        album: one({
          type: 'Album',
          ttl: 600,
          tags: declared,
          load: () => simulateIo([{ id: 1, ...columns }]),
        }),
      },
    });
  const isInvalidatedByTag = async (app: ReturnType<typeof deploy>, tag: string) =>
    (await app.findInvalidatedQueries(() => app.larder.invalidate(tag), [ALBUM])).length > 0;

  test.for([
    ['an object', { artist: { name: 'Io' } }],
    ['a list of objects', { Track: [{ id: 11 }] }],
    ['an empty list', { Track: [] }],
  ] as const)('that holds %s depends on any change, unless it has tags', async ([, columns]) => {
    expect(await isInvalidatedByTag(deployWithRow(columns), 'home')).toBe(true);
    const tagged = deployWithRow(columns, ['Track']);
    expect([await isInvalidatedByTag(tagged, 'home'), await isInvalidatedByTag(tagged, 'Track:99')]).toEqual([
      false,
      true,
    ]);
  });

  test('of plain columns depends on itself alone', async () => {
    const app = deployWithRow({
      released: new Date(0),
      genres: ['folk'],
      cover: Buffer.from('png'),
      label: null,
    });
    expect([await isInvalidatedByTag(app, 'Track:11'), await isInvalidatedByTag(app, 'Album:1')]).toEqual([
      false,
      true,
    ]);
  });

  test('shows a new child in a relation that was empty, and has a name of its own', async () => {
    const db = createMusicDatabase();
    await db.tracks.remove(11);
    const load = async () => [{ id: 1, Track: await db.tracks.selectIn('albumId', [1]) }];
    const overrides: Partial<DeploymentOptions> = {
      loaders: { album: one({ type: 'Album', ttl: 600, load }) },
      resolvers: { Album: { tracks: (album) => album.Track } },
    };
    const app = deployWithMusic(
      `type Mutation { it: Track ${printInvalidates()} }`,
      db.addTrack,
      undefined,
      overrides,
      db,
    );
    await expectFresh(app, BARE, TRACKS);
  });

  test('whose type is an interface is dropped by a mutation of any type behind it', async () => {
    const media = createTable({ id: 1, title: 'Old', __typename: 'Film' });
    const app = deploy({
      typeDefs: `interface Media { id: ID!, title: String } type Film implements Media { id: ID!, title: String }
        type Query { media(id: ID!): Media @cacheControl(ttl: 600) }
        type Mutation { asMedia(title: String): Media ${printInvalidates()}, asFilm(title: String): Film ${printInvalidates()} }`,
      loaders: { media: one({ type: 'Media', ttl: 600, load: (ids) => media.selectIn('id', ids) }) },
      resolvers: {
        Query: { media: (_, { id }, c) => c.loaders.media.load(id) },
        Mutation: {
          asMedia: (_, { title }) => media.put({ id: 1, title }),
          asFilm: (_, { title }) => media.put({ id: 1, title }),
        },
      },
      plugin: { explain: false },
    });
    for (const field of ['asMedia', 'asFilm'])
      await expectFresh(app, `${field}(title: "${field}") { id }`, '{ media(id: 1) { title } }');
  });

  test('is shared by other schemas, and by a process with no server', async () => {
    const first = deployWithMusic('type Mutation { it: Int }', () => 1);
    await first.warmAndExpectHit(ALBUM);
    const other = deployWithMusic('type Mutation { it: ID }', () => 1, undefined, { larder: first.store });
    expect((await other.expectSameAsUncached(ALBUM)).executed).toEqual(['Query.album']);
    const job = createTestLarder({
      ...first.store,
      loaders: first.definitions,
    });
    expect(await job.loaders().album!.load(1)).toMatchObject({ title: 'Dawn' });
    expect(job.stats().lookups.row).toMatchObject({ redis: 1, miss: 0 });
  });
});

describe('"only what it returns" is said by', () => {
  const retitle: Write = (db) => db.albums.put({ id: 1, title: 'New' });
  const ALL = [ALBUM, OTHER_ALBUM, TRACK];

  describe.for<[string, (type: string) => string, DeploymentOptions['plugin']?]>([
    ['@invalidates on the Mutation type', (type) => `type Mutation @invalidates { it: ${type} }`],
    ['the same with an empty list', (type) => `type Mutation ${printInvalidates()} { it: ${type} }`],
    ['the same on an extension', (type) => `type Mutation { it: ${type} } extend type Mutation @invalidates`],
    ['`invalidations`', (type) => `type Mutation { it: ${type} }`, { invalidations: { Mutation: [] } }],
  ])('%s', ([, typeDefs, plugin]) => {
    test('for a field that can return an entity', async () => {
      const app = deployWithMusic(typeDefs('Album'), retitle, undefined, { plugin });
      expect(await app.findInvalidatedQueries(`mutation { ${BARE} }`, ALL)).toEqual([ALBUM]);
      expect(app.getWarnings()).toEqual([]);
    });

    test('but not for one that cannot, which start-up names', async () => {
      const app = deployWithMusic(
        typeDefs('Boolean'),
        async (db) => Boolean(await retitle(db, {})),
        undefined,
        {
          plugin,
        },
      );
      expect(await app.findInvalidatedQueries('mutation { it }', ALL)).toEqual(ALL);
      expect(app.larder.warnings).toEqual([expect.stringMatching(/\bit\b.*@invalidates/s)]);
    });
  });

  test('@invalidates with no tags on the field', async () => {
    const app = deployWithMusic('type Mutation { it: Album @invalidates }', retitle);
    expect(await app.findInvalidatedQueries(`mutation { ${BARE} }`, ALL)).toEqual([ALBUM]);
    expect(app.getWarnings()).toEqual([]);
  });

  test('nothing else', async () => {
    const app = deployWithMusic('type Mutation { it: Album }', retitle);
    expect(await app.findInvalidatedQueries(`mutation { ${BARE} }`, ALL)).toEqual(ALL);
  });
});

test('a declared mutation changes the entities nested in what it returns, selected or not', async () => {
  const app = deployWithMusic('type Mutation { it: Album @invalidates(tags: []) }', async (db) => ({
    ...(await db.albums.get(1)),
    tracks: [await db.tracks.put({ id: 11, name: 'Rook' })],
  }));
  const otherTrack = '{ track(id: 21) { name } }';
  const invalidated = await app.findInvalidatedQueries(`mutation { ${BARE} }`, [
    ALBUM,
    OTHER_ALBUM,
    TRACK,
    otherTrack,
  ]);
  expect(invalidated).toEqual([ALBUM, TRACK]);
});

describe.for<[string, string, () => unknown]>([
  ['throws', 'Album', fail],
  ['returns null', 'Album', () => null],
  ['returns an Error', 'Album', () => new GraphQLError('Refused.')],
  ['returns a payload of errors', 'Payload', () => ({ album: null, errors: ['Refused.'] })],
  ["returns a union's error member", 'Result', () => ({ __typename: 'Refusal', message: 'Refused.' })],
])('a declared mutation that %s', ([, type, refuse]) => {
  const ALL = [ALBUM, OTHER_ALBUM, TRACKS, TRACK];

  test('changes its tags', async () => {
    const app = deployWithMusic(`type Mutation { it: ${type} ${printInvalidates('Track')} }`, (db) =>
      db.addTrack().then(refuse),
    );
    expect(await app.findInvalidatedQueries(`mutation { ${BARE} }`, ALL)).toEqual([TRACKS, TRACK]);
  });

  test('changes the entity that its id names', async () => {
    const app = deployWithMusic(
      `type Mutation { it(id: ID): ${type} @invalidates(tags: []) }`,
      (db, { id }) => db.albums.put({ id, title: 'New' }).then(refuse),
    );
    expect(await app.findInvalidatedQueries('mutation { it(id: 2) { __typename } }', ALL)).toEqual([
      OTHER_ALBUM,
    ]);
  });

  test('changes nothing if it names nothing', async () => {
    const app = deployWithMusic(
      `type Mutation { it(password: String): ${type} @invalidates(tags: []) }`,
      refuse,
    );
    expect(await app.findInvalidatedQueries('mutation { it(password: "1") { __typename } }', ALL)).toEqual(
      [],
    );
  });
});

describe("a client whose declared mutations are refused leaves everyone's entries, after", () => {
  const createUnknownIds = (count: number, prefix = 'x') =>
    Array.from({ length: count }, (_, i) => `${prefix}-${i}`);
  const deployWithFailingMutation = () =>
    deployWithMusic('type Mutation { it(ids: [ID!]): [Track] @invalidates(tags: []) }', fail);
  const sendMutation = (app: ReturnType<typeof deploy>, ids: string[]) =>
    app.sendQuery('mutation ($ids: [ID!]) { it(ids: $ids) { id } }', { variables: { ids } });

  test.for([
    ['one unknown id', [createUnknownIds(1)]],
    ['1,001 unknown ids', [createUnknownIds(1001)]],
    [
      '45 requests of 1,000 long ids',
      createUnknownIds(45, 'y'.repeat(170)).map((prefix) => createUnknownIds(1000, prefix)),
    ],
  ] as const)('%s', async ([, requests]) => {
    const app = deployWithFailingMutation();
    const sendAllMutations = async () => {
      for (const ids of requests) expect((await sendMutation(app, ids)).errors).toHaveLength(1);
    };
    expect(await app.findInvalidatedQueries(sendAllMutations, [ALBUM, TRACKS, TRACK])).toEqual([]);
  });

  test('many ids, but for the one that is real', async () => {
    const app = deployWithFailingMutation();
    const ids = [...createUnknownIds(2000), '21'];
    const named = '{ track(id: 21) { name } }';
    expect(await app.findInvalidatedQueries(() => sendMutation(app, ids), [ALBUM, TRACK, named])).toEqual([
      named,
    ]);
  });
});

describe('start-up', () => {
  const collectWarnings = (fields: string[]) =>
    deployWithMusic(
      `type Mutation { it: Int @invalidates(tags: []), ${fields.join()} }`,
      () => 1,
      undefined,
      {
        instances: 1,
      },
    ).larder.warnings;

  test('names each undeclared mutation, and the word that declares it', () => {
    const warnings = collectWarnings([
      'retitle: Album',
      'wipe: Boolean',
      'rename: Track @invalidates(tags: [])',
    ]);
    expect(warnings).toEqual([expect.stringMatching(/retitle.*wipe/s)]);
    expect(warnings[0]).toContain('@invalidates');
    expect(warnings[0]).not.toContain('rename');
  });

  test('says so in one short message when there are 300', () => {
    const warnings = collectWarnings(Array.from({ length: 300 }, (_, i) => `updateAlbumField${i}: Album`));
    expect(warnings).toEqual([expect.stringMatching(/updateAlbumField0\b/)]);
    const named = warnings[0]!.match(/updateAlbumField/g)!.length;
    expect(warnings[0]).toContain(`${300 - named} more`);
    expect(warnings[0]).toContain('@invalidates');
    expect(warnings[0]!.length).toBeLessThan(800);
  });
});

describe('`defaultTtl`', () => {
  const deployWithDefaultTtl = (plugin: DeploymentOptions['plugin']) =>
    deploy({
      typeDefs: `
        type Shop { rating: Int, greeting: String, clock: Int @cacheControl(ttl: 0) }
        type Notice @cacheControl(ttl: 10) { text: String }
        type Query { shop: Shop, notice: Notice, motto: String @cacheControl(ttl: 1000) }
        type Mutation { ping: Int @invalidates(tags: []) }`,
      resolvers: {
        Query: { shop: () => simulateIo({}), notice: () => simulateIo({}), motto: () => simulateIo('Fresh') },
        Shop: {
          rating: () => simulateIo(5),
          greeting: (_, __, c) => `Hello ${c.viewer?.id}`,
          clock: () => 12,
        },
        Mutation: { ping: () => 1 },
      },
      plugin,
    });

  test('caches root fields and untracked fields that have no hint', async () => {
    await deployWithDefaultTtl({ defaultTtl: 100 }).warmAndExpectHit('{ shop { rating } }');
  });

  test('is needed for that', async () => {
    expect(await deployWithDefaultTtl({}).expectSameForAllUsers('{ shop { rating } }')).toEqual([
      'Query.shop',
      'Shop.rating',
    ]);
  });

  test('leaves uncached what is request-specific or has ttl: 0, and every mutation', async () => {
    const app = deployWithDefaultTtl({ defaultTtl: 100 });
    expect(await app.expectSameForAllUsers('{ shop { rating greeting clock } }')).toEqual([
      'Shop.clock',
      'Shop.greeting',
    ]);
    expect(await app.expectSameForAllUsers('mutation { ping }')).toEqual(['Mutation.ping']);
  });

  test("is overridden by a field's hint, or its type's", async () => {
    const wait = freezeClock();
    const app = deployWithDefaultTtl({ defaultTtl: 100 });
    const query = '{ shop { __typename } notice { text } motto }';
    await app.warmAndExpectHit(query);
    wait(11);
    expect((await app.expectSameAsUncached(query)).executed).toEqual(['Query.notice']);
    wait(90);
    expect((await app.expectSameAsUncached(query)).executed.toSorted()).toEqual([
      'Query.notice',
      'Query.shop',
    ]);
  });

  test('keeps a value inside a page only for a resolver that has waited for its service', async () => {
    const app = deploy({
      instances: 1,
      db: { motto: 'Fresh', rating: () => simulateIo(5) },
      typeDefs: `type Shop { motto: String, rating: Int } type Query { shop(visit: Int): Shop }`,
      resolvers: {
        Query: { shop: () => ({}) },
        Shop: { motto: (_, __, { db }) => db.motto, rating: (_, __, { db }) => db.rating() },
      },
      plugin: { defaultTtl: 100 },
    });
    await app.expectSameAsUncached('{ shop(visit: 1) { motto rating } }');
    const { executed } = await app.expectSameAsUncached('{ shop(visit: 2) { motto rating } }');
    expect(executed).toEqual(['Query.shop', 'Shop.motto']);
  });

  test.for([-1, NaN, '60'])('of %o is refused at start-up', (defaultTtl: any) => {
    expect(() => deployWithDefaultTtl({ defaultTtl })).toThrow(/defaultTtl.*seconds/);
  });
});
