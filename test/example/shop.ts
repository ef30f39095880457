import { readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import type { Database } from '../../example/database.ts';
import type { Settings } from '../../example/larder.ts';
import { createLoopbackAuthorizer } from '../../example/loopback.ts';
import { openShop } from '../../example/server.ts';

const TOUR = readFileSync(new URL('../../example/tour.graphql', import.meta.url), 'utf8');

/** One instance of the example, which records its SQL and ends with the test. */
export async function startShop(database: Database, settings: Settings, host = '127.0.0.1') {
  const statements: string[] = [];
  const recordingDatabase: Database = {
    ...database,
    query: (sql, values) => (statements.push(sql), database.query(sql, values)),
  };
  const shop = await openShop(
    recordingDatabase,
    { version: 'test', ...settings },
    createLoopbackAuthorizer(host),
  );
  onTestFinished(() => shop.close());

  async function sendQuery(query: string, operationName?: string, userId = 1) {
    const before = statements.length;
    const response = await shop.yoga.fetch('http://localhost/graphql', {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'x-demo-user': `${userId}` },
      body: JSON.stringify({ query, operationName }),
    });
    const { data, errors, extensions } = await response.json();
    if (errors) throw new Error(JSON.stringify(errors));
    const outcomes: string[] = extensions.larder.fields.map(({ outcome }: { outcome: string }) => outcome);
    return { data, outcome: outcomes[0], outcomes, statements: statements.length - before };
  }

  return {
    ...shop,
    statements,
    sendQuery,
    runTourOperation: (operationName: string, userId?: number) => sendQuery(TOUR, operationName, userId),
  };
}
