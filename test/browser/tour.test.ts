import { createSchema, createYoga } from 'graphql-yoga';
import { expect, test } from 'vitest';
import { GRAPHIQL } from '../../example/graphiql.ts';
import { launchChromiumForFile, startHttpServer } from './chromium.ts';

const newPage = launchChromiumForFile();

test("the example's GraphiQL shows the tour, also after a reload", { timeout: 180_000 }, async () => {
  const schema = createSchema({ typeDefs: 'type Query { unused: Int }' });
  const origin = await startHttpServer(createYoga({ schema, logging: false, ...GRAPHIQL }).requestListener);
  const page = await newPage();
  page.setDefaultTimeout(60_000);
  const tour = page.locator('.graphiql-query-editor').getByText('Press the run button');
  await page.goto(`${origin}/graphql`);
  await tour.waitFor();
  await page.waitForFunction(() => localStorage.getItem('graphiql:tabState'));
  await page.reload();
  await tour.waitFor();
  expect(await page.locator('.graphiql-tab').allInnerTexts()).toEqual(['Product']);
});
