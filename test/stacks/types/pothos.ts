// Compiled by ../types.test.ts, and run by ../pothos-hints.test.ts.
import SchemaBuilder from '@pothos/core';
import DirectivesPlugin from '@pothos/plugin-directives';
import type { LarderDirectives } from 'graphql-larder';

const createBuilder = () =>
  new SchemaBuilder<{ Directives: LarderDirectives }>({ plugins: [DirectivesPlugin] });

export function createCounterSchema(count: () => number) {
  const builder = createBuilder();
  builder.queryType({
    fields: (t) => ({
      count: t.int({
        directives: { cacheControl: { ttl: 60 }, cacheTag: { tags: ['count'] } },
        resolve: count,
      }),
    }),
  });
  builder.mutationType({
    directives: { invalidates: {} },
    fields: (t) => ({
      reset: t.int({ directives: { invalidates: { tags: ['count'] } }, resolve: () => 0 }),
      other: t.int({ directives: { invalidates: { tags: [] } }, resolve: () => 0 }),
    }),
  });
  return builder.toSchema();
}

export function declareInvalidDirectives() {
  const resolve = () => 0;
  createBuilder().queryType({
    // @ts-expect-error -- tags belong to a field
    directives: { cacheTag: { tags: ['count'] } },
    fields: (t) => ({
      // @ts-expect-error -- there is no such directive
      a: t.int({ directives: { cacheTags: { tags: ['count'] } }, resolve }),
      // @ts-expect-error -- there is no such argument
      b: t.int({ directives: { cacheControl: { ttl: 60, scpoe: 'PRIVATE' } }, resolve }),
      // @ts-expect-error -- there is no such scope
      c: t.int({ directives: { cacheControl: { scope: 'PRIVAT' } }, resolve }),
      // @ts-expect-error -- a ttl is a number
      d: t.int({ directives: { cacheControl: { ttl: '60' } }, resolve }),
      // @ts-expect-error -- the argument is `tags`
      e: t.int({ directives: { invalidates: { tag: ['count'] } }, resolve }),
    }),
  });
}
