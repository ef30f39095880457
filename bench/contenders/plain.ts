import type { App } from '../apps/types.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { createPeerContextFactory } from './shared/context.ts';
import { createPeerSchema } from './shared/schema.ts';
import { serveYoga } from './shared/yoga.ts';

export function startServer(app: App, config: ContenderConfig): Promise<number> {
  return serveYoga(config, { schema: createPeerSchema(app), context: createPeerContextFactory(app) });
}
