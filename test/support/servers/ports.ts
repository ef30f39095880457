import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/** Redis Cluster also listens this far above its port, and 6.2 has no option to change that. */
const BUS_OFFSET = 10_000;
/** Ports and their bus ports stay below the ephemeral range, where an outgoing connection could take one. */
const FIRST_PORT = 12_000;
const MAX_ATTEMPTS = 100;

export interface ReservedPort {
  readonly port: number;
  release(): void;
}

/**
 * Finds a free TCP port and keeps other callers, in any process, off it until it is released, even while its
 * server is down. The lock is the UDP port of the same number, which the system frees if this process exits.
 */
export async function reservePort(): Promise<ReservedPort> {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const port = FIRST_PORT + randomInt(BUS_OFFSET);
    const release = await lockPort(port);
    if (!release) continue;
    if ((await isPortFree(port)) && (await isPortFree(port + BUS_OFFSET))) return { port, release };
    release();
  }
  throw new Error(`Found no free port on ${LOOPBACK} in ${MAX_ATTEMPTS} attempts.`);
}

function lockPort(port: number): Promise<(() => void) | undefined> {
  const socket = createSocket('udp4').unref();
  return new Promise((resolve) => {
    socket.once('error', () => socket.close(() => resolve(undefined)));
    socket.bind({ port, address: LOOPBACK, exclusive: true }, () => resolve(() => void socket.close()));
  });
}

function isPortFree(port: number): Promise<boolean> {
  const server = createServer();
  return new Promise((resolve) => {
    server.once('error', () => resolve(false));
    server.listen({ port, host: LOOPBACK, exclusive: true }, () => server.close(() => resolve(true)));
  });
}
