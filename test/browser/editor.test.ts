import { expect, test } from 'vitest';
import { createInspectedShop, PRODUCT } from '../inspector/shop.ts';
import { launchChromiumForFile, startHttpServer } from './chromium.ts';
import { getText, openInspector } from './inspector.ts';

const newPage = launchChromiumForFile();
const WRITE = 'mutation Write { rename(id: 2, name: "Tin") { name } }';

async function openEditor() {
  const origin = await startHttpServer(createInspectedShop({}).yoga.requestListener);
  const inspector = await openInspector(await newPage(), `${origin}/larder`);
  const { page } = inspector;
  /** The name of each operation that the page has sent. */
  const sent: (string | undefined)[] = [];
  page.on('request', (request) => {
    if (request.url().endsWith('/graphql')) sent.push(request.postDataJSON().operationName);
  });
  const picker = page.getByLabel('Operation');
  return { ...inspector, sent, picker, runButton: page.getByRole('button', { name: 'Run' }) };
}

test('the picker lists the operations that graphql finds, however they are laid out', async () => {
  const { getInput, picker } = await openEditor();
  await getInput('Query').fill(
    [
      '\tquery Tabbed { count }',
      'query Commented # note\n{ count }',
      '# query Hidden { count } mutation Old { x }',
      'query Quoted { echo(text: "} query Fake {") }, mutation\nWrapped { x }',
    ].join('\n'),
  );
  expect(await picker.locator('option').allTextContents()).toEqual([
    'query Tabbed',
    'query Commented',
    'query Quoted',
    'mutation Wrapped',
  ]);
});

test('the choice follows a query as its name is typed over', async () => {
  const { page, getInput, picker, runButton, waitForResponse, sent } = await openEditor();
  await getInput('Query').fill(`${WRITE}\nquery First { count }\nquery Read { count }`);
  await picker.selectOption('Read');
  await getInput('Query').press('Control+End');
  for (const _ of ' { count }') await page.keyboard.press('ArrowLeft');
  for (const _ of 'Read') await page.keyboard.press('Backspace');
  await page.keyboard.type('Count');
  await runButton.click();
  await waitForResponse();
  expect(sent).toEqual(['Count']);
});

test('a mutation among other operations runs only once it has been chosen', async () => {
  const { page, runQuery, picker, sent } = await openEditor();
  await runQuery(`${WRITE}\nquery Read { count }`);
  await runQuery(`${WRITE}\nmutation Read { __typename }`);
  expect(await getText(page.getByRole('alert'))).toBe('Choose an operation to run.');
  await picker.selectOption('Write');
  await runQuery(`query Read { count }\n${WRITE}`);
  expect(sent).toEqual(['Read', 'Write']);
});

test('a double click, or a key held down, sends a mutation once', async () => {
  const { page, getInput, runButton, waitForResponse, sent } = await openEditor();
  await getInput('Query').fill(WRITE);
  // The answer to the first click arrives before the second.
  await runButton.hover();
  for (const clickCount of [1, 2]) {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
    await waitForResponse();
  }
  expect(sent).toHaveLength(1);

  for (const keys of [['Enter'], ['Control', 'Enter']]) {
    for (const key of [...keys, 'Enter', 'Enter']) {
      await page.keyboard.down(key);
      await waitForResponse();
    }
    for (const key of keys) await page.keyboard.up(key);
  }
  expect(sent).toHaveLength(3);
});

test('a reload keeps the query, the chosen operation, the variables and the headers', async () => {
  const { page, runQuery, getInput, picker, runButton, waitForResponse, getRows } = await openEditor();
  const query = 'query Count { count }\nquery Mine($text: String!) { me echo(text: $text) }';
  await runQuery(query, { variables: '{ "text": "jam" }', headers: '{ "user": 7 }' });
  await picker.selectOption('Mine');
  await page.reload();
  await page.getByText(/^Caching in/).waitFor();
  expect(await getInput('Query').inputValue()).toBe(query);
  await runButton.click();
  await waitForResponse();
  expect(await getRows()).toEqual(['me "7" miss', 'echo "jam" miss']);
  expect(await page.evaluate(() => localStorage.length)).toBe(0);
});

test('an error gives its line and column, which lead to the word', async () => {
  const { page, runQuery, getInput } = await openEditor();
  await runQuery(PRODUCT.replace('name', '\n  name\n  prize\n'));
  await page.getByRole('button', { name: 'line 3, column 3' }).click();
  await page.keyboard.type('id');
  expect(await getInput('Query').inputValue()).toBe(PRODUCT.replace('name', '\n  name\n  id\n'));
});

test('a long value can be read in full', async () => {
  const { runQuery, getRegion } = await openEditor();
  const text = `${'jam'.repeat(200)}\nand bread`;
  await runQuery(`{ echo(text: ${JSON.stringify(text)}) }`);
  const value = getRegion('Explanation').locator('pre');
  expect(await value.innerText()).toBe(text);
  expect(await value.evaluate((element) => element.scrollWidth - element.clientWidth)).toBe(0);
});
