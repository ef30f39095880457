import { describe, expect, onTestFinished, test } from 'vitest';
import { startNginx } from '../support/servers/nginx.ts';
import { FRAMEWORKS } from './frameworks.ts';
import { defineHeaderTests, sendGet, ITEM } from './header-tests.ts';

describe.for(Object.entries(FRAMEWORKS))('%s', ([, startServer]) => defineHeaderTests(startServer));

test('a default nginx does refuse over 4 KB of headers', async () => {
  const { port } = await FRAMEWORKS['Yoga in Express']({ headers: { padding: 'x'.repeat(4200) } });
  const nginx = await startNginx(port);
  onTestFinished(() => nginx.stop());
  expect((await sendGet(nginx.url, ITEM)).status).toBe(502);
});
