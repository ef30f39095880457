import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runAfterExit } from './watchdog.ts';

export interface TemporaryDirectory {
  readonly dir: string;
  remove(): Promise<void>;
}

/** A temporary directory that does not outlive this process. */
export async function createTemporaryDirectory(name: string): Promise<TemporaryDirectory> {
  const dir = await mkdtemp(join(tmpdir(), `larder-${name}-`));
  // The pause lets a server that is being killed at the same moment stop writing.
  const cancelCleanup = runAfterExit('sleep 1; rm -rf "$1"', dir);
  return {
    dir,
    async remove() {
      await rm(dir, { recursive: true, force: true, maxRetries: 3 });
      cancelCleanup();
    },
  };
}
