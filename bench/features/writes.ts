import { createLarder, one } from 'graphql-larder';
import { writeBehind } from 'graphql-larder/write-behind';
import { connectDatabase } from '../apps/database.ts';
import { formatInteger } from '../report/results.ts';
import { formatTable } from '../report/table.ts';
import { measureRates } from './rates.ts';

const ROW_COUNT = 1000;

interface Counter {
  id: number;
  hits: number;
  sequence: string;
}

/** Increments one of ROW_COUNT counters, with each write strategy. */
export async function timeWrites(redis: string, databaseUrl: string): Promise<string> {
  const database = connectDatabase(databaseUrl);
  await database.query(
    `create table counters as select id, 0 hits, 0::bigint as sequence from generate_series(1, ${ROW_COUNT}) id;
     alter table counters add primary key (id)`,
  );
  const load = (ids: number[]): Promise<Counter[]> =>
    database.query('select * from counters where id = any($1)', [ids]);
  async function incrementCounter({ id }: { id: number }): Promise<Counter> {
    return (
      await database.query<Counter>('update counters set hits = hits + 1 where id = $1 returning *', [id])
    )[0]!;
  }
  const loaders = { counter: one({ type: 'Counter', ttl: 300, load, save: incrementCounter }) };
  const writeThroughLarder = createLarder({ redis, version: 'bench', namespace: 'through', loaders });
  const writeBehindLarder = createLarder({ redis, version: 'bench', namespace: 'behind', loaders });
  const counters = await writeBehind(writeBehindLarder, 'counter', {
    sequence: 'sequence',
    write: (batch) =>
      database.query(
        `update counters set hits = counters.hits + batch.hits, sequence = batch.sequence
         from unnest($1::int[], $2::int[], $3::bigint[]) batch (id, hits, sequence)
         where counters.id = batch.id and counters.sequence < batch.sequence`,
        [
          batch.map(({ id }) => id),
          batch.map(({ increment }) => increment.hits),
          batch.map(({ sequence }) => sequence),
        ],
      ),
  });

  const getRowId = (callIndex: number): number => (callIndex % ROW_COUNT) + 1;
  const rates = await measureRates({
    'the UPDATE alone': (callIndex) => incrementCounter({ id: getRowId(callIndex) }),
    'the UPDATE and `invalidate`': async (callIndex) =>
      writeThroughLarder.invalidate({
        type: 'Counter',
        row: await incrementCounter({ id: getRowId(callIndex) }),
      }),
    'write-through': (callIndex) => writeThroughLarder.loaders().counter.save({ id: getRowId(callIndex) }),
    'write-behind': (callIndex) => counters.increment(getRowId(callIndex), { hits: 1 }),
  });
  await Promise.all([writeThroughLarder.close(), writeBehindLarder.close()]);
  await database.close();
  return formatTable(
    ['write', 'a second'],
    rates.map(([name, rate]) => [name, formatInteger(rate)]),
  );
}
