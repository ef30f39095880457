import { execFileSync } from 'node:child_process';
import { ROOT } from '../harness/prepare.ts';
import { getMedian, formatInteger } from '../report/results.ts';
import { formatTable } from '../report/table.ts';

const RUN_COUNT = 7;
const COMMANDS = ['--help', 'check bench/apps/shop/schema.graphql', 'stats', 'invalidate Product:7'];

export function timeCommands(redis: string): string {
  const options = { cwd: ROOT, env: { ...process.env, REDIS_URL: redis } };
  function timeProcess(args: string[]): string {
    const times = Array.from({ length: RUN_COUNT }, () => {
      const start = performance.now();
      execFileSync(process.execPath, args, options);
      return performance.now() - start;
    });
    return formatInteger(getMedian(times));
  }
  return formatTable(
    ['command', 'ms'],
    [
      ['an empty Node.js process', timeProcess(['-e', ''])],
      ...COMMANDS.map((command) => [
        `\`larder ${command}\``,
        timeProcess(['dist/cli/main.js', ...command.split(' ')]),
      ]),
    ],
  );
}
