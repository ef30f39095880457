// Times a subgraph's `_entities` with and without the cache: NODE_ENV=production node bench/features/entities.ts
//
// One client sends queries in this process, without a socket. The origin resolves on the next event loop iteration,
// so the uncached subgraph has no database cost. Each round reorders the ids, and the cache is on real Redis.
import { setImmediate } from 'node:timers/promises';
import { buildSubgraphSchema } from '@apollo/subgraph';
import DataLoader from 'dataloader';
import { parse } from 'graphql';
import { createYoga } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import { startRedis } from '../../test/support/servers/index.ts';
import { buildLibrary, ROOT } from '../harness/prepare.ts';
import { withResources } from '../harness/resources.ts';
import { BENCHMARK_PAGE, writeSection } from '../report/docs.ts';
import { getMedian } from '../report/results.ts';
import { formatTable } from '../report/table.ts';

buildLibrary();
const { createLarder, larderSubgraphTypeDefs, one, useLarder } = (await import(
  `${ROOT}/dist/index.js`
)) as typeof import('graphql-larder');

const SIZES = [1, 10, 100, 2000];
const MS_PER_SIZE = 3000;
const MIN_ROUNDS = 5;

const TYPE_DEFS = /* GraphQL */ `
  extend schema @link(url: "https://specs.apollo.dev/federation/v2.12", import: ["@key"])
  type Product @key(fields: "id") @cacheControl(ttl: 600) {
    id: ID!
    name: String
    price: Int
    brand: Brand
  }
  type Brand {
    id: ID!
    name: String
  }
`;
const QUERY = /* GraphQL */ `
  query ($representations: [_Any!]!) {
    _entities(representations: $representations) {
      ... on Product {
        name
        price
        brand {
          id
          name
        }
      }
    }
  }
`;

interface Context {
  loaders: Record<'product' | 'brand', DataLoader<number, object>>;
}

const loadProducts = (ids: readonly number[]): Promise<object[]> =>
  setImmediate(ids.map((id) => ({ id, name: `Product ${id}`, price: id * 3, brandId: id % 50 })));
const loadBrands = (ids: readonly number[]): Promise<object[]> =>
  setImmediate(ids.map((id) => ({ id, name: `Brand ${id}` })));

await withResources(async (register) => {
  const larder = createLarder({
    redis: register(await startRedis()).url,
    version: 'bench',
    deadline: 10_000,
    loaders: {
      product: one({ type: 'Product', ttl: 600, load: loadProducts }),
      brand: one({ type: 'Brand', ttl: 600, load: loadBrands }),
    },
  });
  register({ stop: () => larder.close() });
  const cached = createSubgraph([useLarder(larder)]);
  const uncached = createSubgraph([], () => ({
    loaders: { product: new DataLoader(loadProducts), brand: new DataLoader(loadBrands) },
  }));

  const rows: string[][] = [];
  for (const size of SIZES) {
    const times = { uncached: [] as number[], miss: [] as number[], hit: [] as number[] };
    const endTime = performance.now() + MS_PER_SIZE;
    for (let round = 0; round < MIN_ROUNDS || performance.now() < endTime; round++) {
      const ids = Array.from({ length: size }, (_, i) => (i + round) % size);
      await larder.invalidate('*');
      const expected = await timeRequest(times.uncached, uncached, ids);
      const missResponse = await timeRequest(times.miss, cached, ids);
      // Lets the miss's writes to Redis complete, which would otherwise be timed with the hit.
      await cached(ids.toReversed());
      const hit = await timeRequest(times.hit, cached, ids);
      if (missResponse !== expected || hit !== expected)
        throw new Error(`The cached and uncached responses differ for ${size} entities.`);
    }
    const [plain, miss, hit] = [times.uncached, times.miss, times.hit].map(getMedian) as [
      number,
      number,
      number,
    ];
    const ms = [plain, hit, miss].map((each) => each.toFixed(2));
    rows.push([`${size}`, ...ms, `${(plain / hit).toFixed(1)}x`, `${(plain / miss).toFixed(2)}x`]);
  }
  const table = formatTable(
    ['entities', 'uncached, ms', 'hit, ms', 'miss, ms', 'speed of a hit', 'of a miss'],
    rows,
  );
  console.log(table);
  if (process.argv.includes('--write-docs')) writeSection(BENCHMARK_PAGE, 'entities', table);
});

type FetchEntities = (ids: readonly number[]) => Promise<string>;

function createSubgraph(plugins: Plugin[], context?: () => object): FetchEntities {
  const resolvers = {
    Product: {
      __resolveReference: ({ id }: { id: string }, { loaders }: Context) => loaders.product.load(Number(id)),
      brand: ({ brandId }: { brandId: number }, _: unknown, { loaders }: Context) =>
        loaders.brand.load(brandId),
    },
  };
  const schema = buildSubgraphSchema([
    { typeDefs: parse(larderSubgraphTypeDefs + TYPE_DEFS), resolvers: resolvers as never },
  ]);
  const yoga = createYoga({ schema, plugins, context, logging: false });
  return async (ids) => {
    const representations = ids.map((id) => ({ __typename: 'Product', id: `${id}` }));
    const response = await yoga.fetch('http://localhost/graphql', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ query: QUERY, variables: { representations } }),
    });
    return response.text();
  };
}

async function timeRequest(
  times: number[],
  fetchEntities: FetchEntities,
  ids: readonly number[],
): Promise<string> {
  const startTime = performance.now();
  const text = await fetchEntities(ids);
  times.push(performance.now() - startTime);
  if (!text.startsWith('{"data":{"_entities":[{')) throw new Error(`The response has no _entities: ${text}`);
  return text;
}
