import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { SchemaOptions } from '../graphql/schema/options.ts';
import { resolveSettings } from '../larder/options.ts';
import type { LarderOptions, Settings } from '../larder/options.ts';
import { isObject } from '../utils/objects.ts';
import type { Fields } from '../utils/objects.ts';
import type { Invocation } from './command.ts';
import { CliError } from './exit.ts';

/** The app's configuration, which neither its SDL nor Redis contains. */
export interface AppConfig {
  /** The options of `createLarder`. */
  readonly larder?: LarderOptions;
  /** The options of `useLarder`. */
  readonly plugin?: SchemaOptions<object>;
  readonly resolvers?: Fields;
}

const CONFIG_KEYS = ['larder', 'plugin', 'resolvers'];

/** Loads the default export of the `--config` module, if that option is set. */
export async function loadAppConfig({ flags, terminal }: Invocation): Promise<AppConfig | undefined> {
  const file = flags.getString('config');
  if (file === undefined) return undefined;
  const loading = import(pathToFileURL(resolve(file)).href) as Promise<{ default?: unknown }>;
  const { default: app } = await loading.catch((error: unknown) => {
    throw new CliError('usage', `Cannot load ${file}: ${terminal.redactError(error)}`);
  });
  const isConfigEntry = ([name, value]: [string, unknown]): boolean =>
    CONFIG_KEYS.includes(name) && isObject(value);
  if (isObject(app) && Object.entries(app).every(isConfigEntry)) return app;
  throw new CliError(
    'usage',
    `${file} must have a default export with only these optional objects: ${CONFIG_KEYS.join(', ')}.`,
  );
}

/** Omits `redis`, whose environment variable is typically unset in CI. */
export function resolveAppSettings(app: AppConfig | undefined): Settings {
  const { redis: _, ...options } = app?.larder ?? {};
  return resolveSettings(options);
}
