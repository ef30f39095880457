import { Cluster, Redis } from 'ioredis';
import type { RedisOptions } from 'ioredis';
import type { LarderOptions } from '../../../src/index.ts';
import type { Instance } from '../../freshness/harness/instance.ts';
import type { Database } from '../../freshness/harness/origin.ts';
import { Channel } from './channel.ts';

/** A URL, a Cluster's seeds, or the options of a client that otherwise has ioredis's defaults. */
export type Address = string | { host: string; port: number }[] | RedisOptions;

export interface InstanceOptions extends Pick<
  LarderOptions,
  'deadline' | 'memory' | 'strictWrites' | 'version'
> {
  readonly redis: Address;
}

export interface Host {
  open(name: string, options: InstanceOptions, contender: string): Promise<void>;
  /** The errors that would have ended the process, since the previous call. */
  takeCrashes(): Promise<string[]>;
}

/** Makes this process one that runs instances for its parent, which holds their database. */
export function serveInstances(
  open: (db: Database, options: InstanceOptions, contender: string) => Promise<Instance>,
): void {
  const channel = new Channel(process);
  const crashes: string[] = [];
  process.on('uncaughtException', (error) => crashes.push(error.message));
  process.on('disconnect', () => process.exit());
  channel.targets.set('host', {
    async open(name, options, contender) {
      const db = channel.createStub<Database>(name, ['items', 'onShelves', 'move']);
      channel.targets.set(name, await open(db, options, contender));
    },
    takeCrashes: async () => crashes.splice(0),
  } satisfies Host);
}

export function connectRedis(address: Address): Redis | Cluster {
  if (typeof address === 'string') return new Redis(address).on('error', () => {});
  if (Array.isArray(address)) return new Cluster(address).on('error', () => {});
  return new Redis(address).on('error', () => {});
}
