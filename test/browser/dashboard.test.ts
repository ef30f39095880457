import { expect, test } from 'vitest';
import { createInspectedShop, PRODUCT } from '../inspector/shop.ts';
import { setUpRedis } from '../support/harness.ts';
import { launchChromiumForFile, startHttpServer } from './chromium.ts';
import { getText, openInspector, pollText } from './inspector.ts';

const redis = setUpRedis();
const newPage = launchChromiumForFile();

test("it follows this instance's traffic and another's changes", async () => {
  const shared = redis.createOptions();
  const [shop, other] = [createInspectedShop(shared), createInspectedShop(shared)];
  const origin = await startHttpServer(shop.yoga.requestListener);
  const { getRegion, pageErrors } = await openInspector(await newPage(), `${origin}/larder`);
  await other.larder.invalidate('Product:9');
  await pollText(getRegion('Recent changes')).toContain('#1 Product:9');

  for (let i = 0; i < 10; i++) await shop.fetchData(PRODUCT);
  await pollText(getRegion('Hit rate')).toContain('75% of lookups');
  expect(await getRegion('Hit rate').locator('.line').getAttribute('d')).toMatch(/^M\d+ [\d.]+/);
  expect(await getText(getRegion('Read latency'))).toMatch(/[\d.]+ m?s p50 [\d.]+ m?s p99/);
  expect(await getText(getRegion('Work on misses'))).toContain('1 loads 1 renders');
  expect(await getText(getRegion('Most misses'))).toContain(
    'Query.product rendered field 1 10% not in the cache ×1',
  );
  expect(pageErrors).toEqual([]);
});

test('it says when it is shut out or paused, and recovers', async () => {
  let allowed = true;
  const { yoga } = createInspectedShop({}, { authorize: () => allowed });
  const { page } = await openInspector(
    await newPage(),
    `${await startHttpServer(yoga.requestListener)}/larder`,
  );
  const health = page.getByRole('banner').getByRole('status');
  allowed = false;
  await pollText(health).toBe('You are not authorised to use the inspector.');
  await page.getByRole('button', { name: 'Pause' }).click();
  expect(await getText(health)).toBe('Paused');
  allowed = true;
  await page.getByRole('button', { name: 'Resume' }).click();
  await pollText(health).toBe('Caching in this process');
});

test('purging everything must be confirmed', async () => {
  const shop = createInspectedShop({});
  const { page, getInput } = await openInspector(
    await newPage(),
    `${await startHttpServer(shop.yoga.requestListener)}/larder`,
  );
  await getInput('Tag to purge').fill('*');
  page.once('dialog', (dialog) => void dialog.dismiss());
  await page.getByRole('button', { name: 'Purge' }).click();
  page.once('dialog', (dialog) => void dialog.accept());
  await page.getByRole('button', { name: 'Purge' }).click();
  await page.getByText('Purged * on every instance.').waitFor();
  expect((await shop.getState()).changes).toMatchObject([{ seq: 1, tags: ['*'] }]);
});

test('a mistyped tag is not called purged, and stays in the box', async () => {
  const origin = await startHttpServer(createInspectedShop({}).yoga.requestListener);
  const { page, getInput, getRegion } = await openInspector(await newPage(), `${origin}/larder`);
  await getInput('Tag to purge').fill('Prodcut:7');
  await page.keyboard.press('Enter');
  await pollText(getRegion('Recent changes').getByRole('status')).toMatch(
    /^No entry .* Did you mean "Product:7"\?/,
  );
  expect(await getInput('Tag to purge').inputValue()).toBe('Prodcut:7');
});

test.each(['light', 'dark'] as const)(
  'in %s, each outcome is legible, has its own shape, and fits a phone',
  async (colorScheme) => {
    const { yoga } = createInspectedShop({});
    const page = await newPage({ colorScheme, viewport: { width: 360, height: 700 } });
    const { runQuery } = await openInspector(page, `${await startHttpServer(yoga.requestListener)}/larder`);
    const badges = await page.locator('.badge').evaluateAll((elements) => {
      const canvas = new OffscreenCanvas(1, 1).getContext('2d')!;
      const pixel = (colour: string) => {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        return Array.from(canvas.getImageData(0, 0, 1, 1).data);
      };
      return elements.map((element) => ({
        ink: pixel(getComputedStyle(element).color),
        paper: pixel(getComputedStyle(element).backgroundColor),
        shape: getComputedStyle(element, '::before').clipPath,
      }));
    });
    expect(new Set(badges.map(({ shape }) => shape)).size).toBe(7);
    for (const { ink, paper } of badges) {
      const [text, ground] = [computeLuminance(ink) + 0.05, computeLuminance(paper) + 0.05];
      expect(colorScheme === 'dark' ? text / ground : ground / text).toBeGreaterThan(4.5);
    }
    await runQuery(`{ echo(text: "${'wide'.repeat(100)}") }`);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  },
);

/** As WCAG defines it. */
function computeLuminance(rgb: number[]): number {
  const [r, g, b] = rgb
    .map((byte) => byte / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r! + 0.7152 * g! + 0.0722 * b!;
}
