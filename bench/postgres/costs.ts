import pg from 'pg';
import { createInstallSql } from '../../src/postgres/log/objects.ts';
import { formatInteger, formatTable } from '../chaos/table.ts';
import { encodeRequest } from '../load/request.ts';
import { getMedian } from '../report/results.ts';
import { createBookshop, generateLoad, runSql, startServer } from './harness.ts';
import type { Contender } from './server.ts';

const ROUNDS = 5;
const ROUND_SECONDS = 0.4;

const WRITES: [label: string, sql: string][] = [
  ['Update one row with one key', 'update authors set name = name where id = 1 + $1::int % 60'],
  ['Update one row with four keys', 'update books set price = price + 1 where id = 1 + $1::int % 200'],
  ['Insert one row', 'insert into orders (member_id) values (1 + $1::int % 40)'],
  [
    'Insert 1,000 rows',
    'insert into orders (member_id) select 1 + ($1::int + n) % 40 from generate_series(1, 1000) n',
  ],
];

/** One connection's rate with and without the triggers. Commits do not wait for the disk, which would hide their cost. */
export async function timeTriggers(postgresUrl: string): Promise<string> {
  const urls = [await createBookshop(postgresUrl), await createBookshop(postgresUrl)];
  await runSql(urls[1]!, createInstallSql([], []));
  const clients = urls.map((url) => new pg.Client(url));
  await Promise.all(clients.map((client) => client.connect()));
  const rows = [['Write', 'A second, unwatched', 'A second, watched', 'Ratio', 'Added']];
  for (const [label, text] of WRITES) {
    const rates: number[][] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      for (const [i, client] of clients.entries()) {
        const startTime = performance.now();
        let writeCount = 0;
        while (performance.now() < startTime + ROUND_SECONDS * 1000) await client.query(text, [writeCount++]);
        rates[i]!.push((writeCount * 1000) / (performance.now() - startTime));
      }
    }
    const [plain, watched] = rates.map(getMedian) as [number, number];
    rows.push([
      label,
      formatInteger(plain),
      formatInteger(watched),
      `${(watched / plain).toFixed(2)}x`,
      `${formatInteger(1e6 / watched - 1e6 / plain)} µs`,
    ]);
  }
  await Promise.all(clients.map((client) => client.end()));
  return formatTable(rows);
}

const BARRIERS: [Contender, string][] = [
  ['larder-unwatched', 'No database watched'],
  ['larder', 'Watched, `lag: 0`'],
  ['larder-lag', 'Watched, `lag: 100`'],
];

/** The same cached page, for one client and for many. */
export async function timeBarrier(postgresUrl: string, redisUrl: string): Promise<string> {
  const url = await createBookshop(postgresUrl);
  const page = encodeRequest('{ book(id: 1) { title price authors { name } reviews { stars text } } }');
  const runningContenders = [];
  for (const [name, label] of BARRIERS) {
    runningContenders.push({
      label,
      server: await startServer(name, url, redisUrl),
      singleClientRates: [] as number[],
      concurrentRates: [] as number[],
    });
  }
  try {
    for (const { server } of runningContenders) await generateLoad(server.port, 32, 2, () => page);
    for (let round = 0; round < ROUNDS; round++) {
      for (const { server, singleClientRates, concurrentRates } of runningContenders) {
        await server.takeCounts();
        singleClientRates.push((await generateLoad(server.port, 1, ROUND_SECONDS, () => page)).rate);
        concurrentRates.push((await generateLoad(server.port, 32, ROUND_SECONDS, () => page)).rate);
        if ((await server.takeCounts()).statements > 0)
          throw new Error('Expected only hits, but SQL statements reached the database.');
      }
    }
    return formatTable([
      ['A hit', 'One client', '32 clients, a second'],
      ...runningContenders.map(({ label, singleClientRates, concurrentRates }) => [
        label,
        `${formatInteger(1e6 / getMedian(singleClientRates))} µs`,
        formatInteger(getMedian(concurrentRates)),
      ]),
    ]);
  } finally {
    await Promise.all(runningContenders.map(({ server }) => server.stop()));
  }
}
