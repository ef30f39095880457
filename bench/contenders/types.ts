import type { ShopDb } from '../apps/shop/db.ts';
import type { App } from '../apps/types.ts';
import type { ContenderConfig } from '../worker/protocol.ts';

export interface Contender {
  label: string;
  /**
   * Only a `peer` can be the best peer. A `floor` does no GraphQL work, so its responses are not checked. A `baseline`
   * is a `larder` contender that loads the library from the checkout that `--baseline` names.
   */
  role: 'larder' | 'baseline' | 'peer' | 'floor';
  usesRedis?: boolean;
  usesYoga?: boolean;
  /** It cannot invalidate, so where there are writes it is shown but is not ranked. */
  ignoresWrites?: boolean;
}

export interface ServerContender extends Contender {
  /**
   * The workloads that it runs in although they do not list it. If this is set, even to `[]`, `--contenders` can add
   * it to any server workload.
   */
  extraWorkloads?: string[];
  /** Resolves with its port on the loopback interface. */
  startServer(app: App, config: ContenderConfig): Promise<number>;
}

/** The work of one request: a new loader, and one batch through it. */
export type LoadProducts = (ids: readonly number[]) => Promise<unknown[]>;

export interface LoaderContender extends Contender {
  openLoaders(shop: ShopDb, config: ContenderConfig): Promise<LoadProducts>;
}
