import { hash } from 'node:crypto';

export const FIRST = '{ user(id: 1) { name } }';
export const SECOND = '{ user(id: 2) { name } }';
export const RENAME = 'mutation { rename(id: 1, name: "uno") { id } }';

export const hashQuery = (query: string) => hash('sha256', query);
export const createHashRequest = (query: string) => ({
  extensions: { persistedQuery: { version: 1, sha256Hash: hashQuery(query) } },
});
export const createUserResult = (name: string) => ({ data: { user: { name } } });
