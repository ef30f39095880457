import { randomUUID } from 'node:crypto';
import { one } from 'graphql-larder';
import type pg from 'pg';
import { describe, expect, test } from 'vitest';
import { createCachedServer, setUpRedis } from '../support/harness.ts';
import { MUSIC_SCHEMA, startWatchedServer, usePostgresServer, warmAndExpectHit } from './support.ts';

const redis = setUpRedis();
const createDatabase = usePostgresServer();

const TITLE = 'select title from albums where id = 1';

const TENANTS = `${MUSIC_SCHEMA}
  create schema a; create table a.albums (id int primary key, title text); insert into a.albums values (1, 'a');
  create schema b; create table b.albums (id int primary key, title text); insert into b.albums values (1, 'b');
  create view b.titles as select title from b.albums;
  create view all_titles as select title from albums where id = 1;
  create function use_schema(name text) returns text language sql return set_config('search_path', name, false);
  create function use_indirectly(name text) returns text stable language sql return public.use_schema(name);
  create procedure switch_schema(name text) language plpgsql as
    $$ begin execute format($f$set search_path to %I$f$, name); end $$;
  create table logins (name text);
  create function on_login() returns trigger language plpgsql as
    $$ begin perform public.use_schema(new.name); return null; end $$;
  create trigger on_login after insert on logins for each row execute function on_login();`;

/** Runs `statements` on one client, and returns the rows of the last. */
async function runOnClient(pool: pg.Pool, ...statements: (string | pg.QueryConfig)[]) {
  const client = await pool.connect();
  try {
    const results = [];
    for (const statement of statements) results.push(await client.query(statement));
    return results.at(-1)!.rows;
  } finally {
    client.release();
  }
}

describe.each([
  'set search_path = %',
  "select set_config('search_path', '%', false)",
  "select public.use_schema('%')",
  "select public.use_indirectly('%')",
  "call public.switch_schema('%')",
  'do $$ begin set search_path = %; end $$',
  'select 1; /* then */ SET SESSION search_path TO %',
  "insert into public.logins values ('%')",
])('after %s', (template) => {
  test("each tenant's statements are cached apart, on a client and on the pool", async () => {
    const server = await startWatchedServer((await createDatabase(TENANTS)).url, { pool: { max: 1 } });
    for (const sent of [1, 0]) {
      for (const tenant of ['a', 'b']) {
        const change = template.replace('%', tenant);
        server.scripts.read = ({ viewer }) => viewer ?? runOnClient(server.pool, change, TITLE);
        expect(await server.run('read')).toMatchObject({ rows: [{ title: tenant }], sent: 1 + sent });
      }
    }
    for (const [schema, title] of [
      ['a', 'a'],
      ['public', 'One'],
      ['b', 'b'],
    ]) {
      await server.pool.query(template.replace('%', schema!));
      expect((await server.readGuarded(TITLE, [], 'ann')).rows).toEqual([{ title }]);
    }
  });

  test('a page that was stored before is a miss until the session is restored', async () => {
    const server = await startWatchedServer((await createDatabase(TENANTS)).url, { pool: { max: 1 } });
    expect(await warmAndExpectHit(server, TITLE)).toEqual([{ title: 'One' }]);
    await server.pool.query(template.replace('%', 'a'));
    for (let i = 0; i < 2; i++) expect((await server.read(TITLE)).rows).toEqual([{ title: 'a' }]);
    await server.pool.query('reset search_path');
    expect((await server.read(TITLE)).rows).toEqual([{ title: 'One' }]);
  });
});

test("a write to one tenant's table invalidates that tenant only, on two instances", async () => {
  const { url, psql } = await createDatabase(TENANTS);
  const larder = redis.createOptions();
  const servers = [await startWatchedServer(url, { larder }), await startWatchedServer(url, { larder })];
  async function readAsTenant(index: number, tenant: string, text = TITLE) {
    const server = servers[index]!;
    server.scripts.read = () => runOnClient(server.pool, `set search_path = ${tenant}, public`, text);
    const { rows, explained } = await server.run('read');
    expect(explained.fields[0].outcome).toBe('live');
    return [rows[0].title, explained.statements.at(-1).outcome !== 'miss'];
  }
  expect([await readAsTenant(0, 'a'), await readAsTenant(0, 'b')]).toEqual([
    ['a', false],
    ['b', false],
  ]);
  await psql.query("update b.albums set title = 'New'");
  expect([await readAsTenant(1, 'a'), await readAsTenant(1, 'b')]).toEqual([
    ['a', true],
    ['New', false],
  ]);

  // The first view exists only for this tenant. The second reads the table that it was defined on.
  for (const [view, table] of [
    ['titles', 'b.albums'],
    ['all_titles', 'public.albums'],
  ]) {
    await readAsTenant(0, 'b', `table ${view}`);
    expect((await readAsTenant(0, 'b', `table ${view}`))[1]).toBe(true);
    await psql.query(`update ${table} set title = 'Viewed'`);
    expect(await readAsTenant(0, 'b', `table ${view}`)).toEqual(['Viewed', false]);
  }
});

test("pool.query runs in the session that the app's acquire listener sets", async () => {
  let tenant = 'public';
  const server = await startWatchedServer((await createDatabase(TENANTS)).url, {
    prepare: (pool) => pool.on('acquire', (client) => void client.query(`set search_path = ${tenant}`)),
  });
  for (const [schema, title] of [
    ['public', 'One'],
    ['public', 'One'],
    ['a', 'a'],
    ['b', 'b'],
    ['a', 'a'],
  ]) {
    tenant = schema!;
    expect((await server.readGuarded(TITLE, [], 'ann')).rows).toEqual([{ title }]);
  }
});

test('a session that was changed before it was watched has its own entries', async () => {
  const { url } = await createDatabase(TENANTS);
  const larder = redis.createOptions();
  const configured = await startWatchedServer(url, { larder });
  await configured.readGuarded(TITLE, [], 'ann');
  const prepare = (pool: pg.Pool) => pool.query('set search_path = a');
  const server = await startWatchedServer(url, { larder, pool: { max: 1 }, prepare });
  expect(await warmAndExpectHit(server, TITLE)).toEqual([{ title: 'a' }]);
  expect((await configured.read(TITLE)).rows).toEqual([{ title: 'One' }]);
});

test('a schema that a migration creates joins the search path of open sessions', async () => {
  const { url, psql } = await createDatabase();
  const server = await startWatchedServer(url, { pool: { options: '-c search_path=next,public' } });
  const client = await server.pool.connect();
  await warmAndExpectHit(server, TITLE);
  await client.query("create schema next; create table next.albums as select 1 as id, 'Next' as title");
  client.release();
  for (const title of ['Next', 'Later']) {
    expect((await server.read(TITLE)).rows).toEqual([{ title }]);
    await psql.query("update next.albums set title = 'Later'");
  }
});

test('a setting that formats values is part of the key', async () => {
  const { url } = await createDatabase("create table events as select timestamptz '2026-01-01 12:00Z' as at");
  const server = await startWatchedServer(url, { pool: { max: 1, options: '-c timezone=UTC' } });
  for (const [zone, hour] of [
    ['Asia/Tokyo', '21'],
    ['Europe/Paris', '13'],
    ['UTC', '12'],
  ]) {
    await server.pool.query(`set timezone to '${zone}'`);
    expect(await warmAndExpectHit(server, "select to_char(at, 'HH24') as hour from events")).toEqual([
      { hour },
    ]);
  }
});

test.each([
  ["create temp table albums as select 1 as id, 'Temporary' as title", TITLE],
  ["create temp view albums as select 1 as id, 'Temporary' as title", TITLE],
  ["create temp table cart as select 'Temporary' as title", 'with cart as (table cart) table cart'],
])('a session with temporary objects is not cached until they are dropped: %s', async (setup, text) => {
  const server = await startWatchedServer((await createDatabase()).url, { pool: { max: 1 } });
  const read = (sql: string) => server.readGuarded(sql, [], 'ann');
  await read(TITLE);
  await server.pool.query(setup);
  for (let i = 0; i < 2; i++)
    expect(await read(text)).toMatchObject({ rows: [{ title: 'Temporary' }], sent: 1 });
  await server.pool.query('discard temp');
  await read(TITLE);
  expect(await read(TITLE)).toMatchObject({ rows: [{ title: 'One' }], sent: 0 });
});

describe('a page', () => {
  /** Each request gets a client for the schema named by its viewer, as a context factory would provide it. */
  async function startTenantServer(options: Parameters<typeof startWatchedServer>[1] = {}) {
    const server = await startWatchedServer((await createDatabase(TENANTS)).url, options);
    return async function readAs(schema: string) {
      const client = await server.pool.connect();
      await client.query(`set search_path = ${schema}`);
      server.scripts.read = async () => (await client.query(TITLE)).rows;
      const { rows, explained } = await server.run('read', 'query', schema).finally(() => client.release());
      return [rows[0].title, explained.fields[0].outcome];
    };
  }

  test("that used the request's own client is not shared, even from the default schema", async () => {
    const readAs = await startTenantServer();
    expect([await readAs('public'), await readAs('a'), await readAs('b')]).toEqual([
      ['One', 'live'],
      ['a', 'live'],
      ['b', 'live'],
    ]);
  });

  test('beneath a guard that changes the session is not shared, though the guard has already passed a barrier', async () => {
    const { pool, larder } = await startWatchedServer((await createDatabase(TENANTS)).url, {
      pool: { max: 1 },
    });
    const server = createCachedServer(larder, {
      typeDefs: `type Query { shop: Shop @cacheControl(ttl: 60) } type Shop { title: String @cacheControl(ttl: 60) } `,
      resolvers: {
        Query: {
          async shop(_: unknown, __: unknown, { viewer }: any) {
            await pool.query('select 1');
            await pool.query(`set search_path = ${viewer.id === 'guest' ? '"$user", public' : viewer.id}`);
            return {};
          },
        },
        Shop: { title: async () => (await pool.query(TITLE)).rows[0].title },
      },
    });
    const titles = [];
    for (const user of ['guest', 'guest', 'a', 'b'])
      titles.push((await server.sendQuery('{ shop { title } }', { user })).data.shop.title);
    expect(titles).toEqual(['One', 'One', 'a', 'b']);
  });

  test('is cached for each tenant with `partition`', async () => {
    const readAs = await startTenantServer({ plugin: { partition: ({ viewer }: any) => viewer.id } });
    for (const outcome of ['miss', 'memory'])
      for (const tenant of ['a', 'b']) expect(await readAs(tenant)).toEqual([tenant, outcome]);
  });

  test.each([
    { text: 'SELECT set_config($1, $2, false)', values: ['DateStyle', 'ISO'] },
    { text: "set statement_timeout = '9s'" },
    { text: '' },
  ])('is cached if its resolver also sends "$text"', async (statement) => {
    const server = await startWatchedServer((await createDatabase()).url);
    server.scripts.read = () => runOnClient(server.pool, statement, TITLE);
    expect((await server.run('read')).explained.statements).toMatchObject([{ sql: TITLE, outcome: 'miss' }]);
    expect(await server.run('read')).toMatchObject({ rows: [{ title: 'One' }], sent: 0 });
  });

  test('is cached after statements that leave the session as it was', async () => {
    const { url } = await createDatabase(`${TENANTS} create table members (role_id int);
      create function promote() returns void language sql as 'update members set role_id = 2'`);
    const server = await startWatchedServer(url, { pool: { max: 1 } });
    await server.pool.query(
      "begin; set local search_path = a; select set_config('app.tenant', '7', true); commit",
    );
    await server.pool.query('select promote()');
    expect(await warmAndExpectHit(server, TITLE)).toEqual([{ title: 'One' }]);
    expect((await server.read(TITLE)).explained.fields[0].outcome).toBe('memory');
  });
});

test("a loader's rows from one tenant's schema do not reach another tenant", async () => {
  let tenant = 'a';
  const load = () => runOnClient(server.pool, `set search_path = ${tenant}`, 'table albums');
  const server: any = await startWatchedServer((await createDatabase(TENANTS)).url, {
    larder: { loaders: { album: one({ type: 'Rate', ttl: 600, load }) } },
  });
  for (tenant of ['a', 'b']) expect((await server.larder.loaders().album.load(1)).title).toBe(tenant);
});

test('pools with another search_path or role share no entry', async () => {
  const role = `reader_${randomUUID().slice(0, 8)}`;
  const { url, getRoleUrl, psql } = await createDatabase(`${TENANTS} create role ${role} login`);
  const larder = redis.createOptions();
  expect(await warmAndExpectHit(await startWatchedServer(url, { larder }), TITLE)).toEqual([
    { title: 'One' },
  ]);
  const other = await startWatchedServer(url, { larder, pool: { options: '-c search_path=a' } });
  expect(await warmAndExpectHit(other, TITLE)).toEqual([{ title: 'a' }]);

  await psql.query(
    `grant usage on schema graphql_larder to ${role}; grant select on all tables in schema graphql_larder to ${role}`,
  );
  const unprivileged = await startWatchedServer(getRoleUrl(role), { larder });
  expect((await unprivileged.read(TITLE)).error).toBe('permission denied for table albums');
});

test('SET ROLE denies on a warm cache what it denies on a cold one', async () => {
  const role = `reader_${randomUUID().slice(0, 8)}`;
  const { url } = await createDatabase(`${MUSIC_SCHEMA} create role ${role}`);
  const server = await startWatchedServer(url, { pool: { max: 1 } });
  await server.readGuarded(TITLE, [], 'ann');
  await server.pool.query(`set role ${role}`);
  expect((await server.readGuarded(TITLE, [], 'ann')).error).toBe('permission denied for table albums');
});
