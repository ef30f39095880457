import { expect, onTestFinished, test } from 'vitest';
import { createInspectedShop, PRODUCT } from '../inspector/shop.ts';
import { setUpRedis } from '../support/harness.ts';
import { startProxy } from '../support/servers/index.ts';
import { launchChromiumForFile, startHttpServer } from './chromium.ts';
import { getText, openInspector, pollText } from './inspector.ts';

const redis = setUpRedis();
const newPage = launchChromiumForFile();
const WRITE = 'mutation { rename(id: 2, name: "Tin") { name } }';

async function openWithFaultInjection(shop = createInspectedShop({})) {
  const server = { mode: 'up' as 'up' | 'gone' | 'hung', queries: 0 };
  const origin = await startHttpServer((request, response) => {
    if (request.url === '/graphql') server.queries++;
    if (server.mode === 'up') shop.yoga.requestListener(request, response);
    if (server.mode === 'gone') request.socket.destroy();
  });
  const inspector = await openInspector(await newPage(), `${origin}/larder`);
  const { page } = inspector;
  const health = page.getByRole('banner').getByRole('status');
  return { ...inspector, server, health, alert: page.getByRole('alert') };
}

test('with the server gone, Run says so and the charts give their time, until it is back', async () => {
  const { server, runQuery, alert, health, getRegion } = await openWithFaultInjection();
  server.mode = 'gone';
  await runQuery(PRODUCT);
  expect(await getText(alert)).toBe('The server cannot be reached. Is it running?');
  await pollText(health).toBe('The server cannot be reached. Is it running?');
  expect(await getText(getRegion('Hit rate'))).toMatch(/as of (\d\d:\d\d:\d\d) .* \1$/);
  server.mode = 'up';
  await pollText(getRegion('Hit rate')).toMatch(/last 2 minutes .* now$/);
});

test('with the server hung, a run is not repeated and can be stopped', async () => {
  const { page, server, getInput, alert, health } = await openWithFaultInjection();
  server.mode = 'hung';
  await getInput('Query').fill(WRITE);
  await getInput('Query').press('Control+Enter');
  await getInput('Query').press('Control+Enter');
  await pollText(health).toBe('The server did not respond within 5 seconds.');
  await page.getByRole('button', { name: 'Stop' }).click();
  await pollText(alert).toBe('You stopped waiting for the response. The mutation may still have run.');
  expect(server.queries).toBe(1);
});

test('a run that is never answered ends by itself', async () => {
  const { page, server, runQuery, alert } = await openWithFaultInjection();
  await page.clock.install();
  server.mode = 'hung';
  const running = runQuery(PRODUCT);
  await expect.poll(() => server.queries, { timeout: 20_000 }).toBe(1);
  await page.clock.fastForward(30_000);
  await running;
  expect(await getText(alert)).toBe('The server did not respond within 30 seconds.');
});

test('the header says when requests bypass a cache that is turned off for them', async () => {
  const { runQuery, health } = await openWithFaultInjection(
    createInspectedShop({}, {}, {}, { enabled: () => false }),
  );
  await runQuery(PRODUCT);
  await pollText(health).toBe('100% of the latest lookups bypassed the cache: caching was off for them');
  expect(await health.getAttribute('data-health')).toBe('impaired');
});

test('the header does not call an instance that is waking an outage', async () => {
  const { page, health } = await openWithFaultInjection(createInspectedShop(redis.createOptions()));
  await page.route('**/larder', async (route) => {
    const state = await (await route.fetch({ headers: { 'larder-inspector': 'state' } })).json();
    await route.fulfill({ json: { ...state, usable: false } });
  });
  await pollText(health).toBe('Catching up with Redis: reading the origin meanwhile');
  await page.unrouteAll({ behavior: 'wait' });
});

test('the header shows an outage, and afterwards that requests bypassed the cache', async () => {
  const proxy = await startProxy(redis.server.port);
  onTestFinished(() => proxy.stop());
  const options = { ...redis.createOptions(), redis: proxy.getProxiedUrl(redis.server.url), deadline: 1000 };
  const { runQuery, health } = await openWithFaultInjection(createInspectedShop(options));
  proxy.disconnect();
  await runQuery(PRODUCT);
  await pollText(health).toBe('Redis is unavailable: reading the origin');
  proxy.clearFaults();
  await pollText(health).toContain('100% of the latest lookups bypassed the cache: Redis was unavailable');
});
