import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { one } from 'graphql-larder';
import type { LarderOptions } from 'graphql-larder';
import { onTestFinished } from 'vitest';
import { runCli } from '../../src/cli/run.ts';
import { getCore } from '../../src/larder/larder.ts';
import { createTestLarder } from '../support/harness.ts';
import { startRedis } from '../support/servers/index.ts';
import type { RedisServerOptions } from '../support/servers/index.ts';

/** Starts a command line in this process, with no environment but `env`. */
export function startCli(args: string[], { env = {}, isTTY = false } = {}) {
  const output = { stdout: '', stderr: '' };
  const stream = (name: keyof typeof output) => ({ isTTY, write: (text: string) => (output[name] += text) });
  const controller = new AbortController();
  const exited = runCli(args, {
    env,
    stdout: stream('stdout'),
    stderr: stream('stderr'),
    signal: controller.signal,
  });
  const stop = () => (controller.abort(), exited);
  onTestFinished(async () => {
    await stop();
  });
  return { output, exited, stop };
}

export async function runCommand(...args: string[]) {
  const { output, exited } = startCli(args);
  const code = await exited;
  return { code, ...output, all: output.stdout + output.stderr };
}

export async function runJsonCommand(...args: string[]): Promise<any> {
  const { code, stdout } = await runCommand(...args, '--json');
  return { code, ...JSON.parse(stdout) };
}

export function toRedisArgs({ redis, namespace }: { redis: string; namespace: string }) {
  return ['--redis', redis, '--namespace', namespace];
}

export async function startDedicatedRedis(options?: RedisServerOptions) {
  const server = await startRedis(options);
  onTestFinished(() => server.stop());
  return server;
}

/** Creates an instance with one loader. `readProducts` resolves, once Redis has the rows, to the ids loaded from the origin. */
export function createShopInstance(options: Omit<LarderOptions, 'loaders'>, row: object = {}) {
  const loaded: number[] = [];
  const load = (ids: readonly number[]) => (loaded.push(...ids), ids.map((id) => ({ id, ...row })));
  const larder = createTestLarder({
    deadline: 10_000,
    ...options,
    loaders: { product: one({ type: 'Product', ttl: 3600, load }) },
  });
  async function readProducts(ids: number[], partition?: string) {
    await larder.loaders(partition).product.loadMany(ids);
    await getCore(larder).cache.waitForBackgroundWork();
    return loaded.splice(0);
  }
  return { larder, readProducts };
}

export const createIdRange = (length: number) => Array.from({ length }, (_, i) => i + 1);

/** Writes `files` to a temporary directory. Returns a function from a name to its path. */
export function createTempFiles(files: Record<string, string | Buffer>) {
  const directory = mkdtempSync(join(tmpdir(), 'larder-cli-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return (name = '') => join(directory, name);
}
