import { randomInt } from 'node:crypto';
import { encodeRecord } from '../../cache/invalidation/changes.ts';
import { isPermanentReplyError } from '../../store/client.ts';
import type { ScriptArgument } from '../../store/connection.ts';
import { failsWithCrossSlotError, Keyspace } from '../../store/redis-store.ts';
import {
  APPEND,
  COMPARE_AND_SET,
  HEARTBEAT,
  packOperations,
  READ_HISTORY,
  READ_TAIL,
  SET_INTENT,
} from '../../store/scripts.ts';
import type { LuaScript } from '../../store/scripts.ts';
import { noop } from '../../utils/promises.ts';
import type { RedisTarget } from '../redis.ts';
import { createOk, createProblem, createWarning } from './finding.ts';
import type { CheckResult } from './finding.ts';

const SCRATCH_TTL_MS = 10_000;

/** Checks how this Redis behaves for the app, by running the store's own scripts on scratch keys. */
export class ScriptChecks {
  /** Whether `checkScripts` ran every script, which `checkFailover` and `checkSharding` require. */
  scriptsRan = false;

  readonly #target: RedisTarget;
  readonly #scratch: Keyspace;
  readonly #redactError: (error: unknown) => string;
  /** Whether the scripts could read the server's replication ID. */
  #hasServerId = false;

  constructor(target: RedisTarget, redactError: (error: unknown) => string) {
    this.#target = target;
    this.#scratch = new Keyspace(`${target.namespace}:doctor`);
    this.#redactError = redactError;
  }

  checkDatabase(): CheckResult {
    const { database, databasePrefix } = this.#target;
    return databasePrefix === ''
      ? createOk(`The keys are in database ${database}.`)
      : createWarning(
          `Redis refuses or ignores SELECT ${database}, so the keys start with "${databasePrefix}" instead.`,
          "Remove the database from the URL, and give each app a `namespace`. The app's other clients may be sharing keys.",
        );
  }

  async checkScripts(): Promise<CheckResult> {
    const { log, logKeys, appendKeys, heartbeatKeys, probeKeys } = this.#scratch;
    const logArguments = [randomInt(100, 1000), 'ask'];
    const record = encodeRecord([]);
    const lock = { key: '', expectedPrefix: '', writeId: 'doctor', ttl: SCRATCH_TTL_MS };
    try {
      await this.#runScript(HEARTBEAT, heartbeatKeys, ['doctor', SCRATCH_TTL_MS]);
      await this.#runScript(SET_INTENT, logKeys, ['doctor', SCRATCH_TTL_MS]);
      const [epoch, seq] = await this.#runScript<[string, number]>(APPEND, appendKeys, [
        ...logArguments,
        record,
        'doctor',
      ]);
      const [, , hasServerId] = await this.#runScript<unknown[]>(READ_TAIL, logKeys, [
        ...logArguments,
        epoch,
        0,
        '',
      ]);
      const [logged] = await this.#runScript<string[]>(READ_HISTORY, [log], [epoch, seq, seq - 1]);
      for (const ttl of [SCRATCH_TTL_MS, 0])
        await this.#runScript(COMPARE_AND_SET, [probeKeys[0]!], [packOperations([{ ...lock, ttl }])]);
      this.#hasServerId = hasServerId === 1;
      this.scriptsRan = true;
      return logged === record
        ? createOk('The scripts run, and an appended change is read back from the log.')
        : createProblem(
            'An appended change was not read back from the log intact.',
            'Use the address of a single primary, not of a replica or an Active-Active database.',
          );
    } catch (error) {
      if (!isPermanentReplyError(error as Error)) throw error;
      return createProblem(
        `Redis refused the cache's scripts, so an app with this account caches nothing: ${this.#redactError(error)}`,
        'Give the app an account that may run EVAL, EVALSHA and the rest of the ACL rule, on a database that is not Active-Active.',
      );
    } finally {
      await this.#target.client.del(...appendKeys, ...heartbeatKeys).catch(noop);
    }
  }

  checkFailover(): CheckResult {
    return this.#hasServerId
      ? createOk('Scripts read the replication id from INFO, and so detect every restart and failover.')
      : createWarning(
          'Scripts get no replication id from INFO, so a failover behind a proxy that keeps its connections open goes undetected.',
          'Allow INFO if you can. If not, run `larder invalidate --all` after a failover.',
        );
  }

  async checkSharding(): Promise<CheckResult> {
    const { probeKeys } = this.#scratch;
    const noOps = packOperations(
      probeKeys.map((key) => ({ key, expectedPrefix: undefined, writeId: '', ttl: 0 })),
    );
    const sharded =
      this.#target.client.isCluster ||
      (await failsWithCrossSlotError(this.#runScript(COMPARE_AND_SET, probeKeys, [noOps])));
    return createOk(
      sharded
        ? `It is sharded, so entries are spread over ${probeKeys.length} hash tags and a batch takes up to as many calls.`
        : 'Redis is not sharded, so one command accepts any keys.',
    );
  }

  #runScript<T>({ lua }: LuaScript, keys: readonly string[], args: readonly ScriptArgument[]): Promise<T> {
    return this.#target.client.eval(lua, keys.length, ...keys, ...args) as Promise<T>;
  }
}
