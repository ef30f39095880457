import { connectDatabase } from '../apps/database.ts';
import { NOT_A_MEMBER } from '../apps/membership.ts';
import { sendRequest } from '../load/oracle.ts';
import type { ContenderConfig } from '../worker/protocol.ts';

/** Throws unless the server on `port` denies `request`, which it has just answered, once its viewer is no member. */
export async function checkGuard(
  port: number,
  request: Buffer,
  { app, databaseUrl }: Pick<ContenderConfig, 'app' | 'databaseUrl'>,
): Promise<void> {
  const database = connectDatabase(databaseUrl);
  try {
    await sendRequest(port, request);
    await database.query(`update ${app}.memberships set active = false`);
    // A hook may deny the request with another status than 200. The error then includes the body.
    const response = await sendRequest(port, request).catch(String);
    if (!response.includes(NOT_A_MEMBER))
      throw new Error(`A removed member was not denied. The response begins: ${response.slice(0, 200)}`);
  } finally {
    await database.query(`update ${app}.memberships set active = true`);
    await database.query(`vacuum full ${app}.memberships`);
    await database.close();
  }
}
