import type { Redis } from 'ioredis';
import type { Invocation } from '../command.ts';
import { createNote, createOk, createProblem, createWarning } from '../doctor/finding.ts';
import type { CheckResult, Finding, FindingLevel } from '../doctor/finding.ts';
import { checkShardBalance, KEY_CHECKS } from '../doctor/key-checks.ts';
import { ScriptChecks } from '../doctor/script-checks.ts';
import { SERVER_CHECKS } from '../doctor/server-checks.ts';
import type { ServerUnderTest } from '../doctor/server-checks.ts';
import { EXIT } from '../exit.ts';
import type { ExitCode } from '../exit.ts';
import { formatCount, formatTable } from '../format.ts';
import { DEFAULT_SAMPLE_SIZE, mergeSamples, sampleKeys } from '../keys.ts';
import { formatMissingLog, NAMESPACE_HINT, readLogHead } from '../log.ts';
import { formatAddress, isReplyError, readInfo, withRedis } from '../redis.ts';
import type { RedisTarget } from '../redis.ts';
import type { Terminal } from '../terminal.ts';

export function runCommand(invocation: Invocation): Promise<ExitCode> {
  const { flags, terminal } = invocation;
  const limit = flags.getInteger('sample', 1) ?? DEFAULT_SAMPLE_SIZE;
  return withRedis(invocation, async (target) => {
    const findings = await new DiagnosticRunner(target, terminal).run(limit);
    const database = flags.getString('database');
    if (database !== undefined) {
      // Imported on demand, because pg is an optional peer dependency.
      const { checkDatabase } = await import('../doctor/database-check.ts');
      const results = await checkDatabase(database, terminal);
      findings.push(...results.map((result) => ({ check: 'tables', server: 'PostgreSQL', ...result })));
    }
    const countFindings = (level: FindingLevel): number =>
      findings.filter((finding) => finding.level === level).length;
    const [problems, warnings] = [countFindings('problem'), countFindings('warning')];
    terminal.printResult({ problems, warnings, findings }, [
      ...formatReport(findings, target.namespace),
      `${formatCount(problems, 'problem')}, ${formatCount(warnings, 'warning')}.`,
    ]);
    return problems > 0 || (warnings > 0 && flags.has('strict')) ? EXIT.failed : EXIT.ok;
  });
}

/** Runs every check independently: a denied command or an unreachable shard does not stop the other checks. */
class DiagnosticRunner {
  readonly #target: RedisTarget;
  readonly #terminal: Terminal;

  constructor(target: RedisTarget, terminal: Terminal) {
    this.#target = target;
    this.#terminal = terminal;
  }

  async run(limit: number): Promise<Finding[]> {
    const target = this.#target;
    const findings: Finding[] = [];
    const reachableServers: Redis[] = [];
    for (const server of target.servers) {
      const { serverFindings, isReachable } = await this.#checkServer(server);
      findings.push(...serverFindings.map((finding) => ({ ...finding, server: formatAddress(server) })));
      if (isReachable) reachableServers.push(server);
    }

    if (target.client.isCluster) {
      const readKeyCounts = (): Promise<number[]> =>
        Promise.all(reachableServers.map((server) => server.dbsize()));
      findings.push(
        await this.#runCheck('shard balance', async () => checkShardBalance(await readKeyCounts())),
      );
    }
    const scriptChecks = new ScriptChecks(target, (error) => this.#terminal.redactError(error));
    findings.push(await this.#runCheck('database', async () => scriptChecks.checkDatabase()));
    findings.push(await this.#runCheck('scripts', () => scriptChecks.checkScripts()));
    if (scriptChecks.scriptsRan) {
      findings.push(await this.#runCheck('failover', async () => scriptChecks.checkFailover()));
      findings.push(await this.#runCheck('sharding', () => scriptChecks.checkSharding()));
    }
    findings.push(await this.#runCheck('log', () => this.#checkLog()));
    const sampling = Promise.all(reachableServers.map((server) => sampleKeys(target, server, limit))).then(
      mergeSamples,
    );
    for (const [check, runCheck] of Object.entries(KEY_CHECKS)) {
      findings.push(await this.#runCheck(check, () => sampling.then(runCheck)));
    }
    return findings;
  }

  async #checkServer(server: Redis): Promise<{ serverFindings: Finding[]; isReachable: boolean }> {
    const reachability = await this.#runCheck('reachability', () =>
      server.ping().then(() => createOk('The server responds to PING.')),
    );
    const serverFindings = [reachability];
    if (reachability.level === 'problem') return { serverFindings, isReachable: false };
    let info: ReturnType<ServerUnderTest['info']> | undefined;
    const serverUnderTest: ServerUnderTest = { server, info: () => (info ??= readInfo(server)) };
    for (const [check, runCheck] of Object.entries(SERVER_CHECKS)) {
      serverFindings.push(await this.#runCheck(check, () => runCheck(serverUnderTest)));
    }
    return { serverFindings, isReachable: true };
  }

  async #checkLog(): Promise<CheckResult> {
    const head = await readLogHead(this.#target);
    return head
      ? createOk(`${formatCount(head.seq, 'change')} in epoch ${head.epoch}.`)
      : createWarning(formatMissingLog(this.#target), NAMESPACE_HINT);
  }

  async #runCheck(check: string, runCheck: () => Promise<CheckResult>): Promise<Finding> {
    try {
      return { check, ...(await runCheck()) };
    } catch (error) {
      const message = this.#terminal.redactError(error);
      // Any other error, such as LOADING, BUSY or CLUSTERDOWN, also affects the app.
      const result =
        isReplyError(error) && /^(NOPERM|ERR) /.test((error as Error).message)
          ? createNote(
              `Not checked. Redis refused: ${message}`,
              "Use an account with this permission, or your provider's console.",
            )
          : createProblem(
              `The check failed: ${message}`,
              'Check that the server is up, and that the app can reach its address.',
            );
      return { check, ...result };
    }
  }
}

function formatReport(findings: readonly Finding[], namespace: string): string[] {
  return [...Map.groupBy(findings, ({ server }) => server)].flatMap(([server, serverFindings]) => {
    const rows = serverFindings.flatMap(({ level, check, message, fix }) => [
      ['', level, check, message],
      ...(fix ? [['', '', '', `Fix: ${fix}`]] : []),
    ]);
    return [server ?? `Namespace "${namespace}"`, ...formatTable(rows), ''];
  });
}
