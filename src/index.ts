export { LarderError } from './utils/errors.ts';
export { cacheTag, invalidates } from './graphql/schema/cache-control.ts';
export { larderSubgraphTypeDefs, larderTypeDefs } from './graphql/schema/type-defs.ts';
export { createLarder } from './larder/larder.ts';
export { many, one } from './loaders/definitions.ts';
export { useLarder } from './servers/yoga/plugin.ts';

export type { ErrorCode } from './utils/errors.ts';
export type { EngineEvent } from './cache/invalidation/events.ts';
export type { Explained, ExplainedField } from './graphql/executor/explain.ts';
export type { Policy } from './graphql/schema/options.ts';
export type { LarderDirectives } from './graphql/schema/type-defs.ts';
export type { Larder, LarderContext } from './larder/larder.ts';
export type { LarderOptions } from './larder/options.ts';
export type { Stats } from './larder/stats.ts';
export type { Target } from './larder/targets.ts';
export type { Definition, SavingLoader } from './loaders/definitions.ts';
export type { PluginOptions } from './servers/yoga/plugin.ts';
