import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

/** Prints what importing the module in its argument has started, beyond what loading any module does. */
const PROGRAM = `
  import { AsyncLocalStorage, AsyncResource, createHook } from 'node:async_hooks';
  await Promise.all(['graphql', 'graphql-yoga', 'ioredis'].map((peer) => import(peer)));

  const started = new Set();
  const LOADING = /^(PROMISE|FSREQ|FILEHANDLE|TickObject|Microtask|MESSAGEPORT|Immediate)/;
  const hook = createHook({ init: (_, type) => LOADING.test(type) || started.add(type) }).enable();
  const { dlopen } = process;
  process.dlopen = (...args) => (started.add('a native add-on'), dlopen(...args));
  const shared = [globalThis, ...[Object, Promise, AsyncLocalStorage, AsyncResource].map((each) => each.prototype)];
  const members = () => shared.flatMap((each) => Object.entries(Object.getOwnPropertyDescriptors(each)));
  const before = new Set(members().map(([, { value }]) => value));

  await import(process.argv[1]);
  hook.disable();
  for (const [name, { value }] of members()) if (!before.has(value)) started.add('a patch of ' + name);
  console.log(JSON.stringify([...started]));`;

async function listImportSideEffects(module: string) {
  const args = ['--input-type=module', '-e', PROGRAM, module];
  return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
}

test('importing the package starts nothing, and patches only AsyncLocalStorage', async () => {
  const effects = await listImportSideEffects(new URL('../../src/index.ts', import.meta.url).href);
  expect(effects).toEqual(['a patch of run', 'a patch of getStore', 'a patch of withScope']);
});

test('the check sees a timer, an async resource and a patch', async () => {
  const code = `import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
    setTimeout(() => {}); new AsyncResource('Bound'); AsyncLocalStorage.prototype.getStore = () => {};`;
  expect(await listImportSideEffects(`data:text/javascript,${encodeURIComponent(code)}`)).toEqual([
    'Timeout',
    'Bound',
    'a patch of getStore',
  ]);
});
