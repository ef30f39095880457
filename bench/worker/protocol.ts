// The IPC messages between the harness and a contender's process.

import type { AppName } from '../apps/types.ts';

export interface Address {
  host: string;
  port: number;
}

/** One server's URL, or a Cluster's nodes. */
export type RedisTarget = string | Address[];

export interface ContenderConfig {
  contender: string;
  app: AppName;
  databaseUrl: string;
  redis?: RedisTarget;
  /** Bytes in graphql-larder's memory tier, instead of its default. */
  memory?: number;
  /** Whether ids above the seeded range resolve to copies of the app's data. */
  copies?: boolean;
  /** Whether `@invalidates` is removed from the mutations. */
  undeclared?: boolean;
  /** Whether every request is for members only. A peer's cache then runs the guard in a hook, before its lookup. */
  guarded?: boolean;
  /** graphql-larder's option, in seconds. */
  defaultTtl?: number;
  /** Yoga's default settings, or tuned with a parser cache that holds every operation. If omitted, only tuned. */
  yoga?: 'defaults' | 'large-parser-cache';
  /** The body of a floor's responses. */
  constantBody?: string;
}

/** Totals since the process started. */
export interface Usage {
  cpuMicros: number;
  originQueries: number;
}

export interface Timing {
  seconds: number;
  /** In milliseconds, one for each completed request. */
  latencies: number[];
}

export interface BatchLoad {
  size: number;
  concurrency: number;
  seconds: number;
}

export interface WorkerCalls {
  /** Starts a server and returns its port. */
  startServer(config: ContenderConfig): Promise<number>;
  /** Opens a contender's loaders and fills their cache. */
  openLoaders(config: ContenderConfig): Promise<null>;
  loadBatches(load: BatchLoad): Promise<Timing>;
  /** Milliseconds from an SDL text to the first response. */
  timeStartUp(options: { types: number; redis?: string }): Promise<number>;
  getUsage(_: null): Promise<Usage>;
  startProfile(_: null): Promise<null>;
  saveProfile(path: string): Promise<null>;
}

export type Reply = { value: unknown } | { error: string };
