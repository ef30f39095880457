import { GraphQLScalarType } from 'graphql';
import { one } from 'graphql-larder';
import { expect, test } from 'vitest';
import { simulateIo } from '../support/harness.ts';
import { setUpDeployments } from './deployment.ts';

const deploy = setUpDeployments();

const VALUES = [
  Temporal.Instant.from('2026-03-01T10:00:00.123456789Z'),
  Temporal.ZonedDateTime.from('2026-10-25T02:30+01:00[Europe/Oslo][u-ca=hebrew]'),
  Temporal.PlainDate.from('2026-03-01[u-ca=japanese]'),
  Temporal.PlainTime.from('10:00:00.000000001'),
  Temporal.PlainDateTime.from('2026-03-01T10:00'),
  Temporal.PlainYearMonth.from('2026-03'),
  Temporal.PlainMonthDay.from('02-29'),
  Temporal.Duration.from({ days: -2, milliseconds: -1500 }),
];

const describeValue = (value: any) => `${value.constructor.name} ${value} ${value.milliseconds}`;

const Day = new GraphQLScalarType({ name: 'Day', parseValue: (text: any) => Temporal.PlainDate.from(text) });

function deployEvents() {
  const load = (days: readonly unknown[]) => simulateIo(days.map((id) => ({ id, values: VALUES })));
  return deploy({
    loaders: { event: one({ type: 'Event', ttl: 600, load }) },
    typeDefs: `scalar Day
      type Event { id: ID, values: [String] }
      type Query {
        uncachedEvent(day: Day!): Event
        weekday(day: Day!): Int @cacheControl(ttl: 600)
        today: String @cacheControl(ttl: 600, scope: PRIVATE)
      }`,
    resolvers: {
      Query: {
        uncachedEvent: (_, { day }, context) => context.loaders.event.load(day),
        weekday: (_, { day }) => day.dayOfWeek,
        today: (_, __, context) => context.today.toString(),
      },
      Event: { id: ({ id }) => describeValue(id), values: ({ values }) => values.map(describeValue) },
    },
    unlogged: { Day },
    context: ({ request }) => ({
      today: Temporal.PlainDate.from(request.headers.get('today') ?? '2026-03-01'),
    }),
  });
}

test('a row with Temporal values, under a Temporal key, reaches another instance unchanged', async () => {
  const app = deployEvents();
  const query = '{ uncachedEvent(day: "2026-03-01") { id values } }';
  expect((await app.expectSameAsUncached(query)).executed).toContain('event(2026-03-01)');
  expect((await app.expectSameAsUncached(query)).executed).not.toContain('event(2026-03-01)');
  await app.larder.invalidate({ type: 'Event', id: '2026-03-02' });
  expect((await app.expectSameAsUncached(query)).executed).not.toContain('event(2026-03-01)');
  await app.larder.invalidate({ type: 'Event', id: '2026-03-01' });
  expect((await app.expectSameAsUncached(query)).executed).toContain('event(2026-03-01)');
  expect(app.getWarnings()).toEqual([]);
});

test('each value of a Temporal variable has its own entry', async () => {
  const app = deployEvents();
  for (const day of ['2026-03-01', '2026-03-02']) {
    await app.warmAndExpectHit('query ($day: Day!) { weekday(day: $day) }', { variables: { day } });
  }
});

test('a PRIVATE entry that read a Temporal value from the context is served only for an equal value', async () => {
  const app = deployEvents();
  for (const today of ['2026-03-01', '2026-03-02'])
    await app.warmAndExpectHit('{ today }', { user: 1, headers: { today } });
});

test('an instance of a subclass is not cached as its base class', async () => {
  class Birthday extends Temporal.PlainDate {}
  const { larder } = deployEvents();
  const getBirthday = () => larder.remember('birthday', { ttl: 60 }, () => new Birthday(2026, 3, 1));
  await getBirthday();
  expect(await getBirthday()).toBeInstanceOf(Birthday);
});
