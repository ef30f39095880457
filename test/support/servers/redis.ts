import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Redis, type RedisOptions } from 'ioredis';
import { createCertificate, type Certificate } from './certificate.ts';
import { startDaemon, type Daemon } from './daemon.ts';
import { LOOPBACK, reservePort } from './ports.ts';
import { getRedisBinary } from './redis-binary.ts';
import { createTemporaryDirectory } from './temporary-directory.ts';

export interface RedisServerOptions {
  /** Further command-line arguments, such as `['--maxmemory', '2mb']`. They override ours. */
  args?: string[];
  /** Lines for its configuration file, which is where a sentinel keeps its state. */
  config?: string[];
  password?: string;
  /** Accept only TLS, with a self-signed certificate. */
  tls?: boolean;
  /** A path or a conda-forge spec, in place of LARDER_TEST_REDIS. */
  binary?: string;
}

export interface RedisServer extends AsyncDisposable {
  /** With the password, if any, and `rediss:` under TLS. */
  readonly url: string;
  readonly host: string;
  readonly port: number;
  /** Its working directory, where SAVE writes dump.rdb. */
  readonly dir: string;
  /** Changes on restart. */
  readonly pid: number;
  /** Under TLS, what a client must trust. */
  readonly certificate: Certificate | undefined;
  /** The tail of its log. */
  getOutput(): string;
  /** A new connection, closed by `stop`. Connection errors are not logged. */
  createClient(options?: RedisOptions): Redis;
  /** SIGKILL. The port and the directory stay ours, for `restart`. */
  kill(): Promise<void>;
  /** SIGSTOP: connections stay open and nothing answers. */
  freeze(): void;
  unfreeze(): void;
  /** Kills it if it runs, and starts it on the same port with what it held at its last SAVE, or empty. */
  restart(): Promise<void>;
  /** Ends it for good, in any state. Safe to repeat. */
  stop(): Promise<void>;
}

export async function startRedis(options: RedisServerOptions = {}): Promise<RedisServer> {
  const { password } = options;
  const binary = await getRedisBinary(options.binary);
  const temporary = await createTemporaryDirectory('redis');
  const { dir } = temporary;
  const certificate = options.tls ? await createCertificate(dir) : undefined;
  const configFile = join(dir, 'redis.conf');
  await writeFile(configFile, [...BASE_CONFIG, ...(options.config ?? []), ''].join('\n'));

  const reserved = await reservePort();
  const { port } = reserved;
  const args = [
    configFile,
    ...(certificate ? getTlsArgs(port, certificate) : ['--port', String(port)]),
    ...(password ? ['--requirepass', password, '--masterauth', password] : []),
    ...(options.args ?? []),
  ];
  const launch = (): Promise<Daemon> => startDaemon(binary, args, { cwd: dir, ready: READY });
  async function cleanUp(): Promise<void> {
    reserved.release();
    await temporary.remove();
  }

  let daemon = await launch().catch(async (error: unknown) => {
    await cleanUp();
    throw error;
  });
  const clients: Redis[] = [];
  let stopped: Promise<void> | undefined;

  function stop(): Promise<void> {
    for (const client of clients.splice(0)) client.disconnect();
    return (stopped ??= daemon.stop().then(cleanUp));
  }

  const credentials = password ? `:${encodeURIComponent(password)}@` : '';
  return {
    url: `${certificate ? 'rediss' : 'redis'}://${credentials}${LOOPBACK}:${port}`,
    host: LOOPBACK,
    port,
    dir,
    certificate,
    get pid() {
      return daemon.pid;
    },
    getOutput: () => daemon.getOutput(),
    createClient(clientOptions) {
      const tls = certificate && { ca: certificate.pem };
      const client = new Redis({ host: LOOPBACK, port, password, tls, ...clientOptions });
      clients.push(client);
      return client.on('error', () => {});
    },
    kill: () => daemon.stop(),
    freeze: () => daemon.signal('SIGSTOP'),
    unfreeze: () => daemon.signal('SIGCONT'),
    async restart() {
      if (stopped) throw new Error('This Redis was stopped for good. Use kill() before restart().');
      await daemon.stop();
      daemon = await launch();
    },
    stop,
    [Symbol.asyncDispose]: stop,
  };
}

const BASE_CONFIG = [`bind ${LOOPBACK}`, 'save ""', 'repl-diskless-sync-delay 0'];

/** The second form is a sentinel's. */
const READY = /ready to accept connections|\+monitor master/i;

function getTlsArgs(port: number, { certFile, keyFile }: Certificate): string[] {
  return Object.entries({
    '--port': '0',
    '--tls-port': String(port),
    '--tls-cert-file': certFile,
    '--tls-key-file': keyFile,
    '--tls-auth-clients': 'no',
  }).flat();
}
