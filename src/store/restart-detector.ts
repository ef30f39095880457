import { hash } from 'node:crypto';
import type { Connection } from './connection.ts';

/**
 * Detects data loss where scripts cannot read the replication ID from INFO. There, any new socket may lead to a
 * restarted or promoted server with an older copy of the log.
 *
 * Redis neither persists nor replicates its script cache. So an instance that sees an epoch begin loads a script
 * that contains the epoch, and a server that still has that script has held the epoch throughout. Some services
 * do persist scripts, so an instance that has seen an outage ignores this evidence.
 */
export class RestartDetector {
  readonly #connection: Connection;
  readonly #logKey: string;
  #lastCheck: { epoch: string; generation: number; outageCount: number; intact: boolean } | undefined;

  constructor(connection: Connection, logKey: string) {
    this.#connection = connection;
    this.#logKey = logKey;
  }

  /** Returns false if Redis may have restarted since `epoch` began. The caller must then start a new epoch. */
  async isEpochIntact(epoch: string): Promise<boolean> {
    const { generation, outageCount, breaker, client } = this.#connection;
    const last = this.#lastCheck;
    const script = `return 'epoch ${epoch}'`;
    const hasScript = (): Promise<boolean> =>
      client.evalsha(hash('sha1', script), 1, this.#logKey).then(Boolean, rejectUnlessNoScript);
    let intact: boolean;
    if (last?.generation !== generation) {
      intact = (!last || (last.intact && last.outageCount === outageCount)) && (await breaker.run(hasScript));
    } else if (last.epoch !== epoch) {
      intact = await breaker.run(() => client.eval(script, 1, this.#logKey).then(Boolean));
    } else {
      return last.intact;
    }
    intact &&= generation === this.#connection.generation;
    this.#lastCheck = { epoch, generation, outageCount, intact };
    return intact;
  }
}

function rejectUnlessNoScript(error: Error): false | Promise<never> {
  return error.message.startsWith('NOSCRIPT') ? false : Promise.reject(error);
}
