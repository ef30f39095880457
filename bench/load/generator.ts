import type { Timing } from '../worker/protocol.ts';
import { createIdRange } from '../workloads/dataset.ts';
import type { Exchange } from '../workloads/types.ts';
import { Connection } from './connection.ts';

const DATA_PREFIX = Buffer.from('{"data":{');

export interface Sample {
  request: Buffer;
  response: string;
}

export interface LoadResult extends Timing {
  staleReads: number;
  samples: Sample[];
}

interface LoadOptions {
  port: number;
  connections: number;
  seconds: number;
  /** The load ends early if this returns undefined. */
  next: () => Exchange | undefined;
}

/** A closed loop: each connection sends its next request as soon as it has the previous response. */
export async function generateLoad({ port, connections, seconds, next }: LoadOptions): Promise<LoadResult> {
  const pool = await Promise.all(createIdRange(connections).map(() => Connection.open(port)));
  const latencies: number[] = [];
  const samples: Sample[] = [];
  let staleReads = 0;
  let readCount = 0;
  let nextSample = 1;
  const start = performance.now();
  const end = start + seconds * 1000;

  async function runClient(connection: Connection): Promise<void> {
    for (let sentAt = performance.now(); sentAt < end; sentAt = performance.now()) {
      const exchange = next();
      if (!exchange) return;
      const body = await connection.send(exchange.request);
      latencies.push(performance.now() - sentAt);

      if (body.length < DATA_PREFIX.length || DATA_PREFIX.compare(body, 0, DATA_PREFIX.length) !== 0) {
        throw new Error(`A request failed: ${body.toString('utf8', 0, 500)}`);
      }
      exchange.acknowledge?.(body);
      if (exchange.isStale?.(body)) staleReads++;
      // Exponential intervals give a slow server and a fast one a similar number of samples.
      if (!exchange.acknowledge && ++readCount === nextSample) {
        samples.push({ request: exchange.request, response: body.toString() });
        nextSample *= 3;
      }
    }
  }

  try {
    await Promise.all(pool.map(runClient));
    return { seconds: (performance.now() - start) / 1000, latencies, staleReads, samples };
  } finally {
    for (const connection of pool) connection.close();
  }
}
