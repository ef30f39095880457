// Uses promtool to check the alert rules, run their tests, and parse every query of the dashboard.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findOnPath, installFromDebian, installCached } from '../test/support/servers/programs.ts';
import { reportProblems, ROOT } from './project.ts';

interface Dashboard {
  panels: { targets?: { expr: string }[] }[];
}

const promtool = findOnPath('promtool') ?? (await fetchPromtool());
const tempDirectory = mkdtempSync(join(tmpdir(), 'larder-monitoring-'));
try {
  const queriesFile = join(tempDirectory, 'dashboard-queries.yml');
  writeFileSync(queriesFile, convertDashboardToRules());
  reportProblems(
    [
      ...runPromtool('check', 'rules', 'monitoring/alerts.yml', queriesFile),
      ...runPromtool('test', 'rules', 'test/prometheus/alerts.test.yml'),
    ],
    "The alerts fire when they should, and the dashboard's queries parse.",
  );
} finally {
  rmSync(tempDirectory, { recursive: true, force: true });
}

/** From Debian, because conda-forge's prometheus omits promtool. */
async function fetchPromtool(): Promise<string> {
  try {
    const installDirectory = await installCached('prometheus', (dir) => installFromDebian('prometheus', dir));
    return join(installDirectory, 'root/usr/bin/promtool');
  } catch {
    console.error(
      'promtool is not on PATH, and apt-get could not fetch a private copy. Install it with ' +
        '`sudo apt-get update && sudo apt-get install prometheus` or `brew install prometheus`.',
    );
    return process.exit(1);
  }
}

/** promtool parses queries only as part of rules. JSON is YAML. */
function convertDashboardToRules(): string {
  const { panels } = JSON.parse(readFileSync(join(ROOT, 'monitoring/dashboard.json'), 'utf8')) as Dashboard;
  const rules = panels
    .flatMap(({ targets = [] }) => targets)
    .map(({ expr }, i) => ({ record: `query_${i}`, expr: expr.replaceAll('$__rate_interval', '5m') }));
  return JSON.stringify({ groups: [{ name: 'dashboard', rules }] });
}

function runPromtool(...args: string[]): string[] {
  const { status, error, stdout, stderr } = spawnSync(promtool, args, { cwd: ROOT, encoding: 'utf8' });
  if (error) throw error;
  return status === 0 ? [] : [stdout + stderr];
}
