import { USER_HEADER } from '../apps/viewer.ts';

/** A whole HTTP request, encoded ahead of time so that sending it costs one write. */
export function encodeRequest(query: string, variables: object = {}, user?: number): Buffer {
  return createRequestEncoder(query, variables)(user);
}

/** For one operation sent by more users than are worth encoding in advance. */
export function createRequestEncoder(query: string, variables: object): (user?: number) => Buffer {
  const body = JSON.stringify({ query, variables });
  const head = [
    'POST /graphql HTTP/1.1',
    'host: localhost',
    'accept: application/json',
    'content-type: application/json',
    `content-length: ${Buffer.byteLength(body)}`,
  ].join('\r\n');
  return (user) => Buffer.from(`${head}${user ? `\r\n${USER_HEADER}: ${user}` : ''}\r\n\r\n${body}`);
}
