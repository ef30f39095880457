import { ApolloServer } from '@apollo/server';
import { expressMiddleware } from '@as-integrations/express5';
import express from 'express';
import { withLarder } from 'graphql-larder/apollo';
import { describe, expect, test } from 'vitest';
import { listenWithExpress, createSchemaAndLarder } from '../http/frameworks.ts';
import type { SiteOptions } from '../http/frameworks.ts';
import { defineHeaderTests, sendGet, http, ITEM, getLocalUrl } from '../http/header-tests.ts';

async function startApolloInExpress(site: SiteOptions) {
  const { schema, larder } = createSchemaAndLarder();
  const server = new (withLarder(ApolloServer, larder, { http: site.http }))({
    schema,
    csrfPrevention: false,
  });
  await server.start();
  const context = async ({ res }: { res: unknown }) => (site.hidesResponse ? {} : { res });
  return {
    larder,
    port: await listenWithExpress(site, [express.json(), expressMiddleware(server, { context })]),
  };
}

describe('Apollo in Express', () => defineHeaderTests(startApolloInExpress));

test("Apollo, with no sight of middleware's headers, lets nothing be stored and says why", async () => {
  const { port, larder } = await startApolloInExpress({ http, hidesResponse: true });
  expect((await sendGet(getLocalUrl(port), ITEM)).headers.get('cache-control')).toBe('no-store');
  expect(larder.warnings).toContainEqual(expect.stringContaining('no `res` or `reply`'));
});
