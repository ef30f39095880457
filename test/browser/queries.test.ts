import { expect, test } from 'vitest';
import { createInspectedShop, PRODUCT } from '../inspector/shop.ts';
import { setUpRedis } from '../support/harness.ts';
import { launchChromiumForFile, startHttpServer } from './chromium.ts';
import { getText, openInspector } from './inspector.ts';

const redis = setUpRedis();
const newPage = launchChromiumForFile();

async function openShopInspector() {
  const shop = createInspectedShop(redis.createOptions());
  return {
    shop,
    ...(await openInspector(await newPage(), `${await startHttpServer(shop.yoga.requestListener)}/larder`)),
  };
}

test('a page with a personal field misses, then hits for the next user', async () => {
  const { shop, runQuery, getRows, getRow, getRegion, pageErrors } = await openShopInspector();
  const query = 'query ($id: ID!) { shelf(id: $id) { name liked } }';
  await runQuery(query, { variables: '{ "id": 1 }', headers: '{ "user": 2 }' });
  expect((await getRows())[0]).toBe('shelf 3 items miss');
  expect(await getText(getRegion('Explanation'))).toContain('Reason it was not in the cache');

  // The first run only found out that `liked` is personal. The second stores the rest of the page.
  await runQuery(query, { variables: '{ "id": 1 }', headers: '{ "user": 2 }' });
  await runQuery(query, { variables: '{ "id": 1 }', headers: '{ "user": 1 }' });
  expect(await getRows()).toEqual([
    expect.stringMatching(/^shelf 3 items .*memory$/),
    '0',
    'name "Jar 1"',
    'liked true live',
    '1 "Jar 2", false 1 live',
    '2 "Jar 3", false 1 live',
  ]);
  expect(await getText(getRegion('Explanation'))).toMatch(
    /Age [\d.]+ s TTL \d min \d+ s left Scope PUBLIC Tags .*Product:1/,
  );
  await getRow(/^name/).click();
  expect(await getText(getRegion('Explanation'))).toContain('shelf[0].name Came as part of shelf');
  await getRow(/^liked/).click();
  expect(await getText(getRegion('Explanation'))).toContain('Product.liked read context.viewer');

  const getColor = (name: RegExp) =>
    getRow(name).evaluate((element) => getComputedStyle(element).borderLeftColor);
  expect(await getColor(/^name/)).toBe(await getColor(/^shelf/));
  expect(await getColor(/^liked/)).not.toBe(await getColor(/^shelf/));
  expect(shop.loads).toEqual([[1]]);
  expect(pageErrors).toEqual([]);
});

test("notes, private scope and a mutation's tags are shown, for the chosen operation", async () => {
  const { page, runQuery, getRow, getRegion } = await openShopInspector();
  const document = 'query Read { count me }\nmutation Write { rename(id: 2, name: "Tin") { name } }';
  await runQuery(document, { headers: '{ "user": 1 }' });
  expect(await getText(getRegion('Explanation'))).toContain('Note untracked: any change invalidates it');
  await getRow(/^me/).click();
  expect(await getText(getRegion('Explanation'))).toContain('Scope PRIVATE');
  await page.getByLabel('Operation').selectOption('Write');
  await runQuery(document);
  expect(await getText(getRegion('Explanation'))).toContain('This mutation invalidated Product:2');
});

test('mistakes are reported in place of the last answer', async () => {
  const { page, runQuery, getRows, getInput } = await openShopInspector();
  const alert = () => getText(page.getByRole('alert'));
  await runQuery('{ count broken }');
  expect(await alert()).toBe('broken: The jar is <b>cracked</b>. line 1, column 9');
  expect(await getRows()).toHaveLength(2);
  await runQuery('{ nothing }');
  expect(await alert()).toContain('Cannot query field "nothing"');
  expect(await getRows()).toEqual([]);
  await runQuery(PRODUCT, { variables: '{ id' });
  expect(await alert()).toContain('Variables must be JSON');
  await runQuery(PRODUCT, { headers: '[]' });
  expect(await alert()).toBe('Headers must be a JSON object.');
  await runQuery(PRODUCT, { headers: '{ "cookie": "a=b" }' });
  expect(await alert()).toBe('A browser does not let a page set the cookie header.');
  await getInput('Endpoint').fill('/elsewhere');
  await runQuery(PRODUCT);
  expect(await alert()).toBe('The server responded with status 404.');
});

test('the keyboard alone runs the starter query, walks the tree and purges a tag', async () => {
  const { shop, page, waitForResponse, getRows } = await openShopInspector();
  const focused = () => getText(page.locator(':focus'));
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press('Tab', 'Tab', 'Enter');
  await waitForResponse();
  await press('Tab', 'Tab', 'Tab', 'Tab', 'Tab');
  expect(await focused()).toBe('shelf 3 items miss');
  await press('End', 'ArrowRight', 'ArrowRight', 'ArrowDown');
  expect(await focused()).toBe('name "Jar 3"');
  await press('ArrowLeft', 'ArrowLeft', 'ArrowUp');
  expect(await focused()).toContain('"Jar 2"');
  await press('Home', 'Enter', 'Control+Enter');
  await waitForResponse();
  await press('Control+Enter');
  await waitForResponse();
  expect(await getRows()).toEqual([expect.stringMatching(/^shelf .*memory$/)]);
  expect(await focused()).toMatch(/^shelf 3 items/);

  await press('Tab', 'Tab');
  const tag = await focused();
  await press('Enter', 'Enter');
  await page.getByText(`Purged ${tag} on every instance.`).waitFor();
  await shop.fetchData('{ shelf { name } }');
  expect(shop.loads).toEqual([[1], [1]]);
});

test('a long list is drawn a part at a time, to its end', async () => {
  const { page, runQuery, getRows } = await openShopInspector();
  await runQuery('{ shelf(id: 2) { name } }');
  expect(await getRows()).toHaveLength(102);
  await page.getByText('150 more').click();
  await page.keyboard.press('End');
  expect((await getRows()).at(-1)).toBe('249 "Jar 253"');
});

test('it works behind a proxy that adds a prefix', async () => {
  const { yoga } = createInspectedShop({});
  const origin = await startHttpServer((request, response) => {
    if (!request.url!.startsWith('/api/')) return void response.writeHead(404).end();
    request.url = request.url!.slice('/api'.length);
    yoga.requestListener(request, response);
  });
  const { runQuery, getRows } = await openInspector(await newPage(), `${origin}/api/larder`);
  await runQuery(PRODUCT);
  expect(await getRows()).toEqual(['product miss', 'name "Jar 1"']);
});
