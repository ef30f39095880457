import { Workload } from '../../test/postgres/apps/workload.ts';
import type { Operation } from '../../test/postgres/apps/workload.ts';
import { formatInteger, formatTable } from '../chaos/table.ts';
import { withResources } from '../harness/resources.ts';
import { Connection } from '../load/connection.ts';
import { encodeRequest } from '../load/request.ts';
import { getMedian } from '../report/results.ts';
import { createBookshop, generateLoad, startServer } from './harness.ts';
import type { Server } from './harness.ts';
import type { Contender } from './server.ts';

const CONNECTIONS = 32;
/** Every contender's rate increases for about this long, while the ORM's code is being compiled. */
const WARM_UP_SECONDS = 8;
const ROUNDS = 3;
const ROUND_SECONDS = 1.2;
const WRITE_RATIOS = [0.05, 0.001];
const CHECKED_READ_COUNT = 200;

const LABELS: [Contender, string][] = [
  ['larder', 'graphql-larder, watching, on Redis'],
  ['uncached', 'No cache'],
  ['drizzle-cache', "Drizzle's cache, in memory"],
  ['yoga-emptied', "Yoga's response cache, in memory, emptied by each mutation"],
  ['mercurius-emptied', 'mercurius-cache with JIT, in memory, emptied by each mutation'],
  ['yoga-installed', "Yoga's response cache, in memory, as installed"],
];

const encodeOperation = ({ query, variables, user }: Operation): Buffer =>
  encodeRequest(query, variables, user);

interface RunningContender {
  readonly label: string;
  readonly server: Server;
  readonly url: string;
  readonly workload: Workload;
}

/** The Drizzle bookshop. Every write is a mutation, since no peer would detect another kind. */
export function compareOrmCaches(postgresUrl: string, redisUrl: string): Promise<string> {
  return withResources(async (register) => {
    const runningContenders: RunningContender[] = [];
    for (const [name, label] of LABELS) {
      const url = await createBookshop(postgresUrl);
      runningContenders.push({
        label,
        url,
        workload: new Workload(15),
        server: register(await startServer(name, url, redisUrl)),
      });
    }
    for (const running of runningContenders) await applyLoad(running, WRITE_RATIOS[0]!, WARM_UP_SECONDS);
    const columns = [];
    for (const writeRatio of WRITE_RATIOS) columns.push(await measureRounds(runningContenders, writeRatio));

    const headings = WRITE_RATIOS.flatMap((writeRatio) => [
      `A second, at ${writeRatio * 100}% writes`,
      'Ours is',
      'Statements + log reads',
    ]);
    const rows = [['', ...headings, `Stale of ${CHECKED_READ_COUNT}`]];
    for (const [i, { label, url, server }] of runningContenders.entries()) {
      const oracle = await startServer('uncached', url, redisUrl);
      const stale = await countDifferences(server.port, oracle.port).finally(() => oracle.stop());
      rows.push([label, ...columns.flatMap((cells) => cells[i]!), `${stale}`]);
    }
    return formatTable(rows);
  });
}

/** For each contender: its median rate, graphql-larder's rate divided by that, and what a request sent to the database. */
async function measureRounds(
  runningContenders: readonly RunningContender[],
  writeRatio: number,
): Promise<string[][]> {
  const results = runningContenders.map(() => ({
    rates: [] as number[],
    requests: 0,
    statements: 0,
    logReads: 0,
  }));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [i, running] of runningContenders.entries()) {
      const result = results[i]!;
      await running.server.takeCounts();
      const { rate, requests } = await applyLoad(running, writeRatio, ROUND_SECONDS);
      const { statements, logReads } = await running.server.takeCounts();
      result.rates.push(rate);
      result.requests += requests;
      result.statements += statements;
      result.logReads += logReads;
    }
  }
  return results.map(({ rates, requests, statements, logReads }) => [
    formatInteger(getMedian(rates)),
    `${(getMedian(results[0]!.rates) / getMedian(rates)).toFixed(2)}x`,
    `${(statements / requests).toFixed(2)} + ${(logReads / requests).toFixed(2)}`,
  ]);
}

function applyLoad(
  { server, workload }: RunningContender,
  writeRatio: number,
  seconds: number,
): ReturnType<typeof generateLoad> {
  return generateLoad(server.port, CONNECTIONS, seconds, () =>
    encodeOperation(workload.random() < writeRatio ? workload.createMutation() : workload.createRead()),
  );
}

async function countDifferences(port: number, oraclePort: number): Promise<number> {
  const connections = await Promise.all([Connection.open(port), Connection.open(oraclePort)]);
  const workload = new Workload(16);
  let differences = 0;
  for (let i = 0; i < CHECKED_READ_COUNT; i++) {
    const request = encodeOperation(workload.createRead());
    const fetchData = async (connection: Connection): Promise<string> =>
      JSON.stringify((JSON.parse(String(await connection.send(request))) as { data: unknown }).data);
    const [actual, expected] = await Promise.all(connections.map(fetchData));
    if (actual !== expected) differences++;
  }
  for (const connection of connections) connection.close();
  return differences;
}
