import type { AppName } from '../apps/types.ts';
import { loaderContenders, ORACLE, serverContenders } from '../contenders/index.ts';
import type { Contender } from '../contenders/types.ts';
import { generateLoad } from '../load/generator.ts';
import { sendRequest, checkSamples } from '../load/oracle.ts';
import type { Timing } from '../worker/protocol.ts';
import type { LoaderWorkload, ServerWorkload, Workload } from '../workloads/types.ts';
import { checkGuard } from './guard.ts';
import { BASELINE_DIRECTORY } from './prepare.ts';
import { type MeteredRedis, startMeteredRedis } from './redis.ts';
import type { RegisterResource } from './resources.ts';
import { Worker } from './worker.ts';

const DEFAULT_CONCURRENCY = 32;

/** What all the workloads of a run share. */
export interface RunContext {
  app: AppName;
  databaseUrl: string;
}

type RoundResult = Timing & { staleReads: number };

/** A contender that is running, with its cache filled for one workload. */
export interface RunningContender {
  name: string;
  contender: Contender;
  worker: Worker;
  redis?: MeteredRedis;
  /** Applies the load, and throws if a response differs from the oracle's. */
  applyLoad(seconds: number): Promise<RoundResult>;
}

type StartContender = (name: string) => Promise<RunningContender>;

export async function createLauncher(
  workload: Workload,
  runContext: RunContext,
  register: RegisterResource,
): Promise<StartContender> {
  return workload.kind === 'server'
    ? createServerLauncher(workload, runContext, register)
    : createLoaderLauncher(workload, runContext, register);
}

async function createServerLauncher(
  workload: ServerWorkload,
  runContext: RunContext,
  register: RegisterResource,
): Promise<StartContender> {
  const { concurrency: connections = DEFAULT_CONCURRENCY, writtenField } = workload;
  const config = { ...workload.config, ...runContext };
  const oracle = await register(new Worker()).call('startServer', { ...config, contender: ORACLE });

  return async (name) => {
    const contender = serverContenders[name]!;
    const { warmupRequests, next } = workload.createTraffic();
    const isFloor = contender.role === 'floor';
    const redis = contender.usesRedis ? await startMeteredRedis(register, workload.redis) : undefined;
    const worker = register(createWorker(contender));
    const port = await worker.call('startServer', {
      ...config,
      contender: name,
      redis: redis?.target,
      // From the middle of the range, where ids have their usual length.
      constantBody: isFloor
        ? await sendRequest(oracle, warmupRequests[warmupRequests.length >> 1]!)
        : undefined,
    });

    const pendingRequests = name === ORACLE ? [] : warmupRequests.map((request) => ({ request }));
    await generateLoad({ port, connections, seconds: Infinity, next: () => pendingRequests.pop() });
    if (config.guarded) await checkGuard(port, warmupRequests[0]!, config);

    async function applyLoad(seconds: number): Promise<RoundResult> {
      const result = await generateLoad({ port, connections, seconds, next });
      if (!isFloor) await checkSamples(oracle, result.samples, writtenField);
      return result;
    }
    return { name, contender, worker, redis, applyLoad };
  };
}

function createLoaderLauncher(
  workload: LoaderWorkload,
  runContext: RunContext,
  register: RegisterResource,
): StartContender {
  const { batchSize: size, concurrency = DEFAULT_CONCURRENCY } = workload;

  return async (name) => {
    const contender = loaderContenders[name]!;
    const redis = await startMeteredRedis(register);
    const worker = register(createWorker(contender));
    await worker.call('openLoaders', { ...runContext, contender: name, redis: redis.target });

    async function applyLoad(seconds: number): Promise<RoundResult> {
      return { ...(await worker.call('loadBatches', { size, concurrency, seconds })), staleReads: 0 };
    }
    return { name, contender, worker, redis, applyLoad };
  };
}

function createWorker({ role }: Contender): Worker {
  return new Worker(role === 'baseline' ? BASELINE_DIRECTORY : undefined);
}
