import { expect, test } from 'vitest';
import { createInspectedShop } from '../inspector/shop.ts';
import { launchChromiumForFile, startHttpServer } from './chromium.ts';
import { getText, openInspector, pollText } from './inspector.ts';

const newPage = launchChromiumForFile();

test('markup in a tag is text everywhere, and the page asks for nothing but its own server', async () => {
  const markup = '</script><img src=x onerror=alert(1)>';
  const origin = await startHttpServer(createInspectedShop({}).yoga.requestListener);
  const page = await newPage();
  const requestedUrls = new Set<string>();
  page.on('request', (request) => requestedUrls.add(request.url()));
  const { runQuery, getRegion, pageErrors } = await openInspector(page, `${origin}/larder`);

  const query = `{ echo(text: "${markup}") }`;
  await runQuery(query);
  await page.getByRole('button', { name: markup }).first().click();
  await page.keyboard.press('Enter');
  await page.getByText(`Purged ${markup} on every instance.`).waitFor();
  await runQuery(query);

  expect(await getText(getRegion('Response'))).toContain(markup);
  expect(await getText(getRegion('Explanation'))).toContain(`invalidated by ${markup}`);
  await pollText(getRegion('Most misses')).toContain(`invalidated by ${markup}`);
  await pollText(getRegion('Recent changes').getByRole('table')).toContain(markup);
  expect(await page.locator('img').count()).toBe(0);
  expect(requestedUrls).toEqual(new Set([`${origin}/larder`, `${origin}/graphql`]));
  expect(pageErrors).toEqual([]);
});

test("another origin's page cannot purge, read or frame it, even with the user's cookie", async () => {
  const authorize = (request: Request) => request.headers.get('cookie') === 'admin=yes';
  const shop = createInspectedShop({}, { authorize });
  const url = `${await startHttpServer(shop.yoga.requestListener)}/larder`;
  const other = await startHttpServer((_, response) =>
    response.setHeader('content-type', 'text/html').end(`<iframe src="${url}"></iframe>`),
  );
  const page = await newPage();
  await page.context().addCookies([{ name: 'admin', value: 'yes', url: new URL(url).origin }]);
  await openInspector(page, url);

  await page.goto(other);
  expect(await page.frames()[1]!.getByText('Recent changes').count()).toBe(0);
  const outcomes = await page.evaluate(async (address) => {
    const post = { method: 'POST', credentials: 'include', body: '{"tag":"*"}' } as const;
    const attempts = await Promise.allSettled([
      fetch(address, { credentials: 'include' }),
      fetch(address, { ...post, headers: { 'larder-inspector': 'state' } }),
      fetch(address, { ...post, headers: { 'larder-inspector': 'purge' } }),
      fetch(address, { ...post, mode: 'no-cors' }),
    ]);
    return attempts.map(({ status }) => status);
  }, url);
  expect(outcomes).toEqual(Array(4).fill('rejected'));
  expect((await (await shop.sendAction('state', {}, { cookie: 'admin=yes' })).json()).changes).toEqual([]);
});
