// Reports what a larder does in a worker. As a primary process, it runs itself in a cluster worker.
import cluster from 'node:cluster';
import { isMainThread, parentPort } from 'node:worker_threads';
import { createLarder } from '../../src/index.ts';

if (isMainThread && cluster.isPrimary) {
  cluster.fork().on('message', (report) => process.send!(report, () => process.exit()));
} else {
  const warnings: string[] = [];
  const options = JSON.parse(process.env.LARDER_OPTIONS!);
  const larder = createLarder({ ...options, logger: { warn: (message) => warnings.push(message) } });
  let computeCount = 0;
  for (let i = 0; i < 2; i++) await larder.remember('key', { ttl: 60 }, () => ++computeCount);
  const results = await Promise.allSettled([larder.warm({}), larder.withLock('job', () => {})]);
  const errorCodes = results.flatMap((result) => (result.status === 'rejected' ? result.reason.code : []));
  const report = { computeCount, entries: larder.stats().memory.entries, errorCodes, warnings };
  await larder.close();
  if (parentPort) parentPort.postMessage(report);
  else process.send!(report);
}
