import { describe, expect, onTestFinished, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import { setUpRedis } from '../support/harness.ts';
import { readAppFile } from './apps/app.ts';
import { loadApp, ORMS } from './apps/index.ts';
import type { Orm } from './apps/index.ts';
import { addCache, createServer } from './apps/serve.ts';
import { Workload } from './apps/workload.ts';
import type { Operation } from './apps/workload.ts';
import { usePostgresServer, createTestPool } from './support.ts';

const redis = setUpRedis();
const createDatabase = usePostgresServer();

/** Two instances with the cache, and one without. */
async function startInstances(orm: Orm, option?: unknown) {
  const createApp = await loadApp(orm);
  const { url, psql } = await createDatabase(readAppFile('bookshop.sql'));
  const options = { ...redis.createOptions(), version: 'test', logger: { warn() {} } };

  async function startInstance(isCached: boolean) {
    const { pool, statements, logReads } = createTestPool(url);
    const app = createApp(pool, option);
    const cache = isCached ? await addCache(pool, app, options) : undefined;
    onTestFinished(() => cache?.larder.close());
    const yoga = createServer(app, cache && [cache.plugin]);
    async function sendQuery({ user, ...body }: Operation) {
      const headers = { 'content-type': 'application/json', ...(user && { user: `${user}` }) };
      const response = await yoga.fetch('http://localhost/graphql', {
        method: 'POST',
        headers,
        body: JSON.stringify(body),
      });
      const { data, errors } = await response.json();
      return { data, errors: errors?.map(({ message, path }: any) => `${path}: ${message}`).sort() };
    }
    return {
      app,
      larder: cache?.larder,
      pool,
      statements,
      logReads,
      ask: sendQuery,
      flushed: () => cache && getCore(cache.larder).cache.waitForBackgroundWork(),
    };
  }
  return {
    psql,
    cached: [await startInstance(true), await startInstance(true)] as const,
    plain: await startInstance(false),
  };
}

test.for([true, false])(
  "Pothos's prismaField is served as cached JSON (with scope-auth: %s)",
  { timeout: 120_000 },
  async (hasGuards) => {
    const { psql, cached, plain } = await startInstances('prisma', hasGuards);
    const [server] = cached;
    const page = {
      query: '{ book(id: 1) { title genre { name } authors { name } reviews { member { name } } } }',
    };
    for (let i = 0; i < 3; i++) await server.ask(page);
    const { rendered, statement } = server.larder!.stats().lookups;
    expect(await server.ask(page)).toEqual(await plain.ask(page));
    expect(server.larder!.stats().lookups).toMatchObject({
      rendered: { memory: rendered.memory + 1 },
      statement,
    });

    server.statements.length = 0;
    await psql.query("update genres set name = 'Renamed' where id = 2");
    expect((await server.ask(page)).data.book.genre.name).toBe('Renamed');
    expect(server.statements).toEqual([expect.stringContaining('"genres"')]);
  },
);

describe.each(ORMS)('%s', { timeout: 240_000 }, (orm) => {
  test('guards deny on a warm cache what they deny on a cold one, and the SQL beneath them is cached', async () => {
    const { cached, plain } = await startInstances(orm);
    const queries = [
      '{ member(id: 2) { name email } }',
      '{ member(id: 2) { name orders { id lines { price } } } }',
      '{ latestReviews { text member { name email } } }',
      '{ me { email orders { id } } }',
      '{ revenue }',
    ];
    const answers = new Set<string>();
    for (let round = 0; round < 4; round++) {
      for (const server of cached) server.statements.length = 0;
      for (const query of queries) {
        for (const user of [2, 1, undefined, 3]) {
          const expected = await plain.ask({ query, user });
          answers.add(expected.errors ? 'denied' : 'allowed');
          for (const server of cached) {
            expect(await server.ask({ query, user }), `${query} for ${user}`).toEqual(expected);
            await server.flushed();
          }
        }
      }
    }
    expect(answers.size).toBe(2);
    expect(cached.flatMap((server) => server.statements)).toEqual([]);
  });

  test('no answer is stale under writes of four kinds, and 60% of the read SQL is saved', async ({
    annotate,
  }) => {
    const { psql, cached, plain } = await startInstances(orm);
    const workload = new Workload(15);
    const pickInstance = () => cached[workload.pickUniform(2) - 1]!;
    const writes = [
      () => pickInstance().ask(workload.createMutation()),
      () => pickInstance().ask(workload.createMutation()),
      () => pickInstance().app.renameMember(workload.pickZipf(40), `Member ${workload.pickUniform(1e6)}`),
      () => pickInstance().pool.query(workload.createSqlWrite()),
      () => psql.query(workload.createSqlWrite()),
    ];
    const reads = (count: number) => Array.from({ length: count }, () => workload.createRead());

    // A round is 5 writes and 95 reads. The first reads race with the writes, and could leave stale entries behind.
    for (let round = 0; round < 30; round++) {
      await Promise.all([
        ...reads(10).flatMap((operation) => [pickInstance().ask(operation), plain.ask(operation)]),
        ...writes.map((write) => write()),
      ]);
      const rest = reads(85);
      await Promise.all(
        [1, 2, 3].map(async () => {
          for (let operation = rest.pop(); operation; operation = rest.pop()) {
            const [answer, expected] = await Promise.all([
              pickInstance().ask(operation),
              plain.ask(operation),
            ]);
            expect(answer, JSON.stringify(operation)).toEqual(expected);
          }
        }),
      );
    }

    // The cache began empty, and the SELECTs of mutations count against it too.
    const sent = cached
      .flatMap(({ statements }) => statements)
      .filter((text) => /^select/i.test(text)).length;
    const saved = 1 - sent / plain.statements.length;
    const logReads = cached[0].logReads.length + cached[1].logReads.length;
    await annotate(
      `${sent} statements and ${logReads} reads of the log, for ${plain.statements.length} uncached`,
    );
    expect(saved).toBeGreaterThanOrEqual(0.6);
  });
});
