import { useLarder } from 'graphql-larder';
import { front } from 'graphql-larder/node';
import type { App } from '../apps/types.ts';
import { USER_HEADER } from '../apps/viewer.ts';
import type { ContenderConfig } from '../worker/protocol.ts';
import { listenOnLoopback } from './shared/http.ts';
import { createLarderParts } from './shared/larder.ts';
import { buildYoga } from './shared/yoga.ts';

export function startServer(app: App, config: ContenderConfig): Promise<number> {
  const { larder, options, schema, context } = createLarderParts(app, config);
  const yoga = buildYoga(config, { schema, context, plugins: [useLarder(larder, options)] });
  return listenOnLoopback(
    front(larder, yoga, { allow: ({ headers }) => headers[USER_HEADER] === undefined }),
  );
}
