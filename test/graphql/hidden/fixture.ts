import { AsyncLocalStorage } from 'node:async_hooks';
import DataLoader from 'dataloader';
import { GraphQLError, GraphQLScalarType } from 'graphql';
import { many, one } from 'graphql-larder';
import type { Larder } from 'graphql-larder';
import type { Plugin } from 'graphql-yoga';
import { ON_YOGA, simulateIo } from '../../support/harness.ts';
import type { App } from '../../support/harness.ts';
import { createTable } from '../deployment.ts';

/** What a service layer imports. The uncached server has versions that go straight to the database. */
export type Imports = Pick<Larder<any>, 'remember'> & { loaders(): any };

interface Call extends Imports {
  readonly album: Record<string, any>;
  readonly context: any;
  readonly db: Database;
  readonly joinBatch: (context: any) => Promise<unknown>;
}

type Accessor = (call: Call) => unknown;
type Database = ReturnType<typeof createDatabase>;

const requests = new AsyncLocalStorage<string>();
const memo = new WeakMap<object, string>();
const remembered = { ttl: 600, tags: ['Track'] };

class Account {
  readonly name: string;

  constructor(name: string) {
    this.name = name;
  }
}

/** The ways in which a resolver reads the viewer. */
export const VIEWERS = {
  context: ({ context }) => context.name,
  header: ({ context }) => getViewerName(context.request),
  classInstance: ({ context }) => context.account.name,
  method: ({ context }) => context.session.name(),
  absentProperty: ({ context }) => 'isAdmin' in context,
  memoisedHelper: ({ album, context }) => memo.get(album) ?? memo.set(album, context.name).get(album),
  adminService: ({ context }) => context.reports.audience(),
  storage: () => requests.getStore(),
  storageInService: ({ context }) => context.db.currentUser(),
  lazyQuery: () => ({
    // oxlint-disable-next-line unicorn/no-thenable
    then: (resolve: (name: unknown) => void) => simulateIo(requests.getStore()).then(resolve),
  }),
  storageInLoad: ({ context, album }) =>
    context.loaders.licence.load(album.id).then((row: any) => row.holder),
  storageInRemember: ({ remember }) => remember('stored name', remembered, () => requests.getStore()),
  contextInRemember: ({ remember, context }) => remember('name', remembered, () => context.name),
  propertyFromGuard: ({ album, context }) => album.viewerName ?? context.name,
  variant: ({ context }) => context.role,
  partitionedRow: ({ album, context }) =>
    context.loaders.edition.load(album.id).then((row: any) => row.tenant),
} satisfies Record<string, Accessor>;

/** The times at which a resolver joins a batch of the app's own, which reads the viewer once for all its callers. */
export const BATCH_CALLS = {
  batchAtOnce: ({ joinBatch, context }) => joinBatch(context),
  batchAfterLoad: ({ joinBatch, context }) => context.loaders.album.load(1).then(() => joinBatch(context)),
  batchAfterIo: ({ joinBatch, context }) => simulateIo().then(() => joinBatch(context)),
} satisfies Record<string, Accessor>;

/** Where that batch finds the viewer. */
export const BATCH_VIEWERS = {
  storage: () => requests.getStore(),
  firstKey: (contexts) => contexts[0].name,
} satisfies Record<string, (contexts: readonly any[]) => unknown>;

/** Each call is also a root field with a ttl, and a live one. */
export const BATCH_ROOTS = Object.keys(BATCH_CALLS).flatMap((name) => [name, `${name}Live`]);

const joinNames = (rows: any[]) => rows.map((row) => row.name).join();

/** The ways in which it reads what a mutation may write. Only `remember` declares its dependencies. */
export const READS = {
  column: ({ album }) => `${album.title} ${album.trackCount}`,
  loader: ({ album, context }) => context.loaders.tracksOf.load(album.id).then(joinNames),
  relationInRow: ({ album, context }) =>
    context.loaders.boxSet.load(album.id).then((row: any) => joinNames(row.Track)),
  service: ({ album, context }) => context.db.tracks.selectIn('albumId', [album.id]).then(joinNames),
  synchronousService: ({ context }) => context.db.tracks.rows.length,
  importedDatabase: ({ db }) => db.tracks.select().then(joinNames),
  queryBesideLoad: async ({ album, context, db }) =>
    joinNames((await Promise.all([db.tracks.select(), context.loaders.album.load(album.id)]))[0]),
  queryAfterLoad: async ({ album, context, db }) => {
    await context.loaders.album.load(album.id);
    return joinNames(await db.tracks.select());
  },
  importedLoader: ({ album, loaders }) => loaders().tracksOf.load(album.id).then(joinNames),
  remember: ({ remember, db }) => remember('tracks', remembered, () => db.tracks.select().then(joinNames)),
} satisfies Record<string, Accessor>;

export const HINTS = [
  '',
  '@cacheControl(ttl: 600)',
  '@cacheControl(ttl: 600, scope: PRIVATE)',
  '@cacheControl(inheritMaxAge: true)',
  '@cacheControl(ttl: 600, vary: ["role"])',
] as const;

/** Each writes more than it returns. `writes` lists the tags that a correct `@invalidates` declares. */
export const MUTATIONS = {
  /** Also raises a counter on the album. */
  addTrack: { type: 'Track', writes: ['Album:{args.id}'] },
  /** Writes a child, and returns its parent. */
  renameTrack: { type: 'Album', writes: ['Track'] },
  /** Cascades to the tracks. */
  emptyAlbum: { type: 'Album', writes: ['Track'] },
  addTrackAndThrow: { type: 'Track', writes: ['Track', 'Album:{args.id}'] },
  addTrackAndReturnNull: { type: 'Track', writes: ['Track', 'Album:{args.id}'] },
  /** Returns a track inside the album, which is all that it writes. */
  editNested: { type: 'Album', writes: [] },
  retitleAndRefuse: { type: 'Outcome', writes: [] },
};

/** The root fields, each of which gives albums. Only the first shows the cache what it reads. */
export const ROOTS = [
  'loaded(id: 1)',
  'loaded(id: 2)',
  'joined(id: 1)',
  'longest',
  'live { loaded(id: 1)',
] as const;

/** Root fields that run for every request. Most attach the viewer to their albums, by identity or by property. */
export const LIVE_ROOTS = [
  'guarded(id: 1)',
  'guarded(id: 1) { reloaded',
  'annotated(id: 1)',
  'guardedList',
  'guardedList { reloaded',
  'guardedOutcomes { ... on Album',
] as const;

export interface BatchSpec {
  readonly viewer: keyof typeof BATCH_VIEWERS;
  /** The number of event-loop turns for which a batch collects keys. */
  readonly turnCount: number;
  readonly isOpenedByPlugin: boolean;
}

export interface Field {
  readonly viewer: keyof typeof VIEWERS | keyof typeof BATCH_CALLS | undefined;
  readonly read: keyof typeof READS;
  readonly hint: (typeof HINTS)[number];
}

export interface AppSpec {
  /** The fields `f0`, `f1` and so on of an album. */
  readonly fields: readonly Field[];
  readonly declaresWrites: boolean;
  readonly isPartitioned: boolean;
  readonly batch: BatchSpec;
}

function getViewerName({ headers }: Request) {
  return `${headers.get('user')} as ${headers.get('role')}`;
}

function createDatabase() {
  return {
    albums: createTable({ id: 1, title: 'Dawn', trackCount: 2 }, { id: 2, title: 'Dusk', trackCount: 0 }),
    tracks: createTable({ id: 11, albumId: 1, name: 'Lark' }, { id: 12, albumId: 1, name: 'Wren' }),
    currentUser: () => simulateIo(requests.getStore()),
  };
}

/** One for each server. It is correct only while that server handles one request at a time. */
function createBatcher({ viewer, turnCount }: BatchSpec) {
  async function dispatchAfterTurns(dispatch: () => void) {
    for (let turn = 0; turn < turnCount; turn++) await simulateIo();
    dispatch();
  }
  const loader = new DataLoader(
    (contexts: readonly any[]) => simulateIo(Array(contexts.length).fill(BATCH_VIEWERS[viewer](contexts))),
    {
      cache: false,
      ...(turnCount > 0 && { batchScheduleFn: (dispatch) => void dispatchAfterTurns(dispatch) }),
    },
  );
  return (context: any) => loader.load(context);
}

/** Opens a batch outside any resolver. The request waits for it, so that the next request cannot join it. */
function usePrefetch(joinBatch: Call['joinBatch']): Plugin {
  return {
    onExecute({ args }) {
      const prefetch = joinBatch(args.contextValue);
      return { onExecuteDone: () => prefetch.then(() => {}) };
    },
  };
}

/** An app that is correct without the cache, and declares only its hints and its services. */
export function createFixture({ fields, declaresWrites, isPartitioned, batch }: AppSpec) {
  const db = createDatabase();
  const { albums, tracks } = db;
  const reports = { audience: () => simulateIo('every admin') };
  const tracksOf = (id: unknown) => tracks.selectIn('albumId', [id]);

  const loaders = {
    album: one({ type: 'Album', ttl: 600, load: (ids) => albums.selectIn('id', ids) }),
    tracksOf: many({
      type: 'Track',
      by: 'albumId',
      ttl: 600,
      load: (ids) => tracks.selectIn('albumId', ids),
    }),
    boxSet: one({
      type: 'Album',
      ttl: 600,
      load: (ids) => Promise.all(ids.map(async (id) => ({ id, Track: await tracksOf(id) }))),
    }),
    edition: one({
      type: 'Album',
      ttl: 600,
      load: (ids, tenant) => simulateIo(ids.map((id) => ({ id, tenant }))),
    }),
    licence: one({
      type: 'Album',
      ttl: 600,
      load: (ids) => simulateIo(ids.map((id) => ({ id, holder: requests.getStore() }))),
    }),
  };

  const mutationFields = Object.entries(MUTATIONS).map(([name, { type, writes }]) => {
    const declaration = declaresWrites ? `@invalidates(tags: ${JSON.stringify(writes)})` : '';
    return `${name}(id: ID!): ${type} ${declaration}`;
  });
  const typeDefs = `
    scalar LocalTime
    type Album {
      id: ID!, title: String, trackCount: Int, tracks: [Track], released: LocalTime
      reloaded: Album @cacheControl(ttl: 600)
      ${fields.map(({ hint }, i) => `f${i}: [String] ${hint}`).join('\n')}
    }
    type Track { id: ID!, name: String }
    type Refusal { message: String }
    union Outcome = Album | Refusal
    type Query {
      loaded(id: ID!): Album @cacheControl(ttl: 600)
      joined(id: ID!): Album @cacheControl(ttl: 600)
      longest: [Album] @cacheControl(ttl: 600)
      live: Query
      guarded(id: ID!): Album
      annotated(id: ID!): Album
      guardedList: [Album]
      guardedOutcomes: [Outcome]
      ${Object.keys(BATCH_CALLS)
        .map((name) => `${name}: String @cacheControl(ttl: 600), ${name}Live: String`)
        .join('\n')}
    }
    type Mutation { ${mutationFields.join('\n')} }`;

  let nextId = 100;
  async function addTrack(id: string) {
    await albums.put({ id, trackCount: (await tracksOf(id)).length + 1 });
    return tracks.put({ id: ++nextId, albumId: Number(id), name: `Take ${nextId}` });
  }
  async function renameTrack(id: string) {
    const [track] = await tracksOf(id);
    return track && tracks.put({ id: track.id, name: `Mix ${++nextId}` });
  }
  const writes: Record<keyof typeof MUTATIONS, (id: string) => Promise<unknown>> = {
    addTrack,
    renameTrack: (id) => renameTrack(id).then(() => albums.get(id)),
    async emptyAlbum(id) {
      for (const track of await tracksOf(id)) await tracks.remove(track.id);
      return albums.put({ id, trackCount: 0 });
    },
    addTrackAndThrow: (id) => addTrack(id).then(() => Promise.reject(new GraphQLError('The mail failed.'))),
    addTrackAndReturnNull: (id) => addTrack(id).then(() => null),
    editNested: async (id) => ({ ...(await albums.get(id)), tracks: [await renameTrack(id)] }),
    retitleAndRefuse: (id) =>
      albums.put({ id, title: `Cut ${++nextId}` }).then(() => ({ __typename: 'Refusal' })),
  };

  async function loadGuarded(id: unknown, context: any) {
    const album = await context.loaders.album.load(id);
    memo.set(album, context.name);
    return album;
  }

  const createResolvers = (imports: Imports & Pick<Call, 'joinBatch'>) => ({
    LocalTime: new GraphQLScalarType({
      name: 'LocalTime',
      serialize: () => `noon for ${requests.getStore()}`,
    }),
    Query: {
      loaded: (_: unknown, { id }: any, context: any) => context.loaders.album.load(id),
      joined: async (_: unknown, { id }: any) => ({
        ...(await albums.get(id)),
        title: joinNames(await tracksOf(id)),
      }),
      longest: async () =>
        albums.selectIn('id', [(await tracksOf(1)).length > (await tracksOf(2)).length ? 1 : 2]),
      live: () => ({}),
      guarded: (_: unknown, { id }: any, context: any) => loadGuarded(id, context),
      annotated: async (_: unknown, { id }: any, context: any) => ({
        ...(await loadGuarded(id, context)),
        viewerName: context.name,
      }),
      guardedList: (_: unknown, __: unknown, context: any) => [1, 2].map((id) => loadGuarded(id, context)),
      guardedOutcomes: async (_: unknown, __: unknown, context: any) => [
        { __typename: 'Refusal' },
        { __typename: 'Album', ...(await loadGuarded(context.isAdmin ? 1 : 2, context)) },
      ],
      ...Object.fromEntries(
        Object.entries(BATCH_CALLS).flatMap(([name, call]) => {
          const resolve = (_: unknown, __: unknown, context: unknown) =>
            call({ ...imports, album: {}, context, db });
          return [name, `${name}Live`].map((field) => [field, resolve]);
        }),
      ),
    },
    Album: {
      released: () => 12,
      reloaded: ({ id }: any, _: unknown, context: any) => context.loaders.album.load(id),
      ...Object.fromEntries(
        fields.map(({ viewer, read }, i) => {
          const accessors: Accessor[] = viewer
            ? [READS[read], { ...VIEWERS, ...BATCH_CALLS }[viewer]]
            : [READS[read]];
          const resolve = (album: object, _: unknown, context: unknown) => {
            const found = accessors.map((accessor) => accessor({ ...imports, album, context, db }));
            // Half of the fields return their promises in a list, and the others wait for them.
            return i % 2 ? found : Promise.all(found);
          };
          return [`f${i}`, resolve];
        }),
      ),
    },
    Mutation: Object.fromEntries(
      Object.entries(writes).map(([name, write]) => [name, (_: unknown, { id }: any) => write(id)]),
    ),
  });

  function context({ request }: { request: Request }) {
    const name = getViewerName(request);
    const isAdmin = request.headers.get('role') === 'admin';
    return {
      db,
      name,
      role: request.headers.get('role'),
      tenant: isPartitioned ? request.headers.get('tenant') : undefined,
      account: new Account(name),
      session: { name: () => name },
      reports: isAdmin ? reports : { audience: () => simulateIo(name) },
      ...(isAdmin && { isAdmin }),
    };
  }
  const storage: Plugin = {
    instrumentation: { request: ({ request }, wrapped) => requests.run(getViewerName(request), wrapped) },
  };

  return {
    loaders,
    options: {
      services: [db, reports],
      vary: { role: ({ role }: any) => role },
      ...(isPartitioned && { partition: ({ tenant }: any) => tenant }),
    },
    createApp(imports: Imports) {
      const joinBatch = createBatcher(batch);
      const before = batch.isOpenedByPlugin && ON_YOGA ? [storage, usePrefetch(joinBatch)] : [storage];
      return {
        typeDefs,
        resolvers: createResolvers({ ...imports, joinBatch }),
        context,
        before,
      } satisfies App;
    },
  };
}
