// Writes the files in fixtures/ by running the releases. fixtures/README.md has the commands.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import pg from 'pg';
import { startPostgres, startRedis } from '../support/servers/index.ts';
import {
  captureRecords,
  CHANGES,
  hashNormalizedIds,
  listInvalidatedEntries,
  writeChange,
} from './change-log.ts';
import type { Library, Store } from './library.ts';
import { captureLogs, startServer, TABLES } from './postgres.ts';
import {
  createTable,
  DEPLOY_STEPS,
  readQueue,
  runStep,
  startInstance,
  writeEveryRecordKind,
} from './write-behind.ts';

const releasesDirectory = resolve(process.argv[2]!);
await using redis = await startRedis();
const releases = { '0.1.0': await importRelease('0.1.0'), '0.2.0': await importRelease('0.2.0') };

const changeLog = await mapValues(releases, (library) =>
  mapValues(CHANGES, (_, name) => writeChange(library, createStore(), name)),
);
const postgresLogs = await recordPostgres();
const records = [
  ...Object.values(changeLog).flatMap(Object.values),
  ...Object.values(postgresLogs).map((log) => log.records),
];
const invalidatedEntries = await mapValues(
  Object.fromEntries(records.flat().map((record) => [record, releases])),
  (readers, record) =>
    mapValues(readers, (library) => listInvalidatedEntries(library, createStore(), record)),
);

writeJson('change-log.json', changeLog);
writeJson('postgres-0.2.0.json', postgresLogs);
writeJson('invalidated-entries.json', invalidatedEntries);
writeJson('normalized-ids.json', await mapValues(releases, recordNormalizedIds));
writeJson('write-behind.json', await mapValues(releases, recordQueue));
writeJson('write-behind-deploy.json', await recordDeploy());

async function importRelease(version: string): Promise<Library> {
  const directory = join(releasesDirectory, version);
  const paths = ['.', 'write-behind', 'postgres'].map((entry) => join(directory, 'src', entry, 'index.ts'));
  const modules = await Promise.all(paths.filter(existsSync).map((path) => import(path)));
  return Object.assign({}, createRequire(join(directory, 'package.json'))('graphql-yoga'), ...modules);
}

async function recordNormalizedIds(_: Library, version: string) {
  const { foldId } = await import(join(releasesDirectory, version, 'src/cache/ids.ts'));
  return hashNormalizedIds(foldId);
}

async function recordQueue(library: Library) {
  const store = createStore();
  const instance = await startInstance(library, store, createTable());
  await writeEveryRecordKind(instance);
  const state = await readQueue(store);
  await instance.larder.close();
  return state;
}

async function recordDeploy() {
  const [store, table] = [createStore(), createTable()];
  const instances = {
    old: await startInstance(releases['0.1.0'], store, table),
    new: await startInstance(releases['0.2.0'], store, table),
  };
  const results = [];
  for (const step of DEPLOY_STEPS) {
    const records = await captureRecords(store, () => runStep(instances[step.instance], store, step));
    const views = await mapValues(instances, async ({ loadRow }) => (await loadRow('1')).views);
    results.push({ step, records, queue: await readQueue(store), originRow: { ...table[0] }, views });
  }
  await mapValues(instances, ({ larder }) => larder.close());
  return results;
}

async function recordPostgres() {
  await using database = await startPostgres();
  const store = createStore();
  const client = new pg.Client(database.url);
  await client.connect();
  await client.query(TABLES);
  await using server = await startServer(releases['0.2.0'], store, database.url, true);
  const dump = execFileSync('pg_dump', ['--inserts', '--no-owner', database.url], { encoding: 'utf8' });
  // Lines that start with a backslash are psql's commands, not SQL.
  writeFixture('postgres-0.2.0.sql', dump.replaceAll(/^\\.*\n/gm, ''));
  const logs = await captureLogs(server, store, client);
  await client.end();
  return logs;
}

function createStore(): Store {
  return {
    options: { redis: redis.url, namespace: randomUUID(), deadline: 10_000 },
    client: redis.createClient(),
  };
}

async function mapValues<Value, Result>(
  object: Record<string, Value>,
  transform: (value: Value, key: string) => Promise<Result>,
) {
  const results: Record<string, Result> = {};
  for (const [key, value] of Object.entries(object)) results[key] = await transform(value, key);
  return results;
}

function writeJson(name: string, value: unknown) {
  writeFixture(name, JSON.stringify(value));
}

function writeFixture(name: string, text: string) {
  writeFileSync(join(import.meta.dirname, 'fixtures', name), text);
}
