// Runs the README's first snippet, with its Redis options uncommented, as two processes on one Redis.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../../test/support/servers/index.ts';
import { readCodeBlocks } from '../code-blocks.ts';
import { compileFiles } from './runtimes.ts';

const SNIPPET_FILE = 'snippet.mts';
const INITIAL_NAME = 'Kettle';
const QUERY = '{ product(id: 1) { name } }';
const REQUIRED_HIT_COUNT = 3;
const MAX_ROUNDS = 100;
/** The writer stores an entry in Redis after it has responded. A round whose read comes sooner is repeated. */
const STORE_DELAY_MS = 100;

interface Instance extends AsyncDisposable {
  /** Returns the `name` of the product in the response. */
  fetchName(operation: string): Promise<string>;
}

/**
 * Each process has its own `products` array, and only the writer's is renamed. So the reader can return the new name
 * only through a hit on Redis. Its own initial name is a miss, and the name of an earlier round is a stale read.
 */
export async function checkReadmeSnippet(appDirectory: string): Promise<void> {
  await using redis = await startRedis();
  writeFileSync(join(appDirectory, SNIPPET_FILE), getSnippet(redis.url));
  await compileFiles(appDirectory, [SNIPPET_FILE]);
  await using writer = await startInstance(appDirectory);
  await using reader = await startInstance(appDirectory);

  for (let round = 0, hitCount = 0; hitCount < REQUIRED_HIT_COUNT; round++) {
    assert(round < MAX_ROUNDS, `The README's snippet had ${hitCount} hits on Redis in ${MAX_ROUNDS} rounds.`);
    const newName = `Pan ${round}`;
    await writer.fetchName(`mutation { product: rename(id: 1, name: "${newName}") { name } }`);
    assert.equal(await writer.fetchName(QUERY), newName, 'The writer was stale after its mutation.');
    await sleep(STORE_DELAY_MS);
    const readerName = await reader.fetchName(QUERY);
    if (readerName === newName) hitCount++;
    else assert.equal(readerName, INITIAL_NAME, `The reader was stale after the rename to "${newName}".`);
  }
}

function getSnippet(redisUrl: string): string {
  const replacements = [
    ["// redis: 'redis://localhost:6379'", `redis: '${redisUrl}'`],
    ['// version:', 'version:'],
    [
      '.listen(4000)',
      ".listen(0, '127.0.0.1', function (this: any) { process.send!(this.address().port); })",
    ],
  ] as const;
  let snippet = readCodeBlocks('README.md').find(({ language }) => language === 'ts')?.code ?? '';
  for (const [original, replacement] of replacements) {
    assert(snippet.includes(original), `The README's first TypeScript block must contain ${original}.`);
    snippet = snippet.replace(original, replacement);
  }
  return snippet;
}

async function startInstance(cwd: string): Promise<Instance> {
  const child = fork(SNIPPET_FILE, {
    cwd,
    env: { ...process.env, GIT_SHA: '1' },
    timeout: 120_000,
    // Yoga logs each request to standard output.
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  const exited = once(child, 'exit');
  const [port] = (await Promise.race([once(child, 'message'), exited.then(() => [])])) as [number?];
  assert(port, "The README's snippet exited before it listened.");
  return {
    async fetchName(query) {
      const response = await fetch(`http://127.0.0.1:${port}/graphql`, {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ query }),
      });
      const result = (await response.json()) as { data: { product: { name: string } }; errors?: unknown };
      assert.equal(result.errors, undefined);
      return result.data.product.name;
    },
    async [Symbol.asyncDispose]() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}
