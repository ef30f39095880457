// Compiled by ../types.test.ts, and never run.
import type DataLoader from 'dataloader';
import { createLarder, many, one } from 'graphql-larder';
import type { LarderContext } from 'graphql-larder';
import { expectTypeOf } from 'vitest';

interface User {
  id: number;
  team: string;
}

declare function find(keys: readonly unknown[]): Promise<User[]>;
declare function mutable(ids: number[]): Promise<User[]>;
declare const aligned: (ids: readonly number[]) => Promise<(User | null | Error)[]>;
declare const lists: (teams: readonly string[]) => Promise<(User[] | Error)[]>;
declare const batchFunction: DataLoader.BatchLoadFn<string, User | undefined>;
declare const promises: (ids: readonly number[]) => Promise<User | null>[];
declare const lazy: (ids: readonly string[]) => PromiseLike<User[]>;

const base = { type: 'User', ttl: 60 };
const larder = createLarder({
  loaders: {
    inline: one({ ...base, load: (ids) => find(ids) }),
    loose: one({ ...base, load: (ids) => mutable(ids) }),
    mutable: one({ ...base, load: mutable }),
    aligned: one({ ...base, load: aligned }),
    existing: one({ ...base, load: batchFunction }),
    promised: one({ ...base, load: promises }),
    lazy: one({ ...base, load: lazy }),
    pair: one({ ...base, by: ['id', 'team'], load: (keys: readonly [number, string][]) => find(keys) }),
    team: many({ ...base, by: 'team', load: (teams) => find(teams) }),
    lists: many({ ...base, by: 'team', load: lists }),
    saving: one({ ...base, load: aligned, save: async (input: { team: string }) => ({ id: 1, ...input }) }),
  },
});
const loaders = larder.loaders();
type Id = string | number | bigint;

expectTypeOf(loaders.inline).toEqualTypeOf<DataLoader<Id, User | null>>();
expectTypeOf(loaders.loose).toEqualTypeOf<DataLoader<Id, User | null>>();
expectTypeOf(loaders.mutable).toEqualTypeOf<DataLoader<number, User | null>>();
expectTypeOf(loaders.aligned).toEqualTypeOf<DataLoader<number, User | null>>();
expectTypeOf(loaders.existing).toEqualTypeOf<DataLoader<string, User | null>>();
expectTypeOf(loaders.promised).toEqualTypeOf<DataLoader<number, User | null>>();
expectTypeOf(loaders.lazy).toEqualTypeOf<DataLoader<string, User | null>>();
expectTypeOf(loaders.pair).toEqualTypeOf<DataLoader<[number, string], User | null>>();
expectTypeOf(loaders.team).toEqualTypeOf<DataLoader<Id, User[]>>();
expectTypeOf(loaders.lists).toEqualTypeOf<DataLoader<string, User[]>>();
expectTypeOf(loaders.saving.save).parameter(0).toEqualTypeOf<{ team: string }>();
expectTypeOf(await loaders.saving.save({ team: 'a' })).toEqualTypeOf<User>();
expectTypeOf<LarderContext<typeof larder>['loaders']>().toEqualTypeOf<typeof loaders>();
expectTypeOf(await larder.remember('key', { ttl: 1 }, () => find([]))).toEqualTypeOf<User[]>();
expectTypeOf(await larder.remember('key', { ttl: 1 }, () => lazy([]))).toEqualTypeOf<User[]>();
expectTypeOf(await larder.withLock('name', () => 1)).toEqualTypeOf<number>();
await larder.warm({ loaders: { aligned: [1], lists: new Set(['a']) } });

// @ts-expect-error -- there is no such loader
console.log(loaders.missing);
// @ts-expect-error -- its keys are numbers
void loaders.aligned.load('1');
// @ts-expect-error -- its keys are pairs
void loaders.pair.load(1);
// @ts-expect-error -- there may be no row
console.log((await loaders.inline.load(1)).id);
// @ts-expect-error -- it has no `save`
console.log(loaders.inline.save);
// @ts-expect-error -- `save` takes a team
void loaders.saving.save({ id: 1 });
// @ts-expect-error -- a ttl is required
one({ type: 'User', load: find });
// @ts-expect-error -- a ttl is a number
one({ type: 'User', ttl: '60', load: find });
// @ts-expect-error -- a group needs its column
many({ ...base, load: find });
// @ts-expect-error -- a group cannot be saved
many({ ...base, by: 'team', load: find, save: find });
// @ts-expect-error -- `load` returns a list
one({ ...base, load: async () => ({ id: 1 }) });
// @ts-expect-error -- rows are objects
one({ ...base, load: async () => [1] });
// @ts-expect-error -- loaders come from one() and many()
createLarder({ loaders: { user: find } });
// @ts-expect-error -- there is no such loader
void larder.warm({ loaders: { missing: [1] } });
// @ts-expect-error -- its keys are numbers
void larder.warm({ loaders: { aligned: ['1'] } });
// @ts-expect-error -- an id needs its type
void larder.invalidate({ id: 1 });
