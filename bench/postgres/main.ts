// What watching a database gains under an ORM, and what it costs a write and a hit. About two minutes.
import { startPostgres, startRedis } from '../../test/support/servers/index.ts';
import { buildLibrary, installPeers } from '../harness/prepare.ts';
import { withResources } from '../harness/resources.ts';
import { timeBarrier, timeTriggers } from './costs.ts';
import { compareOrmCaches } from './orm.ts';

const SUITES: Record<string, (postgresUrl: string, redisUrl: string) => Promise<string>> = {
  orm: compareOrmCaches,
  triggers: timeTriggers,
  barrier: timeBarrier,
};

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SUITES);
if (!names.every((name) => Object.hasOwn(SUITES, name))) {
  console.error(`Usage: npm run bench:postgres [-- ${Object.keys(SUITES).join(' | ')} ...]`);
  process.exit(2);
}

installPeers();
buildLibrary();
await withResources(async (register) => {
  const postgres = register(await startPostgres());
  const redis = register(await startRedis());
  for (const name of names) console.log(await SUITES[name]!(postgres.url, redis.url), '\n');
});
