// The child process that `CappedProcess` starts. It replies to each message with one `Measurement`.
import { hash, randomUUID } from 'node:crypto';
import { setImmediate as io } from 'node:timers/promises';
import DataLoader from 'dataloader';
import { createSchema, createYoga } from 'graphql-yoga';
import type { Plugin } from 'graphql-yoga';
import { createLarder, larderTypeDefs, one, useLarder } from '../../../src/index.ts';
import type { Job, Measurement } from './capped-process.ts';
import { createRequest } from './shapes.ts';

const typeDefs = /* GraphQL */ `
  type Line {
    id: ID!
    parent: Line
    next: Line
    derived(coupon: String!): Int
    hinted(coupon: String!): Int @cacheControl(ttl: 600)
    perViewer(coupon: String!): String
  }
  type Order {
    lines: [Line]
  }
  type Query {
    line(id: ID!): Line @cacheControl(ttl: 600)
    order(id: ID!, rows: Int!, depth: Int!, backReference: String!): Order @cacheControl(ttl: 600)
  }
`;

const createChain = (id: number, depth: number): object => ({
  id,
  parent: depth > 0 ? createChain(id, depth - 1) : null,
});
const getPrice = (line: any, { coupon }: any) => line.id + coupon.length + (line.order?.lines.length ?? 0);

const resolvers = {
  Query: {
    line: (_: unknown, { id }: any, { loaders }: any) => loaders.line.load(id),
    async order(_: unknown, { rows, depth, backReference }: any) {
      await io();
      const order = { backReference, lines: Array.from({ length: rows }, (_, id) => createChain(id, depth)) };
      if (backReference === 'cycle') for (const line of order.lines) Object.assign(line, { order });
      return order;
    },
  },
  Order: {
    lines: (order: any) =>
      order.backReference === 'copy' ? order.lines.map((line: object) => ({ ...line, order })) : order.lines,
  },
  Line: {
    next: ({ id }: any, _: unknown, { loaders }: any) => loaders.line.load(id + 1),
    derived: getPrice,
    hinted: (line: unknown, args: unknown) => io(getPrice(line, args)),
    perViewer: (line: unknown, args: unknown, { user }: any) => `${getPrice(line, args)} for ${user}`,
  },
};

const load = (ids: readonly unknown[]) => io(ids.map((id) => (typeof id === 'number' ? { id } : null)));

function createServer(plugins: Plugin[], context: () => object = () => ({})) {
  return createYoga({
    schema: createSchema({ typeDefs: [larderTypeDefs, typeDefs], resolvers }),
    context: ({ request }) => ({ user: request.headers.get('user'), ...context() }),
    plugins,
    logging: false,
  });
}

/** Two instances alternate, so the requests reach a cold cache, Redis and the memory tier. */
const USERS = [1, 2, 3, 4, 5, 6];

async function measureJob({ shape, redis }: Job): Promise<Measurement> {
  const settings = { redis, namespace: randomUUID(), version: '1', deadline: 10_000, logger: { warn() {} } };
  const loaders = { line: one({ type: 'Line', ttl: 600, load }) };
  const larders = redis ? [1, 2].map(() => createLarder({ ...settings, loaders })) : [];
  const servers = redis
    ? larders.map((larder) => createServer([useLarder(larder)]))
    : [1, 2].map(() => createServer([], () => ({ loaders: { line: new DataLoader(load) } })));
  const body = JSON.stringify(createRequest(shape));

  const started = process.cpuUsage();
  const responseHashes = [];
  for (const user of USERS) {
    const headers = { 'content-type': 'application/json', user: `${user}` };
    const response = await servers[user % 2]!.fetch('http://localhost/graphql', {
      method: 'POST',
      headers,
      body,
    });
    const text = await response.text();
    responseHashes.push(text.includes('"errors":') ? text.slice(0, 300) : hash('sha1', text));
  }
  const lookups = larders.flatMap((larder) => Object.values(larder.stats().lookups));
  await Promise.all(larders.map((larder) => larder.close()));
  const { user, system } = process.cpuUsage(started);
  return {
    responseHashes,
    hits: lookups.reduce((sum, counts) => sum + counts.memory + counts.redis, 0),
    cpuMs: (user + system) / 1000,
    peakBytes: process.resourceUsage().maxRSS * 1024,
  };
}

process.on('message', (job: Job) => void measureJob(job).then((measurement) => process.send!(measurement)));
process.on('disconnect', () => process.exit());
