import type { Locator, Page } from 'playwright-core';
import { expect } from 'vitest';

/** Opens the inspector, and returns helpers that drive it through its accessible roles. */
export async function openInspector(page: Page, url: string) {
  /** Uncaught errors and CSP violations. */
  const pageErrors: string[] = [];
  page.on('pageerror', (error) => pageErrors.push(error.message));
  page.on('console', (message) => message.type() === 'error' && pageErrors.push(message.text()));
  await page.goto(url);
  await page.getByText(/^Caching in/).waitFor();

  const getInput = (name: string) => page.getByRole('textbox', { name, exact: true });
  const getRegion = (name: string) => page.getByRole('region', { name, exact: true });
  const waitForResponse = () => page.getByText('Running…').waitFor({ state: 'detached' });

  async function runQuery(query: string, { variables = '', headers = '' } = {}) {
    await getInput('Query').fill(query);
    await getInput('Variables').fill(variables);
    await getInput('Headers').fill(headers);
    await page.getByRole('button', { name: 'Run' }).click();
    await waitForResponse();
  }

  const getRows = async () => (await page.getByRole('treeitem').allInnerTexts()).map(collapseWhitespace);
  const getRow = (name: RegExp) => page.getByRole('treeitem', { name }).first();
  return { page, pageErrors, getInput, getRegion, waitForResponse, runQuery, getRows, getRow };
}

export async function getText(locator: Locator): Promise<string> {
  return collapseWhitespace(await locator.innerText());
}

/** Polls the text of `locator`, for content that the page's next refresh will render. */
export function pollText(locator: Locator) {
  return expect.poll(() => getText(locator), { timeout: 20_000 });
}

function collapseWhitespace(text: string): string {
  return text.replaceAll(/\s+/g, ' ').trim();
}
