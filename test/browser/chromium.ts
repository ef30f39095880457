import { once } from 'node:events';
import { createServer } from 'node:http';
import type { RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { chromium } from 'playwright-core';
import type { Browser, BrowserContextOptions } from 'playwright-core';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { findOnPath } from '../support/servers/programs.ts';

/** One Chromium for a test file. Returns a function that opens a page until the test ends. */
export function launchChromiumForFile() {
  let browser: Browser | undefined;
  beforeAll(async () => {
    const executablePath = findOnPath('chromium') ?? findOnPath('chromium-browser');
    if (!executablePath) {
      throw new Error('These tests need `chromium` on PATH. On Debian: sudo apt-get install chromium');
    }
    // Playwright itself turns off the first-run page, background networking, component updates and sync.
    browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  });
  afterAll(() => browser?.close());

  return async (options?: BrowserContextOptions) => {
    const page = await browser!.newPage(options);
    onTestFinished(() => page.close());
    return page;
  };
}

/** Serves on loopback until the test ends, and returns the origin. */
export async function startHttpServer(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
