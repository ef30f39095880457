import { openInstance } from '../../freshness/harness/instance.ts';
import { connectRedis, serveInstances } from './host.ts';

serveInstances(async (db, { redis, ...options }) => {
  if (typeof redis === 'string') return openInstance(db, { ...options, redis });
  const client = connectRedis(redis);
  const instance = openInstance(db, { ...options, redis: client });
  return { ...instance, close: () => instance.close().finally(() => client.disconnect()) };
});
