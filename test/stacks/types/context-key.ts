// Compiled by ../types.test.ts, and never run.
import { createLarder, one } from 'graphql-larder';
import type { LarderContext } from 'graphql-larder';
import { expectTypeOf } from 'vitest';

declare function find(ids: readonly number[]): Promise<{ id: number }[]>;

const larder = createLarder({ loaders: { user: one({ type: 'User', ttl: 60, load: find }) } });

interface Context extends LarderContext<typeof larder, 'cached'> {
  loaders: { own: string };
}
declare const context: Context;
declare const defaultContext: LarderContext<typeof larder>;

expectTypeOf(context.cached).toEqualTypeOf(larder.loaders());
expectTypeOf(defaultContext.loaders).toEqualTypeOf(larder.loaders());
// @ts-expect-error -- `loaders` is the app's own
console.log(context.loaders.user);
