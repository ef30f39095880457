import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { runCommand, runJsonCommand } from './support.ts';

const COMMANDS = ['doctor', 'stats', 'tail', 'invalidate', 'purge', 'warm', 'check'];

test('the help lists every command, and each has its own', async () => {
  const { code, stdout } = await runCommand('--help');
  expect(code).toBe(0);
  for (const name of COMMANDS) {
    expect(stdout).toContain(`  ${name} `);
    const own = await runCommand(name, '-h');
    expect(own).toMatchObject({ code: 0, stdout: expect.stringContaining(`Usage: larder ${name}`) });
    expect(await runCommand('help', name)).toEqual(own);
  }
});

test.each([['doctor'], ['stats'], ['tail'], ['purge'], ['invalidate', 'Product']])(
  '%s has no default address',
  async (...args) => {
    expect(await runCommand(...args)).toMatchObject({
      code: 2,
      stdout: '',
      stderr: 'larder: No Redis address. Set --redis URL or REDIS_URL.\n',
    });
  },
);

test.each([
  [[], 'Expected a command'],
  [['constructor'], 'Expected a command'],
  [['stats', '--all'], "Unknown option '--all'"],
  [['stats', '--redis'], 'argument missing'],
  [['stats', '--redis', ''], '--redis is empty'],
  [['stats', 'extra'], 'takes only options'],
  [['doctor', '--sample', '0'], '--sample must be an integer'],
  [['purge', '--older-than', '1h'], '--older-than must be an integer'],
  [['invalidate'], 'Nothing to invalidate'],
  [['invalidate', '--partition', 'acme'], 'Nothing to invalidate'],
  [['invalidate', ' '], 'A tag is empty'],
  [['invalidate', 'Product', '--partition', ''], '--partition is empty'],
  [['warm', 'a.graphql'], '--url'],
  [['check'], 'No GraphQL files found'],
  [['check', 'absent.graphql'], 'Cannot read absent.graphql'],
])('%j is wrong usage', async (args, message) => {
  expect(await runCommand(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

test('with --json a failure is JSON too', async () => {
  expect(await runJsonCommand('stats')).toEqual({
    code: 2,
    exitCode: 2,
    error: expect.stringContaining('REDIS_URL'),
  });
});

test('the program prints all of its output, and exits with the code', () => {
  const args = ['src/cli/main.ts', 'stats'];
  const { status, stderr } = spawnSync(process.execPath, args, { env: {}, encoding: 'utf8' });
  expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringContaining('No Redis address') });
});
