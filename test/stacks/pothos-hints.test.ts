import { expect, test } from 'vitest';
import { createCachedServer, createTestLarder } from '../support/harness.ts';
import { createCounterSchema } from './types/pothos.ts';

test("typed hints, given through Pothos's directives plugin, take effect", async () => {
  let count = 0;
  const larder = createTestLarder();
  const { fetchData } = createCachedServer(larder, { schema: createCounterSchema(() => ++count) });
  await fetchData('{ count }');
  await fetchData('mutation { other }');
  expect(await fetchData('{ count }')).toEqual({ count: 1 });
  await fetchData('mutation { reset }');
  expect(await fetchData('{ count }')).toEqual({ count: 2 });
  expect(larder.warnings).toEqual([]);
});
