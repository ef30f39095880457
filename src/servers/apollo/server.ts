import type { ApolloServer } from '@apollo/server';
import { validateHttpOptions } from '../../graphql/http.ts';
import { validateSchemaOptions } from '../../graphql/schema/options.ts';
import { getCore, type Larder } from '../../larder/larder.ts';
import { createConfigError } from '../../utils/errors.ts';
import { validateFunction } from '../../utils/validation.ts';
import { ApolloAdapter, type ApolloOptions } from './adapter.ts';
import type { ServerConfig } from './executor.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- as for useLarder, the context's type is optional
type AnyContext = Record<string, any>;

/** The members of `@nestjs/apollo`'s drivers that a subclass may use. */
declare class NestDriver {
  readonly instance: ApolloServer;
  registerExpress(config: ServerConfig, hooks?: unknown): Promise<void>;
  registerFastify(config: ServerConfig, hooks?: unknown): Promise<void>;
}

/** Returns a subclass of ApolloServer that caches its queries in `larder`, and adds `loaders` to its context. */
export function withLarder<Context = AnyContext>(
  Server: typeof ApolloServer,
  larder: Pick<Larder, 'close'>,
  options: ApolloOptions<Context> = {},
): typeof ApolloServer {
  validateClass('withLarder', Server, 'ApolloServer', 'executeHTTPGraphQLRequest');
  const createAdapter = createAdapterFactory(larder, options);
  return class CachedApolloServer extends Server {
    constructor(config: ServerConfig) {
      const adapter = createAdapter(config);
      super(adapter.serverConfig);
      adapter.install(this);
    }
  };
}

/**
 * Returns a subclass of NestJS's ApolloDriver whose server caches its queries in `larder`.
 * The driver still creates and mounts that server itself, and so adds its own plugins, one of which keeps
 * subscriptions from bypassing guards over HTTP.
 */
export function withLarderDriver<Driver extends new (...args: never[]) => object, Context = AnyContext>(
  BaseDriver: Driver,
  larder: Pick<Larder, 'close'>,
  options: ApolloOptions<Context> = {},
): Driver {
  validateClass('withLarderDriver', BaseDriver, 'ApolloDriver', 'registerExpress');
  const createAdapter = createAdapterFactory(larder, options);
  return class CachedApolloDriver extends (BaseDriver as unknown as typeof NestDriver) {
    override registerExpress(config: ServerConfig, hooks?: unknown): Promise<void> {
      return this.#registerServer(config, (serverConfig) => super.registerExpress(serverConfig, hooks));
    }

    override registerFastify(config: ServerConfig, hooks?: unknown): Promise<void> {
      return this.#registerServer(config, (serverConfig) => super.registerFastify(serverConfig, hooks));
    }

    async #registerServer(
      config: ServerConfig,
      register: (serverConfig: ServerConfig) => Promise<void>,
    ): Promise<void> {
      const adapter = createAdapter(config);
      await register(adapter.serverConfig);
      adapter.install(this.instance);
    }
  } as unknown as Driver;
}

function createAdapterFactory<Context>(
  larder: Pick<Larder, 'close'>,
  contextOptions: ApolloOptions<Context>,
): (config: ServerConfig) => ApolloAdapter {
  const options = contextOptions as unknown as ApolloOptions<object>;
  validateSchemaOptions(options, ['http', 'warmContext'], 'withLarder');
  validateHttpOptions(options.http ?? {});
  if (options.warmContext !== undefined) validateFunction('warmContext', options.warmContext);
  const core = getCore(larder);
  return (config) => new ApolloAdapter(core, options, config);
}

function validateClass(caller: string, value: unknown, className: string, methodName: string): void {
  if (typeof value === 'function' && methodName in Object(value.prototype)) return;
  const received = typeof value === 'function' ? value.name : typeof value;
  throw createConfigError(caller, `the first argument must be the ${className} class; received ${received}.`);
}
