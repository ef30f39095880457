import { EntitySchema as MikroSchema, MikroORM, wrap } from '@mikro-orm/postgresql';
import type { LarderOptions } from 'graphql-larder';
import { DataSource, EntitySchema } from 'typeorm';
import { describe, expect, onTestFinished, test } from 'vitest';
import { setUpDeployments } from '../graphql/deployment.ts';
import { usePostgresServer } from '../postgres/support.ts';

const deploy = setUpDeployments();
const createDatabase = usePostgresServer();

const QUERY = '{ album { title summary } }';

/** `album` is live, and `summary` is rendered with a copy of the entity that it returns. */
async function deployApp(
  classes: LarderOptions['classes'],
  findAlbum: () => Promise<any>,
  getTracks: (album: any) => any,
) {
  const app = deploy({
    typeDefs: /* GraphQL */ `
      type Query {
        album: Album
      }
      type Album {
        title: String
        summary: String @cacheControl(ttl: 60)
      }
    `,
    resolvers: {
      Query: {
        album: async (_, __, { viewer }) =>
          Object.assign(await findAlbum(), { role: viewer?.id === '2' ? 'guest' : 'owner' }),
      },
      Album: {
        async summary(album) {
          const names = (await getTracks(album)).map((track: any) => track.name).sort();
          return `${album.getLabel()} ${names.join(', ')} (${album.role})`;
        },
      },
    },
    larder: { classes },
  });
  const executed = await app.expectSameForAllUsers(QUERY);
  expect((await app.uncached.fetchData(QUERY)).album.summary).toMatch(/^\w+: a, b \(owner\)$/);
  return { executed, warnings: app.getWarnings().join() };
}

/** An ORM modifies the prototypes of its entities, so each test needs new classes. */
function createEntityClasses() {
  class Album {
    declare title: string;
    getLabel() {
      return `${this.title}:`;
    }
  }
  class Track {
    declare name: string;
    getLabel() {
      return `${this.name}:`;
    }
  }
  return { Album, Track };
}

const SHARED = { executed: ['Query.album'], warnings: '' };
const createMiss = (reason: RegExp) => ({
  executed: ['Album.summary', 'Query.album'],
  warnings: expect.stringMatching(reason),
});

describe('TypeORM', () => {
  async function connectOrm(lazy = false) {
    const { Album, Track } = createEntityClasses();
    const id = { type: Number, primary: true };
    const entities = [
      new EntitySchema<any>({
        name: 'Album',
        target: Album,
        tableName: 'albums',
        columns: { id, title: { type: String } },
        relations: { tracks: { type: 'one-to-many', target: 'Track', inverseSide: 'album', lazy } },
      }),
      new EntitySchema<any>({
        name: 'Track',
        target: Track,
        tableName: 'tracks',
        columns: { id, name: { type: String } },
        relations: { album: { type: 'many-to-one', target: 'Album', joinColumn: { name: 'album_id' } } },
      }),
    ];
    const { url } = await createDatabase();
    const dataSource = await new DataSource({ type: 'postgres', url, entities }).initialize();
    onTestFinished(() => dataSource.destroy());
    return {
      classes: [Album, Track],
      findAlbum: (relations = {}) => dataSource.manager.findOne<any>(Album, { where: { id: 1 }, relations }),
      findTracks: (album: any) => dataSource.manager.findBy<any>(Track, { album: { id: album.id } }),
    };
  }

  test('an entity without its relations is a parent', async () => {
    const { classes, findAlbum, findTracks } = await connectOrm();
    expect(await deployApp(classes, findAlbum, findTracks)).toEqual(SHARED);
  });

  test('an entity with loaded relations is a parent', async () => {
    const { classes, findAlbum } = await connectOrm();
    const findWithTracks = () => findAlbum({ tracks: { album: true } });
    expect(await deployApp(classes, findWithTracks, (album) => album.tracks)).toEqual(SHARED);
  });

  test.for([{}, { tracks: true }])(
    'a lazy relation is a reported miss (relations: %o)',
    async (relations) => {
      const { classes, findAlbum } = await connectOrm(true);
      const outcome = await deployApp(
        classes,
        () => findAlbum(relations),
        (album) => album.tracks,
      );
      expect(outcome).toEqual(createMiss(/Album.summary is not cached/));
    },
  );

  test('an unlisted class is a reported miss', async () => {
    const { findAlbum, findTracks } = await connectOrm();
    expect(await deployApp([], findAlbum, findTracks)).toEqual(createMiss(/Album is not in `classes`/));
  });
});

describe('MikroORM', () => {
  async function connectOrm() {
    const { Album, Track } = createEntityClasses();
    const id = { type: 'number', primary: true } as const;
    const entities = [
      new MikroSchema<any>({
        class: Album,
        tableName: 'albums',
        properties: {
          id,
          title: { type: 'string' },
          tracks: { kind: '1:m', entity: () => Track, mappedBy: 'album' },
        },
      }),
      new MikroSchema<any>({
        class: Track,
        tableName: 'tracks',
        properties: { id, name: { type: 'string' }, album: { kind: 'm:1', entity: () => Album, ref: true } },
      }),
    ];
    const { url, psql } = await createDatabase();
    const orm = await MikroORM.init({ clientUrl: url, entities });
    onTestFinished(() => orm.close());
    // The recipe of docs/recipes.md.
    const forkManager = () => orm.em.fork({ disableContextResolution: true });
    const createCodec = (Entity: any) => ({
      class: Entity,
      encode: (entity: any) => [
        wrap(entity).toPOJO(),
        Object.entries(entity).filter(([name]) => !(name in orm.getMetadata(Entity).properties)),
      ],
      decode: ([data, added]: any) =>
        Object.assign(forkManager().merge<any>(Entity, data), Object.fromEntries(added)),
    });
    return {
      classes: [Album, Track],
      codecs: [Album, Track].map(createCodec),
      findAlbum: (populate: any = []) => forkManager().findOneOrFail<any>(Album, 1, { populate }),
      findTrack: (populate: any = []) => forkManager().findOneOrFail<any>(Track, 1, { populate }),
      findTracks: async (album: any) =>
        (await psql.query('select name from tracks where album_id = $1', [album.id])).rows,
      findTrackEntities: (album: any) => forkManager().find<any>(Track, { album: album.id }),
    };
  }

  test('an entity with an unloaded collection is a parent', async () => {
    const { codecs, findAlbum, findTracks } = await connectOrm();
    expect(await deployApp(codecs, findAlbum, findTracks)).toEqual(SHARED);
  });

  test('an entity with a loaded collection is a parent', async () => {
    const { codecs, findAlbum } = await connectOrm();
    const outcome = await deployApp(
      codecs,
      () => findAlbum(['tracks']),
      (album) => album.tracks.getItems(),
    );
    expect(outcome).toEqual(SHARED);
  });

  test('an entity with an unloaded reference is a parent', async () => {
    const { codecs, findTrack, findTracks } = await connectOrm();
    expect(await deployApp(codecs, findTrack, (track) => findTracks(track.album))).toEqual(SHARED);
  });

  test('an entity with a loaded reference is a parent', async () => {
    const { codecs, findTrack, findTracks } = await connectOrm();
    const outcome = await deployApp(
      codecs,
      () => findTrack(['album']),
      (track) => findTracks(track.album.getEntity()),
    );
    expect(outcome).toEqual(SHARED);
  });

  test('a field that loads a collection into its parent is a reported miss', async () => {
    const { codecs, findAlbum } = await connectOrm();
    const outcome = await deployApp(codecs, findAlbum, (album) => album.tracks.loadItems());
    expect(outcome).toEqual(createMiss(/Album.summary is not cached/));
  });

  test('a field that queries through an entity manager is a reported miss', async () => {
    const { codecs, findAlbum, findTrackEntities } = await connectOrm();
    expect(await deployApp(codecs, findAlbum, findTrackEntities)).toEqual(createMiss(/AsyncLocalStorage/));
  });

  test('a class that is listed without a codec is a reported miss', async () => {
    const { classes, findAlbum, findTracks } = await connectOrm();
    expect(await deployApp(classes, findAlbum, findTracks)).toEqual(createMiss(/hidden properties/));
  });
});
