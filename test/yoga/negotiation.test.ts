import type { Plugin } from 'graphql-yoga';
import { expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { createUserFixture, sendPost, PLUGIN_POSITIONS } from './fixture.ts';

const redis = setUpRedis();

const ACCEPTS = [
  '',
  '*/*',
  'application/json',
  'application/graphql-response+json, application/json;q=0.9',
  'application/graphql-response+json, application/graphql+json, application/json, text/event-stream, multipart/mixed',
  'text/event-stream',
  'multipart/mixed',
  'text/html',
  `${','.repeat(40_000)}application/json`,
  'application/json; charset=latin1',
];

const BODIES = [
  { query: '{ user(id: 1) { name } }' },
  { query: '{ __typename }' },
  { query: 'subscription { tick }' },
  { query: 'subscription { broken }' },
  [{ query: '{ user(id: 1) { name } }' }],
];

const APP = {
  typeDefs: 'type Subscription { tick: Int broken: Int }',
  resolvers: {
    Subscription: {
      tick: {
        async *subscribe() {
          yield { tick: 1 };
        },
      },
      broken: { subscribe: () => Promise.reject(new Error('No events.')) },
    },
  },
  yoga: { batching: true },
};

async function collectResponses({ yoga }: { yoga: Parameters<typeof sendPost>[0] }) {
  const seen = [];
  for (const body of [...BODIES, ...BODIES]) {
    for (const accept of ACCEPTS) {
      const response = await sendPost(yoga, body, { accept });
      const { status, headers } = response;
      seen.push([status, headers.get('content-type'), headers.get('accept'), await response.text()]);
    }
  }
  return seen;
}

test('each Accept header gets the format that it gets without the cache, also the second time', async () => {
  const userFixture = createUserFixture();
  expect(await collectResponses(userFixture.createCachedServer(redis.createOptions(), APP))).toEqual(
    await collectResponses(userFixture.createUncachedServer(APP)),
  );
});

test.each(PLUGIN_POSITIONS)(
  'a plugin %s the cache can choose the format for one request',
  async (position) => {
    const uncached: Plugin = {
      onResultProcess({ request, setResultProcessor }) {
        if (!request.headers.has('plain')) return;
        setResultProcessor(({ data }: any, { Response }) => new Response(data.user.name), 'text/plain');
      },
    };
    const { yoga } = createUserFixture().createCachedServer(redis.createOptions(), {
      [position]: [uncached],
    });
    const texts = [];
    for (const headers of [{ plain: 'yes' }, {}, { plain: 'yes' }]) {
      texts.push(await (await sendPost(yoga, BODIES[0], headers)).text());
    }

    expect(texts).toEqual(['one', '{"data":{"user":{"name":"one"}}}', 'one']);
  },
);
