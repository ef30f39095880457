// Times the features that no peer has, against real PostgreSQL and Redis.
import { startRedis } from '../../test/support/servers/index.ts';
import { startDatabase } from '../harness/database.ts';
import { withResources } from '../harness/resources.ts';
import { timeCommands } from './commands.ts';
import { timeMetrics } from './metrics.ts';
import { timeRefresh } from './refresh.ts';
import { timeWrites } from './writes.ts';

await withResources(async (register) => {
  const redis = register(await startRedis());
  const databaseUrl = await startDatabase(register, 'shop');
  console.log(await timeRefresh(redis.url), '\n');
  console.log(await timeWrites(redis.url, databaseUrl), '\n');
  console.log(await timeMetrics(redis.url), '\n');
  console.log(timeCommands(redis.url));
});
