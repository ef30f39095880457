import { getRedisBinary } from './redis-binary.ts';

/** Installs Redis once, before any test's clock runs. Workers inherit the path. */
export async function setup(): Promise<void> {
  process.env.LARDER_TEST_REDIS = await getRedisBinary();
}
