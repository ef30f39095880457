import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type { LarderOptions } from '../../../src/index.ts';
import { watchPostgres } from '../../../src/postgres/index.ts';
import type { FaultTestResult } from '../../faults/harness/fault-test-run.ts';
import { FreshnessChecker } from '../../freshness/harness/checker.ts';
import { openInstance } from '../../freshness/harness/instance.ts';
import { Origin, createSeededRandom, SHELF_COUNT } from '../../freshness/harness/origin.ts';
import type { Database, Item } from '../../freshness/harness/origin.ts';
import { startPostgres, startProxy, startRedis, waitUntil } from '../../support/servers/index.ts';

const ITEMS = 4;

const SETUP = `
  create table shelves as select generate_series(0, ${SHELF_COUNT}) as id;
  alter table shelves add primary key (id);
  create table items (id int primary key, shelf int not null references shelves, version int not null);
  insert into items select n, n % ${SHELF_COUNT}, 0 from generate_series(0, ${ITEMS - 1}) n`;

export interface DatabaseFault {
  readonly name: string;
  run(faultRun: DatabaseFaultRun): Promise<void>;
}

/** The checker's items, in a table. Its own writes go through a pool that no instance watches. */
class ItemTable extends Origin {
  readonly pool: pg.Pool;

  constructor(url: string) {
    super(ITEMS, createSeededRandom(1));
    this.pool = openPool(url);
  }

  override move(id: number, shelf: number): Promise<Item> {
    return this.moveWith(this.pool, id, shelf);
  }

  /** Records the version first, so that any read which observes the write can be validated. */
  async moveWith(connection: pg.Pool | pg.PoolClient, id: number, shelf: number): Promise<Item> {
    const version = this.history[id]!.push(shelf) - 1;
    this.writes++;
    await connection.query('update items set shelf = $2, version = $3 where id = $1 and version < $3', [
      id,
      shelf,
      version,
    ]);
    return { id, shelf, version };
  }

  /** The app's data access: plain SQL, with no calls to the cache. */
  createDatabaseAccess(pool: pg.Pool): Database {
    const select = async (column: string, keys: readonly number[]) => {
      const { rows } = await pool.query(
        `select id, shelf, version from items where ${column} = any($1) order by id`,
        [keys],
      );
      // Lets a concurrent write commit before this read returns.
      await sleep(Math.random() * 3);
      return rows;
    };
    return {
      items: (ids) => select('id', ids),
      onShelves: (shelves) => select('shelf', shelves),
      move: (id, shelf) => this.moveWith(pool, id, shelf),
    };
  }
}

function openPool(url: string, max = 4): pg.Pool {
  const pool = new pg.Pool({ connectionString: url, max });
  // Faults end connections, idle or not.
  return pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
}

async function startServers() {
  const [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
  return { postgres, redis, network: await startProxy(postgres.port) };
}

/** The freshness checker on a watched PostgreSQL, where half of the writes come from outside the app. */
export class DatabaseFaultRun extends FreshnessChecker {
  readonly table: ItemTable;
  readonly servers: Awaited<ReturnType<typeof startServers>>;
  readonly watchers: { pool: pg.Pool; larder: ReturnType<typeof openInstance>['larder'] }[] = [];

  readonly #readsPerPhase: number;
  readonly #namespace = `trial-${randomUUID()}`;
  readonly #extraServers: { stop(): Promise<unknown> }[] = [];
  readonly #violations: string[] = [];

  private constructor(servers: DatabaseFaultRun['servers'], readsPerPhase: number) {
    const table = new ItemTable(servers.network.getProxiedUrl(servers.postgres.url));
    super({
      seed: 1515,
      itemCount: ITEMS,
      origin: table,
      writes: ['outside', 'outside', 'outside', 'mutation', 'saveInMutation', 'save'],
    });
    this.table = table;
    this.servers = servers;
    this.#readsPerPhase = readsPerPhase;
  }

  /** `readsPerPhase` is the number of reads in each phase of random traffic. */
  static async run(fault: DatabaseFault, readsPerPhase: number): Promise<FaultTestResult> {
    const servers = await startServers();
    const faultRun = new DatabaseFaultRun(servers, readsPerPhase);
    try {
      await faultRun.table.pool.query(SETUP);
      await fault.run(faultRun);
      await faultRun.warmCaches();
    } finally {
      await Promise.all(faultRun.instances.map((instance) => instance.close()));
      await Promise.all([faultRun.table, ...faultRun.watchers].map(({ pool }) => pool.end()));
      for (const server of [...faultRun.#extraServers, servers.network, servers.postgres, servers.redis])
        await server.stop();
    }
    const { reads, slowestMs, stale, failed } = faultRun;
    return { reads, slowestMs, stale, failed, violations: faultRun.#violations };
  }

  /** Registers a server to be stopped when the run ends. */
  async addServer<Server extends { stop(): Promise<unknown> }>(starting: Promise<Server>): Promise<Server> {
    const server = await starting;
    this.#extraServers.push(server);
    return server;
  }

  /** Starts three warm instances. One has no memory tier, so that the entries in Redis are checked too. */
  async startInstances(
    options: Omit<LarderOptions, 'loaders'> = {},
    url = this.table.pool.options.connectionString!,
  ): Promise<void> {
    for (const memory of [undefined, undefined, 0]) {
      const pool = openPool(url);
      const shared = { redis: this.servers.redis.url, namespace: this.#namespace, deadline: 5000 };
      const instance = openInstance(this.table.createDatabaseAccess(pool), { ...shared, memory, ...options });
      this.instances.push(instance);
      this.watchers.push({ pool, larder: instance.larder });
      await watchPostgres(instance.larder, pool, { install: true });
    }
    await this.warmCaches();
  }

  /** Runs one phase of random traffic, which lasts at least as long as `fault`. */
  async runTraffic(fault?: () => Promise<unknown>): Promise<void> {
    const reads = this.reads + this.#readsPerPhase;
    let isFaultOver = false;
    await Promise.all([
      this.run({
        readers: 4,
        writers: 2,
        readsPerRace: 20,
        pauseMs: fault ? 5 : 0,
        done: () => isFaultOver && this.reads >= reads,
      }),
      (async () => fault?.())().finally(() => (isFaultOver = true)),
    ]);
  }

  /** Requests may fail while the database is down, as they would uncached. None may return a wrong result. */
  async runOutage(fault: () => Promise<unknown>): Promise<void> {
    const before = this.failed.length;
    await this.runTraffic(fault);
    await waitUntil('requests succeed again', async () => {
      this.failed.length = before;
      await this.readAll();
      return this.failed.length === before;
    });
  }

  /** Waits until every instance caches, and fills their caches. */
  async warmCaches(): Promise<void> {
    const getHitCounts = () =>
      this.watchers
        .map(({ larder }) => larder.stats().lookups.rendered)
        .map(({ memory, redis }) => memory + redis);
    const didAllHit = async () => {
      await sleep(50);
      const before = getHitCounts();
      for (const instance of this.instances) await this.read(instance, 'rendered', 0);
      return getHitCounts().every((count, i) => count > before[i]!);
    };
    this.checkInvariant(await waitUntil('hits', didAllHit, 20_000).catch(() => false), 'not caching');
    await this.readAll();
  }

  async writeAllOutside(): Promise<void> {
    for (let id = 0; id < ITEMS; id++) await this.write(this.instances[0]!, id, 'outside');
  }

  checkInvariant(condition: boolean, message: string): void {
    if (!condition) this.#violations.push(message);
  }
}
