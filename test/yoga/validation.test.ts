import { buildSchema, GraphQLError, NoUnusedFragmentsRule, validate } from 'graphql';
import type { ValidationRule } from 'graphql';
import type { Plugin } from 'graphql-yoga';
import { describe, expect, test } from 'vitest';
import { setUpRedis } from '../support/harness.ts';
import { createUserFixture, PLUGIN_POSITIONS } from './fixture.ts';

const redis = setUpRedis();

const QUERIES = [
  '{ user(id: 1) { name } }',
  '{ user(id: 1) { id } }',
  '{ user(id: 1) { nickname } }',
  '{ user { name } } fragment Unused on User { id }',
  '{ user(id: 1) { name } } fragment Unused on User { id }',
];

const WITHOUT_NAMES = buildSchema('type User { id: ID! } type Query { user(id: ID!): User }');

const NoNames: ValidationRule = (context) => ({
  Field(node) {
    if (node.name.value === 'name') context.reportError(new GraphQLError('No names.', { nodes: node }));
  },
});

const isGuest = (context: any) => !context.request.headers.has('user');

/** Each is stricter with guests than with users, whose requests come first. */
const PLUGINS: Record<string, Plugin<any>> = {
  'adds a rule': {
    onValidate({ context, addValidationRule }) {
      if (isGuest(context)) addValidationRule(NoNames);
    },
  },
  'gives the validator a narrower schema': {
    onValidate({ context, validateFn, setValidationFn }) {
      if (isGuest(context))
        setValidationFn((_, document, rules) => validateFn(WITHOUT_NAMES, document, rules));
    },
  },
  'validates against a narrower schema by itself': {
    onValidate({ context, params, setResult }) {
      if (isGuest(context)) setResult(validate(WITHOUT_NAMES, params.documentAST, params.rules));
    },
  },
  'picks a standard rule by its name': {
    onValidate({ context, params, setResult }) {
      const rules = params.rules.filter(({ name }: ValidationRule) => name === 'FieldsOnCorrectTypeRule');
      if (isGuest(context)) setResult(validate(WITHOUT_NAMES, params.documentAST, rules));
    },
  },
  'drops a standard rule for users': {
    onValidate({ context, validateFn, setValidationFn }) {
      const isKept = (rule: unknown) => isGuest(context) || rule !== NoUnusedFragmentsRule;
      setValidationFn((schema, document, rules) => validateFn(schema, document, rules.filter(isKept)));
    },
  },
  'skips validation for users': {
    onValidate({ context, setResult }) {
      if (!isGuest(context)) setResult([]);
    },
  },
};

async function collectResponses({
  sendQuery,
}: Pick<ReturnType<ReturnType<typeof createUserFixture>['createUncachedServer']>, 'sendQuery'>) {
  const seen = [];
  for (const user of [1, undefined, 1, 1, undefined]) {
    for (const query of QUERIES) {
      const { status, data, errors } = await sendQuery(query, { user });
      seen.push({ status, data, errors });
    }
  }
  return seen;
}

test('a document is accepted or refused each time as it is without the cache', async () => {
  const userFixture = createUserFixture();
  expect(await collectResponses(userFixture.createCachedServer(redis.createOptions()))).toEqual(
    await collectResponses(userFixture.createUncachedServer()),
  );
});

describe.each(PLUGIN_POSITIONS)('a plugin %s the cache', (position) => {
  describe.each([true, false, { validationCache: false }])(
    'with a parser cache of %j',
    (parserAndValidationCache) => {
      test.each(Object.keys(PLUGINS))('that %s decides as it does without the cache', async (name) => {
        const userFixture = createUserFixture();
        const app = { [position]: [PLUGINS[name]], yoga: { parserAndValidationCache } };
        expect(await collectResponses(userFixture.createCachedServer(redis.createOptions(), app))).toEqual(
          await collectResponses(userFixture.createUncachedServer(app)),
        );
      });
    },
  );
});
