import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { setUpRedis } from '../../support/harness.ts';
import { RESOLVE_SOURCES } from '../../support/node-options.ts';
import { startDaemon } from '../../support/servers/daemon.ts';
import { reservePort, waitUntil } from '../../support/servers/index.ts';
import { createTemporaryDirectory } from '../../support/servers/temporary-directory.ts';
import { startApp } from './app.ts';

const redis = setUpRedis();

const PATH = '/graphql?query={field remembered page{text} renders}';

type FetchPage = () => Response | Promise<Response>;

/** Every kind of entry must show `text`, and must be cached. */
async function expectText(fetchPage: FetchPage, text: string) {
  const { data } = await (await fetchPage()).json();
  expect(data).toMatchObject({ field: text, remembered: text, page: { text } });
  await waitUntil(
    'the app hits',
    async () => (await (await fetchPage()).text()) === (await (await fetchPage()).text()),
  );
}

/** Returns a function that counts the connections to Redis, other than its own. */
function createConnectionCounter() {
  const client = redis.server.createClient();
  onTestFinished(() => client.disconnect());
  return async () =>
    String(await client.client('LIST'))
      .trim()
      .split('\n').length - 1;
}

// Next.js evaluates the edited module again in the same process, with those that import it.
test('a reload in the same process serves the new code, and closes the old connections', async () => {
  const countConnections = createConnectionCounter();
  let text = 'first';
  let app = startApp(redis.server.url, () => text);
  onTestFinished(() => app.larder.close());
  const reloadServer = () => {
    const yoga = app.createServer();
    return expectText(() => yoga.fetch(`http://localhost${PATH}`), text);
  };
  await reloadServer();
  const initialCount = await countConnections();

  for (const edit of [1, 2, 3]) {
    text = `resolver ${edit}`;
    await reloadServer();
    text = `loader ${edit}`;
    app = startApp(redis.server.url, () => text);
    await reloadServer();
  }
  await waitUntil('the old connections have closed', async () => (await countConnections()) <= initialCount);
});

test('node --watch serves the new code, and leaves no connection behind', { timeout: 120_000 }, async () => {
  const countConnections = createConnectionCounter();
  const temporary = await createTemporaryDirectory('reload');
  const reserved = await reservePort();
  onTestFinished(() => (reserved.release(), temporary.remove()));
  const main = join(temporary.dir, 'main.mts');
  const writeMain = (text: string) =>
    writeFile(
      main,
      `import { createServer } from 'node:http';
      import { startApp } from ${JSON.stringify(join(import.meta.dirname, 'app.ts'))};
      const app = startApp(${JSON.stringify(redis.server.url)}, () => '${text}');
      createServer(app.createServer()).listen(${reserved.port}, '127.0.0.1', () => console.log('listening: ${text}'));`,
    );
  await writeMain('first');
  const watcher = await startDaemon(process.execPath, [RESOLVE_SOURCES, '--watch', main], {
    ready: /listening/,
    // It passes this signal on to the app.
    stopSignal: 'TERM',
  });
  onTestFinished(() => watcher.stop());
  const fetchPage = () =>
    fetch(`http://127.0.0.1:${reserved.port}${PATH}`, { headers: { connection: 'close' } });
  await expectText(fetchPage, 'first');
  const initialCount = await countConnections();

  await writeMain('second');
  await waitUntil(
    'node has restarted the app',
    () => watcher.getOutput().includes('listening: second'),
    60_000,
  );
  await expectText(fetchPage, 'second');
  await waitUntil('the old connections have closed', async () => (await countConnections()) <= initialCount);
});
