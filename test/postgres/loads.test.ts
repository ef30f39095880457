import { many, one } from 'graphql-larder';
import { watchPostgres } from 'graphql-larder/postgres';
import type pg from 'pg';
import { expect, test } from 'vitest';
import { createTestLarder } from '../support/harness.ts';
import { MUSIC_SCHEMA, usePostgresServer, createTestPool } from './support.ts';

const createDatabase = usePostgresServer();

type Load = (pool: pg.Pool, ids: readonly number[]) => Promise<any[]>;
const createLoad =
  (text: string): Load =>
  async (pool, ids) =>
    (await pool.query(text, [ids])).rows;

/** A loader with no tags. `read` resolves to the rows, and to the keys that had to be loaded for them. */
async function createFixture(load: Load, by?: string) {
  const { url, psql } = await createDatabase(`${MUSIC_SCHEMA} create unlogged table plays (id int)`);
  const { pool } = createTestPool(url);
  const loaded: number[] = [];
  const definition = {
    type: 'Row',
    ttl: 600,
    load: (ids: readonly number[]) => (loaded.push(...ids), load(pool, ids)),
  };
  const larder = createTestLarder({
    deadline: 10_000,
    loaders: {
      row: by ? many({ ...definition, by }) : one(definition),
      twin: one({ ...definition, type: 'Twin' }),
    },
  });
  await watchPostgres(larder, pool, { install: true });
  const read = async (ids: number[]) => ({
    rows: await larder.loaders().row.loadMany(ids),
    loaded: loaded.splice(0),
  });
  return { psql, read, larder };
}

test('each row depends on its own key, and so does a row that is not there', async () => {
  const { psql, read } = await createFixture(createLoad('select * from tracks where id = any($1)'));
  await read([1, 2, 3, 9]);
  await psql.query("update tracks set name = 'x' where id = 2; insert into tracks values (9, 1, 'z')");
  expect(await read([1, 2, 3, 9])).toMatchObject({
    rows: ['a', 'x', 'c', 'z'].map((name) => ({ name })),
    loaded: [2, 9],
  });
});

test('a group depends on its own key', async () => {
  const { psql, read } = await createFixture(
    createLoad('select id, album_id as "albumId" from tracks where album_id = any($1)'),
    'albumId',
  );
  await read([1, 2]);
  await psql.query("insert into tracks values (9, 2, 'z')");
  expect(await read([1, 2])).toMatchObject({ rows: [{ length: 2 }, { length: 2 }], loaded: [2] });
});

test('a row that holds a relation depends on those rows, and not on any change', async () => {
  const { psql, read } = await createFixture(
    createLoad(
      'select id, (select json_agg(t order by id) from tracks t where t.album_id = a.id) as tracks from albums a where a.id = any($1)',
    ),
  );
  await read([1, 2]);
  await psql.query("update tracks set name = 'x' where id = 3");
  expect(await read([1, 2])).toMatchObject({ rows: [{}, { tracks: [{ name: 'x' }] }], loaded: [2] });
});

test('values that equal the keys by chance are not taken for them', async () => {
  // Track 1 is on album 2 and track 2 on album 1, so the second statement has the keys of the first.
  const { psql, read } = await createFixture(async (pool, ids) => {
    const tracks = await createLoad('select * from tracks where id = any($1)')(pool, ids);
    const albums = await createLoad('select * from albums where id = any($1)')(
      pool,
      tracks.map((track) => track.album_id),
    );
    return tracks.map(({ id, album_id }) => ({
      id,
      title: albums.find((album) => album.id === album_id).title,
    }));
  });
  await psql.query('update tracks set album_id = 2 where id = 1');
  await read([1, 2]);
  await psql.query("update albums set title = 'New' where id = 2");
  expect((await read([1, 2])).rows).toMatchObject([{ title: 'New' }, { title: 'One' }]);
});

test('a load that reads an unwatched table is not cached, and says so', async () => {
  const { read, larder } = await createFixture(
    createLoad('select id, (select count(*) from plays) from tracks where id = any($1)'),
  );
  await read([1]);
  expect((await read([1])).loaded).toEqual([1]);
  expect(larder.warnings.join()).toContain('reads public.plays, which is unlogged');
});

test.each([false, true])(
  "a load whose query was run in another's scope is still fresh (with SQL of its own: %s)",
  async (hasOwn) => {
    // As Prisma does with `findUnique`: the calls of one turn become one statement, in the first caller's context.
    let batch: { ids: number[]; rows: Promise<any[]> } | undefined;
    const { psql, larder } = await createFixture(async (pool, ids) => {
      batch ??= {
        ids: [],
        rows: new Promise((resolve) => setImmediate(resolve)).then(() => {
          const all = batch!.ids;
          batch = undefined;
          return createLoad('select * from tracks where id = any($1)')(pool, all);
        }),
      };
      batch.ids.push(...ids);
      const [rows] = await Promise.all([batch.rows, hasOwn && pool.query('select count(*) from albums')]);
      return rows.filter((row) => ids.includes(row.id));
    });
    const { row, twin } = larder.loaders();
    const read = () => Promise.all([row.load(1), twin.load(2)]);
    await read();
    await psql.query("update tracks set name = 'x'");
    expect(await read()).toMatchObject([{ name: 'x' }, { name: 'x' }]);
  },
);
