import { createLarder, larderTypeDefs, useLarder } from 'graphql-larder';
import { registerMetrics } from 'graphql-larder/prometheus';
import { createSchema, createYoga } from 'graphql-yoga';
import { Registry } from 'prom-client';
import { formatInteger } from '../report/results.ts';
import { formatTable } from '../report/table.ts';
import { measureRates, type Operation } from './rates.ts';
import { sendQuery } from './send-query.ts';

/** Uses the smallest possible hit, where a listener's relative cost is highest. */
export async function timeMetrics(redis: string): Promise<string> {
  const [unmetered, metered] = [
    createLarder({ redis, version: 'bench' }),
    createLarder({ redis, version: 'bench' }),
  ];
  registerMetrics(metered, { registry: new Registry() });
  function createHitOperation(larder: typeof unmetered): Operation {
    const server = createYoga({
      schema: createSchema({
        typeDefs: [larderTypeDefs, 'type Query { one: Int @cacheControl(ttl: 600) }'],
        resolvers: { Query: { one: () => 1 } },
      }),
      plugins: [useLarder(larder)],
      logging: 'error',
      maxRequestBodySize: false,
    });
    return () => sendQuery(server, '{ one }');
  }
  const rates = await measureRates({
    'no listener': createHitOperation(unmetered),
    'Prometheus metrics': createHitOperation(metered),
  });
  await Promise.all([unmetered.close(), metered.close()]);
  return formatTable(
    ['a one-field hit with', 'a second'],
    rates.map(([name, rate]) => [name, formatInteger(rate)]),
  );
}
