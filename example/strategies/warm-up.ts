import type { FullLarder } from './larder.ts';

const WARM_CATEGORY_IDS = [1, 2, 3, 4, 5];

/** Fills the cache before traffic arrives. The lock serializes concurrent starts, so only the first instance misses. */
export async function warmCache(larder: FullLarder): Promise<void> {
  const { errors } = await larder.withLock('warm-up', (signal) =>
    larder.warm(
      {
        loaders: { category: WARM_CATEGORY_IDS, productsOf: WARM_CATEGORY_IDS },
        operations: [{ query: '{ bestRated { name } }' }],
      },
      { signal },
    ),
  );
  if (errors.length > 0) throw new Error(errors.join(' '));
}
