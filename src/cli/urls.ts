import { getAddressError, hasWellFormedCredentials } from '../store/client.ts';
import type { Invocation } from './command.ts';
import { CliError } from './exit.ts';

/** Accepts the same forms as `createLarder`'s `redis`: a URL, `host:port` or a socket path. */
export function getRedisUrl({ flags, env }: Invocation): string {
  const text = (flags.getString('redis') ?? env.REDIS_URL ?? '').trim();
  if (text === '') throw new CliError('usage', 'No Redis address. Set --redis URL or REDIS_URL.');
  const error = getAddressError(text);
  if (error) throw new CliError('usage', `The address of Redis is not valid: ${error}`);
  return text;
}

export function getServerUrl({ flags }: Invocation): URL {
  const text = flags.getString('url');
  if (text === undefined) throw new CliError('usage', 'No server address. Set --url URL.');
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol) && hasWellFormedCredentials(url)) return url;
  throw new CliError(
    'usage',
    '--url is not a valid URL. It must start with http:// or https:// and name a host, with any password percent-encoded.',
  );
}
