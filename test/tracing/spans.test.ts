import { context, SpanStatusCode } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { TracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace';
import { one } from 'graphql-larder';
import { registerTracing } from 'graphql-larder/tracing';
import { afterAll, expect, test } from 'vitest';
import { getCore } from '../../src/larder/larder.ts';
import {
  createCachedServer,
  createLatch,
  simulateIo,
  setUpRedis,
  createTestLarder,
} from '../support/harness.ts';

const redis = setUpRedis();

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
afterAll(() => context.disable());

function createTracedLarder(
  options: object,
  load = (ids: readonly string[]) => simulateIo(ids.map((id) => ({ id }))),
) {
  const exporter = new InMemorySpanExporter();
  const tracerProvider = new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] });
  // Wrapped, because instances share entries only if their loaders' source is the same.
  const larder = createTestLarder({
    ...options,
    loaders: { product: one({ type: 'Product', ttl: 600, load: (ids: readonly string[]) => load(ids) }) },
  });
  const stop = registerTracing(larder, { tracerProvider });
  const server = createCachedServer(larder, {
    typeDefs: 'type Query { product(id: ID!): Product @cacheControl(ttl: 600) } type Product { id: ID! }',
    resolvers: {
      Query: { product: (_: unknown, { id }: any, { loaders }: any) => loaders.product.load(id) },
    },
  });
  const getSpans = () => exporter.getFinishedSpans();

  /** Runs `work` in a span, and resolves to that span and its children. */
  function runInSpan(work: () => Promise<unknown>) {
    return tracerProvider.getTracer('app').startActiveSpan('request', async (span) => {
      await work();
      span.end();
      const { spanId } = span.spanContext();
      const children = getSpans().filter((each) => each.parentSpanContext?.spanId === spanId);
      const request = getSpans().find((each) => each.spanContext().spanId === spanId)!;
      return { request, children, names: children.map(({ name }) => name) };
    });
  }
  const sendQuery = (id: string) => runInSpan(() => server.sendQuery(`{ product(id: "${id}") { id } }`));
  return { larder, stop, getSpans, runInSpan, sendQuery };
}

test('a miss shows its reads of the origin and a hit does not, under the request and with no id', async () => {
  const { sendQuery, getSpans } = createTracedLarder(redis.createOptions());
  expect((await sendQuery('secret')).names).toEqual(
    expect.arrayContaining(['larder.origin product', 'larder.read product', 'larder.read Query.product']),
  );
  expect((await sendQuery('secret')).children).toMatchObject([
    {
      name: 'larder.read Query.product',
      attributes: {
        'larder.kind': 'rendered',
        'larder.name': 'Query.product',
        'larder.hit': true,
        'larder.keys': 1,
      },
    },
  ]);
  expect(getSpans().filter((span) => !span.parentSpanContext && span.name !== 'request')).toEqual([]);
  expect(JSON.stringify(getSpans().map(({ name, attributes }) => [name, attributes]))).not.toContain(
    'secret',
  );
});

test('concurrent requests keep their own spans, though they share a barrier and a flight', async () => {
  const { sendQuery } = createTracedLarder(redis.createOptions());
  const [leader, joiner, other] = await Promise.all([sendQuery('1'), sendQuery('1'), sendQuery('2')]);
  expect(joiner.names).toEqual(['larder.read Query.product']);
  expect(leader.names).toContain('larder.origin product');
  expect(other.names).toEqual(leader.names);
});

test('a wait for another instance is a span, which starts when the wait did', async () => {
  const shared = redis.createOptions();
  const slow = createLatch();
  const a = createTracedLarder(shared, (ids) => slow.wait().then(() => ids.map((id) => ({ id }))));
  const b = createTracedLarder(shared);
  const leading = a.larder.loaders().product.load('1');
  await slow.reached;
  const { store } = getCore(b.larder).cache;
  const compareAndSet = store.compareAndSet.bind(store);
  store.compareAndSet = (swaps) => compareAndSet(swaps).finally(slow.open);
  let waited = 0;
  b.larder.on((event) => event.type === 'wait' && (waited = event.ms));

  const { names, children } = await b.runInSpan(() => b.larder.loaders().product.load('1'));
  await leading;
  expect(names).toEqual(['larder.wait product', 'larder.read product']);
  const [seconds, nanoseconds] = children[0]!.duration;
  expect(seconds * 1e3 + nanoseconds / 1e6).toBeCloseTo(waited, 1);
});

test('a failed origin is an error, and a value that cannot be cached is an event on the request', async () => {
  const { larder, runInSpan, sendQuery } = createTracedLarder({}, () => Promise.reject(new Error('down')));
  const { children } = await sendQuery('1');
  expect(children.find(({ name }) => name === 'larder.origin product')!.status.code).toBe(
    SpanStatusCode.ERROR,
  );
  const { request } = await runInSpan(() => larder.remember('key', { ttl: 60 }, () => ({ run() {} })));
  expect(request.events).toMatchObject([
    { name: 'larder.uncached', attributes: { 'larder.name': 'remember' } },
  ]);
});

test('background work is a trace of its own, linked to the request that set it off', async () => {
  const { larder, runInSpan, getSpans } = createTracedLarder({ verify: 1 });
  await larder.loaders().product.load('1');
  const { request } = await runInSpan(() => larder.loaders().product.load('1'));
  await getCore(larder).cache.waitForBackgroundWork();
  const check = getSpans().find(({ attributes }) => attributes['larder.purpose'] === 'verify')!;
  expect(check.parentSpanContext).toBeUndefined();
  expect(check.links).toMatchObject([{ context: request.spanContext() }]);
});

test('outside a request spans are roots, and there are none once stopped', async () => {
  const { larder, getSpans, stop } = createTracedLarder({});
  await larder.loaders().product.load('1');
  stop();
  await larder.loaders().product.load('2');
  expect(getSpans().map(({ name, parentSpanContext }) => [name, parentSpanContext])).toEqual([
    ['larder.origin product', undefined],
    ['larder.read product', undefined],
  ]);
});

test('the read of a field that proves request-specific is marked live', async () => {
  const { larder, runInSpan } = createTracedLarder(redis.createOptions());
  const server = createCachedServer(larder, {
    typeDefs: 'type Query { me: ID @cacheControl(ttl: 60) } type Product { id: ID! }',
    resolvers: { Query: { me: (_: unknown, __: unknown, { viewer }: any) => viewer.id } },
  });
  const { children } = await runInSpan(() => server.fetchData('{ me }', { user: 1 }));
  expect(children.find(({ name }) => name === 'larder.read Query.me')?.attributes).toMatchObject({
    'larder.hit': false,
    'larder.live': true,
  });
});
