// The entry point of a contender's process.

import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';
import { inspect } from 'node:util';
import { connectDatabase, type Database } from '../apps/database.ts';
import { createApp } from '../apps/index.ts';
import { ShopDb } from '../apps/shop/db.ts';
import { loaderContenders, serverContenders } from '../contenders/index.ts';
import type { LoadProducts } from '../contenders/types.ts';
import { fillAndCheckCache, loadBatches } from './batches.ts';
import type { Reply, WorkerCalls } from './protocol.ts';
import { timeStartUp } from './start-up.ts';

const profiler = new Session();
let originQueries = 0;
let loadProducts: LoadProducts;

const calls: WorkerCalls = {
  startServer(config) {
    const app = createApp(config.app, connectMeteredDatabase(config.databaseUrl), config.copies);
    return serverContenders[config.contender]!.startServer(app, config);
  },
  async openLoaders(config) {
    const shop = new ShopDb(connectMeteredDatabase(config.databaseUrl));
    loadProducts = await loaderContenders[config.contender]!.openLoaders(shop, config);
    await fillAndCheckCache(loadProducts, shop);
    return null;
  },
  loadBatches: (load) => loadBatches(loadProducts, load),
  timeStartUp,
  async getUsage() {
    const { user, system } = process.cpuUsage();
    return { cpuMicros: user + system, originQueries };
  },
  async startProfile() {
    profiler.connect();
    await profiler.post('Profiler.enable');
    await profiler.post('Profiler.setSamplingInterval', { interval: 250 });
    await profiler.post('Profiler.start');
    return null;
  },
  async saveProfile(path) {
    await writeFile(path, JSON.stringify((await profiler.post('Profiler.stop')).profile));
    return null;
  },
};

function connectMeteredDatabase(url: string): Database {
  const database = connectDatabase(url);
  return {
    ...database,
    query(sql, values) {
      originQueries++;
      return database.query(sql, values);
    },
  };
}

const sendReply = (message: Reply): unknown => process.send!(message);

process.on('message', ([name, argument]: [keyof WorkerCalls, never]) => {
  calls[name](argument).then(
    (value) => sendReply({ value }),
    (error: unknown) => sendReply({ error: inspect(error) }),
  );
});
process.on('disconnect', () => process.exit());
