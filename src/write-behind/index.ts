export { writeBehind } from './write-behind.ts';

export type { Write } from './format.ts';
export type { WriteBehindOptions } from './options.ts';
export type { FailedWrite } from './queue.ts';
export type { WriteBehind } from './write-behind.ts';
