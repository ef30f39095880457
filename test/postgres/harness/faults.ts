import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { SHELF_COUNT } from '../../freshness/harness/origin.ts';
import { startPgBouncer, startPostgres, startProxy, waitUntil } from '../../support/servers/index.ts';
import type { DatabaseFault } from './fault-run.ts';

/** The checker never writes its last item at random. */
const UNWRITTEN_ITEM = 3;

async function queryOnce(url: string, sql: string): Promise<any> {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows[0];
}

export const DATABASE_FAULTS: readonly DatabaseFault[] = [
  {
    name: 'No fault: writes from the app and from outside',
    async run(faultRun) {
      await faultRun.startInstances();
      for (let phase = 0; phase < 5; phase++) await faultRun.runTraffic();
    },
  },
  {
    name: 'A transaction commits long after later ones',
    async run(faultRun) {
      await faultRun.startInstances();
      const slow = await faultRun.table.pool.connect();
      await slow.query('begin');
      const written = await faultRun.table.moveWith(slow, UNWRITTEN_ITEM, 1);
      await faultRun.runTraffic();
      await faultRun.readAll();
      await slow.query('commit');
      slow.release();
      faultRun.acknowledge(written);
      await faultRun.readAll();
    },
  },
  {
    name: 'PostgreSQL crashes and restarts',
    async run(faultRun) {
      await faultRun.startInstances();
      await faultRun.runOutage(() => faultRun.servers.postgres.restart());
      await faultRun.runTraffic();
    },
  },
  {
    name: 'A standby that lacks the last writes is promoted',
    async run(faultRun) {
      const { postgres, network } = faultRun.servers;
      await faultRun.startInstances();
      const standby = await faultRun.addServer(startPostgres({ standbyOf: postgres.port }));
      await queryOnce(standby.url, 'select pg_promote()');
      // These writes are cached and then lost. They are never acknowledged, so the checker does not require them.
      for (let i = 0; i < 5; i++) await faultRun.table.move(UNWRITTEN_ITEM, i % SHELF_COUNT);
      await faultRun.readAll();
      // The new primary uses the same transaction ids, and more, before any instance asks it.
      await queryOnce(
        standby.url,
        'do $$ begin for n in 1..50 loop perform pg_current_xact_id(); commit; end loop; end $$',
      );
      network.redirect(standby.port);
      await sleep(100);
      for (const instance of faultRun.instances) {
        for (const kind of ['rendered', 'row', 'remembered'] as const) {
          const [item] = await faultRun.read(instance, kind, UNWRITTEN_ITEM);
          faultRun.checkInvariant(item?.version === 0, 'served a write that was lost');
        }
      }
      await faultRun.writeAllOutside();
      await faultRun.runTraffic();
    },
  },
  {
    name: 'Redis is cut off during outside writes',
    async run(faultRun) {
      const { redis } = faultRun.servers;
      const link = await faultRun.addServer(startProxy(redis.port));
      await faultRun.startInstances({ redis: link.getProxiedUrl(redis.url), deadline: 1000 });
      link.disconnect();
      await faultRun.writeAllOutside();
      await faultRun.readAll();
      await faultRun.writeAllOutside();
      link.clearFaults();
      await faultRun.warmCaches();
      await faultRun.runTraffic(async () => {
        link.disconnect();
        await sleep(300);
        link.clearFaults();
      });
    },
  },
  {
    name: 'Migrations under traffic',
    async run(faultRun) {
      await faultRun.startInstances();
      await faultRun.runTraffic(async () => {
        for (const migration of [
          "alter table items add note text default 'none'",
          'alter table items rename shelf to place; update items set note = null; alter table items rename place to shelf',
          'alter table items alter version type smallint',
          'alter table items drop constraint items_shelf_fkey',
          'create unique index on items (note, id)',
        ]) {
          await faultRun.table.pool.query(migration);
          await sleep(400);
        }
      });
    },
  },
  {
    name: "The app's pool is exhausted",
    async run(faultRun) {
      await faultRun.startInstances();
      const connecting = faultRun.watchers.flatMap(({ pool }) =>
        Array.from({ length: pool.options.max }, () => pool.connect()),
      );
      const clients = await Promise.all(connecting);
      // A hit needs no client, and a write must be noticed all the same.
      await faultRun.write(faultRun.instances[0]!, 0, 'outside');
      await Promise.all(
        faultRun.instances.map((instance) => faultRun.read(instance, 'rendered', UNWRITTEN_ITEM)),
      );
      const waiting = faultRun.readAll();
      await waitUntil('misses queue', () => faultRun.watchers.some(({ pool }) => pool.waitingCount > 0));
      await faultRun.writeAllOutside();
      for (const client of clients) client.release();
      await waiting;
      await faultRun.runTraffic();
    },
  },
  {
    name: 'An import of 100,000 rows',
    async run(faultRun) {
      await faultRun.startInstances();
      const { pool } = faultRun.table;
      await faultRun.runTraffic(() =>
        pool.query(`insert into items select n, ${SHELF_COUNT}, 0 from generate_series(100, 100099) n`),
      );
      // One statement that changes them all, with one of the checker's items among them.
      const version = faultRun.table.history[UNWRITTEN_ITEM]!.push(1) - 1;
      await faultRun.readAll();
      await pool.query(
        `update items set version = $1, shelf = case id when $2 then 1 else shelf end where id >= $2`,
        [version, UNWRITTEN_ITEM],
      );
      faultRun.acknowledge({ id: UNWRITTEN_ITEM, shelf: 1, version });
      await faultRun.readAll();
      const { rows } = await pool.query(
        'select count(*)::int from graphql_larder.changes where keys is null',
      );
      faultRun.checkInvariant(rows[0].count === 2, 'logged more than a row for each statement');
    },
  },
];

/** Only `npm run chaos` runs this, since it needs a program that `npm test` cannot fetch everywhere. */
export const BEHIND_PGBOUNCER: DatabaseFault = {
  name: 'PgBouncer in transaction mode',
  async run(faultRun) {
    await faultRun.startInstances(
      {},
      (await faultRun.addServer(startPgBouncer(faultRun.servers.postgres.port))).url,
    );
    for (let phase = 0; phase < 3; phase++) await faultRun.runTraffic();
  },
};
