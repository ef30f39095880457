/** Returns a random index below a fixed count. */
export type IndexSampler = () => number;

/** Numbers in [0, 1) from the Park-Miller generator, the same on every run. */
export function createSeededRandom(seed: number): () => number {
  const modulus = 2 ** 31 - 1;
  let state = seed;
  return () => (state = (state * 48_271) % modulus) / modulus;
}

export function createUniformSampler(count: number): IndexSampler {
  const random = createSeededRandom(271_828);
  return () => Math.floor(random() * count);
}

/** Index `i` has a probability proportional to `1 / (i + 1)`. */
export function createZipfSampler(count: number): IndexSampler {
  const random = createSeededRandom(314_159);
  let total = 0;
  const bounds = Array.from({ length: count }, (_, index) => (total += 1 / (index + 1)));
  return () => {
    const point = random() * total;
    return bounds.findIndex((bound) => point < bound);
  };
}
