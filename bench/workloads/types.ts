import type { ContenderConfig } from '../worker/protocol.ts';

export interface Exchange {
  request: Buffer;
  /** Present on a write: validates its response, and records that later reads must include it. */
  acknowledge?: (body: Buffer) => void;
  /** Whether the response lacks a write that was acknowledged before the request was sent. */
  isStale?: (body: Buffer) => boolean;
}

/** One contender's requests. Every contender gets the same sequence. */
export interface Traffic {
  /** Sent once each before any timing, to fill the cache. */
  warmupRequests: Buffer[];
  next: () => Exchange;
}

export interface PersonalPage {
  query: string;
  /** A short query that reads the same rows of the viewer's, if there are any, at a fraction of a page's cost. */
  warmupQuery?: string;
}

/** A mutation that sets a number on one row. */
export interface Write {
  /** Its variables are `$id` and one with the name of `field`. */
  mutation: string;
  /** The number's field, which the mutation and the page both select directly after `id`. */
  field: string;
  /** The ids of the rows that a page shows: at least as many as there are connections. */
  getRowIds: (page: number) => number[];
}

interface BaseWorkload {
  name: string;
  description: string;
  contenders: string[];
  /** The peers that come closest, which are all that `--short` keeps. If omitted, it keeps every contender. */
  closestPeers?: string[];
  /** Requests in flight at once. */
  concurrency?: number;
}

export interface ServerWorkload extends BaseWorkload {
  kind: 'server';
  createTraffic: () => Traffic;
  /** The field that its mutations change, if it has any. */
  writtenField?: string;
  redis?: 'cluster' | 'delayed';
  config?: Pick<ContenderConfig, 'memory' | 'copies' | 'undeclared' | 'guarded' | 'defaultTtl' | 'yoga'>;
}

export interface LoaderWorkload extends BaseWorkload {
  kind: 'loaders';
  batchSize: number;
}

export type Workload = ServerWorkload | LoaderWorkload;
