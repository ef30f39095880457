export { withLarder, withLarderDriver } from './server.ts';

export type { ApolloOptions } from './adapter.ts';
